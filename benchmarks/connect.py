"""A task through `offramp.connect`, beside a bare gRPC call that carries the same tensors to the same kind of session.

    python benchmarks/connect.py PIPELINE      # a folder of `offramp split --stages 1`

Emulated times are near zero. The calls are made one at a time, in turns of a hundred.
"""

import contextlib
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

import offramp
from offramp.pipelines.pipeline import load_pipeline
from offramp.pipelines.running import LoadedPipeline
from offramp.protocol.tensors import pack, unpack
from offramp.wire.v1.vehicle_pb2 import Done, Job
from offramp.wire.v1.vehicle_pb2_grpc import (
    RequestVehicleServicer,
    RequestVehicleStub,
    add_RequestVehicleServicer_to_server,
)

TURNS, CALLS = 10, 100
NO_EMULATED_TIME = (
    "tasks.arrivals=none slots=1000 request_vehicles.count=1 service_vehicles.count=0 rsus.count=1 radio.fading=none "
    "request_vehicles.cpu_hz=1e15 rsus.cpu_hz=1e15 rsus.bandwidth_hz=1e15 rsus.downlink_hz=1e15"
)


class Bare(RequestVehicleServicer):
    def __init__(self, folder):
        self._loaded = LoadedPipeline(load_pipeline(folder))

    def Run(self, job, _):
        pack(self._loaded.run_all(unpack(job.inputs)), (done := Done()).outputs)
        return done


def serve_bare(folder, ports):
    server = grpc.server(ThreadPoolExecutor(1))
    add_RequestVehicleServicer_to_server(Bare(folder), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    ports.put(port)
    server.wait_for_termination()


def bare_call(stack, folder):
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=serve_bare, args=(folder, ports := context.Queue()))
    process.start()
    stack.callback(process.kill)
    stub = RequestVehicleStub(stack.enter_context(grpc.insecure_channel(f"127.0.0.1:{ports.get()}")))

    def call(inputs):
        pack(inputs, (job := Job()).inputs)
        return unpack(stub.Run(job).outputs)

    return call


def testbed_call(stack, folder, policy):
    out = stack.enter_context(tempfile.TemporaryDirectory())
    overrides = [f"--set={one}" for one in (f"tasks.pipeline={folder}", *NO_EMULATED_TIME.split())]
    command = [sys.executable, "-m", "offramp_testbed", "up", f"--policy={policy}", f"--out={out}", *overrides]
    launcher = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    stack.callback(launcher.terminate)
    return stack.enter_context(offramp.connect(out)).run


def milliseconds(call, inputs):
    began_s = time.perf_counter()
    call(inputs)
    return 1000 * (time.perf_counter() - began_s)


def main():
    inputs = load_pipeline(folder := Path(sys.argv[1]).resolve()).sample()[0]
    with contextlib.ExitStack() as stack:
        calls = {"bare": bare_call(stack, folder)}
        calls |= {
            name: testbed_call(stack, folder, policy) for name, policy in (("on the RV", "local"), ("on an RSU", "mec"))
        }
        times_ms = {name: [] for name in calls}
        for _ in range(TURNS):
            for name, call in calls.items():
                times_ms[name] += [milliseconds(call, inputs) for _ in range(CALLS)]
    for name, own in times_ms.items():
        median, p99 = statistics.median(own), statistics.quantiles(own, n=100)[-1]
        over_bare = median / statistics.median(times_ms["bare"])
        print(f"{name}: p50 {median:.2f} ms, {over_bare:.2f} × bare; p99 {p99:.2f} ms")


if __name__ == "__main__":
    main()
