"""PettingZoo's Parallel API, in which a step is a round of a joint policy."""

import copy
import pickle

import pytest
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import assume, given, settings
from pettingzoo.test import parallel_api_test, parallel_seed_test, state_test

import offramp
from offramp import InputError
from offramp.env import aec_env, parallel_env
from offramp.env.overview import IS_DECIDING
from offramp.model.observation.common import FIRST_SV_ACTION, LOCAL_ACTION, MEC_ACTION, RELATIVE_COST
from offramp.policies import load_policy
from strategies import study_scenarios
from support import listed, task

SLOTTED = {"slots": 1, "request_vehicles": {"count": 6}, "decide_every_s": 0.05, "actions": ["cpu_hz", "fraction"]}
TWO_RVS = listed(rvs=[50, 60], svs=[55], tasks=[task("t", "rv-0"), task("u", "rv-1")])


def play(env, choose):
    """Each agent's return, the number that decided in each step, and the summary."""
    observations, infos = env.reset(seed=0)
    returns = dict.fromkeys(env.agents, 0.0)
    rounds = []
    while env.agents:
        assert all(env.observation_space(agent).contains(observations[agent]) for agent in env.agents)
        actions = {agent: choose(observations[agent]) for agent in env.agents if infos[agent]["decides"]}
        rounds.append(len(actions))
        observations, rewards, _, _, infos = env.step(actions)
        returns = {agent: returns[agent] + rewards[agent] for agent in returns}
    return returns, rounds, infos[env.possible_agents[0]]["summary"]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "options",
    [{"action": "discrete"}, {"action": "dict"}, {"action": "box", "observation": lambda decision: decision.time_s}],
)
def test_pettingzoos_own_tests_pass(options):
    parallel_api_test(parallel_env(SLOTTED, **options), num_cycles=100)
    parallel_seed_test(lambda: parallel_env(SLOTTED, **options), num_cycles=2)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pettingzoos_test_of_the_state_passes():
    state_test(aec_env(SLOTTED, action="box"), parallel_env(SLOTTED), num_cycles=2)


@pytest.mark.parametrize("execution", ["serial", "parallel", "immediate"])
def test_a_step_is_a_round_of_a_joint_policy(execution):
    sizes = []

    @offramp.joint
    def each_for_itself(decisions):
        sizes.append(len(decisions))
        return [min(decision.places, key=lambda place: place.expected_cost) for decision in decisions]

    scenario = SLOTTED | {"execution": execution}
    tasks = offramp.simulate(scenario, each_for_itself, tasks=True)["tasks"]
    env = parallel_env(scenario, action="discrete", stream="evaluation")
    returns, rounds, _ = play(env, lambda inputs: inputs["places"][:, RELATIVE_COST].argmax())
    assert rounds == sizes
    assert max(rounds) > 1
    assert returns == pytest.approx({row["vehicle"]: -row["cost"] for row in tasks.values()})


def test_where_no_decisions_coincide_an_agent_sees_what_an_onnx_policy_does():
    scenario = {"slots": 2, "request_vehicles": {"count": 5}, "tasks": {"release_jitter_s": 0.3}}
    coop = load_policy("coop")
    shown = []

    def choose(inputs):
        shown.append(inputs)
        return coop.choose_one({name: array[None] for name, array in inputs.items()})

    _, rounds, summary = play(parallel_env(scenario, observation="action", stream="evaluation"), choose)
    assert set(rounds) == {1}
    assert summary["mean_cost"] == offramp.simulate(scenario, "coop")["mean_cost"]
    in_turn = aec_env(scenario, observation="action", stream="evaluation")
    in_turn.reset(seed=0)
    for inputs in shown.copy():
        assert data_equivalence(in_turn.last()[0]["observation"], inputs, exact=True)
        in_turn.step(choose(inputs))


def test_an_rv_whose_sv_is_taken_decides_again_while_the_other_idles():
    env = parallel_env(TWO_RVS)
    env.reset()
    assert env.state().reshape(-1, 13)[:3, IS_DECIDING].tolist() == [1, 1, 0]
    observations, _, _, _, infos = env.step(dict.fromkeys(env.agents, FIRST_SV_ACTION))
    assert [info["decides"] for info in infos.values()] == [False, True]
    assert not observations["rv-0"]["places"].any()
    assert infos["rv-0"]["action_mask"].nonzero()[0].tolist() == [LOCAL_ACTION]
    assert infos["rv-1"]["action_mask"].nonzero()[0].tolist() == [MEC_ACTION, LOCAL_ACTION]

    _, _, terminations, _, infos = env.step({"rv-0": "ignored", "rv-1": FIRST_SV_ACTION})
    assert [info["was_closed"] for info in infos.values()] == [False, True]
    assert all(terminations.values())
    assert infos["rv-0"]["summary"]["places"]["local"] == 0.5


@settings(max_examples=40)
@given(study_scenarios())
def test_the_rewards_add_up_to_the_cost_where_tasks_fail(scenario):
    env = parallel_env(scenario, observation="study", action="box")
    space = env.action_space(env.possible_agents[0])
    space.seed(0)
    try:
        returns, _, summary = play(env, lambda _: space.sample())
    except InputError as error:
        assume("before it had a decision" not in str(error))
        raise
    assert -sum(returns.values()) == pytest.approx(summary["mean_cost"] * len(scenario["tasks"]), rel=1e-12)


@pytest.mark.parametrize("ask_first", [False, True])
def test_the_rewards_add_up_to_the_cost_over_a_network(ask_first):
    network = {"radio": {"delay_s": 0.01, "loss": 0.05}, "ask_first": ask_first}
    env = parallel_env(SLOTTED | {"network": network}, observation="graph", action="box")
    space = env.action_space("rv-0")
    space.seed(0)
    returns, rounds, summary = play(env, lambda _: space.sample())
    assert max(rounds) > 1
    assert -sum(returns.values()) == pytest.approx(summary["mean_cost"] * summary["finished"])


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_plays_on_as_the_original_does(copied):
    env = parallel_env(SLOTTED, action="discrete")
    env.reset(seed=0)
    env.step(dict.fromkeys(env.agents, FIRST_SV_ACTION))
    twin = copied(env)
    while env.agents:
        actions = dict.fromkeys(env.agents, MEC_ACTION)
        assert data_equivalence(env.step(actions)[:4], twin.step(actions)[:4], exact=True)


def test_a_mistake_is_named_and_changes_nothing():
    env = parallel_env(TWO_RVS)
    with pytest.raises(InputError, match="call reset"):
        env.step({})
    env.reset()
    with pytest.raises(InputError, match="`rv-1` decides in this step"):
        env.step({"rv-0": 0})
    with pytest.raises(InputError, match="`rv-1` must be from 0 to 9"):
        env.step({"rv-0": 0, "rv-1": 10})
    assert env.step({"rv-0": 1, "rv-1": 1})[-1]["rv-0"]["summary"]["places"]["local"] == 1
    with pytest.raises(InputError, match="takes no `others`"):
        parallel_env(others="greedy")
