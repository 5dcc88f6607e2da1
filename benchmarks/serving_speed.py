"""What serving adds to a call that computes nothing, beside a bare gRPC echo, a bare proxy, Triton and MLServer.

    python benchmarks/serving_speed.py [--triton HOST:PORT] [--mlserver HOST:PORT ...] [--turns 20]

Each server has two models, which take `x` and give `y`, both FP32 of shape [-1]. `echo` gives all of `x`, and `head`
its first 16 numbers. Triton and MLServer must be running with those, and are given by their gRPC addresses.
Repeat `--mlserver` to compare settings of it: `parallel_workers: 0` is much faster here than its default.

The servers take turns. Calls with 602 kB come from tritonclient, one at a time. Small ones come from many callers at
once, ready-made, since tritonclient would be the limit. The bare proxy passes bytes on, and parses nothing.
Serving makes glibc reuse freed memory, so both bare servers are also shown with that setting.
"""

import argparse
import asyncio
import contextlib
import gc
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import grpc
import numpy as np
import onnx
import psutil
import tritonclient.grpc as triton
import uvloop
from tritonclient.grpc.service_pb2 import ModelInferRequest, ModelInferResponse

from offramp.serving.allocator import reuse_freed_memory
from offramp_testbed.launch.children import free_port

SERVICE = "inference.GRPCInferenceService"
INFER = f"/{SERVICE}/ModelInfer"
PICTURE = np.random.default_rng(0).random(3 * 224 * 224, np.float32)
HEAD = 16
MODELS = {
    "head": f"<int64[1] start = {{0}}, int64[1] end = {{{HEAD}}}> {{ y = Slice(x, start, end) }}",
    "echo": "{ y = Identity(x) }",
}
CALLS_A_TURN = 50
CALLERS = 32
SMALL_TURN_S = 0.4
START_S = 60

ECHO, PROXY, VEHICLE, THROUGH_RSU = "bare echo", "bare proxy", "vehicle", "vehicle and RSU"
TRITON, MLSERVER = "Triton", "MLServer"
REUSING = ", memory reused"
LATENCY_TARGETS = [(VEHICLE, ECHO, 1.3), (VEHICLE, TRITON, 1.0), (VEHICLE, MLSERVER, 0.5), (THROUGH_RSU, PROXY, 1.3)]


async def echo(message, _):
    request = ModelInferRequest.FromString(message)
    raw = request.raw_input_contents[0]
    if request.model_name == "head":
        raw = raw[: 4 * HEAD]
    response = ModelInferResponse(raw_output_contents=[raw])
    response.outputs.add(name="y", datatype="FP32", shape=[len(raw) // 4])
    return response.SerializeToString()


async def serve_bare_async(address, upstream):
    async def forward(message, _):
        return await call(message)

    call = grpc.aio.insecure_channel(upstream).unary_unary(INFER) if upstream else None
    handler = grpc.unary_unary_rpc_method_handler(forward if upstream else echo)
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(SERVICE, {"ModelInfer": handler})])
    server.add_insecure_port(address)
    await server.start()
    gc.freeze()
    await server.wait_for_termination()


def serve_bare(address, upstream, reuses_memory):
    if reuses_memory:
        reuse_freed_memory()
    uvloop.run(serve_bare_async(address, upstream))


def start_bare(stack, upstream=None, reuses_memory=False):
    address = f"127.0.0.1:{free_port()}"
    process = multiprocessing.get_context("spawn").Process(target=serve_bare, args=(address, upstream, reuses_memory))
    process.start()
    stack.callback(process.kill)
    return address


def start_ours(stack, role, address_option, *options):
    address = f"127.0.0.1:{free_port()}"
    command = [sys.executable, "-m", "offramp_testbed", "serve", role, address_option, address, *options]
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    stack.callback(process.terminate)
    return address


