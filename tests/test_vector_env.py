import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList, FlattenObservation, RecordEpisodeStatistics
from pettingzoo.test.state_test import test_state as check_state
from pettingzoo.test.state_test import test_state_space as check_state_space
from stable_baselines3.common.vec_env import DummyVecEnv

import offramp
from offramp.env import aec_env, gym_env, vector_env
from offramp.env.config import EnvConfig
from offramp.env.sb3 import Sb3VecEnv
from offramp.episodes import World
from offramp.model.observation.common import RELATIVE_COST
from offramp.scenario import load_scenario
from offramp.scenario.families import basic
from support import ROOT, listed, sv_that_turns_away, task

SHORT = {"slots": 1, "request_vehicles": {"count": 3}}
PARALLEL = {"slots": 1, "request_vehicles": {"count": 2}, "execution": "parallel", "delay_weight": 0.9}
SPARSE = SHORT | {"tasks": {"arrivals": "poisson", "rate_hz": 0.5}}
SWAMPED = ["tasks.cycles_per_byte=1e7", "tasks.subtasks=1"]
SHARED_ROLES = {
    "slots": 1,
    "mobility": {"trace": str(ROOT / "core/offramp/scenario/suite/grid-city.fcd.xml.gz"), "service_share": 0.8},
}


def family(random):
    return {"slots": 1, "request_vehicles": {"count": int(random.integers(1, 4))}}


def cheapest(decision):
    return min(decision.places, key=lambda place: place.expected_cost)


@pytest.mark.parametrize(
    ("scenario", "options", "mode"),
    [
        (SHORT, {}, "NextStep"),
        (PARALLEL, {"reward": "paper", "observation": "dcom"}, "SameStep"),
        (SPARSE, {"reward": lambda result: len(result.task) * result.delay_s}, "NextStep"),
        (ROOT / "examples/highway.yaml", {"overrides": ["slots=1"], "others": "greedy"}, "SameStep"),
        (SHORT, {"others": "coop", "observation": "wide"}, "NextStep"),
        ([SHORT, PARALLEL, listed()], {"others": cheapest}, "SameStep"),
        (PARALLEL | {"slots": 2}, {"others": "heft"}, "SameStep"),
        (SHARED_ROLES, {"others": "heft", "observation": "wide"}, "NextStep"),
        (family, {}, "NextStep"),
    ],
)
def test_it_plays_as_gymnasiums_own_vector_of_single_environments(scenario, options, mode):
    own = vector_env(4, scenario, autoreset_mode=mode, **options)
    random = np.random.default_rng(0)
    plain = SyncVectorEnv([lambda: gym_env(scenario, **options)] * 4, autoreset_mode=mode)
    assert own.observation_space == plain.observation_space
    assert own.action_space == plain.action_space
    assert own.metadata["autoreset_mode"] is AutoresetMode(mode)
    own.reset()
    own.step(np.zeros(4, int))  # A reset must leave nothing of these episodes.
    assert data_equivalence(own.reset(seed=7)[0], plain.reset(seed=7)[0], exact=True)
    endings = np.zeros(4)
    while endings.min() < 3:
        actions = random.integers(4, size=4)
        (inputs, rewards, ended, cut, infos) = own.step(actions)
        expected = plain.step(actions)
        assert data_equivalence((inputs, ended, cut), (expected[0], *expected[2:4]), exact=True)
        assert rewards == pytest.approx(expected[1], rel=1e-12)
        paid = own.payments()
        assert np.bincount(paid.env, paid.reward, 4) == pytest.approx(rewards, rel=1e-12)
        playing = ~ended | (mode == "SameStep")
        assert (own.action_masks() == expected[4]["action_mask"])[playing].all()
        assert own.action_masks().any(axis=1).all()
        if ended.any():
            last, expected_last = (one.get("final_info", one) for one in (infos, expected[4]))
            np.testing.assert_equal(last["summary"], expected_last["summary"])
            np.testing.assert_equal(list(infos.get("final_obs", ())), list(expected[4].get("final_obs", ())))
        else:
            assert (infos["was_closed"] == expected[4].get("was_closed", False)).all()
        endings += ended


