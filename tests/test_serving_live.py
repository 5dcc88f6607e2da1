"""`offramp serve vehicle` and `rsu` as processes: the wiring, faults, TLS and wrong options."""

import asyncio
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import tritonclient.grpc as triton
import trustme
from onnx import TensorProto, helper

from offramp.runtime.stage_queue import Run
from offramp.serving import quick_stages
from offramp.serving.computers import computer_for
from offramp.serving.loading import load_model
from offramp_vehicle.serving.compiling import compile_rules
from serving_processes import eventually, free_address, serve
from support import OFFRAMP


def save_model(path, operator="Neg", output="y"):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"]) for name in ("x", output))
    graph = helper.make_graph([helper.make_node(operator, ["x"], [output])], "m", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


@pytest.fixture
def negate(tmp_path):
    return f"--model=m={save_model(tmp_path / 'negate.onnx')}"


def place_of(client, size=50_000):
    """Send a request of its own, check the answer, and return where it ran."""
    x = np.random.default_rng().random(size, np.float32)
    given = triton.InferInput("x", [size], "FP32")
    given.set_data_from_numpy(x)
    answer = client.infer("m", [given], client_timeout=60)
    np.testing.assert_array_equal(answer.as_numpy("y"), -x)
    return answer.get_response().parameters["places"].string_param


def test_requests_outlast_a_frozen_and_a_killed_server_and_return_to_it(negate):
    address = free_address()
    rsu_options = "rsu", negate, f"--listen={address}", "--id=edge"
    with (
        serve(*rsu_options) as rsu,
        serve("vehicle", negate, f"--rsu={address}", "--policy=mec") as vehicle,
        triton.InferenceServerClient(vehicle.address) as client,
        ThreadPoolExecutor(8) as callers,
    ):

        def places_around(fault):
            calls = [callers.submit(place_of, client) for _ in range(60)]
            calls[5].result()
            rsu.process.send_signal(fault)
            return {call.result() for call in calls} | {place_of(client)}

        eventually(lambda: place_of(client, 3_000_000) == "edge")
        assert "local" in places_around(signal.SIGSTOP)
        rsu.process.send_signal(signal.SIGCONT)
        eventually(lambda: place_of(client) == "edge")
        assert "local" in places_around(signal.SIGKILL)
        rsu.process.wait()
        with serve(*rsu_options):
            eventually(lambda: place_of(client) == "edge")
        vehicle.process.terminate()
        assert vehicle.process.wait(20) == 0


def test_only_a_server_with_the_same_model_is_used_and_decisions_get_compiled(negate, tmp_path):
    other = f"--model=m={save_model(tmp_path / 'other.onnx', 'Abs')}"
    with (
        serve("rsu", other, "--id=other") as first,
        serve("rsu", negate, "--id=same") as second,
        serve("vehicle", negate, f"--rsu={first.address}", f"--rsu={second.address}", "--policy=mec") as vehicle,
        triton.InferenceServerClient(vehicle.address) as client,
    ):
        vehicle.logged("`other` has another model `m`")
        eventually(lambda: place_of(client) == "same")
        vehicle.logged("decisions are compiled")
        eventually(lambda: place_of(client) == "same")


def test_a_link_under_tls_serves_only_those_with_a_certificate(negate, tmp_path):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    files = {"ca": authority.cert_pem, "key": certificate.private_key_pem, "cert": certificate.cert_chain_pems[0]}
    pem_files = [tmp_path / f"{name}.pem" for name in files]
    for pem, path in zip(files.values(), pem_files, strict=True):
        pem.write_to_path(path)
    with (
        serve("rsu", negate, "--id=edge", f"--tls={tmp_path}") as rsu,
        serve("vehicle", "--remote-only=m", f"--rsu={rsu.address}", f"--tls={tmp_path}") as vehicle,
        serve("vehicle", "--remote-only=m", f"--rsu={rsu.address}") as stranger,
        triton.InferenceServerClient(vehicle.address, False, True, *pem_files) as own,
        triton.InferenceServerClient(stranger.address) as strangers,
    ):
        eventually(lambda: own.is_model_ready("m"))
        assert place_of(own) == "edge"
        stranger.logged("both or neither use TLS")
        with pytest.raises(triton.InferenceServerException, match="no server with the model `m`"):
            place_of(strangers)


def test_a_vehicle_that_stops_while_it_loads_its_compiled_rules_waits_for_that():
    """LLVM crashes a process that ends under it."""
    began = threading.Event()
    has_stopped = threading.Event()
    loaders = []

    class SlowPlacer:
        def use_compiled_rules(self):
            loaders.append(threading.current_thread())
            began.set()
            has_stopped.wait()

    async def stop_meanwhile():
        compiling = asyncio.create_task(compile_rules(SlowPlacer()))
        has_begun = await asyncio.to_thread(began.wait, 600)
        was_waiting = compiling.cancel()
        has_stopped.set()
        return has_begun and was_waiting

    assert asyncio.run(stop_meanwhile())
    assert not loaders[0].is_alive()
    assert not loaders[0].daemon


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("vehicle", "give a model"),
        ("vehicle --model m.onnx", "NAME=PATH"),
        ("vehicle --model m=none.onnx", "none.onnx"),
        ("vehicle --model m=m.onnx --remote-only m --rsu 127.0.0.1:1", "given twice"),
        ("vehicle --remote-only m", "needs servers"),
        ("vehicle --model m=m.onnx --fallback m=z.onnx", "must have its outputs"),
        ("vehicle --model m=m.onnx --delay-weight 0.5", "--compute-w"),
        ("vehicle --model m=m.onnx --grpc 0.0.0.0:0", "beyond loopback"),
        ("rsu --model m=m.onnx --id local", "kind of place"),
        ("rsu --model m=m.onnx --lon 8", "both `lon` and `lat`"),
    ],
)
def test_a_wrong_option_exits_with_its_cause(words, cause, tmp_path):
    save_model(tmp_path / "m.onnx")
    save_model(tmp_path / "z.onnx", output="z")
    done = subprocess.run([*OFFRAMP, "serve", *words.split()], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("body", "is_steady"),
    [
        ("{ y = Neg(x) }", True),
        ("<int64[1] fixed = {4}> { y = Expand(x, fixed) }", True),
        ("{ y = Expand(x, size) }", False),
        ("{ y = ConstantOfShape(size) }", False),
    ],
)
async def test_only_a_model_whose_inputs_cannot_make_it_slow_runs_on_the_loop(body, is_steady, tmp_path, monkeypatch):
    text = f'<ir_version: 9, opset_import: ["" : 19]> m (float[1] x, int64[1] size) => (float[N] y) {body}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    model = load_model("m", tmp_path / "m.onnx")
    threads = []
    monkeypatch.setattr(quick_stages, "QUICK_S", 1.0)
    monkeypatch.setattr(model, "run", lambda *_: threads.append(threading.current_thread()) or {"y": np.zeros(1)})
    async with computer_for({"m": model}, 1) as queue:
        ended = asyncio.Future()
        queue.submit(Run(next(iter(queue.times.runs)), model.sample), ended.set_result)
        await ended
    assert [thread is threading.current_thread() for thread in threads] == [False, is_steady]


async def test_any_error_of_a_stage_on_the_loop_ends_its_run_as_on_a_thread(tmp_path, monkeypatch):
    model = load_model("m", save_model(tmp_path / "m.onnx"))
    threads = []

    def run_out_of_memory(*_):
        threads.append(threading.current_thread())
        raise MemoryError

    monkeypatch.setattr(quick_stages, "QUICK_S", 1.0)
    async with computer_for({"m": model}, 1) as queue:
        monkeypatch.setattr(model, "run", run_out_of_memory)
        ended = asyncio.Future()
        queue.submit(Run(next(iter(queue.times.runs)), model.sample), ended.set_result)
        assert isinstance(await asyncio.wait_for(ended, 10), MemoryError)
    assert threads == [threading.current_thread()]
