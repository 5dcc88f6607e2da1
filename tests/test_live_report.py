"""What is made of a journal: of a run that lost tasks, was stopped or was killed, or whose policy hangs."""

import fcntl
import os
import time

import pandas as pd
import pytest

import offramp
from offramp.policies import load_policy
from offramp.runs.folder import RunFolder
from offramp.runs.journal import Journal
from offramp.runtime import watchdog
from offramp.scenario import load_scenario
from offramp.wire.v1.base_station_pb2 import JournalEntry, TaskRecord
from offramp_testbed.analysis.live.report import Report
from offramp_testbed.launch.precompile import precompile
from offramp_testbed.observe.killed_run import complete_from_journal
from offramp_testbed.run_kinds.live import LiveKind
from support import as_text, episode_rows, listed, task
from virtual_clock import VirtualTestbed, journalled

# Each task is done in 0.1 s, and has 1 s.
SCENARIO = listed(tasks=[task(f"t{at}", release_s=2 * at, deadline_s=1) for at in range(4)])
GREEDY = load_policy("greedy")


def summary_at(folder, at_s, policy=GREEDY):
    report = Report(folder, policy)
    report.conclude(at_s)
    return report.summary(), as_text(lambda: LiveKind().print(report.summary()))


def test_a_whole_run_has_its_gap(tmp_path):
    summary, words = summary_at(journalled(tmp_path, SCENARIO, 4, {"ended": {}}), 99)
    assert summary["gap"] == pytest.approx(0)
    assert summary["deadline_miss_rate"] == 0
    assert "0.0% from its simulated twin's" in words


def test_a_lost_task_has_missed_its_deadline_and_leaves_no_fair_gap(tmp_path):
    rest = {"lost": {"tasks": ["t1", "t2", "t3"]}}, {"restarted": "bs"}, {"restarted": "redis"}, {"ended": {}}
    summary, words = summary_at(journalled(tmp_path, SCENARIO, 1, *rest), 99)
    assert summary["deadline_miss_rate"] == 0.75
    assert summary["simulated"]["deadline_miss_rate"] == 0
    assert [summary[key] for key in ("gap", "released", "lost", "unfinished", "restarts")] == [None, 4, 3, 0, 2]
    assert "no fair gap" in words
    assert "75.0%" in words
    assert "from its simulated twin's" not in words


@pytest.mark.parametrize(("stopped_s", "miss_rate"), [(2.5, 0), (3.5, 0.5)])
def test_an_unfinished_task_leaves_no_fair_gap_and_has_missed_a_deadline_that_passed(tmp_path, stopped_s, miss_rate):
    summary, words = summary_at(journalled(tmp_path, SCENARIO, 1), stopped_s)
    assert summary["unfinished"] == 1
    assert summary["deadline_miss_rate"] == miss_rate
    assert summary["gap"] is None
    assert "no fair gap" in words


def test_a_killed_run_is_completed_once_and_a_built_in_policy_gets_its_twin(tmp_path):
    folder = journalled(tmp_path, SCENARIO, 3)
    with folder.journal_file.open("a") as file:
        file.write('{"task": {"episo')
    complete_from_journal(folder)
    assert list(pd.read_csv(folder.tasks_file).task) == ["t0", "t1", "t2"]
    assert folder.summary()["finished"] == 3
    assert folder.summary()["gap"] == pytest.approx(0)
    written = folder.summary_file.stat().st_ino
    complete_from_journal(folder)
    assert folder.summary_file.stat().st_ino == written


def test_a_killed_run_keeps_its_earlier_episodes_and_its_policy_is_not_loaded(tmp_path):
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    folder = journalled(tmp_path, SCENARIO, 4, {"ended": {}}, policy=str(tmp_path / "mine.py"))
    Report(folder, GREEDY).conclude(None)
    record = VirtualTestbed(SCENARIO, "greedy").play().messages(TaskRecord)[0]
    for entry in ({"started": {"episode": 1}}, {"task": record}):
        Journal(folder.journal_file, JournalEntry).append(**entry)
    complete_from_journal(folder)
    assert [len(episode_rows(folder, episode)[0]) for episode in (0, 1)] == [4, 1]
    assert folder.summary()["simulated"] is None
    assert len(pd.read_csv(folder.twin_file)) == 4
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("held", ["journal.jsonl", "."], ids=["bs", "observer"])
def test_a_run_that_is_still_played_is_left_alone(tmp_path, held):
    folder = journalled(tmp_path, SCENARIO, 3)
    descriptor = os.open(tmp_path / held, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    complete_from_journal(folder)
    os.close(descriptor)
    assert RunFolder(tmp_path).summary() is None


def spins(decision):
    while True:
        pass


def retries(decision):
    while True:
        try:
            time.sleep(1000)
        except Exception:
            continue


@pytest.mark.parametrize("hangs", [spins, retries])
def test_a_policy_that_hangs_is_named_with_its_line_and_the_live_results_stand(tmp_path, monkeypatch, hangs):
    monkeypatch.setattr(watchdog, "DECISION_LIMIT_S", 0.25)
    with pytest.raises(offramp.InputError, match=r"task `t0`.*no answer in .*test_live_report.py, line"):
        precompile(load_scenario(SCENARIO), 0, load_policy(hangs))
    summary, words = summary_at(journalled(tmp_path, SCENARIO, 4, {"ended": {}}), 99, load_policy(hangs))
    assert summary["finished"] == 4
    assert summary["simulated"] is None
    assert "has no gap" in words


def test_a_policy_that_is_only_slow_is_left_to_decide(monkeypatch):
    monkeypatch.setattr(watchdog, "DECISION_LIMIT_S", 0.5)
    with watchdog.watching_decisions():
        assert offramp.simulate(SCENARIO, lambda decision: time.sleep(0.25) or "local")["finished"] == 4


def test_where_there_are_actions_tuned_is_a_baseline_too(tmp_path):
    summary, words = summary_at(journalled(tmp_path, SCENARIO | {"actions": ["cpu_hz"]}, 4, {"ended": {}}), 99)
    baselines = summary["baselines"]
    assert baselines["tuned"]["mean_cost"] <= baselines["greedy"]["mean_cost"]
    assert summary["actions"]["cpu_hz"]["subtasks"] == 4
    assert "tuned, simulated" in words
