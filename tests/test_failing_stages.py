"""A stage that fails or hangs is told of and ends its task, and no server computes what nobody waits for."""

import asyncio

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from models import floats, model_of, node, small_pipeline
from offramp.errors import InputError, RunError
from offramp.net.stage_pool import StagePool
from offramp.pipelines.pipeline import load_pipeline
from offramp.pipelines.splitting import split_model
from offramp.protocol.checks import BadMessage
from offramp.runtime import pipeline_executor
from offramp.runtime.executor import StageRun
from offramp.wire.v1.base_station_pb2 import PipelineName, TaskRecord
from offramp.wire.v1.offloading_pb2 import Chunk, Execute, Free
from working import Working, scenario_of

FOR_EVER = 2**62


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return small_pipeline(tmp_path_factory.mktemp("work") / "small")


def failing(testbed, error, where):
    """Make stage s1 give that error on those members."""
    sound = testbed.outputs_of
    testbed.outputs_of = lambda run: error if run.stage == "s1" and run.member in where else sound(run)
    return testbed


def serving(folder, place):
    return Working(folder, scenario_of(folder, tasks={"pipeline": str(folder), "arrivals": "none"}), lambda _: place)


@pytest.mark.parametrize(("place", "server"), [("mec", "rsu-0"), ("cloud", "cloud"), ("sv-0", "sv-0")])
def test_a_stage_that_fails_on_a_server_is_run_on_the_rv_at_once(folder, place, server):
    inputs, expected = load_pipeline(folder).sample()
    sound, _ = serving(folder, place).run_task(inputs)
    done, record = failing(serving(folder, place), InputError("out of memory"), {server}).run_task(inputs)
    assert list(done.places) == [place, "local", place]
    assert (dict(record.refusals), record.fallbacks) == ({"stage_failed": 1}, 1)
    assert done.outputs == sound.outputs
    assert done.outputs.keys() == expected.keys()
    assert record.subtasks[1].decided_s < sound.delay_s + 0.01


@pytest.mark.parametrize("place", ["local", "mec", "sv-0"])
@pytest.mark.parametrize(("error", "answer"), [(InputError("no good"), BadMessage), (RunError("no end"), RunError)])
def test_a_stage_that_fails_everywhere_ends_its_task_with_the_cause(folder, place, error, answer):
    testbed = failing(serving(folder, place), error, {"rv-0", "rsu-0", "sv-0"})
    done, record = testbed.run_task(load_pipeline(folder).sample()[0])
    assert isinstance(done, answer)
    assert str(error) in str(done)
    assert record.failure == str(error)
    assert record.fallbacks == (place != "local")


def test_a_drawn_task_whose_stage_fails_everywhere_has_a_wrong_output(folder):
    testbed = Working(folder, scenario_of(folder, slots=1), "local")
    failing(testbed, RunError("no end"), {"rv-0"}).play()
    records = {record.sender: (record.output, record.failure) for record in testbed.messages(TaskRecord)}
    assert records == {"rv-0": (TaskRecord.OUTPUT_WRONG, "no end"), "rv-1": (TaskRecord.OUTPUT_RIGHT, "")}


@pytest.mark.parametrize(("place", "server"), [("mec", "rsu-0"), ("sv-0", "sv-0")])
def test_a_request_that_comes_after_its_rv_has_given_up_is_not_computed(folder, place, server):
    testbed = serving(folder, place)
    held = []

    def hold(_, message):
        if is_held := isinstance(message, Execute | Chunk) and message.receiver == server and not held_enough():
            held.append(message)
        return is_held

    def held_enough():
        return testbed.now_s > 0.4

    testbed.drop = hold
    done, _ = testbed.run_task(load_pipeline(folder).sample()[0])
    assert done.places[0] == "local"
    runs = testbed.ran_at[server]
    testbed.send(held)
    assert {type(message) for message in held} == {Execute, Chunk}
    assert testbed.ran_at[server] == runs


def test_an_rv_stops_an_upload_that_it_has_given_up(folder):
    scenario = scenario_of(folder, slots=1, request_vehicles=[{"id": "rv-0", "x_m": 50}])
    scenario["rsus"][0]["bandwidth_hz"] = 1e5
    testbed = Working(folder, scenario, "mec", drop=lambda _, message: isinstance(message, Execute))
    testbed.play(0.6).drop = lambda *_: False
    first = testbed.messages(Execute)[0]
    assert first.input_bytes * 8 / first.full_rate_bps > 1
    testbed.play()
    sent_bytes = sum(len(chunk.data) for chunk in testbed.messages(Chunk) if chunk.number == first.number)
    assert sent_bytes < first.input_bytes


