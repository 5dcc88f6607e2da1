"""Pipelines whose tensors really travel and are computed: on the virtual clock, and then as processes."""

import json
from collections import Counter

import numpy as np
import onnx
import pytest

from models import floats, model_of, node, small_pipeline
from offramp.errors import TaskFailed
from offramp.pipelines.pipeline import load_pipeline
from offramp.pipelines.splitting import split_model
from offramp.protocol.checks import BadMessage
from offramp.runtime.chunks import CHUNK_BYTES, ChunkReceiver, ChunkSender, RequestKey
from offramp.runtime.server.member import Server
from offramp.runtime.server.real_work import RealWork
from offramp.wire.v1.base_station_pb2 import TaskRecord
from offramp.wire.v1.offloading_pb2 import Chunk
from offramp_vehicle.pipeline_vehicle import PipelineVehicle
from recovery import journal, process_of, wait_until
from support import FEW_PROCESSES, assert_matches, saved, started, subtask_rows
from virtual_clock import VirtualTestbed
from working import Working, scenario_of


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With cycles that do not depend on this machine: a stage takes 50 ms on an RSU."""
    manifest = small_pipeline(tmp_path_factory.mktemp("work") / "small") / "pipeline.json"
    keys = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(keys | {"stages": [stage | {"cycles": 3e8} for stage in keys["stages"]]}))
    return manifest.parent


@pytest.mark.parametrize("execution", ["serial", "concurrent"])
def test_real_work_is_right_runs_where_it_is_placed_and_changes_no_modelled_time(folder, execution):
    scenario = scenario_of(folder, execution=execution, slots=12)
    testbed = Working(folder, scenario, "random").play()
    result = testbed.result()
    assert_matches(result, {"fallbacks": 0, "tasks": VirtualTestbed(scenario, "random").play().result()["tasks"]})
    assert testbed.outputs() == {"OUTPUT_RIGHT": 24}
    placed = Counter(
        row["server"] or task["vehicle"] for task in result["tasks"].values() for row in task["subtasks"].values()
    )
    assert testbed.ran_at == placed
    assert placed.keys() == {"rv-0", "rv-1", "rsu-0", "rsu-1", "cloud", "sv-0"}
    for name in testbed.wired_ids:
        assert not testbed.members[name].part(RealWork).outputs
        assert not testbed.members[name].part(RealWork).receiver.buffers


def test_a_pipeline_that_stays_on_an_rsu_carries_only_its_inputs_and_outputs(folder):
    testbed, sizes = Working(folder, scenario_of(folder, slots=1), "mec").play(), load_pipeline(folder)
    carried = sum(len(chunk.data) for chunk in testbed.messages(Chunk))
    assert carried == sum(record.payload_bytes for record in testbed.messages(TaskRecord))
    assert carried / 2 == sum(stage["input_bytes"] for stage in sizes.listed_subtasks()) + sum(
        map(sizes.tensor_bytes.get, sizes.outputs)
    )


@pytest.mark.parametrize("victim", ["rsu-0", "rsu-1", "cloud", "sv-0"])
@pytest.mark.parametrize("phase", ["upload", "computing", "kept output"])
def test_outputs_are_right_after_a_server_dies_in_mid_task(folder, victim, phase):
    """The first two stages of rv-0's task go to the victim. It dies during the first, or just after it."""
    place = {"rsu-0": "mec"}.get(victim, victim)

    def choose(decision):
        is_meant = decision.vehicle.id == "rv-0" and decision.subtask.id != "s2"
        return place if is_meant and place in [one.name for one in decision.places] else "local"

    scenario = scenario_of(folder, slots=1)
    sound = Working(folder, scenario, choose, run_s=0.03).play().result()
    first = sound["tasks"]["t0-rv-0"]["subtasks"]["s0"]
    assert first["server"] == victim
    assert sound["fallbacks"] == 0
    dies_s = {
        "upload": first["decided_s"] + first["upload_s"] / 2,
        "computing": first["compute_start_s"] + 1e-4,
        "kept output": first["finish_s"] + 1e-6,
    }[phase]

    testbed = Working(folder, scenario, choose, run_s=0.03)
    testbed.play(dies_s).restart(victim)
    assert testbed.play().outputs() == {"OUTPUT_RIGHT": 2}
    assert testbed.result()["fallbacks"] > 0


