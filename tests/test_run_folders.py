"""A run keeps what it read and what it played, and what it shows is safe to show."""

import gzip
import json
import os
import resource
import signal
import tracemalloc
from xml.etree import ElementTree

import pandas as pd
import psutil
import pytest

import offramp
from offramp import input_files
from offramp.files import append_csv, write_csv
from offramp.runs.folder import RunFolder
from offramp.text import folder_hider
from offramp_testbed.analysis.schedules import Schedule
from offramp_testbed.figures.gantt import draw_gantt
from offramp_testbed.pages.replay import replay
from offramp_testbed.pages.run_page import write_run_page
from recovery import wait_until
from support import ROOT, episode_rows, listed, run, run_json, saved, started, subtask, sv_that_turns_away, task


def test_a_replay_does_not_change_with_the_trace_and_moves_with_its_folder(tmp_path):
    summary = offramp.simulate(sv_that_turns_away(tmp_path), "nearest", out=tmp_path / "run")
    before = replay(RunFolder(tmp_path / "run"))
    (tmp_path / "turn.xml").write_text((tmp_path / "turn.xml").read_text().replace('y="400"', 'y="0"'))
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert replay(RunFolder(moved)) == before
    assert offramp.simulate(moved / "scenario.yaml", "nearest")["mean_cost"] == summary["mean_cost"]


def test_a_trace_too_large_to_copy_must_not_have_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(input_files, "MAX_COPIED_BYTES", 10)
    offramp.simulate(sv_that_turns_away(tmp_path), "nearest", out=tmp_path / "run")
    assert replay(RunFolder(tmp_path / "run"))["episodes"]
    (tmp_path / "turn.xml").write_bytes(gzip.compress((tmp_path / "turn.xml").read_bytes()))
    with pytest.raises(offramp.InputError, match=r"turn\.xml has changed"):
        replay(RunFolder(tmp_path / "run"))


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_a_stopped_simulation_has_the_episodes_that_it_played(tmp_path, number):
    with started("simulate", "--policy=greedy", "--episodes=100000", "--out", tmp_path) as process:
        wait_until((tmp_path / "summary.json").exists)
        process.send_signal(number)
        process.wait()
    summary = run_json("inspect", tmp_path)["summary"]
    folder = RunFolder(tmp_path)
    assert summary["episodes_asked"] == 100000
    assert summary["mean_cost"] == offramp.simulate(None, "greedy", summary["episodes"])["mean_cost"]
    assert len(list(folder.rows(folder.subtasks_file))) == summary["decisions"] - summary["lost_results"]


def test_ctrl_c_ends_one_long_episode(tmp_path):
    crowd = ["--set=request_vehicles.count=10000", "--set=service_vehicles.count=10000"]
    default = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with started("simulate", "--policy=greedy", *crowd, "--out", tmp_path, **default) as process:
        wait_until((tmp_path / "run.json").exists)
        loaded_s = psutil.Process(process.pid).cpu_times().user
        wait_until(lambda: psutil.Process(process.pid).cpu_times().user > loaded_s + 3)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert "Traceback" not in process.stderr.read()


@pytest.mark.parametrize("write", [write_csv, append_csv])
def test_a_failed_write_leaves_the_old_file_and_names_it(tmp_path, write):
    path = tmp_path / "a.csv"
    write(path, [{"a": 1}])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(offramp.RunError, match=f"cannot write {path}: File too large"):
            write(path, ({"a": at} for at in range(50_000)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path]
    assert pd.read_csv(path).a.tolist() == [1]


def peak_bytes(*arguments, **options):
    tracemalloc.start()
    offramp.simulate(*arguments, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_neither_writing_rows_nor_a_large_batch_size_takes_memory(tmp_path):
    assert peak_bytes({"slots": 60}, "local", out=tmp_path) < 1.5 * peak_bytes({"slots": 60}, "local")
    long = {"slots": 1000}
    assert peak_bytes(long, "local", 12, batch_size=4096) < 1.5 * peak_bytes(long, "local", 6)


def test_ids_reach_neither_the_terminal_nor_a_picture_raw(tmp_path, recwarn):
    name = "\x1b]0;x\x07车辆\u0378🚗"
    scenario = saved(listed(tasks=[task(name, "rv-0", subtask(name))]), tmp_path)
    shown = run("simulate", scenario, "--policy=mec", "--tasks", "--out", tmp_path / "run").stdout
    refused = run("gantt", tmp_path / "run", "--slot=1", cwd=tmp_path).stderr
    assert all(r"\x1b]0;x\x07车辆" in text and "\x1b" not in text for text in (shown, refused))
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert r"\u8f66\u8f86" in run("simulate", scenario, "--policy=mec", "--tasks", env=ascii_only).stdout

    for suffix in ("svg", "png", "pdf"):
        draw_gantt({"mec": Schedule(*episode_rows(RunFolder(tmp_path / "run"), 0))}, name, tmp_path / f"a.{suffix}")
    assert r"\x1b]0;x\x07车辆" in "".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert not recwarn.list


def test_a_report_names_no_folder_of_the_users(tmp_path):
    paths = [tmp_path / "my study" / version / "mine.py" for version in ("v1", "v2")]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_bytes((ROOT / "examples/polite.py").read_bytes())
    offramp.compare(sv_that_turns_away(tmp_path), paths, 2, out=tmp_path / "compared")
    offramp.simulate(sv_that_turns_away(tmp_path), paths[0], out=tmp_path / "simulated")
    for name in ("simulated", "compared"):
        write_run_page(RunFolder(tmp_path / name))
        page = (tmp_path / name / "report.html").read_text()
        assert not any(part in page for part in ("my study", tmp_path.name, tmp_path.parent.name))
    assert all(name in page for name in ("v1/mine.py", "v2/mine.py"))
    assert str(paths[0]) in json.loads((tmp_path / "compared/summary.json").read_text())["policies"]


def test_only_paths_are_cut():
    texts = ["/tmp/ann/a.py and /tmp/ann/x/b.py", "rv 0/2", "/no-such-folder/7", "http://host/tmp/a", "a / b / c"]
    assert list(map(folder_hider(texts), texts)) == ["a.py and x/b.py", *texts[1:]]
