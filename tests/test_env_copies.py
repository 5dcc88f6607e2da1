"""A copy of an environment, by `deepcopy` or `pickle`, plays on exactly as the original does, and apart from it."""

import copy
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from offramp import InputError
from offramp.env import aec_env, gym_env, vector_env
from offramp.env.sb3 import Sb3VecEnv
from offramp.policies import shipped_policies

SHORT = {"slots": 2, "request_vehicles": {"count": 3}}
COPIERS = pytest.mark.parametrize("copied", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])

# Each way to keep a note shifts the choice by itself, so a copy that lost or shared one would play differently.
KEEPS_NOTES = """
import enum, random, threading
import tally

chance = random.Random(0)
lock = threading.Lock()  # It cannot be pickled.
calls = 0


class Mood(enum.Enum):
    CALM = 0


class Counter:
    shared = 0

    def __init__(self):
        self.own, self.mood = 0, Mood.CALM

    def __call__(self, decision):
        assert self.mood is Mood.CALM
        self.own += 1
        Counter.shared += 1
        return decision.places[hash((self.own, Counter.shared)) % 2]


def make():
    count = 0

    def choose(decision, seen=[]):
        global calls
        nonlocal count
        with lock:
            calls += 1
            count += 1
            seen.append(decision)
            tally.calls += 1
        return decision.places[hash((calls, count, len(seen), tally.calls, chance.random())) % 2]

    return choose


choose, counter = make(), Counter()
"""

NEVER_LOGS = """
def make(verbose):
    if verbose:
        log = open("log.txt", "w")

    def choose(decision):
        if verbose:
            print(decision, file=log)
        return "mec"

    return choose


choose = make(verbose=False)
"""


def cheapest(decision):
    return min(decision.places, key=lambda place: place.expected_cost)


class Alternating:
    def __init__(self):
        self.calls = 0

    def __call__(self, decision):
        self.calls += 1
        return decision.places[self.calls % 3 % 2]


@pytest.fixture
def policies(tmp_path, monkeypatch):
    """The current folder, with a policy of each kind."""
    (tmp_path / "mine.py").write_text(KEEPS_NOTES)
    (tmp_path / "tally.py").write_text("calls = 0\n")
    (tmp_path / "fleet").mkdir()
    for file in ("mine.onnx", "fleet/rv-0.onnx", "fleet/rv-1.onnx", "fleet/rv-2.onnx"):
        (tmp_path / file).write_bytes(shipped_policies()["coop"].read_bytes())
    monkeypatch.chdir(tmp_path)
    return tmp_path


def play(env, steps):
    """Return all that it gives in so many steps, across the ends of episodes."""
    given = []
    for step in range(steps):
        if isinstance(env, gymnasium.Env):
            given.append(env.step(step % 2))
            if given[-1][2]:
                given.append(env.reset())
        else:
            given.append(env.step(np.full(env.num_envs, step % 2)))
    return given


def assert_plays_alike(twin, env):
    expected = play(env, 50)
    for found, step in zip(play(twin, 50), expected, strict=True):
        np.testing.assert_equal(found, step)


@COPIERS
@pytest.mark.parametrize(
    "others",
    [
        None,
        "greedy",
        "heft",
        "coop",
        "dcom",
        "mine.onnx",
        "fleet",
        "mine.py",
        "mine.py:counter",
        cheapest,
        Alternating(),
    ],
)
def test_with_every_kind_of_others(policies, monkeypatch, copied, others):
    for env in (gym_env(SHORT, others=others), vector_env(2, SHORT, others=others)):
        env.reset(seed=0)
        play(env, 7)
        with monkeypatch.context() as elsewhere:
            elsewhere.chdir(policies.parent)
            assert_plays_alike(copied(env), env)


@COPIERS
@pytest.mark.parametrize(
    "make",
    [
        lambda: gym_env("family:basic", overrides=["slots=2"]),
        lambda: gymnasium.make("offramp.env:offramp-v0", scenario=SHORT, others="coop", observation="dcom"),
        lambda: vector_env(3, [SHORT, SHORT | {"execution": "parallel"}], max_episode_steps=9),
        lambda: gymnasium.make_vec("offramp.env:offramp-v0", 2, scenario=SHORT, others="coop"),
    ],
)
def test_before_a_reset_and_after(copied, make):
    env = make()
    twin = copied(env)
    np.testing.assert_equal(twin.reset(seed=3), env.reset(seed=3))
    assert_plays_alike(twin, env)
    assert_plays_alike(copied(env), env)


@COPIERS
def test_for_stable_baselines(copied):
    env = Sb3VecEnv(2, SHORT, others="coop")
    env.reset()
    assert_plays_alike(copied(env), env)


@COPIERS
def test_for_pettingzoo(copied):
    env = aec_env(SHORT, render_mode=None)
    env.reset(seed=0)
    env.step(1)
    twin = copied(env)
    for _ in env.agent_iter():
        np.testing.assert_equal((twin.last(), twin.state()), (env.last(), env.state()))
        for one in (env, twin):
            one.step(None if one.last()[2] else 1)
    assert not twin.agents


def test_another_process_plays_on_from_a_pickle_though_the_files_are_gone(policies):
    envs = [gym_env(SHORT, others=others) for others in ("mine.py", "mine.onnx")]
    for env in envs:
        env.reset(seed=0)
        play(env, 5)
    pickled = pickle.dumps(envs)
    for name in ("mine.py", "tally.py", "mine.onnx"):
        (policies / name).unlink()
    script = "import pickle, sys; print([env.step(1)[1] for env in pickle.load(sys.stdin.buffer) for _ in range(6)])"
    done = subprocess.run([sys.executable, "-c", script], input=pickled, capture_output=True, check=True)
    assert done.stdout.decode().strip() == str([env.step(1)[1] for env in envs for _ in range(6)])


def test_a_pickle_whose_folder_of_actors_has_changed_is_refused(policies):
    pickled = pickle.dumps(gym_env(SHORT, others="fleet"))
    (policies / "fleet/rv-1.onnx").write_bytes(shipped_policies()["dcom"].read_bytes())
    with pytest.raises(InputError, match="policy fleet has changed"):
        pickle.loads(pickled)


def test_each_of_many_environments_has_its_own_run_of_a_policys_file(policies):
    own = vector_env(3, SHORT, others="mine.py")
    plain = gymnasium.vector.SyncVectorEnv([lambda: gym_env(SHORT, others="mine.py")] * 3)
    np.testing.assert_equal(own.reset(seed=0)[0], plain.reset(seed=0)[0])
    for found, expected in zip(play(own, 50), play(plain, 50), strict=True):
        np.testing.assert_equal(found[0], expected[0])


@COPIERS
def test_with_a_policy_whose_closure_has_an_unassigned_variable(policies, copied):
    (policies / "quiet.py").write_text(NEVER_LOGS)
    env = gym_env(SHORT, others="quiet.py")
    env.reset(seed=0)
    assert_plays_alike(copied(env), env)
