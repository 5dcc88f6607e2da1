"""A serving vehicle's records: their files, and what `report`, `inspect` and `load` make of them."""

import itertools
import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offramp
from offramp.errors import InputError
from offramp.files import append_lines
from offramp.serving import record_files
from offramp.serving.record_files import RecordWriter
from offramp.serving.recorded import Recording
from offramp.serving.records import DEADLINE, FALLBACK, REPLACED
from offramp_testbed.cli import inspect
from recordings import ABOUT, START_UNIX_S, offloaded, request, write


def wait_until(condition):
    give_up_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up_s
        time.sleep(0.02)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_records_come_back_as_they_were_and_a_restart_goes_on(tmp_path):
    records = offloaded(20, stream='é\n"', lon=8.5, lat=47.0)
    write(tmp_path, records[:10])
    with (tmp_path / "requests-000001.jsonl").open("ab") as file:
        file.write(b'{"arrival_unix_s": 18')
    (tmp_path / "report.html").touch()
    recording = Recording(write(tmp_path, records[10:], policy="mec"))
    assert list(recording) == records
    assert (recording.vehicle.policy, recording.lost, recording.damaged) == ("mec", 0, 0)


def test_the_files_keep_the_newest_records_within_the_limit(tmp_path):
    records = [request(at) for at in range(3000)]
    for part, keep_mb in ((records[:2000], 0.4), (records[2000:2990], 0.4), (records[2990:], 0.1)):
        kept = list(Recording(write(tmp_path, part, keep_mb)))
        assert 0.4 * keep_mb < size_of(tmp_path) / 1e6 <= keep_mb
        end = records.index(part[-1]) + 1
        assert kept == records[end - len(kept) : end]


def test_records_outlast_a_killed_vehicle_which_frees_its_folder(tmp_path):
    program = (
        "import pathlib, sys; from recordings import *\n"
        "with RecordWriter(pathlib.Path(sys.argv[1]), 1, ABOUT) as writer:\n"
        "    for at in range(100): writer.add(request(at))\n"
        "    sys.stdin.read()"
    )
    command = [sys.executable, "-c", program, tmp_path]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdin=subprocess.PIPE) as vehicle:
        wait_until(lambda: (tmp_path / "run.json").exists() and offramp.load(tmp_path)["requests"] == 100)
        with pytest.raises(InputError, match="another process is writing"):
            write(tmp_path, [])
        vehicle.send_signal(signal.SIGKILL)
    assert offramp.load(write(tmp_path, [request(100)]))["requests"] == 101


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [("notes.txt", "mine", "not empty"), ("run.json", '{"format": 2, "mode": "live"}', "another kind of run")],
)
def test_a_folder_that_holds_something_else_is_left_alone(tmp_path, name, content, words):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=words):
        write(tmp_path, [request()])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: content}


@pytest.mark.parametrize("keep_mb", [0, -1, 0.01, float("nan"), float("inf")])
def test_a_limit_that_holds_nothing_is_refused(tmp_path, keep_mb):
    with pytest.raises(InputError, match="--keep-mb"):
        write(tmp_path, [], keep_mb)


def test_a_stalled_disk_holds_up_nobody_and_its_losses_are_counted(tmp_path, monkeypatch):
    answers = threading.Event()
    monkeypatch.setattr(record_files, "append_lines", lambda *given: answers.wait() and append_lines(*given))
    monkeypatch.setattr(record_files, "MAX_UNWRITTEN_BYTES", 50_000)
    with RecordWriter(tmp_path, 10, ABOUT) as writer:
        for at in range(1000):
            writer.add(request(at))
        writer.add(request(stream="\ud800"))
        answers.set()
    result = offramp.load(tmp_path)
    assert 50 < result["requests"] < 150
    assert result["requests"] + result["lost_records"] == 1001


