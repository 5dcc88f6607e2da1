"""A user's own program hands tasks to a live run."""

import asyncio
import json
import math
import signal
from collections import deque
from concurrent.futures import wait

import grpc
import numpy as np
import pandas as pd
import pytest

import offramp
from drawn import assert_charts
from models import small_pipeline
from offramp.net.finding import open_channel
from offramp.net.joining import ShardOptions
from offramp.net.transport import Endpoint
from offramp.pipelines.pipeline import load_pipeline
from offramp.pipelines.running import LoadedPipeline
from offramp.protocol.briefing import MOST_SUBMITTED_TASKS, ShardWorld, brief
from offramp.protocol.messages import Answer
from offramp.runtime.views.user_tasks import write_task
from offramp.wire.v1.base_station_pb2 import Orders, Submission, TaskRecord
from offramp.wire.v1.offloading_pb2 import Execute
from offramp.wire.v1.vehicle_pb2 import Job
from offramp.wire.v1.vehicle_pb2_grpc import RequestVehicleStub
from offramp_testbed.launch.children import free_port
from offramp_vehicle.sv_shard import SvShard
from recovery import journal, process_of, scenario_time_s, wait_until
from support import FEW_PROCESSES, listed, run, saved, started, subtask
from virtual_clock import VirtualTestbed


def sizes(cycles, **more):
    return {"subtasks": [subtask("a", 1e3, cycles, output_bytes=1e3), subtask("b", 0, 1e6, after=["a"])], **more}


def test_tasks_are_run_recorded_and_replayed_and_wrong_ones_harm_no_other(tmp_path):
    pipeline, out = load_pipeline(small_pipeline(tmp_path / "small")), tmp_path / "run"
    scenario = listed(svs=[60], slots=1, slot_s=3) | {"tasks": {"pipeline": "small", "arrivals": "none"}}
    chance, whole = np.random.default_rng(0), LoadedPipeline(pipeline)
    inputs = [
        {"image": chance.random((batch, 600, 128), np.float32), "gain": np.ones(128, np.float32)}
        for batch in (1, 3, 16)
    ]
    options = ["--policy=random", "--forever", *FEW_PROCESSES, "--out", out, "--json"]
    with started("up", saved(scenario, tmp_path), *options) as launcher:
        with offramp.connect(out, vehicle="rv-0", timeout_s=math.inf) as vehicle:
            futures = [vehicle.submit(one, deadline_s=5, timeout_s=math.inf) for one in inputs]
            for wrong, cause in (
                ({"picture": inputs[0]["image"]}, "inputs are `image`, `gain`; got `picture`"),
                (inputs[0] | {"gain": np.ones(3, np.float32)}, r"`gain` must be float32 \[128\]; got float32 \[3\]"),
                (inputs[0] | {"gain": np.ones(128)}, "got float64"),
                (inputs[0] | {"gain": ["a"]}, "must be an array of numbers"),
                (inputs[0] | {"image": np.zeros((300, 600, 128), np.float32)}, "over the limit"),
            ):
                with pytest.raises(offramp.InputError, match=cause):
                    vehicle.run(wrong)
            for keywords, cause in (
                ({"inputs": inputs[0], "pipeline": "large"}, "no pipeline `large`; it has small"),
                ({"task": {"subtasks": [subtask(after=["z"])]}}, "`after` names `z`"),
                ({"task": sizes(1e17)}, "cycles must be between"),
                ({"task": sizes(1), "deadline_s": float("nan")}, "deadline_s"),
                ({}, "give either"),
                ({"inputs": inputs[0]["image"]}, "give either"),
            ):
                with pytest.raises(offramp.InputError, match=cause):
                    vehicle.run(**keywords)
            for given, future in zip(inputs, futures, strict=True):
                done, expected = future.result(), whole.run_all(given)
                assert (done.outputs.keys(), len(done.places)) == (expected.keys(), 3)
                np.testing.assert_allclose(done.outputs["scores"], expected["scores"], atol=1e-5)
            long = vehicle.run(task=sizes(20e9, deadline_s=2))  # Longer than an episode, wherever it runs.
            assert (long.outputs, long.missed, long.delay_s > 3) == ({}, True, True)
            wait_until(lambda: len(journal(out, "ended")) > long.episode)
            later = vehicle.run(task=sizes(1e6))
            assert later.episode == long.episode + 1
        with pytest.raises(offramp.InputError, match="`sv-0` is no request vehicle"):
            offramp.connect(out, vehicle="sv-0")
        address = next(one["address"] for one in journal(out, "joined") if one["kind"] == "rv")
        with open_channel(address) as channel, pytest.raises(grpc.RpcError, match="do not fill its shape"):
            RequestVehicleStub(channel).Run(Job(vehicle="rv-0", inputs={"gain": {"dtype": "float32", "shape": [128]}}))
        launcher.send_signal(signal.SIGINT)
        summary = json.loads(launcher.communicate()[0])
    assert (summary["finished"], summary["released"], summary["simulated"]["finished"], summary["outputs_checked"]) == (
        5,
        5,
        5,
        0,
    )
    rows, twin = (pd.read_csv(out / name).set_index("task") for name in ("tasks.csv", "twin.csv"))
    assert rows.delay_s[long.task] == pytest.approx(long.delay_s)
    assert twin.release_s.to_dict() == rows.release_s.to_dict()
    assert twin.delay_s[long.task] > 3
    assert (out / "report.html").read_text().count('"figures":[') == 5
    run("gantt", out, "--task", long.task, "--episode", long.episode, "--out", tmp_path / "chart.svg")
    assert_charts(tmp_path / "chart.svg", rows.loc[long.task])
    with pytest.raises(offramp.RunError, match="has ended"):
        offramp.connect(out)


