"""The camera tutorial, as its page gives it, with real processes on free ports."""

import contextlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import offramp
from serving_processes import serve
from support import OFFRAMP, ROOT

PAGE = ROOT / "docs/tutorials/first-camera.md"
PROGRAMS = {"offramp": OFFRAMP, "python": [sys.executable]}
PATIENT_S = 60  # In place of the page's deadline, which a busy machine would miss.


class Reader:
    """Types the page's commands in the current folder, and gives each service the address that it really has."""

    def __init__(self, running):
        self.running = running
        self.services = {}
        self.last_started = None
        self.jobs = {}
        self.printed = {}

    def type(self, line):
        match shlex.split(line):
            case ["offramp", "serve", kind, *options, "&"]:
                self.start(kind, options)
            case [assignment] if assignment.endswith("=$!"):
                self.jobs[f"${assignment.removesuffix('=$!')}"] = self.last_started
            case ["kill", job]:
                self.jobs[job].terminate()
                assert self.jobs[job].wait(30) == 0
            case ["python", "examples/camera.py", *options]:
                address = self.services["vehicle"].http
                self.run("python", "examples/camera.py", *options, f"--vehicle={address}", f"--deadline-s={PATIENT_S}")
            case ["python", "client.py"]:
                self.save_client()
                self.run("python", "client.py")
            case words:
                self.run(*words)

    def start(self, kind, options):
        address = self.services["rsu"].address if kind == "vehicle" else "127.0.0.1:0"
        options = [option.replace("127.0.0.1:8101", address) for option in options]
        self.services[kind] = self.running.enter_context(serve(kind, *options))
        self.last_started = self.services[kind].process

    def save_client(self):
        code = re.search(r"`client.py`:\n\n```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
        code = code.replace("127.0.0.1:8001", self.services["vehicle"].address)
        Path("client.py").write_text(re.sub(r'(?<="deadline_s": )[\d.]+', str(PATIENT_S), code))

    def run(self, program, *arguments):
        command = [*PROGRAMS[program], *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        assert result.returncode == 0, f"{command}: {result.stderr}"
        self.printed.setdefault(arguments[0], []).append(result.stdout)


def frames_by_place(printed):
    """How many frames ran where, by the camera's last line."""
    return {place: int(count) for count, place in re.findall(r"(\d+) ran on (\w+)", printed.splitlines()[-1])}


@pytest.mark.slow
def test_the_page_leads_from_a_model_to_a_report_of_where_each_frame_ran(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as running:
        reader = Reader(running)
        for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)).splitlines():
            reader.type(line)
        assert [service.process.poll() for service in reader.services.values()] == [0, 0]

    with_server, without_server = map(frames_by_place, reader.printed["examples/camera.py"])
    assert "edge" in with_server
    assert without_server.keys() == {"local"}
    assert reader.printed["client.py"][0].endswith("ran on local\n")

    drive = offramp.load("drive")
    answered = sum(with_server.values()) + without_server["local"] + 1
    assert (drive["requests"], drive["answered"], drive["in_time"]) == (50 + 50 + 1, answered, answered)
    assert drive["places"]["edge"] == pytest.approx(with_server["edge"] / answered)
    assert f"Of {drive['requests']} requests" in reader.printed["inspect"][0]
    assert "edge" in (tmp_path / "drive/report.html").read_text()
