"""Environments and trainers where tasks fail."""

import collections
import copy

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import SyncVectorEnv
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import offramp
from offramp.env import aec_env, gym_env, vector_env
from offramp.model.observation import LAYOUTS
from offramp.model.observation.common import LOCAL_ACTION, MEC_ACTION
from offramp.scenario import load_scenario
from offramp_trainer.export import export
from offramp_trainer.settings import training_settings
from offramp_trainer.training import Training
from strategies import study_scenarios
from support import listed, subtask, task

FAILING = {
    "slots": 2,
    "decide_every_s": 0.05,
    "on_lost": "fail",
    "request_vehicles": {"count": 4},
    "service_vehicles": {"count": 1},
    "rsus": {"count": 2, "range_m": 200, "capacity": 2},
    "tasks": {"on_deadline": "drop", "deadline_s": [0.01, 0.6], "subtasks": [1, 3], "attributes": {"value": [1, 9]}},
}


def begun(env):
    try:
        return env.reset(seed=0)
    except offramp.InputError as error:
        assume("before it had a decision" not in str(error))
        raise


OWN_RULES = {
    "task_cost": lambda task: task.delay_s**2 + task.server_energy_j - 9 * (not task.failed),
    "run_s": lambda job: job.default * (0.5 + job.random),
    "admits": lambda job: job.work_left_s < 0.2,
}


@settings(max_examples=80)
@given(study_scenarios(), st.sampled_from(list(LAYOUTS)), st.sampled_from([None, OWN_RULES]))
def test_observations_stay_in_their_space_and_rewards_add_up_to_the_cost(scenario, observation, rules):
    env = gym_env(scenario, observation=observation, rules=rules)
    random = np.random.default_rng(0)
    inputs, _ = begun(env)
    total = 0.0
    failed = 0
    is_over = False
    while not is_over:
        assert env.observation_space.contains(inputs)
        decision, places = env.decision()
        assert [place is not None for place in places] == env.action_masks().tolist()
        assert bool(places[MEC_ACTION]) == any(place.name == "mec" for place in decision.places)
        inputs, reward, is_over, _, info = env.step(random.choice(np.flatnonzero(env.action_masks())))
        total += reward
        failed += info["failed"]
    summary = info["summary"]
    assert -total == pytest.approx(summary["mean_cost"] * len(scenario["tasks"]), rel=1e-12)
    assert failed == summary["failed"]


@settings(max_examples=40)
@given(study_scenarios())
def test_each_task_ends_once_and_its_results_add_up_to_its_delay(scenario):
    results = collections.defaultdict(list)
    env = gym_env(scenario, reward=lambda result: results[result.task].append(result) or 0, stream="evaluation")
    begun(env)
    while not env.step(LOCAL_ACTION)[2]:
        pass
    for name, row in offramp.simulate(scenario, "local", tasks=True)["tasks"].items():
        assert [one.ends_task for one in results[name]] == [False] * (len(results[name]) - 1) + [True]
        assert results[name][-1].failure == (row["failure"] or "")
        assert sum(one.added_delay_s for one in results[name]) == pytest.approx(row["delay_s"])


def test_an_rv_that_never_decides_pays_for_its_failed_task():
    tasks = [task("t", "rv-0", release_s=0.5), task("u", "rv-1", release_s=0.1, deadline_s=0.1, on_deadline="drop")]
    scenario = listed(rvs=[50, 60], tasks=tasks, decide_every_s=1, failure_penalty=5, delay_weight=1)
    env = aec_env(scenario)
    env.reset()
    env.step(LOCAL_ACTION)
    assert (env.rewards["rv-1"], env.infos["rv-1"]["failed"], env.infos["rv-0"]["failed"]) == (-5.1, 1, 0)

    alone = gym_env(scenario, others="local")
    _, info = alone.reset(seed=0, options={"episode": 1})  # That one is rv-1's, so it is passed over.
    _, reward, is_over, _, last = alone.step(LOCAL_ACTION)
    assert (info["vehicle"], is_over, last["failed"]) == ("rv-0", True, 0)
    assert reward == pytest.approx(env.rewards["rv-0"])


