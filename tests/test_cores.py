"""A long run uses several cores, and nothing else about it changes."""

import abc
import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading

import psutil
import pytest

import offramp
from models import small_pipeline
from offramp.episodes import World
from offramp.scenario import load_scenario
from offramp_testbed.cli.serve_options import cores_or_all
from offramp_testbed.play import scheduler
from offramp_testbed.play.episode_job import EpisodeJob
from offramp_testbed.play.pool import WorkerPool
from offramp_testbed.signals import interrupt, keep_interrupts
from recovery import wait_until
from support import ROOT, is_alive, listed, started, workers_of

SMALL = {"slots": 1, "request_vehicles": {"count": 4}, "tasks": {"classes": {"a": {}, "b": {"priority": 1}}}}


@pytest.fixture
def calls(monkeypatch):
    """Even a short run has a worker, and waits for it. The list has the future of each block that one was given."""
    futures = []
    submit = WorkerPool.submit

    def noting_submit(*arguments):
        futures.append(submit(*arguments))
        return futures[-1]

    monkeypatch.setattr(scheduler, "WORK_PER_WORKER_S", 1e-9)
    monkeypatch.setattr(scheduler, "SHORTEST_TIMEOUT_S", 200)
    monkeypatch.setattr(WorkerPool, "submit", noting_submit)
    return futures


def blocks_played(calls):
    return sum(call.exception() is None for call in calls)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "options",
    [
        {"scenario": ROOT / "examples/city.yaml", "overrides": ["slots=1"], "policy": "coop", "tasks": True},
        {"scenario": SMALL | {"network": {"radio": {"loss": 0.1}}}, "policy": "mec", "share": 0.5, "others": "coop"},
    ],
    ids=["a trace", "a mixed fleet in the protocol engine"],
)
def test_a_simulation_is_the_same_on_two_cores(tmp_path, calls, options):
    one, two = (offramp.simulate(episodes=40, workers=n, out=tmp_path / str(n), **options) for n in (1, 2))
    assert blocks_played(calls) == len(calls) > 0
    assert one == two
    assert files_in(tmp_path / "1") == files_in(tmp_path / "2")


@pytest.mark.slow
def test_a_comparison_is_the_same_on_three_cores(tmp_path, calls):
    policies = ["coop", "hindsight"]
    one, three = (offramp.compare(SMALL, policies, 80, replays=2, workers=n, out=tmp_path / str(n)) for n in (1, 3))
    assert blocks_played(calls) == len(calls) > 1
    assert one == three
    assert files_in(tmp_path / "1") == files_in(tmp_path / "3")


def test_any_scenario_can_be_sent_to_a_worker(tmp_path):
    (tmp_path / "link.csv").write_text("time_s,rtt_ms\n0,20\n1,30\n2,25\n")
    others = [{"tasks": {"pipeline": str(small_pipeline(tmp_path / "stages"))}}, listed()]
    others.append({"network": {"radio": {"trace": str(tmp_path / "link.csv")}}})
    for scenario in (ROOT / "examples/perception.yaml", ROOT / "examples/city-sites.yaml", *others):
        job = EpisodeJob(World(load_scenario(scenario), 7), [], "model")
        drawn, sent = (one.world.draw([3]).tasks.tolist() for one in (job, pickle.loads(pickle.dumps(job))))
        assert drawn == sent


def test_a_function_sees_every_decision_in_order_and_a_short_run_starts_no_process(calls, monkeypatch):
    seen = []
    children = []
    result = offramp.simulate(SMALL, lambda one: seen.append(one._episode) or "mec", 70, workers=2)
    assert len(seen) == result["decisions"]
    assert seen == sorted(seen)
    assert not calls
    monkeypatch.undo()
    offramp.simulate(None, "greedy", 200, workers=2, on_episode=lambda: children.extend(workers_of()))
    assert not children


