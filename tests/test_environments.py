import subprocess
import sys

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from pettingzoo.test import api_test, seed_test
from stable_baselines3.common.env_checker import check_env as check_for_sb3

import offramp
from offramp.model.observation.common import RELATIVE_COST
from offramp.policies import load_policy
from strategies import drawn_scenarios
from support import ROOT, listed, run_json, sv_that_turns_away

SHORT = {"slots": 1, "request_vehicles": {"count": 5}}
HIGHWAY = ROOT / "examples/highway.yaml"


def greedy(inputs):
    return inputs["places"][:, RELATIVE_COST].argmax()


def play_aec(env, choose=greedy, seed=0):
    """Each agent's return, and the episode's summary."""
    env.reset(seed=seed)
    returns = dict.fromkeys(env.agents, 0.0)
    for agent in env.agent_iter():
        observation, reward, terminated, _, info = env.last()
        returns[agent] += reward
        env.step(None if terminated else choose(observation["observation"]))
    return returns, info["summary"]


@pytest.mark.filterwarnings("ignore::UserWarning")  # Its advice against spaces that are dictionaries.
@pytest.mark.parametrize("observation", ["places", "dcom", "wide"])
@pytest.mark.parametrize(("scenario", "overrides"), [(SHORT, ["execution=parallel"]), (HIGHWAY, ["slots=1"])])
def test_pettingzoos_own_tests_pass(scenario, overrides, observation):
    def make():
        return offramp.env.aec_env(scenario, observation=observation, overrides=overrides)

    api_test(make(), num_cycles=20)
    seed_test(make, num_cycles=20)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options", [{}, {"observation": "wide"}, {"observation": "dcom", "reward": "paper", "others": "greedy"}]
)
def test_gymnasiums_own_check_passes(options):
    check_env(offramp.env.gym_env(SHORT, **options))


@pytest.mark.filterwarnings("error", "ignore:Your observation .* unconventional shape")  # A row for each place.
@pytest.mark.parametrize("options", [{}, {"observation": "wide"}, {"observation": "dcom", "others": "greedy"}])
def test_stable_baselines_own_check_passes(options):
    check_for_sb3(offramp.env.gym_env(SHORT, **options))


@settings(max_examples=25)
@given(drawn_scenarios())
def test_observations_stay_in_their_space_and_the_rewards_add_up_to_the_cost(scenario):
    env = offramp.env.gym_env(scenario)
    random = np.random.default_rng(0)
    (inputs, _) = env.reset(seed=1)
    total = 0.0
    is_over = False
    while not is_over:
        assert env.observation_space.contains(inputs)
        inputs, reward, is_over, _, info = env.step(random.choice(np.flatnonzero(env.action_masks())))
        total += reward
    assert -total == pytest.approx(info["summary"]["mean_cost"] * info["summary"]["finished"])


def test_each_agent_is_paid_for_its_own_tasks_lost_results_included(tmp_path):
    for scenario in (SHORT, sv_that_turns_away(tmp_path) | {"rsus": [{"id": "rsu-0", "x_m": 0, "cpu_hz": 1e9}]}):
        expected = offramp.simulate(scenario, "greedy", tasks=True)
        returns, summary = play_aec(offramp.env.aec_env(scenario, stream="evaluation"))
        assert returns == pytest.approx({task["vehicle"]: -task["cost"] for task in expected["tasks"].values()})
    assert summary["lost_results"] == 1


@pytest.mark.parametrize(("name", "observation"), [("coop", "action"), ("dcom", "dcom")])
def test_an_environment_shows_what_an_onnx_policy_is_shown(name, observation):
    policy = load_policy(name)
    env = offramp.env.aec_env(SHORT, observation=observation, stream="evaluation")
    _, summary = play_aec(env, lambda inputs: policy.choose_one({key: one[None] for key, one in inputs.items()}))
    assert summary["mean_cost"] == offramp.simulate(SHORT, name)["mean_cost"]


def test_by_default_a_learner_never_meets_the_episodes_that_it_is_judged_on():
    assert play_aec(offramp.env.aec_env(SHORT))[1]["mean_cost"] != offramp.simulate(SHORT, "greedy")["mean_cost"]


def test_eq_31_and_a_function_as_the_reward():
    mec = offramp.simulate(listed(), "mec")
    local_s = 90e6 / 1.25e9
    local_j = 1e-27 * 1.25e9**2 * 90e6
    saved = 0.5 * (1 - mec["mean_delay_s"] / local_s) + 0.5 * (1 - mec["mean_energy_j"] / local_j)
    assert play_aec(offramp.env.aec_env(listed(), reward="paper"), lambda _: 0)[0] == {"rv-0": pytest.approx(saved)}
    tasks_done = play_aec(offramp.env.aec_env(SHORT | {"slots": 3}, reward=lambda result: result.ends_task))[0]
    assert set(tasks_done.values()) == {3}


def test_with_others_the_agent_is_one_rv_among_those_of_a_plain_policy():
    env = offramp.env.gym_env(SHORT, others="greedy", stream="evaluation")
    vehicles = set()
    is_over = False
    inputs, info = env.reset(seed=0, options={"episode": 2})
    while not is_over:
        vehicles.add(info["vehicle"])
        inputs, _, is_over, _, info = env.step(greedy(inputs))
    tasks = offramp.simulate(SHORT, "greedy", episodes=3, tasks=True)["tasks"]
    assert vehicles == {"rv-2"}
    assert info["summary"]["mean_cost"] == pytest.approx(np.mean([tasks[f"2/t0-rv-{rv}"]["cost"] for rv in range(5)]))


def test_numpys_integers_pick_the_episode_that_pythons_do():
    def first_state(seed, episode):
        env = offramp.env.aec_env(SHORT)
        env.reset(seed=seed, options={"episode": episode})
        return env.state().tolist()

    assert first_state(np.int64(3), np.int64(2)) == first_state(3, 2) != first_state(3, 1)


def test_a_closed_action_is_an_error_for_an_agent_and_runs_locally_under_gymnasium():
    aec = offramp.env.aec_env(listed())
    gym = offramp.env.gym_env(listed())
    for env in (aec, gym):
        with pytest.raises(offramp.InputError, match="call reset"):
            env.step(0)
        env.reset()
    with pytest.raises(offramp.InputError, match="action 5 is not open to `rv-0`"):
        aec.step(5)
    info = gym.step(5)[-1]
    assert info["was_closed"] is True
    assert info["summary"]["places"]["local"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("observation", ["places", "wide"])
def test_the_ppo_example_trains_exports_and_runs_live(tmp_path, observation):
    command = [sys.executable, ROOT / "examples/train_ppo.py", tmp_path / "ppo.onnx", "--steps=2000"]
    subprocess.run([*command, f"--observation={observation}"], check=True, capture_output=True)
    assert load_policy(tmp_path / "ppo.onnx").layout.name == observation
    live = run_json("up", "--policy", tmp_path / "ppo.onnx", "--set=slots=1", "--out", tmp_path / "run")
    assert live["finished"] == 20
    assert live["fallbacks"] == 0