def test_an_episode_with_more_svs_than_any_before_disturbs_no_other():
    def svs(number):
        return World(load_scenario(SHARED_ROLES), 0).draw([number]).vehicles["serves"].sum()

    options = {"others": "heft", "stream": "evaluation", "overrides": ["slots=2"]}
    most = max(range(2, 60), key=svs)
    assert svs(most) > max(map(svs, (0, 1, most - 1)))
    plain = [gym_env(SHARED_ROLES, **options) for _ in range(2)]
    for first in range(4):  # In some, the other environment is still playing when the large episode begins.
        own = vector_env(2, SHARED_ROLES, **options)
        own.reset(seed=[0, 0], options={"episode": [first, most - 1]})
        for env, number in zip(plain, (first, most - 1), strict=True):
            env.reset(seed=0, options={"episode": number})
        ended = [False, False]
        for _ in range(30):
            steps = [(*one.reset(), False) if over else one.step(0) for one, over in zip(plain, ended, strict=True)]
            inputs, _, ended, *_ = own.step([0, 0])
            np.testing.assert_equal(inputs["places"], [step[0]["places"] for step in steps])


def test_gymnasiums_wrappers_see_returns_that_are_the_simulators_costs():
    envs = gymnasium.make_vec("offramp.env:offramp-v0", 3, scenario=SHORT, stream="evaluation")
    assert isinstance(envs, offramp.env.VectorEnv)
    assert FlattenObservation(envs).reset()[0].shape == (3, 161)
    envs = DictInfoToList(RecordEpisodeStatistics(envs))
    returns = {}
    inputs, _ = envs.reset(seed=[0] * 3, options={"episode": range(3)})
    while len(returns) < 3:
        inputs, *_, infos = envs.step(inputs["places"][..., RELATIVE_COST].argmax(axis=1))
        returns = {env: info["episode"]["r"] for env, info in enumerate(infos) if "episode" in info} | returns
    expected = offramp.simulate(SHORT, "greedy", episodes=3)
    assert -sum(returns.values()) == pytest.approx(expected["mean_cost"] * expected["finished"])


def test_stable_baselines_sees_what_its_own_vector_of_single_environments_shows():
    own = Sb3VecEnv(3, SHORT, others="greedy")
    plain = DummyVecEnv([lambda: gym_env(SHORT, others="greedy")] * 3)
    assert own.seed(4) == plain.seed(4)
    np.testing.assert_equal(own.reset(), dict(plain.reset()))
    endings = 0
    for _ in range(30):
        np.testing.assert_equal(own.env_method("action_masks"), plain.env_method("action_masks"))
        (inputs, *rest, infos), (expected_inputs, *expected, all_infos) = (e.step(np.arange(3)) for e in (own, plain))
        np.testing.assert_equal((inputs, rest), (dict(expected_inputs), expected))
        shared = [{key: one[key] for key in one.keys() - {"action_mask", "vehicle"}} for one in all_infos]
        np.testing.assert_equal(infos, shared)
        endings += rest[1].sum()
    assert endings > 3


@pytest.mark.parametrize("others", ["coop", "dcom", cheapest])
def test_an_agent_that_copies_the_others_has_the_fleet_cost_what_their_policy_does(others):
    policy = offramp.policies.load_policy(ROOT / "tests/released/0.1.0/coop.onnx" if callable(others) else others)
    env = gym_env(SHORT, others=others, observation=policy.layout.name, stream="evaluation")
    (inputs, _) = env.reset(seed=0)
    is_over = False
    while not is_over:
        batch = {name: one[None] for name, one in inputs.items()}
        action = inputs["places"][:, RELATIVE_COST].argmax() if callable(others) else policy.act(batch)[0]
        inputs, _, is_over, _, info = env.step(action)
    assert info["summary"]["mean_cost"] == offramp.simulate(SHORT, others)["mean_cost"]


@pytest.mark.parametrize(("scenario", "sizes"), [([SHORT, PARALLEL], {2, 3}), (family, {1, 2, 3})])
def test_each_episode_draws_its_scenario(scenario, sizes):
    envs = vector_env(12, scenario)
    seen = set()
    envs.reset(seed=0)
    for _ in range(40):
        envs.step(np.ones(12, int))
        seen |= {summary["finished"] for summary in envs.summaries.values()}
    assert seen == sizes


@pytest.mark.filterwarnings("error")
def test_the_state_shows_every_node_and_passes_pettingzoos_checks():
    env = aec_env([SHORT, PARALLEL])
    check_state_space(env)
    step = env.step  # The check draws its actions without the mask.
    env.step = lambda action: step(action if action is None else action % 2)
    check_state(env, 3)
    env = aec_env(listed())
    env.reset(seed=0)
    rv, rsu, cloud = env.state().reshape(3, 13)
    assert list(rv[:4]) == [1, 0, 0, 1]
    assert rv[7] == 1.25
    assert rv[10] == 1
    assert list(rsu[:4]) == [0, 0, 1, 0]
    assert not cloud.any()
    env = aec_env(SHORT)
    env.reset(seed=0)
    env.step(0)
    assert list(env.state().reshape(-1, 13)[:, [8, 11, 12]].sum(axis=0)) == [1, 1, 1]


