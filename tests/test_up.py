"""`offramp up` and the single services, as users start and stop them."""

import json
import os
import pty
import signal
import socket
import subprocess
from contextlib import ExitStack

import pandas as pd
import psutil
import pytest

import offramp
from offramp_testbed.launch.children import free_port
from probe import is_serving
from recovery import journal, wait_until
from support import FEW_PROCESSES, OFFRAMP, ROOT, is_alive, listed, run, run_json, saved, started, subtask_rows, task

SHORT = ["--set", "slots=1"]


@pytest.mark.parametrize("scenario", [None, ROOT / "examples/highway.yaml"], ids=["paper", "highway"])
def test_the_shipped_actor_finishes_every_task_on_rsus_and_svs(tmp_path, scenario):
    summary = run_json("up", *filter(None, [scenario]), "--set", "slots=2", "--episodes", 2, "--out", tmp_path)
    twin = offramp.simulate(scenario, episodes=2, overrides=["slots=2"], engine="protocol")
    assert summary["finished"] == summary["released"] == twin["finished"]
    assert summary["simulated"]["mean_cost"] == twin["mean_cost"]
    assert summary["failure"] is None
    assert summary["simulations"] == "done"
    assert len(summary["baselines"]) == 5
    assert min(summary["places"]["mec"], summary["places"]["sv"]) > 0
    assert 0 < summary["decision_latency_ms"]["p50"] <= summary["decision_latency_ms"]["p99"]
    assert json.loads((tmp_path / "summary.json").read_text()) == summary
    assert pd.read_csv(tmp_path / "tasks.csv").cost.mean() == pytest.approx(summary["mean_cost"])
    assert not any("Traceback" in log.read_text() for log in tmp_path.glob("logs/*"))


def test_without_redis_on_the_path_the_stand_in_serves(tmp_path):
    result = run("up", *SHORT, "--policy", "nearest", cwd=tmp_path, env=os.environ | {"PATH": str(tmp_path)})
    assert result.returncode == 0, result.stderr
    assert "stand-in" in result.stderr
    assert all(f"{name}, simulated" in result.stdout for name in ("nearest", "greedy", "local"))
    [folder] = tmp_path.glob("runs/*")
    assert subtask_rows(folder).place.str.startswith("sv-").any()


def test_a_service_that_fails_to_start_is_named_with_its_reason(tmp_path):
    broken = tmp_path / "redis-server"
    broken.write_text("#!/bin/sh\necho 'out of sockets'\nexit 3\n")
    broken.chmod(0o755)
    result = run("up", cwd=tmp_path, env=os.environ | {"PATH": str(tmp_path)})
    assert result.returncode == 1
    assert list(tmp_path.glob("runs/*")) == []
    assert "redis failed to start (exit code 3):\n  out of sockets" in result.stderr


def test_when_one_service_dies_at_the_start_the_others_are_stopped(tmp_path):
    with started("up", "--out", tmp_path) as launcher:
        children = wait_until(lambda: len(found := psutil.Process(launcher.pid).children()) == 9 and found)
        next(child for child in children if "--shard=2/3" in child.cmdline()).kill()
        assert "rsu-2 failed to start (killed by SIGKILL)" in launcher.communicate()[1]
    assert launcher.returncode == 1
    assert not any(map(is_alive, children))


def test_a_redis_that_does_not_answer_is_named(tmp_path):
    result = run("up", "--redis", f"redis://127.0.0.1:{free_port()}", cwd=tmp_path)
    assert result.returncode == 1
    assert "the Redis of --redis does not answer" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_saved_and_leaves_nothing_running(tmp_path, number):
    with started("up", "--out", tmp_path, "--json") as launcher:
        wait_until(lambda: journal(tmp_path, "task"))
        children = psutil.Process(launcher.pid).children()
        sockets = [
            socket
            for child in [*children, psutil.Process(launcher.pid)]
            for socket in child.net_connections()
            if socket.status == "LISTEN"
        ]
        launcher.send_signal(number)
        summary = json.loads(launcher.communicate()[0])
    assert launcher.returncode == 130
    assert 0 < summary["finished"] == len(pd.read_csv(tmp_path / "tasks.csv")) <= summary["released"] < 200
    assert not any(map(is_alive, children))
    assert len(sockets) == len(children) + 1
    assert {socket.laddr.ip.removeprefix("::ffff:") for socket in sockets} == {"127.0.0.1"}


