import copy
import pickle
import signal

import numpy as np
import pandas as pd
import pytest
import torch

import offramp
from drawn import assert_shows_its_summary
from offramp.episodes import World
from offramp.model.failures import DEADLINE, NO_FAILURE
from offramp.model.observation import ACTIONS, DCOM, Scales, actor_inputs, new_observations
from offramp.model.reward import paper_reward, saved_cost_reward
from offramp.policies import load_policy
from offramp.runs.folder import RunFolder
from offramp.scenario import load_scenario
from offramp.simulator import play
from offramp_trainer.agents import Agent, NetworkPair, n_step_returns
from offramp_trainer.checkpoint import load_checkpoint
from offramp_trainer.experience import Experience, paper_rewards
from offramp_trainer.export import export
from offramp_trainer.networks import Actor, Iacn, TorchPolicy, as_state
from offramp_trainer.replay import Replay
from offramp_trainer.settings import ReplaySettings, training_settings
from offramp_trainer.training import Training
from recovery import wait_until
from support import listed, run, run_json, started, sv_that_turns_away

TINY = {
    "batch_size": 16,
    "replay_size": 500,
    "episodes_at_once": 4,
    "validation_episodes": 4,
    "decisions_per_update": 16,
}
TINY_OPTIONS = [f"--set=training.{key}={value}" for key, value in TINY.items()]


def blank(count):
    observations = new_observations(count)
    observations.mask[:] = 1
    return actor_inputs(observations, np.arange(count), DCOM)


def trajectory(actions, size=100):
    """One RV's decisions in a row, with rewards 1, 2, 3, …"""
    replay = Replay(size)
    ids = replay.add(blank(len(actions)), np.array(actions), 0)
    replay.link(ids[:-1], ids[1:])
    replay.reward(ids, ids + 1.0)
    return replay


def test_layer_shapes_are_those_of_tables_iii_and_iv():
    def shapes(layers, size):
        return [tuple(layers[:end](torch.zeros(1, 1, *size)).shape[1:]) for end in (1, 3, 4, 6)]

    features = Iacn()
    assert shapes(features.task, (10, 20)) == [(32, 10, 20), (32, 5, 10), (32, 5, 10), (32, 2, 5)]
    assert shapes(features.history, (20, 5)) == [(16, 20, 5), (16, 10, 2), (16, 10, 2), (16, 5, 1)]


def test_closed_places_get_no_probability():
    inputs = blank(1)
    inputs["mask"][0, 2:] = 0
    probabilities = Actor(ReplaySettings())(**as_state(inputs))[0].tolist()
    assert sum(probabilities[:2]) == pytest.approx(1)
    assert probabilities[2:] == [0] * 8


@pytest.mark.parametrize(
    ("actions", "steps"),
    [([1, 1, 0, 0, 0], 1), ([1, 0, 0, 1, 0, 0], 3), ([1] + [0] * 9, 5), ([1, 0, 0], 2)],
    ids=["differs at once", "differs later", "stops at n_max", "stops at the episode's end"],
)
def test_eq_38_follows_the_stored_actions_that_the_target_actor_would_take(actions, steps):
    def always_first(mask, **_):
        return torch.eye(ACTIONS)[[0] * len(mask)]

    ahead = n_step_returns(trajectory(actions), np.array([0]), always_first, ReplaySettings(discount=0.9))
    assert ahead.steps[0] == steps
    assert ahead.end_rows[0] == steps
    assert ahead.rewards[0] == pytest.approx(sum(0.9**step * (step + 1) for step in range(steps)))


def test_eq_40_and_41_sample_by_rank_and_correct_for_it():
    replay = trajectory([0] * 5)
    replay.errors[:4] = [0.1, 9.0, 0.5, 2.0]
    rows, weights = replay.sample(replay.transitions(), 100_000, 0.7, 0.5, np.random.default_rng(0))
    probabilities = np.array([4, 1, 3, 2]) ** -0.7 / sum(rank**-0.7 for rank in range(1, 5))
    assert np.bincount(rows) / len(rows) == pytest.approx(probabilities, abs=0.005)
    assert weights == pytest.approx((probabilities[rows] / probabilities.min()) ** -0.5)
    rows, weights = replay.sample(replay.transitions(), 100_000, 0.0, 0.5, np.random.default_rng(0))
    assert np.bincount(rows) / len(rows) == pytest.approx([0.25] * 4, abs=0.005)
    assert set(weights) == {1}


def test_a_late_reward_does_not_land_on_the_decision_that_overwrote_its_own():
    replay = Replay(2)
    old = replay.add(blank(2), np.zeros(2, int), 0)
    replay.add(blank(1), np.zeros(1, int), 0)
    replay.reward(old, np.array([5.0, 6.0]))
    assert np.array_equal(replay.rewards, [np.nan, 6.0], equal_nan=True)