@pytest.mark.parametrize("scenario", [PARALLEL, [SHORT, PARALLEL]])
def test_turns_payments_and_states_are_those_of_pettingzoos_agents(scenario):
    envs = vector_env(3, scenario, autoreset_mode="SameStep")
    singles = [aec_env(scenario) for _ in range(3)]
    envs.reset(seed=0)
    for seed, single in enumerate(singles):
        single.reset(seed=seed)
    for _ in range(60):
        assert [f"rv-{rv}" for rv in envs.turns().rv] == [single.agent_selection for single in singles]
        np.testing.assert_equal(envs.state().reshape(3, -1), [single.state() for single in singles])
        ended = envs.step([0, 1, 0])[2]
        paid = envs.payments()
        for env, single in enumerate(singles):
            single.step(env % 2)
            by_rv = np.bincount(paid.rv, paid.reward * (paid.env == env), 3)[: len(single.agents)]
            assert by_rv == pytest.approx(list(single.rewards.values()))
            if ended[env]:
                single.reset()


def test_turns_and_payments_name_the_nearest_rsu_and_pay_once_for_a_lost_result(tmp_path):
    envs = vector_env(1, listed((100, 900), (850, 50), tasks=[task("a", "rv-0"), task("b", "rv-1", release_s=1)]))
    envs.reset()
    for rv, rsu, time_s in (0, 1, 0), (1, 0, 1):
        assert [one.item() for one in envs.turns()] == [rv, rsu, time_s]
        envs.step([1])
        assert envs.payments().rv.item() == rv
        assert envs.payments().rsu.item() == rsu
    assert [one.item() for one in envs.turns()] == [-1, -1, 0]
    envs = vector_env(1, sv_that_turns_away(tmp_path))
    envs.reset()
    for action, expected in (2, []), (0, [True]):
        envs.step([action])
        assert envs.payments().ends_task.tolist() == expected


@pytest.mark.parametrize("name", ["family:basic", "Family:Wider"])
def test_a_shipped_family_is_taken_by_name(name):
    envs = vector_env(4, name, observation="wide")
    envs.reset(seed=0)
    assert envs.observation_space.contains(envs.step(np.ones(4, int))[0])
    assert len(set(envs.state()[:, :, 0].sum(axis=1))) > 1


def test_a_shipped_family_passes_over_the_draws_that_overload_greedy():
    def overloads(family):
        config = EnvConfig(family, stream="evaluation")
        drawn = [config.world_of(seed, 0).resolved.keys() for seed in range(12)]
        return [offramp.simulate(keys, "greedy", seed=seed)["overloaded"] for seed, keys in enumerate(drawn)]

    assert any(overloads(lambda random: basic(random)))
    assert not any(overloads("family:basic"))


def begun():
    envs = vector_env(2, SHORT)
    envs.reset()
    return envs


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: vector_env(0), "`count` must be"),
        (lambda: vector_env(4000, {"slots": 100}), "lower `count` or `slots`"),
        (lambda: vector_env(2, []), "is empty"),
        (lambda: vector_env(2, others="hindsight"), "whole fleet"),
        (lambda: vector_env(2, others="scripted"), "lists its `tasks`"),
        (lambda: vector_env(2, autoreset_mode=AutoresetMode.DISABLED), "NextStep, SameStep"),
        (lambda: vector_env(2).step([0, 0]), "call reset"),
        (lambda: vector_env(2).reset(seed=[1]), "`seed` must be"),
        (lambda: vector_env(2).reset(options={"episode": 2**64}), "`episode` must be"),
        (lambda: gym_env().reset(options={"episode": -1}), "`episode` must be"),
        (lambda: gym_env().reset(options={"episode": 1.5}), "`episode` must be"),
        (lambda: aec_env().reset(seed="1"), "`seed` must be"),
        (lambda: aec_env(observation=["wide"]), "dcom, places, wide"),
        (lambda: begun().step([0, -1]), "from 0 to 9"),
        (lambda: begun().step([0]), "give 2 actions"),
        (lambda: aec_env(family), "not a family"),
        (lambda: aec_env("family:basic"), "not a family"),
        (lambda: vector_env(2, "family:wide"), "family:basic, family:wider"),
        (lambda: vector_env(2, [SHORT, "family:basic"]), "a family by itself"),
        (lambda: gym_env("family:basic", overrides=SWAMPED).reset(seed=0), "all overloaded or had no task"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(offramp.InputError, match=message):
        mistake()