def test_a_slow_host_delays_its_tasks_and_says_by_how_much(folder):
    scenario = scenario_of(folder, slots=1)
    quick, slow = (Working(folder, scenario, "mec", run_s=run_s).play() for run_s in (0.01, 1.0))
    overruns_s = [np.mean([record.overrun_s for record in one.messages(TaskRecord)]) for one in (quick, slow)]
    added_s = slow.result()["mean_delay_s"] - quick.result()["mean_delay_s"]
    assert (overruns_s, slow.result()["fallbacks"]) == (pytest.approx([0, added_s], abs=1e-3), 0)
    assert added_s == pytest.approx(3 * 0.95, abs=0.05)


@pytest.mark.parametrize("place", ["mec", "cloud", "sv-0"])
def test_a_slow_stage_on_the_rv_does_not_take_the_next_from_its_server(folder, place):
    def choose(decision):
        return place if (decision.task.id[-4:], decision.subtask.id) == ("rv-0", "s1") else "local"

    testbed = Working(folder, scenario_of(folder, slots=1), choose, run_s=3.0).play()
    assert testbed.result()["fallbacks"] == 0
    assert testbed.outputs() == {"OUTPUT_RIGHT": 2}
    assert testbed.ran_at[{"mec": "rsu-0"}.get(place, place)] == 1


def assert_no_tensors_are_left(testbed):
    assert not testbed._runs
    for member in testbed.members.values():
        if isinstance(member, Server):
            work = member.part(RealWork)
            assert not (work.outputs or work.receiver.buffers or work._awaited or work._sender.due_s < np.inf)
        elif isinstance(member, PipelineVehicle):
            assert not (member.jobs or member._receiver.buffers or member._sender.due_s < np.inf)


@pytest.mark.parametrize("execution", ["serial", "immediate"])
def test_pipelines_fail_as_their_sizes_do_and_leave_no_tensors_behind(folder, execution):
    tasks = {"pipeline": str(folder), "deadline_s": [0.05, 0.9], "on_deadline": "drop", "arrivals": "poisson"}
    scenario = scenario_of(folder, execution=execution, slots=2, tasks=tasks | {"rate_hz": 5})
    scenario["rsus"][0] |= {"capacity": 1, "range_m": 60}
    scenario["rsus"][1] |= {"range_m": 60}
    scenario["request_vehicles"][1]["vx_mps"] = 40
    testbed = Working(folder, scenario, "random").play()
    result = testbed.result()
    assert_matches(result, {"fallbacks": 0, "tasks": VirtualTestbed(scenario, "random").play().result()["tasks"]})
    assert testbed.outputs() == {
        "OUTPUT_RIGHT": len(result["tasks"]) - result["failed"],
        "OUTPUT_UNSPECIFIED": result["failed"],
    }
    assert 0 < result["failed"] < len(result["tasks"])
    assert_no_tensors_are_left(testbed)


@pytest.mark.parametrize("policy", ["local", "mec"])
def test_a_users_task_is_dropped_if_its_real_work_is_late(folder, policy):
    scenario = scenario_of(folder, tasks={"pipeline": str(folder), "arrivals": "none"})
    testbed = Working(folder, scenario, policy, run_s=5.0)
    answer, record = testbed.run_task(load_pipeline(folder).sample()[0], deadline_s=1.2, drops=True)
    assert (type(answer), answer.reason) == (TaskFailed, "deadline")
    assert max(one.finish_s for one in record.subtasks) == pytest.approx(1.2)
    assert testbed.ledger.is_news(record)
    assert_no_tensors_are_left(testbed)


