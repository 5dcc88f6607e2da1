import numpy as np
import pytest

import offramp
from offramp.env import Payments, vector_env
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp_trainer.checkpoint import load_checkpoint
from offramp_trainer.export import export
from offramp_trainer.ppo.advantages import Timeline, Transitions, estimate_advantages, transitions_of
from offramp_trainer.ppo.networks import surroundings_of
from offramp_trainer.settings import PpoSettings, split_overrides, training_settings
from offramp_trainer.training import Training
from support import ROOT, sv_that_turns_away
from virtual_clock import VirtualTestbed

SMALL = {"slots": 2, "request_vehicles": {"count": 4}}


def begun(algorithm, scenario, *overrides):
    brief = ["updates=6", "decisions_per_update=160", "validate_every=3", "validation_episodes=2"]
    return Training(
        algorithm, load_scenario(scenario), 0, training_settings(algorithm, "default", [*brief, *overrides])
    )


def finish(training):
    while not training.finished:
        training.step()
    return training


def test_a_transition_has_its_rvs_payments_and_a_share_of_those_near_it_until_its_next_decision():
    rng = np.random.default_rng(0)
    steps = 40
    count = 3
    rvs, rsus, ended = *rng.integers(3, size=(2, steps, count)), rng.random((steps, count)) < 0.1
    payments = [
        Payments(
            *rng.integers(3, size=(3, size)),
            rng.random(size),
            rng.random(size) < 0.3,
            np.full(size, ""),
            np.ones(size, int),
        )
        for size in np.arange(steps) % 5
    ]
    found = transitions_of(Timeline(rvs, rsus, ended, payments), neighbours_share=0.25)
    everything = np.concatenate([one.reward for one in payments])
    for first, env in np.ndindex(steps, count):
        expected = 0.0
        until = steps
        is_whole = False
        ends_task = False
        for step in range(first, steps):
            if step > first and rvs[step, env] == rvs[first, env]:
                until = step
                is_whole = True
                break
            paid = payments[step]
            own, near = (paid.env == env) & [paid.rv == rvs[first, env], paid.rsu == rsus[first, env]]
            expected += (0.75 * own + 0.25 * near) @ (paid.reward - everything.mean()) / everything.std()
            ends_task |= paid.ends_task[own].any()
            if is_whole := ended[step, env]:
                break
        assert found.rewards[first, env] == pytest.approx(expected)
        assert found.until[first, env] == until
        assert found.is_whole[first, env] == is_whole
        assert found.ends_task[first, env] == ends_task


def test_advantages_follow_each_rvs_own_decisions_to_the_end_of_its_task():
    """One RV decides at steps 0 and 2, and its episode ends. The other ends a task, and its next is cut short."""
    found = Transitions(*np.array([[1, 2, 3, 4], [2, 3, 4, 4], [1, 1, 1, 0]])[:, :, None], np.arange(4)[:, None] == 1)
    advantages = estimate_advantages(
        found, np.array([[10.0], [20], [30], [40]]), PpoSettings(discount=0.5, gae_lambda=0.2)
    )
    assert advantages[:, 0] == pytest.approx([1 + 15 - 10 + 0.1 * (3 - 30), 2 - 20, 3 - 30, 0])


def test_a_central_critic_sees_near_loads_in_any_order_and_hardly_far_ones():
    envs = vector_env(1, SMALL)
    envs.reset(seed=0)
    state = envs.state()
    assert surroundings_of(state[:, ::-1]) == pytest.approx(surroundings_of(state), abs=1e-5)
    twin = state[:, envs.turns().rv] * (np.arange(13) != 3)
    near, far = (surroundings_of(np.hstack([state, twin + km * (np.arange(13) == 4)])) for km in (0, 5))
    assert np.abs(far - surroundings_of(state)).max() < 1e-3 < np.abs(near - surroundings_of(state)).max()


@pytest.mark.slow
def test_a_few_updates_beat_greedy_in_the_papers_setting():
    training = finish(Training("mappo", load_scenario(), 0, training_settings("mappo", "default", ["updates=10"])))
    assert training.best["relative_cost"] < 0.99 < training.validations[0]["relative_cost"]


@pytest.mark.parametrize(("algorithm", "observation"), [("ppo", "wide"), ("mappo", "places")])
def test_it_resumes_exactly_exports_and_decides_in_the_services(tmp_path, algorithm, observation):
    whole = begun(algorithm, SMALL, f"observation={observation}")
    for updates in range(4):  # Before the first, within an episode, and before a reset.
        (tmp_path / str(updates)).mkdir()
        whole.save(tmp_path / str(updates))
        whole.step()
    finish(whole).save(tmp_path)
    for updates in range(4):
        assert finish(Training.resume(tmp_path / str(updates))).summary() == whole.summary()
    assert export(load_checkpoint(tmp_path), tmp_path / "a.onnx")["max_abs_difference"] < 1e-5
    assert load_policy(tmp_path / "a.onnx").layout.name == observation
    assert VirtualTestbed(SMALL, tmp_path / "a.onnx").play().result()["finished"] == 8


def test_it_trains_on_the_wider_model_on_a_trace_and_on_episodes_of_one_decision(tmp_path):
    for scenario in ROOT / "examples/pipeline.yaml", sv_that_turns_away(tmp_path):
        training = finish(begun("mappo", scenario, "observation=wide", "updates=2"))
        assert np.isfinite(training.best["loss"])


def test_a_setting_without_its_prefix_is_named_unless_the_scenario_has_that_key_too():
    with pytest.raises(offramp.InputError, match=r"write it as `training\.updates`"):
        split_overrides(["updates=3"])
    assert split_overrides(["miss_penalty=1", "training.miss_penalty=2"]) == (["miss_penalty=1"], ["miss_penalty=2"])


def test_the_papers_presets_are_not_for_it():
    with pytest.raises(offramp.InputError, match="`ppo` has no preset `paper`"):
        training_settings("ppo", "paper", [])