def test_a_step_is_adams_and_eq_36_then_moves_the_target_a_little_towards_the_main_network():
    torch.manual_seed(0)
    pair = NetworkPair(Actor(ReplaySettings()), 0.01)
    state = {key: torch.rand(4, *shape) for key, shape in DCOM.shapes.items()}
    before = copy.deepcopy(pair.main)
    plain = copy.deepcopy(pair.main)
    adam = torch.optim.Adam(plain.parameters(), 0.01)
    plain.logits(state).square().sum().backward()
    adam.step()
    pair.update(pair.main.logits(state).square().sum(), target_rate=0.25)
    networks = (before, plain, pair.main, pair.target)
    for old, expected, main, target in zip(*(one.parameters() for one in networks), strict=True):
        assert not torch.equal(main, old)
        assert torch.allclose(main, expected, atol=1e-6)
        assert torch.allclose(target, 0.75 * old + 0.25 * main, atol=1e-7)


@pytest.mark.parametrize(("algorithm", "steps"), [("dcom", 3), ("ac", 1), ("dqn", 1)])
def test_eq_39_discounts_the_target_networks_value_by_the_steps_that_were_followed(algorithm, steps):
    agent = Agent(training_settings(algorithm, "default", ["discount=0.9"]))
    for pair in filter(None, (agent.actor_pair, agent.critic_pair)):
        for network, value in ((pair.main, 2.0), (pair.target, 10.0)):
            network.head[-1].weight.data.zero_()
            network.head[-1].bias.data.zero_()[0] = value
    replay = trajectory([0, 0, 0, 1, 0])
    agent.update(replay, np.array([0]), torch.ones(1))
    target = sum(0.9**step * (step + 1) for step in range(steps)) + 0.9**steps * 10
    assert replay.errors[0] == pytest.approx(target - 2)


def test_eq_31_pays_for_the_shares_of_delay_and_energy_saved():
    constants = World(load_scenario({"delay_weight": 0.25}), 0).constants
    real = {"delay_s": 0.5, "energy_j": 0.1, "decided_s": 2, "finish_s": 2.5, "spent_j": 0, "extra_cost": 0}
    real |= {"local_delay_s": 1.0, "local_energy_j": 1.0, "failure": NO_FAILURE}
    real = {name: np.array([value]) for name, value in real.items()}
    assert paper_reward(constants, real) == pytest.approx(0.25 * 0.5 + 0.75 * 0.9)
    assert saved_cost_reward(constants, real) == pytest.approx((1 - 0.2) / 0.1)
    failed = real | {"failure": np.array([DEADLINE])}
    assert paper_reward(constants, failed) == pytest.approx(-0.25 * 0.5 - 0.75 * 0.1)


def test_the_next_state_is_the_same_rvs_next_decision_and_every_decision_is_rewarded():
    scenario = load_scenario({"slots": 1, "execution": "parallel", "tasks": {"subtasks": 4}})
    replay = Replay(1000)
    scales = Scales(1, 1, 1, 1, 1e9, 1)
    policy = TorchPolicy(Actor(ReplaySettings()), DCOM, scales)
    experience = Experience(World(scenario, 0), ReplaySettings(episodes_at_once=2), policy, replay)
    for _ in range(80):
        experience.step(1.0, np.random.default_rng(replay.added))
    rows = np.flatnonzero(replay.is_transition(slice(None)))
    own_cpu = replay.states["system"][:, 1]
    assert len(rows) == 2 * 20 * 3
    assert np.isfinite(replay.rewards).sum() == 2 * 20 * 4
    assert np.array_equal(own_cpu[rows], own_cpu[replay.next_rows(rows)])
    assert replay.states["mask"][np.arange(160), replay.actions[:160]].all()


