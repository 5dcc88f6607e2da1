"""`max_episode_steps`, and the other keywords that Gymnasium passes on."""

import gymnasium
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

from offramp import InputError
from offramp.env import aec_env, gym_env, vector_env
from offramp.env.sb3 import Sb3VecEnv

ID = "offramp.env:offramp-v0"
PARALLEL = {"slots": 1, "request_vehicles": {"count": 2}, "execution": "parallel", "tasks": {"subtasks": [2, 6]}}


def family(random):
    return PARALLEL | {"request_vehicles": {"count": int(random.integers(1, 4))}}


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize(
    ("limit", "options"),
    [
        (1, {"scenario": PARALLEL}),
        (8, {"scenario": PARALLEL, "disable_env_checker": True, "render_mode": None}),
        (4, {"scenario": [PARALLEL, PARALLEL | {"execution": "serial"}], "others": "coop"}),
        (7, {"scenario": family}),
    ],
)
def test_it_truncates_as_gymnasiums_own_wrapper_does(mode, limit, options):
    own = gymnasium.make_vec(ID, 3, max_episode_steps=limit, autoreset_mode=mode, **options)
    plain = gymnasium.make_vec(ID, 3, "sync", {"autoreset_mode": mode}, max_episode_steps=limit, **options)
    random = np.random.default_rng(0)
    for envs in (own, plain):
        envs.reset(seed=1)
    truncations = 0
    for step in range(60):
        if step == 25:
            np.testing.assert_equal(own.reset(seed=5)[0], plain.reset(seed=5)[0])
        actions = random.integers(3, size=3)
        inputs, rewards, terminated, truncated, infos = own.step(actions)
        expected = plain.step(actions)
        np.testing.assert_equal((inputs, terminated, truncated), (expected[0], expected[2], expected[3]))
        assert rewards == pytest.approx(expected[1], rel=1e-12)
        np.testing.assert_equal(list(infos.get("final_obs", ())), list(expected[4].get("final_obs", ())))
        for key in ("action_mask", "was_closed", "summary"):
            np.testing.assert_equal(infos.get("final_info", {}).get(key), expected[4].get("final_info", {}).get(key))
        truncations += truncated.sum()
    assert truncations > 3


def test_a_truncated_episode_still_has_its_state_for_a_critic():
    limited, free = (vector_env(2, PARALLEL, max_episode_steps=limit) for limit in (2, None))
    for envs in (limited, free):
        envs.reset(seed=0)
        envs.step([1, 1])
        envs.step([1, 1])
    assert free.state().any()
    np.testing.assert_equal((limited.state(), limited.turns()), (free.state(), free.turns()))


def test_truncated_episodes_leave_nothing_behind():
    envs = vector_env(2, PARALLEL, max_episode_steps=2, autoreset_mode="SameStep")
    envs.reset(seed=0)
    for _ in range(200):
        envs.step([1, 1])
    assert len(envs._pool._ledger._books.awaited) <= 12


def test_a_single_environment_and_its_spec_keep_the_limit():
    env = gym_env(PARALLEL, max_episode_steps=2)
    for one in (env, env, gymnasium.make(env.spec)):
        one.reset(seed=0)
        assert [one.step(0)[3], one.step(0)[3]] == [False, True]
    envs = gymnasium.make_vec(env.spec, 2)
    envs.reset(seed=0)
    assert [envs.step([0, 0])[3].tolist() for _ in range(2)] == [[False, False], [True, True]]


def test_stable_baselines_is_told_of_a_truncation():
    own = Sb3VecEnv(2, PARALLEL, max_episode_steps=8)
    plain = DummyVecEnv([lambda: gymnasium.make(ID, 8, scenario=PARALLEL)] * 2)
    for envs in (own, plain):
        envs.seed(0)
        envs.reset()
    reasons = set()
    for _ in range(60):
        found = own.step(np.ones(2, int))
        expected = plain.step(np.ones(2, int))
        np.testing.assert_equal(found[2], expected[2])
        for env in found[2].nonzero()[0]:
            for key in ("TimeLimit.truncated", "terminal_observation"):
                np.testing.assert_equal(found[3][env][key], expected[3][env][key])
            reasons.add(found[3][env]["TimeLimit.truncated"])
    assert reasons == {True, False}


def test_minus_one_sets_no_limit():
    envs = gymnasium.make_vec(ID, 1, scenario=PARALLEL, max_episode_steps=-1)
    envs.reset(seed=0)
    assert not any(envs.step([0])[3][0] for _ in range(30))


@pytest.mark.parametrize("limit", [0, -2, 2.5, "5", True])
def test_a_wrong_limit_is_refused(limit):
    with pytest.raises(InputError, match="`max_episode_steps` must be a whole number from 1"):
        vector_env(1, max_episode_steps=limit)


@pytest.mark.parametrize("make", [aec_env, gym_env, lambda **options: gymnasium.make_vec(ID, 2, **options)])
def test_an_unknown_option_is_named(make):
    with pytest.raises(InputError, match=r"no option `rewards`.*`reward`"):
        make(rewards="cost")
