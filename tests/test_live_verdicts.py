"""What a live run says of itself: whether it failed, whether the machine kept up, and which rollouts began."""

import json
import logging
import os
import signal

import numpy as np
import pandas as pd
import pytest

import offramp
from models import small_pipeline
from offramp.pipelines.pipeline import SAMPLE_FILE
from offramp.policies import load_policy
from offramp.runs.folder import RunFolder
from offramp.runs.journal import Journal
from offramp.runtime import telemetry
from offramp.scenario import load_scenario
from offramp.wire.v1.base_station_pb2 import JournalEntry, TaskRecord
from offramp.wire.v1.cell_pb2 import DeviceRecord
from offramp_testbed.analysis.live.report import Report
from offramp_testbed.observe.killed_run import complete_from_journal
from offramp_testbed.pages.replay import replay
from offramp_testbed.run_kinds.live import LiveKind
from recovery import journal, wait_until
from support import FEW_PROCESSES, ROOT, as_text, listed, run, saved, started, task
from virtual_clock import VirtualTestbed, journalled

# Each task is done in 0.1 s, and has 1 s.
SCENARIO = listed(tasks=[task(f"t{at}", release_s=2 * at, deadline_s=1) for at in range(4)])
GREEDY = load_policy("greedy")
ENDED = {"ended": {"at_s": 7}}


def concluded(folder, at_s=99, policy=GREEDY):
    Report(folder, policy).conclude(at_s)
    return folder.summary(), as_text(lambda: LiveKind().print(folder.summary()))


def records():
    return VirtualTestbed(SCENARIO, "greedy").play().messages(TaskRecord)


def test_stale_loads_are_in_the_twin_and_the_baselines_so_a_perfect_machine_has_no_gap(tmp_path):
    scenario = ROOT / "examples/pipeline.yaml"
    summary, _ = concluded(journalled(tmp_path, scenario, None, ENDED))
    assert summary["gap"] == pytest.approx(0)
    assert summary["clock"]["kept_up"] is True
    assert summary["network_gap"] > 0.05
    assert summary["ideal"]["mean_cost"] == pytest.approx(offramp.simulate(scenario, "greedy")["mean_cost"])
    nearest = offramp.simulate(scenario, "nearest", engine="protocol")
    assert summary["baselines"]["nearest"]["mean_cost"] == pytest.approx(nearest["mean_cost"])


def test_a_machine_has_not_kept_up_if_tasks_were_slow_although_decisions_were_quick(tmp_path):
    slow = records()
    for record in slow:
        [subtask] = record.subtasks
        subtask.finish_s += 10 * (subtask.finish_s - subtask.decided_s)
    summary, words = concluded(journalled(tmp_path, SCENARIO, 0, *({"task": one} for one in slow), ENDED))
    clock = summary["clock"]
    assert clock["kept_up"] is False
    assert clock["decision_overhead"] == 0
    assert clock["excess_delay"] == pytest.approx(10)
    assert "11.00 times as long as in the twin" in words


@pytest.mark.parametrize(("stopped_s", "kept_up"), [(2.05, True), (3.5, False)])
def test_tasks_that_are_overdue_when_a_run_is_stopped_count_against_the_machine(tmp_path, stopped_s, kept_up):
    assert concluded(journalled(tmp_path, SCENARIO, 1), stopped_s)[0]["clock"]["kept_up"] is kept_up


def test_without_a_twin_nobody_says_that_the_machine_kept_up(tmp_path):
    summary, words = concluded(journalled(tmp_path, SCENARIO, 4, ENDED), policy=None)
    assert summary["clock"]["kept_up"] is None
    assert "did not keep up" not in words


def test_a_wrong_output_fails_the_run(tmp_path):
    checked = records()
    for record in checked:
        record.output = TaskRecord.OUTPUT_WRONG if record.task == "t2" else TaskRecord.OUTPUT_RIGHT
    summary, _ = concluded(journalled(tmp_path, SCENARIO, 0, *({"task": one} for one in checked), ENDED))
    assert "1 of its 4 checked outputs" in summary["failure"]


def test_a_submitted_task_that_gave_no_outputs_is_told_of_and_does_not_fail_the_run(tmp_path):
    first = records()[0]
    first.failure = "stage s1 hung"
    summary, words = concluded(journalled(tmp_path, SCENARIO, 0, {"task": first}), 1)
    assert summary["tasks_failed"] == 1
    assert summary["failure"] is None
    assert "t0: stage s1 hung" in words


