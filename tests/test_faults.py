"""Real processes die, freeze and come back. Every released task is accounted for exactly once."""

import json
import os
import signal
from contextlib import ExitStack

import pandas as pd
import psutil
import pytest
import redis

from offramp.wire.v1.base_station_pb2 import RunEvent
from offramp_testbed.launch.children import free_port
from offramp_testbed.launch.run_policy import policy_of_run
from offramp_testbed.run_kinds.live import LiveKind
from recovery import (
    SCENARIO,
    VICTIMS,
    disturb,
    first_offload_s,
    journal,
    process_of,
    running,
    scenario_time_s,
    wait_until,
)
from support import (
    FEW_PROCESSES,
    as_text,
    fcd,
    is_alive,
    listed,
    run,
    run_json,
    saved,
    started,
    subtask,
    subtask_rows,
    task,
)


def stop_and_account(launcher, folder):
    """The summary, once it is checked that each RV's tasks are on record or lost, once each and with no gap."""
    launcher.send_signal(signal.SIGINT)
    summary = json.loads(launcher.communicate()[0])
    finished = [record["task"] for record in journal(folder, "task")]
    lost = [name for entry in journal(folder, "lost") for name in entry["tasks"]]
    for rv in ("rv-0", "rv-1"):
        slots = sorted(int(name[1:].split("-")[0]) for name in finished + lost if name.endswith(rv))
        assert slots == list(range(len(slots)))
    assert sorted(pd.read_csv(folder / "tasks.csv").task) == sorted(finished)
    assert (summary["finished"], summary["lost"]) == (len(finished), len(lost))
    assert summary["released"] == summary["finished"] + summary["lost"] + summary["unfinished"]
    assert summary["unfinished"] >= 0
    assert not any("Traceback" in log.read_text() for log in folder.glob("logs/*"))
    return summary


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_offloading_resumes_and_no_record_is_lost_or_doubled(tmp_path, number):
    with running(tmp_path) as launcher:
        for victim in VICTIMS:
            disturb(launcher, tmp_path / "run", victim, number)
        summary = stop_and_account(launcher, tmp_path / "run")
    assert (summary["lost"], summary["restarts"]) == (0, len(VICTIMS) if number == signal.SIGKILL else 0)
    assert summary["fallbacks"] > 0


@pytest.mark.slow
def test_a_killed_rv_process_keeps_its_finished_tasks_and_loses_the_rest(tmp_path):
    folder = tmp_path / "run"
    with running(tmp_path) as launcher:
        first_offload_s(folder, "rsu-1", 0)
        before = {record["task"] for record in journal(folder, "task")}
        process_of(launcher, "request --shard=1/2").kill()
        lost = wait_until(lambda: journal(folder, "lost"))[0]["tasks"]
        first_offload_s(folder, "rsu-1", scenario_time_s(folder))
        # SIGTERM ends a service cleanly, and the launcher brings that back too.
        disturb(launcher, folder, "bs", signal.SIGTERM)
        summary = stop_and_account(launcher, folder)
    assert (summary["lost"], summary["restarts"], summary["gap"]) == (len(lost), 2, None)
    assert summary["deadline_miss_rate"] >= len(lost) / summary["released"]
    assert all(name.endswith("rv-1") for name in lost)
    assert before <= set(pd.read_csv(folder / "tasks.csv").task)


@pytest.mark.slow
def test_a_killed_launcher_leaves_no_orphans_and_its_run_can_be_drawn(tmp_path):
    with running(tmp_path) as launcher:
        wait_until(lambda: journal(tmp_path / "run", "task"))
        children = psutil.Process(launcher.pid).children()
        children[-1].suspend()
        launcher.kill()
        wait_until(lambda: not any(map(is_alive, children)), timeout_s=20)
    assert run("gantt", "run", cwd=tmp_path).returncode == 0
    assert len(pd.read_csv(tmp_path / "run/tasks.csv")) == len(journal(tmp_path / "run", "task"))


def test_a_journal_that_cannot_grow_ends_the_run_and_is_named(tmp_path):
    folder = tmp_path / "run"
    with started("up", saved(SCENARIO, tmp_path), "--policy=nearest", *FEW_PROCESSES, "--out", folder) as launcher:
        wait_until(lambda: journal(folder, "task"))
        # Room for part of a record.
        most_bytes = (folder / "journal.jsonl").stat().st_size + 100
        process_of(launcher, "offramp_testbed bs").rlimit(psutil.RLIMIT_FSIZE, (most_bytes, most_bytes))
        notes = launcher.communicate(timeout=90)[1]
    assert (launcher.returncode, "Traceback" in notes, "starting it again" in notes) == (1, False, False)
    assert f"cannot write {folder / 'journal.jsonl'}: File too large" in notes
    assert json.loads((folder / "summary.json").read_text())["finished"] == len(journal(folder, "task"))


@pytest.mark.slow
def test_the_bs_gives_up_on_an_rv_process_that_never_returns(tmp_path, redis_url):
    bs, folder = f"127.0.0.1:{free_port()}", tmp_path / "run"
    shared = {"env": os.environ | {"OFFRAMP_BS": bs, "OFFRAMP_REDIS": redis_url, "OFFRAMP_POLICY": "local"}}
    scenario = saved(listed(tasks=[task("quick"), task("slow", "rv-0", subtask(cycles=1e12))]), tmp_path)
    with ExitStack() as stack:
        rv = stack.enter_context(started("vehicle", "--role=request", **shared))
        stack.enter_context(started("rsu", **shared))
        stack.enter_context(started("bs", scenario, "--listen", bs, "--out", folder, "--episodes=1", **shared))
        wait_until(lambda: journal(folder, "task"))
        rv.kill()
        assert "another BS is playing" in run("bs", scenario, "--out", folder, "--episodes=1", **shared).stderr
        wait_until(lambda: journal(folder, "ended"))
    assert journal(folder, "lost") == [{"tasks": ["slow"]}]