def start_servers(stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    models = []
    for name, body in MODELS.items():
        text = f'<ir_version: 9, opset_import: ["" : 19]> {name} (float[N] x) => (float[M] y) {body}'
        onnx.save(onnx.parser.parse_model(text), folder / f"{name}.onnx")
        models += "--model", f"{name}={folder / name}.onnx"
    bare = start_bare(stack)
    reusing = start_bare(stack, reuses_memory=True)
    rsu = start_ours(stack, "rsu", "--listen", *models)
    vehicle = (stack, "vehicle", "--grpc", "--http", "off", *models)
    return {
        ECHO: bare,
        ECHO + REUSING: reusing,
        VEHICLE: start_ours(*vehicle),
        PROXY: start_bare(stack, bare),
        PROXY + REUSING: start_bare(stack, reusing, reuses_memory=True),
        THROUGH_RSU: start_ours(*vehicle, "--rsu", rsu, "--policy", "mec"),
    }


def is_placed_as_named(name, response):
    if name not in (VEHICLE, THROUGH_RSU):
        return True
    return (response.parameters["places"].string_param == "local") == (name == VEHICLE)


def timed_call(name, client, model):
    """Return a call's seconds, and whether it ran where it should. Its answer is checked afterwards."""
    tensor = triton.InferInput("x", PICTURE.shape, "FP32").set_data_from_numpy(PICTURE)
    start_s = time.perf_counter()
    result = client.infer(model, [tensor])
    took_s = time.perf_counter() - start_s
    assert np.array_equal(result.as_numpy("y"), PICTURE[:HEAD] if model == "head" else PICTURE), name
    return took_s, is_placed_as_named(name, result.get_response())


def wait_until_answering(name, client):
    end_s = time.monotonic() + START_S
    while time.monotonic() < end_s:
        with contextlib.suppress(triton.InferenceServerException):
            if all(timed_call(name, client, model)[1] for model in MODELS):
                return
        time.sleep(0.2)
    sys.exit(f"{name} does not answer for the models {' and '.join(MODELS)}")


def wait_until_compiled():
    """Wait for the process in which a vehicle compiles its rules, which takes a minute on a fresh install."""
    psutil.wait_procs([compiler for server in psutil.Process().children() for compiler in server.children()])


async def small_calls_per_s(name, address, misplaced):
    inputs = [{"name": "x", "datatype": "FP32", "shape": [HEAD]}]
    raw = PICTURE[:HEAD].tobytes()
    message = ModelInferRequest(model_name="echo", inputs=inputs, raw_input_contents=[raw]).SerializeToString()
    answers = []

    async def caller():
        while time.perf_counter() < start_s + SMALL_TURN_S:
            answers.append(await call(message))

    async with grpc.aio.insecure_channel(address) as channel:
        call = channel.unary_unary(INFER)
        await call(message)
        start_s = time.perf_counter()
        await asyncio.gather(*(caller() for _ in range(CALLERS)))
        rate = len(answers) / (time.perf_counter() - start_s)
    for response in map(ModelInferResponse.FromString, answers):
        assert response.raw_output_contents == [raw], name
        misplaced[name] += not is_placed_as_named(name, response)
    return rate


def measure(addresses, turns):
    """Return the calls' seconds by server and model, each turn's rate by server, and the counts of misplaced calls."""
    times_s, rates, misplaced = defaultdict(list), defaultdict(list), defaultdict(int)
    clients = {name: triton.InferenceServerClient(address) for name, address in addresses.items()}
    for name, client in clients.items():
        wait_until_answering(name, client)
    wait_until_compiled()
    for turn in range(turns + 1):
        for model in MODELS:
            for name, client in clients.items():
                calls = [timed_call(name, client, model) for _ in range(CALLS_A_TURN)]
                if turn:  # The first warms up.
                    times_s[name, model] += [took_s for took_s, _ in calls]
                    misplaced[name] += sum(not is_placed for _, is_placed in calls)

    async def small_turns():
        for _ in range(turns):
            for name, address in addresses.items():
                rates[name].append(await small_calls_per_s(name, address, misplaced))

    uvloop.run(small_turns())
    return times_s, rates, misplaced


def report(times_s, rates, misplaced):
    print(f"| | 602 kB in, 64 B out: p50, p99 in ms | 602 kB each way | small calls a second, {CALLERS} callers |")
    print("|---|---|---|---|")
    for name in rates:
        cells = ["{:.2f}, {:.2f}".format(*np.percentile(times_s[name, model], [50, 99]) * 1e3) for model in MODELS]
        print(f"| {name} | {' | '.join(cells)} | {np.median(rates[name]):,.0f} |")
    print()
    for ours, kind, most in LATENCY_TARGETS:
        for other in (name for name in rates if name.startswith(kind)):
            ratios = (f"{np.median(times_s[ours, model]) / np.median(times_s[other, model]):.2f}" for model in MODELS)
            print(f"p50 of {ours} over {other}: {' and '.join(ratios)} (target: at most {most})")
    for other in (name for name in rates if name.startswith(MLSERVER)):
        ratio = np.median(rates[VEHICLE]) / np.median(rates[other])
        print(f"small calls a second of {VEHICLE} over {other}: {ratio:.2f} (target: at least 2)")
    for name, count in misplaced.items():
        if count:
            print(f"{count:,} calls to {name} ran at the other place, so its figures are mixed")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--triton", metavar="HOST:PORT")
    parser.add_argument("--mlserver", metavar="HOST:PORT", action="append", default=[])
    parser.add_argument("--turns", type=int, default=20)
    options = parser.parse_args()
    peers = {TRITON: options.triton} if options.triton else {}
    peers |= {f"{MLSERVER} at {address}": address for address in options.mlserver}
    with contextlib.ExitStack() as stack:
        report(*measure(start_servers(stack) | peers, options.turns))


if __name__ == "__main__":
    main()