def test_up_exits_1_after_wrong_outputs_and_keeps_the_results(tmp_path):
    sample_file = small_pipeline(tmp_path / "small") / SAMPLE_FILE
    with np.load(sample_file) as arrays:
        sample = dict(arrays)
    np.savez(sample_file, **sample | {"output_0": sample["output_0"] + 1})
    scenario = saved({"slots": 1, "request_vehicles": {"count": 2}, "tasks": {"pipeline": "small"}}, tmp_path)
    result = run("up", scenario, "--policy=mec", *FEW_PROCESSES, "--out=run", "--json", cwd=tmp_path)
    assert result.returncode == 1
    assert "error: the run has failed: 2 of its 2" in result.stderr
    assert json.loads(result.stdout)["outputs_wrong"] == len(pd.read_csv(tmp_path / "run/tasks.csv")) == 2
    assert "The run has failed" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    ("changes", "end_s", "outage_s", "failure"),
    [
        pytest.param({0: True}, 7, 0, None, id="always there"),
        pytest.param({0: False}, 1, 1, "at all: the cause", id="never there"),
        pytest.param({0: False, 3: True}, 7, 3, None, id="late"),
        pytest.param({0: True, 1: False, 51: True, 60: False, 110: True}, 120, 100, None, id="restarted twice"),
        pytest.param({0: True, 1: False, 71: True}, 90, 70, "for 70 s: the cause", id="away too long"),
        pytest.param({0: True, 1: False}, 21, 20, "for 20 s: the cause", id="never back"),
        pytest.param({0: True, 6: False}, 7, 1, None, id="a hiccup at the end"),
    ],
)
def test_a_run_fails_if_snapshots_stay_away(tmp_path, changes, end_s, outage_s, failure):
    health = [{"service": "snapshots", "up": up, "at_s": at_s, "cause": "the cause"} for at_s, up in changes.items()]
    entries = [*({"health": one} for one in health), {"ended": {"at_s": end_s}}]
    summary, _ = concluded(journalled(tmp_path, SCENARIO, 4, *entries))
    assert summary["snapshot_outage_s"] == outage_s
    assert summary["failure"] == (failure and f"RSUs got no snapshot from the BS {failure}")


def test_a_rollout_counts_only_if_it_began(tmp_path):
    def rollout(name, episode):
        return {"rollout": {"policy": name, "fingerprint": name, "share": 1, "episode": episode}}

    entries = rollout("mec", 1), rollout("local", 1), ENDED, {"started": {"episode": 1}}, rollout("nearest", 2)
    summary, words = concluded(journalled(tmp_path, SCENARIO, 4, *entries), 0.5)
    assert [one["policy"] for one in summary["rollouts"]] == ["local"]
    assert [one["policy"] for one in summary["rollouts_not_begun"]] == ["mec", "nearest"]
    assert "mec never began: a later rollout replaced it" in words
    assert "nearest never began: the run ended before episode 2" in words


def test_the_twin_of_a_stopped_run_is_played_only_as_far_as_the_run_came(tmp_path):
    folder = journalled(tmp_path, SCENARIO, 2)
    summary, _ = concluded(folder, 2.5)
    assert summary["gap"] == pytest.approx(0)
    assert summary["simulations"] == "done"
    assert list(pd.read_csv(folder.twin_file).task) == ["t0", "t1"]
    assert all(one["twin"] == one["figures"] for one in replay(folder)["episodes"][0]["finished"])


def test_a_stopped_run_is_simulated_with_the_tasks_that_it_had_released_and_no_others(tmp_path):
    scenario = {"slots": 2, "cloud": {}, "request_vehicles": {"count": 3}, "tasks": {"data": "flows"}}
    short = VirtualTestbed(scenario, "greedy").play()
    asked = set()

    def policy(decision):
        asked.add(decision.task.id)
        return "cloud"

    folder = RunFolder(tmp_path)
    facts = {"mode": "live", "seed": 0, "episodes": 1, "time_scale": 1.0, "policy": "greedy"}
    folder.describe(load_scenario(scenario | {"slots": 500}), **facts)
    for entry in ({"started": {}}, *({"task": one} for one in short.messages(TaskRecord))):
        Journal(folder.journal_file, JournalEntry).append(**entry)
    summary, _ = concluded(folder, 3.99, load_policy(policy))
    assert asked == set(short.live.task_rows)
    assert summary["baselines"]["greedy"]["mean_cost"] == pytest.approx(summary["mean_cost"])
    assert summary["ideal"]["mean_cost"] == pytest.approx(offramp.simulate(scenario, policy)["mean_cost"])


def test_a_run_that_was_stopped_before_any_task_was_released_has_its_summary(tmp_path):
    summary, _ = concluded(journalled(tmp_path, SCENARIO, 0), -0.5)
    assert summary["released"] == 0
    assert summary["simulations"] == "done"
    assert summary["failure"] is None