class Counting:
    """Yields its episodes' numbers. At episode 3 it raises an error, or a worker sends itself that signal."""

    block_size = 2
    episode_s = 1.0
    is_stateful = False

    def __init__(self, fault):
        self.fault = fault
        self.parent = os.getpid()

    def __call__(self, numbers):
        for number in numbers:
            if number == 3 and self.fault == "error":
                raise offramp.InputError("episode 3")
            if number == 3 and os.getpid() != self.parent:
                signal.raise_signal(self.fault)
            yield number


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_that_dies_or_hangs_costs_no_episode(calls, monkeypatch, fault):
    with scheduler.EpisodeScheduler(2) as cores:
        items = cores.play(Counting(fault), 100)
        first = next(items)
        monkeypatch.setattr(scheduler, "SHORTEST_TIMEOUT_S", 0.01)
        assert [first, *items] == list(range(100))
    assert blocks_played(calls) == 1


def test_an_error_comes_after_the_episodes_before_it(calls):
    played = []
    with pytest.raises(offramp.InputError, match="episode 3"), scheduler.EpisodeScheduler(2) as cores:
        played.extend(cores.play(Counting("error"), 100))
    assert played == [0, 1, 2]
    assert isinstance(calls[1].exception(), offramp.InputError)


SCRIPT = """
import offramp, psutil
from offramp_testbed.play import scheduler

def note_workers():
    workers.update(one for one in psutil.Process().children() if "LokyProcess" in " ".join(one.cmdline()))

print("begun")
scheduler.WORK_PER_WORKER_S = 1e-9
scheduler.SHORTEST_TIMEOUT_S = 200
workers = set()
print(offramp.simulate(None, "mec", 200, workers=2, on_episode=note_workers)["finished"], len(workers))
"""


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "study.py").write_text(SCRIPT)
    ended = subprocess.run([sys.executable, "study.py"], cwd=tmp_path, text=True, capture_output=True, check=True)
    assert ended.stdout == "begun\n40000 1\n"
    assert not ended.stderr


LONG_RUN = ["compare", "--policy=greedy", "--episodes=100000", "--workers=2"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_to_the_group_ends_the_workers_too_without_a_word(number):
    with started(*LONG_RUN, process_group=0) as process:
        wait_until(lambda: workers_of(process.pid))
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, number)
        output, notes = process.communicate(timeout=30)
    assert process.returncode == 130
    assert not (output + notes).strip()
    wait_until(lambda: not any(map(is_alive, children)))


def test_ctrl_c_comes_again_if_a_library_that_registers_a_type_would_swallow_it():
    class Kind(abc.ABC):  # noqa: B024
        @classmethod
        def __subclasshook__(cls, _):
            signal.raise_signal(signal.SIGINT)
            return NotImplemented

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            with contextlib.suppress(KeyboardInterrupt):
                Kind.register(memoryview)
            threading.Event().wait(30)
    finally:
        signal.signal(signal.SIGINT, before)


def test_ctrl_c_comes_again_if_it_fell_in_a_finalizer(monkeypatch):
    monkeypatch.setattr("sys.unraisablehook", keep_interrupts)

    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Interrupted()
        threading.Event().wait(30)


def test_a_run_that_is_killed_leaves_no_process_and_no_file(tmp_path):
    with started(*LONG_RUN, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        wait_until(lambda: list(tmp_path.glob("offramp-spool-*/*")))
        children = psutil.Process(process.pid).children()
        process.kill()
        process.communicate(timeout=30)
    wait_until(lambda: not any(map(is_alive, children)))
    assert not list(tmp_path.glob("offramp-spool-*"))


@pytest.mark.parametrize("workers", [0, 1.5, "2", True])
def test_a_wrong_number_of_workers_is_refused(workers):
    with pytest.raises(offramp.InputError, match="`workers` must be a whole number"):
        offramp.simulate(workers=workers)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system cannot confine a process to some cores")
def test_a_server_counts_only_the_cores_that_it_may_run_on():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert cores_or_all(None) == 1
        assert cores_or_all(3) == 3
    finally:
        os.sched_setaffinity(0, allowed)