def test_a_server_stops_the_stages_of_a_task_that_has_ended(folder):
    testbed = Working(folder, scenario_of(folder, slots=1), "mec", run_s=50).play(1)
    execute = testbed.messages(Execute)[0]
    assert len(testbed._runs) == 2
    testbed.send([Free(sender=execute.sender, receiver=execute.receiver, task=execute.task)])
    assert [run.task == execute.task for _, run, _ in testbed._runs] == [False]


def test_a_server_whose_executor_is_full_refuses_the_stage(folder, monkeypatch):
    monkeypatch.setattr("offramp.runtime.server.real_work.MAX_JOBS", 1)
    testbed = Working(folder, scenario_of(folder, slots=1), "mec", run_s=0.2).play()
    assert any("overloaded" in record.refusals for record in testbed.messages(TaskRecord))
    assert testbed.outputs() == {"OUTPUT_RIGHT": 2}


@pytest.fixture(scope="module")
def looping(tmp_path_factory):
    """One stage, which takes the sine of `x` as many `times` as it is told."""
    count, going, still = (
        helper.make_tensor_value_info(name, kind, [])
        for name, kind in (("count", TensorProto.INT64), ("going", TensorProto.BOOL), ("still", TensorProto.BOOL))
    )
    nodes = [node("Identity", ["going"], ["still"]), node("Sin", ["before"], ["after"])]
    body = helper.make_graph(nodes, "body", [count, going, floats("before", 4)], [still, floats("after", 4)])
    inputs = [floats("x", 4), helper.make_tensor_value_info("times", TensorProto.INT64, [])]
    model = model_of([node("Loop", ["times", "yes", "x"], ["y"], body=body)], inputs, [floats("y", 4)], yes=True)
    folder = tmp_path_factory.mktemp("looping")
    onnx.save(model, folder / "model.onnx")
    split_model(folder / "model.onnx", 1, folder / "loop")
    return load_pipeline(folder / "loop")


def run_in_pool(pipeline, runs, until_deadline_s=0.0):
    """Return what comes of each of those inputs. It returns only when every thread has stopped."""
    pool = StagePool([PipelineName(fingerprint=pipeline.fingerprint)], [pipeline.folder], lambda _: None)

    async def run_all():
        futures = [asyncio.Future() for _ in runs]
        for tensors, future in zip(runs, futures, strict=True):
            pool.submit(
                StageRun("rsu-0", "t7", pipeline.fingerprint, "s0", tensors, until_deadline_s), future.set_result
            )
        return await asyncio.gather(*futures)

    outputs = asyncio.run(run_all())
    pool._threads._threads.shutdown()
    return outputs


def sines(times):
    return {"x": np.ones(4, np.float32), "times": np.array(times)}


def test_a_stages_error_is_logged(looping, caplog):
    (error,) = run_in_pool(looping, [sines(1) | {"x": np.ones(3, np.float32)}])
    assert isinstance(error, InputError)
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert "rsu-0, task t7: stage `s0` of `loop` failed" in caplog.text


def test_hung_stages_are_stopped_and_logged_and_the_next_one_runs(looping, caplog, monkeypatch):
    monkeypatch.setattr(pipeline_executor, "LEAST_HANG_S", 1.0)
    monkeypatch.setattr("offramp.net.stage_pool.available_cores", lambda: 1)
    hung, sound = run_in_pool(looping, [sines(FOR_EVER), sines(1)])
    assert isinstance(hung, RunError)
    assert "stage `s0` of `loop` was stopped after 1 s" in caplog.text
    assert sound["y"] == pytest.approx(np.sin(np.ones(4)))


def test_a_stage_may_run_until_its_tasks_deadline(looping, monkeypatch):
    monkeypatch.setattr(pipeline_executor, "LEAST_HANG_S", 0.0)
    (hung,) = run_in_pool(looping, [sines(FOR_EVER)], until_deadline_s=0.5)
    assert "after 0.5 s" in str(hung)