def test_writing_goes_on_once_a_failing_disk_is_mended(tmp_path, caplog):
    with RecordWriter(tmp_path, 10, ABOUT) as writer:
        obstacle = tmp_path / "requests-000001.jsonl"
        obstacle.mkdir()
        writer.add(request(0))
        wait_until(lambda: "records are lost" in caplog.text)
        obstacle.rmdir()
        writer.add(request(1))
    recording = Recording(tmp_path)
    assert (list(recording), recording.lost) == ([request(1)], 1)


def test_a_later_format_is_refused_by_name(tmp_path):
    path = write(tmp_path, [request()]) / "requests-000001.jsonl"
    path.write_bytes(path.read_bytes().replace(b'"format":1', b'"format":2'))
    with pytest.raises(InputError, match="format 2"):
        offramp.load(tmp_path)


JSON = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_a_damaged_line_spoils_only_itself(tmp_path_factory, data):
    folder = write(tmp_path_factory.mktemp("damaged"), offloaded(3))
    path = folder / "requests-000001.jsonl"
    lines = path.read_bytes().splitlines()
    row = json.loads(lines[2])
    part = data.draw(st.sampled_from([row, row["stages"][0]]))
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(JSON)
    lines[2] = data.draw(st.just(json.dumps(row).encode()) | st.binary(min_size=1).map(lambda some: b"?" + some))
    path.write_bytes(b"\n".join([*lines, b""]))
    result = offramp.load(folder)
    assert result["requests"] == 3 or (result["requests"] == 2 and result["damaged_lines"])
    json.dumps(result, allow_nan=False)


@pytest.fixture
def drive(tmp_path):
    times_s = itertools.count(step=0.1)
    records = [request(next(times_s), "<b>north</b>", delay_s) for delay_s in np.linspace(0.01, 0.1, 10).tolist()]
    records += [request(next(times_s), delay_s=0.25, rescued=True), request(next(times_s), delay_s=0.31)]
    records += [request(next(times_s), answered_by=FALLBACK, model="other", deadline_s=None)]
    records += [request(next(times_s), "south", 0.3, outcome=outcome) for outcome in (DEADLINE, REPLACED)]
    return write(tmp_path, records)


def test_the_summary_counts_what_happened(drive):
    result = offramp.load(drive)
    counts = {"requests": 15, "answered": 13, "in_time": 12, "rescued": 1, "fallbacks": 1}
    assert result.items() >= counts.items()
    assert result["places"] == {"local": 3 / 13, "<b>north</b>": 10 / 13}
    assert {outcome: count for outcome, count in result["outcomes"].items() if count} == {
        "answered": 13,
        "deadline": 1,
        "replaced": 1,
    }
    assert result["models"]["other"]["requests"] == 1
    requests = result.frame("requests")
    assert (requests.in_time.sum(), requests.arrival_unix_s.min()) == (12, START_UNIX_S)
    answered_s = requests.delay_s[requests.outcome == "answered"]
    assert list(result["delay_percentiles_s"].values()) == pytest.approx(list(answered_s.quantile([0.5, 0.95, 0.99])))
    assert len(result.frame("stages")) == 15
    assert result.frame()["in_time"].item() == 12
    labels = [text.get_text() for text in result.plot().legends[0].texts]
    assert labels == ["deadline", "local", "<b>north</b>", "fallback model", "rescued", "no answer"]


def test_report_and_inspect_take_the_folder(drive, capsys):
    inspect.report(drive)
    page = (drive / "report.html").read_text()
    assert "80.0% were answered in time" in page
    assert "data:image/png" in page
    assert "<b>north" not in page
    inspect.inspect(drive)
    assert "Of 15 requests" in capsys.readouterr().out


@pytest.mark.parametrize("records", [[], [request(outcome=DEADLINE, stages=[], deadline_s=None)]])
def test_a_folder_with_no_answer_has_a_report_too(tmp_path, records):
    result = offramp.load(write(tmp_path, records))
    assert (result["requests"], result["answered"], result["delay_percentiles_s"]["p50"]) == (len(records), 0, None)
    inspect.report(tmp_path)
    assert ("0.0% were" if records else "No request is on record") in (tmp_path / "report.html").read_text()
