"""A long run uses several cores, and nothing else about it changes."""

import os
import pickle
import signal
import subprocess
import sys

import psutil
import pytest

import offramp
from models import small_pipeline
from offramp.episodes import World
from offramp.scenario import load_scenario
from offramp_testbed.play import scheduler as team
from offramp_testbed.play.episode_job import Playing
from offramp_testbed.play.pool import Worker
from recovery import wait_until
from support import ROOT, is_alive, listed, started

SMALL = {"slots": 1, "request_vehicles": {"count": 4}, "tasks": {"classes": {"a": {}, "b": {"priority": 1}}}}


@pytest.fixture
def answers(monkeypatch):
    """Even a short run has a helper, and waits for it. The list has an item for each block that a helper played."""
    taken, answer = [], Worker.answer
    monkeypatch.setattr(team, "WORK_A_HELPER_S", 1e-9)
    monkeypatch.setattr(team, "LEAST_PATIENCE_S", 200)
    monkeypatch.setattr(Worker, "answer", lambda worker: taken.append(answer(worker)) or taken[-1])
    return taken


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
def test_a_simulation_is_the_same_on_two_cores(tmp_path, answers, options):
    one, two = (offramp.simulate(episodes=40, workers=n, out=tmp_path / str(n), **options) for n in (1, 2))
    assert answers
    assert (one, files_in(tmp_path / "1")) == (two, files_in(tmp_path / "2"))


def test_a_comparison_is_the_same_on_three_cores(tmp_path, answers):
    policies = ["coop", "hindsight"]
    one, three = (offramp.compare(SMALL, policies, 80, replays=2, workers=n, out=tmp_path / str(n)) for n in (1, 3))
    assert len(answers) > 1
    assert (one, files_in(tmp_path / "1")) == (three, files_in(tmp_path / "3"))


def test_any_scenario_can_be_sent_to_a_helper(tmp_path):
    (tmp_path / "link.csv").write_text("time_s,rtt_ms\n0,20\n1,30\n2,25\n")
    others = [{"tasks": {"pipeline": str(small_pipeline(tmp_path / "stages"))}}, listed()]
    others.append({"network": {"radio": {"trace": str(tmp_path / "link.csv")}}})
    for scenario in (ROOT / "examples/perception.yaml", ROOT / "examples/city-sites.yaml", *others):
        job = Playing(World(load_scenario(scenario), 7), [], "model")
        drawn, sent = (one.world.draw([3]).tasks.tolist() for one in (job, pickle.loads(pickle.dumps(job))))
        assert drawn == sent


def test_a_function_sees_every_decision_in_order_and_a_short_run_starts_no_process(answers, monkeypatch):
    seen, children = [], []
    result = offramp.simulate(SMALL, lambda one: seen.append(one._episode) or "mec", 70, workers=2)
    assert (len(seen), seen, answers) == (result["decisions"], sorted(seen), [])
    monkeypatch.undo()
    offramp.simulate(None, "greedy", 200, workers=2, on_episode=lambda: children.extend(psutil.Process().children()))
    assert not children


class Counting:
    block_size, episode_s, keeps_notes = 2, 1.0, False

    def __init__(self, mishap):
        self.mishap, self.parent = mishap, os.getpid()

    def __call__(self, numbers):
        for number in numbers:
            if number == 3 and self.mishap == "error":
                raise offramp.InputError("episode 3")
            if number == 3 and os.getpid() != self.parent:
                signal.raise_signal(self.mishap)
            yield number


@pytest.mark.parametrize("mishap", [signal.SIGKILL, signal.SIGSTOP])
def test_a_helper_that_dies_or_hangs_costs_no_episode(answers, monkeypatch, mishap):
    with team.Team(2) as players:
        items = players.play(Counting(mishap), 100)
        first = next(items)
        monkeypatch.setattr(team, "LEAST_PATIENCE_S", 0.01)
        assert ([first, *items], len(answers)) == (list(range(100)), 1)


def test_an_error_comes_after_the_episodes_before_it(answers):
    played = []
    with pytest.raises(offramp.InputError, match="episode 3"), team.Team(2) as players:
        played.extend(players.play(Counting("error"), 100))
    assert (played, len(answers)) == ([0, 1, 2], 1)


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "study.py").write_text(
        "import offramp, psutil\nfrom offramp_testbed.studies import team\nprint('begun')\n"
        "team.WORK_A_HELPER_S, team.LEAST_PATIENCE_S, helpers = 1e-9, 200, set()\n"
        "note = lambda: helpers.update(one.status() != 'zombie' for one in psutil.Process().children())\n"
        "print(offramp.simulate(None, 'mec', 200, workers=2, on_episode=note)['finished'], helpers)"
    )
    assert subprocess.check_output([sys.executable, "study.py"], cwd=tmp_path, text=True) == "begun\n40000 {True}\n"


def test_ctrl_c_ends_the_helpers_too():
    command = ["compare", "--policy=greedy", "--episodes=100000", "--workers=2"]
    with started(*command, process_group=0) as process:
        wait_until(psutil.Process(process.pid).children)
        helpers = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        assert (process.wait(30), "Traceback" in process.stderr.read()) == (130, False)
    assert not any(map(is_alive, helpers))


@pytest.mark.parametrize("workers", [0, 1.5, "2", True])
def test_a_wrong_number_of_workers_is_refused(workers):
    with pytest.raises(offramp.InputError, match="`workers` must be a whole number"):
        offramp.simulate(workers=workers)