def test_the_runs_own_results_are_saved_before_any_simulation_and_ctrl_c_skips_the_rest(tmp_path):
    folder = journalled(tmp_path, SCENARIO, 4, ENDED)
    found = []

    def interrupts(decision):
        found.append((folder.summary(), len(pd.read_csv(folder.tasks_file))))
        signal.raise_signal(signal.SIGINT)

    summary, words = concluded(folder, policy=load_policy(interrupts))
    [(before, rows)] = found
    assert before["simulations"] == "pending"
    assert before["finished"] == 4
    assert rows == 4
    assert summary["simulations"] == "skipped"
    assert summary["simulated"] is None
    assert summary["baselines"] == {}
    assert summary["mean_cost"] == before["mean_cost"]
    assert "simulations were skipped" in words


def test_a_signal_while_the_results_are_being_saved_loses_nothing(tmp_path):
    folder = journalled(tmp_path, SCENARIO, 3)
    Report(folder, GREEDY).conclude(5, when_saved=lambda: signal.raise_signal(signal.SIGINT))
    assert folder.summary()["finished"] == 3
    assert folder.summary()["simulations"] == "skipped"


def test_simulations_that_a_kill_cut_short_are_made_up_later(tmp_path):
    folder = journalled(tmp_path, SCENARIO, 4, ENDED)
    Report(folder, GREEDY).catch_up()
    assert folder.summary()["gap"] is None
    complete_from_journal(folder)
    assert folder.summary()["gap"] == pytest.approx(0)


def test_simulations_that_lag_behind_several_episodes_give_the_same_figures(tmp_path):
    def summary(name, between_s):
        folder = journalled(tmp_path / name, SCENARIO, 4, ENDED)
        report = Report(folder, GREEDY)
        report.catch_up()
        report.replay(between_s)
        rollout = {"policy": "local", "fingerprint": "local", "share": 1, "episode": 1}
        for entry in ({"rollout": rollout}, {"started": {"episode": 1}}, *({"task": one} for one in records()), ENDED):
            Journal(folder.journal_file, JournalEntry).append(**entry)
        report.conclude(99)
        return folder.summary() | {"out": None}

    for name in ("in time", "lagging"):
        (tmp_path / name).mkdir()
    assert summary("in time", 60) == summary("lagging", 0)


@pytest.mark.parametrize("record", [TaskRecord(task="t", fallbacks=1), DeviceRecord(fell_back=True)])
def test_fallbacks_are_warned_of_ever_more_rarely(monkeypatch, caplog, record):
    monkeypatch.setattr(telemetry, "_taps", [])
    monkeypatch.setattr(logging.getLogger(), "handlers", [logging.NullHandler(), caplog.handler])
    telemetry.log_as("test", as_json=False)
    for _ in range(1483):
        telemetry.note("sent", record)
        telemetry.note("sent", type(record)())
        telemetry.note("received", record)
    assert [(one.levelname, one.args[0]) for one in caplog.records] == [("WARNING", 2**at) for at in range(11)]


@pytest.mark.slow
def test_a_far_rollout_says_when_it_begins_and_a_second_signal_skips_a_slow_twin(tmp_path):
    (tmp_path / "mine.py").write_text(
        """
import pathlib, sys, time
def choose(decision):
    if "up" in sys.argv and pathlib.Path("run/journal.jsonl").exists():
        pathlib.Path("in the twin").touch()
        time.sleep(1000)
    return "local"
"""
    )
    scenario = saved(listed(tasks=[task("now"), task("far", release_s=55 * 3600)], slot_s=100), tmp_path)
    folder = tmp_path / "run"
    options = ["--policy=mine.py", "--episodes=2", *FEW_PROCESSES, "--out=run", "--json"]
    with started("up", scenario, *options, cwd=tmp_path) as launcher:
        wait_until(lambda: journal(folder, "task"))
        assert "begins in about 55 hours" in run("rollout", folder, "--policy=mec").stdout
        launcher.send_signal(signal.SIGINT)
        wait_until((tmp_path / "in the twin").exists)
        assert len(pd.read_csv(folder / "tasks.csv")) == 1
        assert (folder / "report.html").exists()
        os.kill(launcher.pid, signal.SIGINT)
        output, notes = launcher.communicate(timeout=60)
    summary = json.loads(output)
    assert launcher.returncode == 130
    assert "Ctrl-C skips" in notes
    assert "Traceback" not in notes
    assert summary["finished"] == 1
    assert summary["rollouts"] == []
    assert len(summary["rollouts_not_begun"]) == 1
