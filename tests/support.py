"""What several test files need: the cases, small scenarios, and ways to run the command."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
from rich.text import Text

from offramp_testbed.reporting.terminal import out

ROOT = Path(__file__).parent.parent
CASES = sorted(path.name.removesuffix(".expected.json") for path in ROOT.glob("tests/cases/*.expected.json"))
FEW_PROCESSES = ["--rsu-processes=1", "--rv-processes=1", "--sv-processes=1"]
OFFRAMP = [sys.executable, "-m", "offramp_testbed"]


def as_text(print_something):
    """What it would have printed on a wide terminal."""
    width, out.width = out.width, 130
    try:
        with out.capture() as captured:
            print_something()
    finally:
        out.width = width
    return Text.from_ansi(captured.get()).plain


def case(name):
    """The scenario's path and its expected result."""
    return ROOT / f"tests/cases/{name}.json", json.loads((ROOT / f"tests/cases/{name}.expected.json").read_text())


def assert_matches(actual, expected, where=""):
    """Everything in `expected` is in `actual`, with numbers equal to 1e-9."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_matches(actual[key], value, f"{where}/{key}")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=1e-9, rel=0), where
    else:
        assert actual == expected, where


def subtask(name="a", input_bytes=300e3, cycles=90e6, **more):
    return {"id": name, "input_bytes": input_bytes, "cycles": cycles, **more}


def task(name="t", vehicle="rv-0", *subtasks, **more):
    return {"id": name, "vehicle": vehicle, "subtasks": list(subtasks) or [subtask()], **more}


def listed(rsus=(100,), rvs=(50,), svs=(), tasks=None, **more):
    """A scenario without fading. A member is its x, or a dictionary of its keys."""

    def members(prefix, items):
        return [
            {"id": f"{prefix}-{at}", **(item if isinstance(item, dict) else {"x_m": item})}
            for at, item in enumerate(items)
        ]

    return {
        "radio": {"fading": "none"},
        "rsus": members("rsu", rsus),
        "request_vehicles": members("rv", rvs),
        "service_vehicles": members("sv", svs),
        "tasks": tasks or [task()],
        **more,
    }


def fcd(tracks):
    """Floating-car XML for {id: [(t_s, x_m, y_m), …]}."""
    steps = {}
    for name, track in tracks.items():
        for time_s, x_m, y_m in track:
            steps.setdefault(time_s, []).append(f'<vehicle id="{name}" x="{x_m}" y="{y_m}"/>')
    body = "\n".join(f'<timestep time="{time_s}">{"".join(steps[time_s])}</timestep>' for time_s in sorted(steps))
    return f"<fcd-export>\n{body}\n</fcd-export>\n"


def sv_that_turns_away(folder):
    """The SV keeps pace with the RV when it is chosen, and is far away when its second of computing ends."""
    tracks = {"rv-0": [(0, 0, 0), (9, 90, 0)], "sv-0": [(0, 50, 0), (0.5, 55, 0), (1, 55, 400), (9, 55, 500)]}
    (folder / "turn.xml").write_text(fcd(tracks))
    return {
        "mobility": {"trace": str(folder / "turn.xml"), "service_ids": ["sv-0"]},
        "rsus": [{"id": "rsu-0", "x_m": 0}],
        "request_vehicles": {"tx_power_w": 0.2},
        "service_vehicles": {"cpu_hz": 2e9, "energy_budget_j": 100},
        "tasks": [task("t", "rv-0", subtask(cycles=2e9))],
    }


def trace_offset_s(network, vehicle_id):
    """Where the vehicle is in the radio's trace at time 0."""
    return network._offset_s(network._radio, vehicle_id)


def saved(scenario, folder):
    path = folder / "scenario.json"
    path.write_text(json.dumps(scenario))
    return path


def run(*arguments, **options):
    command = [*OFFRAMP, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)


def run_json(*arguments, **options):
    result = run(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@contextlib.contextmanager
def started(*arguments, **options):
    """The command, running. On the way out it is killed, with whatever it started."""
    command = [*OFFRAMP, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
                process.kill()


def episode_rows(folder, episode):
    """All of one episode's tasks and subtasks."""
    return list(folder.rows(folder.tasks_file, episode)), list(folder.rows(folder.subtasks_file, episode))


def subtask_rows(folder):
    return pd.read_csv(folder / "subtasks.csv").set_index(["task", "subtask"])


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_own_process(process):
    """Whether it is no resource tracker. The pool's library starts two of those, which last as long as their parent."""
    try:
        return "resource_tracker" not in " ".join(process.cmdline())
    except psutil.ZombieProcess:
        return True
    except psutil.NoSuchProcess:
        return False


def workers_of(pid=None):
    """The pool's processes under that one, or under this."""
    return list(filter(is_own_process, psutil.Process(pid).children()))