def test_after_a_lost_result_eq_31_counts_all_attempts_wherever_it_is_paid(tmp_path):
    scenario = sv_that_turns_away(tmp_path)
    world = World(load_scenario(scenario), 0)
    replay = Replay(10)
    outcome = next(play(world, load_policy("nearest"), [0]))
    local_s = 2e9 / (cpu_hz := outcome.episode.vehicles[0].cpu_hz)
    local_j = 1e-27 * cpu_hz**2 * 2e9
    expected = pytest.approx(0.5 * (1 - outcome.delay_s[0] / local_s) + 0.5 * (1 - outcome.energy_j[0] / local_j))

    policy = TorchPolicy(lambda mask, **_: mask * torch.tensor([1.0, 0, 2, *[0] * 7]), DCOM, Scales())
    experience = Experience(world, ReplaySettings(episodes_at_once=1), policy, replay)
    env = offramp.env.gym_env(scenario, reward="paper", stream="evaluation")
    env.reset(seed=0)
    for _ in range(2):
        experience.step(0.0, np.random.default_rng(0))
    assert [env.step(action)[1] for action in (2, 0)] == [0, expected]
    assert [paper_rewards(outcome).sum(), *replay.rewards[:2]] == [expected] * 3


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_weights_and_exports(tmp_path):
    options = ["--set=slots=2", "--set=training.updates=90", "--set=training.validate_every=10", *TINY_OPTIONS]
    whole = run_json("train", "dcom", *options, "--seed", 5, "--out", tmp_path / "whole")

    with started("train", "dcom", *options, "--seed", 5, "--out", tmp_path / "cut") as training:
        wait_until(lambda: "update 10:" in training.stderr.readline())
        training.send_signal(signal.SIGINT)
        assert training.wait() == 130
    assert 10 <= load_checkpoint(tmp_path / "cut")["updates"] < 90
    assert "--resume" in run("train", "dcom", "--out", tmp_path / "cut").stderr
    resumed = run_json("train", "dcom", "--resume", "--out", tmp_path / "cut")

    assert resumed | {"out": ""} == whole | {"out": ""}
    first, second = (load_checkpoint(tmp_path / name)["learner"]["parts"][0] for name in ("whole", "cut"))
    assert all(torch.equal(first[name], second[name]) for name in first)

    assert pd.read_csv(tmp_path / "cut/training.csv").updates.tolist() == list(range(0, 91, 10))
    assert_shows_its_summary(tmp_path / "cut/training.png")

    assert run("report", tmp_path / "cut").returncode == 0
    assert "data:image/png" in (tmp_path / "cut/report.html").read_text()

    policy = tmp_path / "policy.onnx"
    assert run_json("export", tmp_path / "cut", "--out", policy)["max_abs_difference"] < 1e-5
    assert b"site-packages" not in policy.read_bytes()
    assert offramp.simulate({"slots": 1}, policy, episodes=3)["finished"] == 60
    assert run("export", tmp_path / "whole", "--out", policy).returncode == 2


def test_resuming_with_other_settings_is_refused(tmp_path):
    training = Training("dcom", load_scenario({"slots": 1}), 0, ReplaySettings(**TINY))
    training.save(tmp_path)
    with pytest.raises(offramp.InputError, match="begun with other seed"):
        Training.resume(tmp_path, training.origin | {"seed": 1})


def test_loading_a_checkpoint_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    (tmp_path / "checkpoint.pt").write_bytes(pickle.dumps(Trap(), protocol=2))
    with pytest.raises(offramp.InputError, match="not an offramp checkpoint"):
        load_checkpoint(tmp_path)
    assert not (tmp_path / "sprung").exists()


def tiny_coop(scenario, updates):
    settings = training_settings("coop", "default", [f"updates={updates}", "varied_share=0", "validate_every=2"])
    return Training("coop", load_scenario(scenario), 0, settings)


@pytest.mark.slow
def test_an_export_says_how_far_its_training_came(tmp_path):
    training = tiny_coop(listed(), 4)
    training.step()
    with pytest.raises(offramp.InputError, match="stopped at update 1, before its first validation"):
        export(training.exportable(), tmp_path / "a.onnx")
    training.step()
    training.save(tmp_path)
    exported = run("export", ".", "--out=a.onnx", cwd=tmp_path)
    assert "unfinished: this is its best actor after 2 of its 4" in exported.stdout
    assert "leaked" not in exported.stderr
    untrained = export(tiny_coop(listed(), 0).exportable(), tmp_path / "b.onnx")
    assert untrained["trained"] is False
    assert training.summary()["episodes_differ_in"] == []
    found = offramp.compare(listed(), {"a": tmp_path / "a.onnx", "b": tmp_path / "b.onnx"}, 2)["findings"]
    assert {("trained_on_these_tasks", "a"), ("untrained", "b")} <= {(one["kind"], one.get("policy")) for one in found}
    assert load_policy(tmp_path / "a.onnx").metadata["trained_on"]["cycles_per_byte"] == [300, 300]


def test_a_training_resumes_on_the_trace_that_it_began_with_and_its_export_names_no_folder(tmp_path):
    scenario = sv_that_turns_away(tmp_path)
    folder = RunFolder(tmp_path / "run")
    training = tiny_coop(scenario, 2)
    folder.path.mkdir()
    folder.describe(load_scenario(scenario))
    training.save(folder.path)
    (tmp_path / "turn.xml").unlink()
    resumed = Training.resume(folder.path)
    assert [resumed.step(), resumed.step()] == [training.step(), training.step()]
    export(resumed.exportable(), tmp_path / "a.onnx")
    assert tmp_path.name.encode() not in (tmp_path / "a.onnx").read_bytes()