def test_a_scripted_fault_is_played_live_and_by_the_twin_and_the_ideal_shows_what_it_cost(tmp_path):
    tasks = [task(name, release_s=at_s) for name, at_s in (("before", 0), ("during", 1.1), ("after", 3))]
    scenario = saved(listed(tasks=tasks, faults=[{"at_s": 1, "stop": "rsu-0", "for_s": 1.9}]), tmp_path)
    summary = run_json("up", scenario, "--policy=mec", "--out", tmp_path / "run")
    assert list(subtask_rows(tmp_path / "run").place) == ["mec", "local", "mec"]
    twin, ideal = summary["simulated"], summary["ideal"]
    assert (summary["fallbacks"], twin["fallbacks"], twin["places"], ideal["places"]["mec"]) == (
        1,
        1,
        summary["places"],
        1,
    )
    assert summary["network_gap"] == twin["mean_cost"] / ideal["mean_cost"] - 1 > 1
    assert "The model alone costs" in as_text(lambda: LiveKind().print(summary))


def test_a_machine_that_cannot_keep_up_says_so_and_names_a_time_scale(tmp_path):
    # No machine decides in the microsecond that these subtasks take.
    tiny = ["--set=slots=1", "--set=tasks.input_bytes=10", "--policy=greedy", "--rsu-processes=1", "--sv-processes=1"]
    result = run("up", *tiny, "--out", tmp_path)
    clock = json.loads((tmp_path / "summary.json").read_text())["clock"]
    assert (clock["kept_up"], clock["suggested_time_scale"] > 1) == (False, True)
    assert f"Use --time-scale {clock['suggested_time_scale']:g}" in result.stdout


@pytest.mark.slow
def test_processes_that_are_started_again_run_the_policy_and_trace_that_the_run_began_with(tmp_path):
    (tmp_path / "mine.py").write_text("def choose(d):\n    import params\n    return params.PLACE")
    (tmp_path / "params.py").write_text("PLACE = 'mec'")
    (tmp_path / "trace.xml").write_text(fcd({"rv-0": [(0, 0, 0), (900, 90, 0)]}))
    scenario = {"mobility": {"trace": "trace.xml", "service_ids": []}, "slot_s": 0.2, "tasks": SCENARIO["tasks"]}
    options, folder = ["--policy=mine.py", "--out=run", "--json", *FEW_PROCESSES], tmp_path / "run"
    with started("up", saved(scenario, tmp_path), *options, cwd=tmp_path) as launcher:
        wait_until(lambda: journal(folder, "task"))
        for name in ("mine.py", "params.py", "trace.xml"):
            (tmp_path / name).write_text("in mid-edit (")
        for victim in [process_of(launcher, mark) for mark in ("--role request", "offramp_testbed bs")]:
            victim.kill()
        first_offload_s(folder, "rsu-0", scenario_time_s(folder) + 0.5)
        launcher.send_signal(signal.SIGTERM)
        summary = json.loads(launcher.communicate()[0])
    assert (summary["policy"], summary["restarts"], summary["simulated"]["places"]["mec"]) == ("mine.py", 2, 1)


def test_a_kept_policy_serves_its_own_run_and_no_later_one(tmp_path, redis_url):
    def fingerprint_in(run_folder, place):
        (tmp_path / "mine.py").write_text(f"def choose(d): return {place!r}")
        with redis.Redis.from_url(redis_url) as client:
            client.xadd("offramp:a:events", {"event": RunEvent(run_folder=run_folder).SerializeToString()})
        return policy_of_run(
            str(tmp_path / "mine.py"), None, None, tmp_path, redis_url, "a", lambda _: True
        ).fingerprint

    assert fingerprint_in("first", "mec") == fingerprint_in("first", "local") != fingerprint_in("second", "local")


@pytest.mark.slow
def test_a_pipeline_runs_over_rsus_cloud_and_sv_and_outlives_a_cloud_that_is_killed_with_its_data(tmp_path):
    stages = [
        subtask(f"s{at}", 0 if at else 1e5, cycles, output_bytes=5e4, place=place, after=[f"s{at - 1}"] if at else [])
        for at, (place, cycles) in enumerate(
            [("rsu-1", 3e7), ("cloud", 3e7), ("cloud", 1e9), ("sv-0", 3e7), ("cloud", 3e7)]
        )
    ]
    tasks = [task(f"t{at}", "rv-0", *stages, release_s=at, deadline_s=9) for at in range(10)]
    keys = {"cloud": {"cpu_hz": 2e9}, "backhaul": {"reach": 1}}
    scenario = listed([100, 300], [{"x_m": 50, "cpu_hz": 1e10}], [60], tasks, **keys)
    folder, options = tmp_path / "run", ["--policy=scripted", "--json", "--rv-processes=1"]
    with started("up", saved(scenario, tmp_path), "--out", folder, *options) as launcher:
        wait_until(lambda: journal(folder, "task"))
        cloud = process_of(launcher, "testbed cloud")
        wait_until(lambda: 0.3 < scenario_time_s(folder) % 1 < 0.4)  # The long stage runs, and s1's output is there.
        cloud.kill()
        summary = json.loads(launcher.communicate()[0])
    places = subtask_rows(folder).place.groupby("task").agg(list)
    assert (summary["finished"], summary["lost"], summary["restarts"]) == (10, 0, 1)
    assert places["t0"] == places["t9"] == [one["place"] for one in stages]
    assert any(one[1:3] == ["local", "local"] for one in places)