def test_a_tensor_that_is_empty_in_the_sample_still_travels(tmp_path):
    """As a detector's boxes are, where it finds nothing."""
    nodes = [node("Greater", ["x", "level"], ["high"]), node("Compress", ["x", "high"], ["found"])]
    nodes.append(node("ReduceSum", ["found"], ["sum"]))
    model = model_of(nodes, [floats("x", 100)], [floats("sum", 1)], level=np.float32(99))
    onnx.save(model, tmp_path / "model.onnx")
    split_model(tmp_path / "model.onnx", 3, folder := tmp_path / "stages")
    testbed = Working(folder, scenario_of(folder, slots=2), "mec").play(10)
    assert testbed.outputs() == {"OUTPUT_RIGHT": 4}
    assert testbed.result()["fallbacks"] == 0


def test_a_wrong_output_is_counted(folder):
    testbed = Working(folder, scenario_of(folder, slots=1), "mec")
    right = testbed.loaded.run
    testbed.loaded.run = lambda *arguments: {name: one * np.float32(1.001) for name, one in right(*arguments).items()}
    assert testbed.play().outputs() == {"OUTPUT_WRONG": 2}


def test_chunks_keep_to_the_rate_and_may_come_in_any_order_or_twice():
    tensors = {
        "a": np.arange(200_000, dtype=np.float32).reshape(2, -1).T,
        "none": np.zeros((0, 3), bool),
        "one": np.int64(7),
    }
    sender, receiver, key, sent = ChunkSender(0, "rv-0"), ChunkReceiver(), RequestKey("rv-0", "t", 1), []
    sender.send(1.0, key, {name: np.asarray(one) for name, one in tensors.items()}, ["rsu-0"], 8 * CHUNK_BYTES)
    while (due_s := sender.due_s) < np.inf:
        sent += [(due_s, chunk) for chunk in sender.take_due(due_s)]
    assert [due_s for due_s, _ in sent[:4]] == [1, 2, 3, 4]
    for _, chunk in (*sent[:2], *reversed(sent)):
        receiver.receive(0.0, chunk)
    np.testing.assert_equal(receiver.pop(key), tensors)


@pytest.mark.parametrize(
    "flaw", [{"dtype": "object"}, {"shape": [10**6, 10**6]}, {"offset": 9}, {"vehicle": "x"}, {"onward": ["sv-0"]}]
)
def test_a_bad_chunk_is_rejected(folder, flaw):
    testbed = Working(folder, scenario_of(folder, slots=1), "mec")
    sound = {"receiver": "rsu-0", "vehicle": "rv-0", "tensor": "a", "dtype": "uint8", "shape": [2], "data": b"ab"}
    testbed.send([Chunk(**sound)])
    with pytest.raises(BadMessage):
        testbed.send([Chunk(**sound | flaw)])


@pytest.mark.slow
def test_live_every_kind_of_server_is_killed_in_mid_task_and_every_output_is_right(folder, tmp_path):
    tasks = {"pipeline": str(folder), "arrivals": "periodic", "rate_hz": 4, "deadline_s": 9}
    scenario, out = saved(scenario_of(folder, tasks=tasks, execution="concurrent", slots=5), tmp_path), tmp_path / "run"
    with started("up", scenario, "--policy=random", *FEW_PROCESSES, "--out", out, "--json") as launcher:
        for count, marker in ((16, "testbed cloud"), (28, "--role service"), (40, "testbed rsu")):
            wait_until(lambda count=count: len(journal(out, "task")) >= count)
            process_of(launcher, marker).kill()
        summary = json.loads(launcher.communicate()[0])
    assert_matches(summary, {"finished": 80, "outputs_checked": 80, "outputs_wrong": 0, "restarts": 3, "lost": 0})
    assert min(summary["fallbacks"], summary["payload_bytes"]) > 0
    assert set(subtask_rows(out).kind) == {"local", "mec", "cloud", "sv"}