@pytest.mark.slow
def test_a_flood_is_refused_and_no_caller_hangs_when_its_vehicle_dies_or_the_run_ends(tmp_path):
    out, scenario = tmp_path / "run", saved(listed(slots=100, execution="concurrent") | {"tasks": {}}, tmp_path)
    options = ["--policy=local", "--forever", *FEW_PROCESSES, "--out", out, "--json"]
    with started("up", scenario, *options) as launcher, offramp.connect(out) as vehicle:
        futures = [vehicle.submit(task=sizes(1e12)) for _ in range(MOST_SUBMITTED_TASKS + 3)]
        wait_until(lambda: sum(future.done() for future in futures) == 3)
        assert all("in hand" in str(future.exception()) for future in futures if future.done())
        wait_until(lambda: len(journal(out, "submitted")) > MOST_SUBMITTED_TASKS)
        process_of(launcher, "--role request").kill()
        assert all(isinstance(future.exception(60), offramp.RunError) for future in futures)
        wait_until(lambda: journal(out, "lost"))
        assert vehicle.run(task=sizes(1e6)).places == ["local", "local"]
        last = vehicle.submit(task=sizes(1e12))
        wait_until(lambda: any(one["subtasks"][0]["cycles"] == 1e12 for one in journal(out, "submitted")[-1:]))
        launcher.send_signal(signal.SIGINT)
        assert wait([last], 60).done
        assert "its run has ended" in str(last.exception())
        output, notes = launcher.communicate()
        assert output, notes
        assert json.loads(output)["lost"] >= MOST_SUBMITTED_TASKS


@pytest.mark.slow
def test_a_task_that_ends_while_the_bs_is_away_is_answered_when_it_is_on_record_and_says_how_late(tmp_path):
    out, scenario = tmp_path / "run", saved(listed(slots=1, slot_s=3) | {"tasks": {"arrivals": "none"}}, tmp_path)
    options = ["--policy=local", "--forever", *FEW_PROCESSES, "--out", out, "--json"]
    with started("up", scenario, *options) as launcher, offramp.connect(out) as vehicle:
        station = process_of(launcher, "testbed bs")
        done = [vehicle.run(task=sizes(1e6))]
        station.suspend()
        futures = [vehicle.submit(task=sizes(1e6), deadline_s=0.5) for _ in range(3)]
        until_s = max(scenario_time_s(out) + 0.5, 3.5)
        wait_until(lambda: scenario_time_s(out) > until_s)
        assert not any(future.done() for future in futures)
        station.kill()
        done += [future.result(120) for future in futures]
        assert all(one.missed for one in done[1:])
        done.append(vehicle.run(task=sizes(1e6)))
        assert [one["task"] for one in journal(out, "task")] == [one.task for one in done]