def test_closing_the_terminal_saves_the_run(tmp_path):
    window, terminal = pty.openpty()
    command = [*OFFRAMP, "up", "--policy=greedy", *FEW_PROCESSES, "--out", tmp_path]
    with subprocess.Popen(command, preexec_fn=lambda: os.login_tty(terminal)) as launcher:
        try:
            os.close(terminal)
            wait_until(lambda: os.read(window, 65536) and journal(tmp_path, "task"))
            os.close(window)
            assert launcher.wait(60) == 130
        finally:
            launcher.kill()
    assert len(pd.read_csv(tmp_path / "tasks.csv")) == len(journal(tmp_path, "task"))
    assert (tmp_path / "report.html").exists()


@pytest.mark.slow
def test_ctrl_c_saves_a_run_whose_policy_hangs_in_the_twin(tmp_path):
    (tmp_path / "mine.py").write_text(
        """
import pathlib, sys, time
def choose(decision):
    if "up" in sys.argv and pathlib.Path("run/journal.jsonl").exists():
        pathlib.Path("hangs").touch()
        time.sleep(1000)
    return "local"
"""
    )
    with started(
        "up", *SHORT, "--policy=mine.py", *FEW_PROCESSES, "--forever", "--out=run", "--json", cwd=tmp_path
    ) as launcher:
        wait_until((tmp_path / "hangs").exists)
        launcher.send_signal(signal.SIGINT)
        output, notes = launcher.communicate(timeout=15)
    assert json.loads(output)["finished"] >= 20
    assert json.loads(output)["simulated"] is None
    assert "it gave no answer in 2 s (mine.py, line 6)" in notes


def test_services_started_by_hand_report_their_health_and_stop_cleanly(tmp_path, redis_url):
    bs, *addresses = (f"127.0.0.1:{free_port()}" for _ in range(4))
    shared = {"env": os.environ | {"OFFRAMP_BS": bs, "OFFRAMP_REDIS": redis_url, "OFFRAMP_POLICY": "greedy"}}
    commands = [["rsu"], ["vehicle", "--role", "service"], ["vehicle", "--role", "request"]]
    with ExitStack() as stack:
        processes = [
            stack.enter_context(started(*command, "--listen", address, **shared))
            for command, address in zip(commands, addresses, strict=True)
        ]
        wait_until(lambda: "joining" in processes[0].stderr.readline())
        assert not is_serving(addresses[0])
        watch = stack.enter_context(started("watch", "--json", **shared))
        processes.append(stack.enter_context(started("bs", "--listen", bs, "--out", tmp_path, **shared)))
        wait_until(lambda: all(map(is_serving, [bs, *addresses])) and journal(tmp_path, "task"))

        for process, number in zip(processes, [signal.SIGTERM, signal.SIGINT] * 2, strict=True):
            process.send_signal(number)
            assert "Traceback" not in process.communicate()[1]
            assert process.returncode == 0
        assert json.loads(watch.communicate()[0])["finished"] == len(journal(tmp_path, "task"))


def test_an_observer_can_outlast_a_stopped_bs_and_report_a_run_that_ended_without_it(tmp_path, redis_url):
    bs = f"127.0.0.1:{free_port()}"
    folder = tmp_path / "run"
    shared = {"env": os.environ | {"OFFRAMP_BS": bs, "OFFRAMP_REDIS": redis_url, "OFFRAMP_POLICY": "nearest"}}
    scenario = saved(listed(tasks=[task("early"), task("late", release_s=2)]), tmp_path)
    station = ["bs", scenario, "--listen", bs, "--out", folder, "--episodes=1"]
    with ExitStack() as stack:
        watch = stack.enter_context(started("watch", "--outlast-bs", "--json", **shared))
        wait_until(lambda: "Dashboard" in watch.stderr.readline())
        first, *_ = (
            stack.enter_context(started(*command, **shared))
            for command in (station, ["rsu"], ["vehicle", "--role=request"])
        )
        wait_until(lambda: journal(folder, "task"))
        first.terminate()
        first.wait()
        second = stack.enter_context(started(*station, "--stay", **shared))
        assert json.loads(watch.communicate()[0])["finished"] == 2
        assert run("rsu", **shared).returncode == 0  # Too late, so it is sent home and is not on record.
        assert second.poll() is None
        assert len(journal(folder, "joined")) == 2
        second.terminate()
        assert second.wait() == 0
    assert run_json("watch", "--outlast-bs", "--keep", tmp_path / "kept", **shared)["finished"] == 2


def test_a_taken_port_is_an_error():
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        result = run("rsu", "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert result.returncode == 1
    assert "the port is taken" in result.stderr


def test_listening_beyond_loopback_needs_a_flag():
    result = run("rsu", "--listen", "0.0.0.0:0")
    assert result.returncode == 2
    assert "--insecure" in result.stderr


def test_ports_for_children_differ_and_are_none_that_the_system_hands_out():
    ports = [free_port() for _ in range(500)]
    assert len(set(ports)) == len(ports)
    assert max(ports) < 32_768  # Linux begins there by default, and other systems higher.