def test_an_agent_with_nothing_to_decide_is_told_why():
    scenario = listed(tasks=[task(release_s=0.1, deadline_s=0.1, on_deadline="drop")], decide_every_s=1)
    for env in (gym_env(scenario), vector_env(1, scenario)):
        with pytest.raises(offramp.InputError, match="failed before it had a decision"):
            env.reset()


def test_the_papers_reward_is_a_loss_for_a_subtask_that_is_rejected_at_once():
    tasks = [task("u", "rv-1", subtask(cycles=1e10)), task("t", "rv-0", release_s=0.5)]
    envs = vector_env(1, listed([{"x_m": 100, "capacity": 1}], [50, 60], tasks=tasks), reward="paper")
    envs.reset()
    envs.step([MEC_ACTION])
    envs.step([MEC_ACTION])
    paid = envs.payments()
    assert paid.failure.tolist() == ["", "rejected"]
    assert paid.reward[1] < -1


@pytest.mark.parametrize(("mode", "others"), [("NextStep", None), ("SameStep", "in-time")])
def test_a_vector_plays_as_single_environments_do(mode, others):
    options = {"observation": "study", "others": others}
    own = vector_env(4, FAILING, autoreset_mode=mode, **options)
    plain = SyncVectorEnv([lambda: gym_env(FAILING, **options)] * 4, autoreset_mode=mode)
    random = np.random.default_rng(0)
    own.reset(seed=1)
    assert data_equivalence(own.reset(seed=7)[0], plain.reset(seed=7)[0], exact=True)
    failed = 0
    for _ in range(150):
        actions = random.integers(3, size=4)
        *ours, infos = own.step(actions)
        *theirs, _ = plain.step(actions)
        assert data_equivalence(tuple(ours), tuple(theirs))
        paid = own.payments()
        assert np.bincount(paid.env, paid.ends_task & (paid.failure != ""), 4).tolist() == infos["failed"].tolist()
        failed += infos["failed"].sum()
    assert failed > 10
    assert [one and one.decision.time_s for one in copy.deepcopy(own).decisions()] == [
        None if rv < 0 else time_s for rv, _, time_s in zip(*own.turns(), strict=True)
    ]


def test_the_study_layout_is_the_wide_one_and_more():
    rsu = {"x_m": 100, "y_m": 0, "range_m": 80, "capacity": 4, "attributes": {"price": np.e - 1}}
    scenario = listed([rsu], tasks=[task(on_deadline="drop", attributes={"value": 1 - np.e})], on_lost="fail")
    wide, study = (gym_env(scenario, observation=name).reset(seed=0)[0] for name in ("wide", "study"))
    assert study["study_options"][:, :36].tolist() == wide["options"].tolist()
    assert study["study_situation"][:48].tolist() == wide["situation"].tolist()
    assert study["study_options"][MEC_ACTION, 36:].tolist() == [0, 0, 0, 1, 1, 0.75, 0, 0, 0]
    assert study["study_situation"][[48, 50, 51, 52, 53, 56, 57]].tolist() == [1, 1, 1, 1, 0, 0, 0.25]


BRIEF_REPLAY = ["updates=3", "batch_size=8", "replay_size=400", "decisions_per_update=64", "episodes_at_once=4"]


@pytest.mark.parametrize(
    ("algorithm", "keys"),
    [
        ("alloff", [*BRIEF_REPLAY, "reward=cost"]),
        ("dqn", BRIEF_REPLAY),
        ("coop", ["updates=3", "scenarios=2", "varied_share=0.01"]),
        ("mappo", ["updates=3", "decisions_per_update=256", "observation=study"]),
    ],
)
def test_a_training_with_failures_resumes_exactly(tmp_path, algorithm, keys):
    chosen = training_settings(algorithm, "default", [*keys, "validation_episodes=4"])
    whole = Training(algorithm, load_scenario(FAILING | {"execution": "immediate"}), 0, chosen)
    whole.step()
    whole.save(tmp_path)
    resumed = Training.resume(tmp_path)
    for training in (whole, resumed):
        while not training.finished:
            training.step()
    assert resumed.summary() == whole.summary()
    assert np.isfinite([whole.best["mean_cost"], whole.best["mean_reward"]]).all()
    if algorithm == "mappo":
        export(whole.exportable(), tmp_path / "study.onnx")
        assert offramp.simulate(FAILING, tmp_path / "study.onnx")["decisions"] > 0