@pytest.mark.slow
def test_every_answer_of_a_flood_is_on_record_and_in_order_when_the_run_is_stopped(tmp_path):
    out, scenario = tmp_path / "run", saved(listed(slots=1, slot_s=0.5) | {"tasks": {"arrivals": "none"}}, tmp_path)
    options = ["--policy=local", "--forever", *FEW_PROCESSES, "--out", out, "--json"]
    answers, futures = [], deque()
    with started("up", scenario, *options) as launcher, offramp.connect(out) as vehicle:
        while len(answers) < 600 or answers[-1].episode < answers[0].episode + 2:
            futures.append(vehicle.submit(task={"subtasks": [subtask("a", 0, 1)]}))
            if len(futures) > 100:
                answers.append(futures.popleft().result(60))
        launcher.terminate()
        answers += [future.result() for future in futures if not future.exception(60)]
        launcher.communicate()
    rows = pd.read_csv(out / "tasks.csv").set_index("task").loc[[one.task for one in answers]]
    assert list(rows.delay_s) == pytest.approx([one.delay_s for one in answers])
    starts = {one["task"]: (one["episode"], one["subtasks"][0]["decided_s"]) for one in journal(out, "task")}
    assert answers == sorted(answers, key=lambda one: starts[one.task])


def test_a_function_sees_each_submitted_task_as_it_is_after_an_earlier_one_fell_back():
    seen = []

    def choose(decision):
        seen.append((decision.task.id, decision.subtask.id))
        return "local"

    class Open(VirtualTestbed):
        def shard_world(self, *arguments):
            briefing = brief(self.world, 0, self.live.episode, *arguments)
            briefing.time_scale = 1
            return ShardWorld(briefing, spare_tasks=1)

    scenario = listed() | {"tasks": {"arrivals": "none"}}
    testbed = Open(scenario, choose, drop=lambda now_s, one: isinstance(one, TaskRecord) or 0.01 < now_s < 2)
    for at_s, name, ids in ((0, "first", "ab"), (3, "second", "xyz")):
        rv = testbed.play(at_s, past_the_end=True).members["rv-0"]
        subtasks = [{"id": one, "cycles": 1e8} for one in ids]
        rv.take_task(at_s, write_task(rv._world, 0, Submission(sender="rv-0", task=name, subtasks=subtasks)))
        testbed._arm("rv-0")
    testbed.play(5, past_the_end=True)
    assert [(one.task, one.fallbacks) for one in testbed.messages(TaskRecord)] == [("first", 1), ("second", 0)]
    assert sorted(seen) == [("first", "a"), ("second", "x"), ("second", "y"), ("second", "z")]


def test_a_server_keeps_what_comes_for_an_episode_until_it_is_briefed():
    testbed = VirtualTestbed(listed(svs=[60]), "local")
    briefing = brief(testbed.world, 0, testbed.live.episode, "sv", 0, 1)
    briefing.time_scale = 1
    sent = []

    async def play():
        shard = SvShard(ShardOptions(0, 1, f"127.0.0.1:{free_port()}", Endpoint()))
        shard.send = sent.append
        for episode in range(2):
            briefing.episode = episode
            briefing.origin_s = shard.clock.unix_s()
            shard.obey(Orders(briefing=briefing))
            if episode == 0:
                shard.deliver(
                    Execute(episode=1, sender="rv-0", receiver="sv-0", number=7, full_rate_bps=1, expires_s=99)
                )
            await asyncio.sleep(0)
        shard.stop_playing()

    asyncio.run(play())
    assert {(one.episode, one.number) for one in sent if isinstance(one, Answer)} == {(1, 7)}
