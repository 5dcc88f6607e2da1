"""How soon offloading resumes after each kind of process is killed or frozen. The fault tests use its parts.

    python benchmarks/recovery.py

A killed process is timed from the kill, so its restart is included. A frozen one is timed from SIGCONT.
"""

import contextlib
import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

# rv-0 offloads to sv-0, which it hears of only through the BS and Redis. rv-1 offloads to rsu-1.
SCENARIO = {
    "slot_s": 0.2,
    "slots": 2000,
    "radio": {"fading": "none"},
    "rsus": [{"id": "rsu-0", "x_m": 0}, {"id": "rsu-1", "x_m": 1000}],
    "request_vehicles": [{"id": "rv-0", "x_m": 20, "cpu_hz": 2e9}, {"id": "rv-1", "x_m": 980, "cpu_hz": 2e9}],
    "service_vehicles": [{"id": "sv-0", "x_m": 40, "energy_budget_j": 100}],
    "tasks": {"subtasks": 1, "input_bytes": 100e3, "cycles_per_byte": 300, "release_jitter_s": 0},
}
# What marks each process's command line, and the server whose use depends on it.
VICTIMS = {
    "rsu": ("rsu --shard=1/2", "rsu-1"),
    "sv": ("--role service", "sv-0"),
    "bs": ("offramp_testbed bs", "sv-0"),
    "redis": ("redis[-_]server", "sv-0"),
}
FROZEN_S = 4.0
# An RSU keeps using the last snapshot for this long, so earlier offloads prove nothing.
SNAPSHOT_LIFE_S = 0.6


def wait_until(condition, timeout_s=90, every_s=0.02):
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "the condition never came true"
        time.sleep(every_s)
    return value


def journal(folder, kind):
    path = folder / "journal.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [entry[kind] for entry in map(json.loads, lines) if kind in entry]


def scenario_time_s(folder):
    return time.time() - wait_until(lambda: journal(folder, "started"))[0]["origin_s"]


def first_offload_s(folder, server, since_s):
    """Wait for a subtask decided from then on to finish on that server, and return when it was decided."""

    def found():
        subtasks = (subtask for task in journal(folder, "task") for subtask in task["subtasks"])
        return [one["decided_s"] for one in subtasks if one["server"] == server and one["decided_s"] > since_s]

    return min(wait_until(found))


def process_of(launcher, pattern):
    children = psutil.Process(launcher.pid).children()
    [process] = (child for child in children if re.search(pattern, " ".join(child.cmdline())))
    return process


def disturb(launcher, folder, victim, number):
    """Signal the victim, and return how long after its return offloading resumed."""
    pattern, server = VICTIMS[victim]
    first_offload_s(folder, server, scenario_time_s(folder))
    process = process_of(launcher, pattern)
    process.send_signal(number)
    if number == signal.SIGSTOP:
        time.sleep(FROZEN_S)
        process.resume()
    back_s = scenario_time_s(folder)
    return first_offload_s(folder, server, back_s + (0 if number == signal.SIGSTOP else SNAPSHOT_LIFE_S)) - back_s


@contextlib.contextmanager
def running(folder):
    """`offramp up` on the scenario, writing to folder/run."""
    (folder / "scenario.json").write_text(json.dumps(SCENARIO))
    command = [sys.executable, "-m", "offramp_testbed", "up", folder / "scenario.json", "--policy=nearest"]
    command += ["--out", folder / "run", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as launcher:
        try:
            yield launcher
        finally:
            launcher.terminate()


def main():
    with tempfile.TemporaryDirectory() as scratch, running(Path(scratch)) as launcher:
        for number in (signal.SIGKILL, signal.SIGSTOP):
            for victim in VICTIMS:
                resumed_s = disturb(launcher, Path(scratch) / "run", victim, number)
                print(f"{victim}, {number.name}: offloading again after {resumed_s:.1f} s", flush=True)
        launcher.terminate()
        summary = json.loads(launcher.communicate()[0])
    print({key: summary[key] for key in ("released", "finished", "lost", "unfinished", "fallbacks")})


if __name__ == "__main__":
    main()
