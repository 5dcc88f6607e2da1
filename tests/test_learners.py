"""Each learner but coop, from training to the services."""

import numpy as np
import pytest

import offramp
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp_trainer.export import export
from offramp_trainer.settings import ALGORITHMS, REPLAY_LEARNERS, training_settings
from offramp_trainer.training import Training
from support import listed, run_json, subtask, task
from virtual_clock import VirtualTestbed

SMALL = {"slots": 2, "request_vehicles": {"count": 3}, "service_vehicles": {"count": 12}}
BRIEF = ["updates=3", "batch_size=8", "replay_size=100", "validation_episodes=2", "decisions_per_update=8"]

# The RSU is fast, but its uplink is narrow. So a heavy subtask belongs there, and a bulky one on the RV or the SV.
HEAVY = subtask(input_bytes=1e4, cycles=4e8)
BULKY = subtask(input_bytes=5e5, cycles=1e8)
HEAVY_OR_BULKY = listed(
    rsus=[{"x_m": 100, "cpu_hz": 1e10, "bandwidth_hz": 1.2e6}],
    rvs=[{"x_m": 50, "cpu_hz": 1e9}],
    svs=[{"x_m": 55, "cpu_hz": 1e9, "energy_budget_j": 100}],
    tasks=[
        task(f"t{at}", "rv-0", (HEAVY, BULKY)[kind], release_s=at)
        for at, kind in enumerate(np.random.default_rng(0).permutation([0, 1] * 20))
    ],
    radio={"fading": "none", "v2v_bandwidth_hz": 1e8},
    delay_weight=1,
)
QUICK_REPLAY = ["updates=240", "validate_every=30", "batch_size=16", "replay_size=2000", "decisions_per_update=8"]
QUICK_REPLAY += ["episodes_at_once=8", "actor_learning_rate=1e-3", "critic_learning_rate=2e-3", "logit_penalty=0.1"]
QUICK_PPO = ["updates=8", "decisions_per_update=1024", "batch_size=256"]


def trained(algorithm, preset="default"):
    training = Training(algorithm, load_scenario(SMALL), 0, training_settings(algorithm, preset, BRIEF))
    while not training.finished:
        training.step()
    return training


def test_no_one_place_is_right_for_both_heavy_and_bulky_subtasks():
    costs = {name: offramp.simulate(HEAVY_OR_BULKY, name)["mean_cost"] for name in ("local", "mec", "nearest")}
    assert min(costs.values()) > 1.5 * offramp.simulate(HEAVY_OR_BULKY, "greedy")["mean_cost"]


@pytest.mark.slow
@pytest.mark.parametrize("learner", [*(name for name in ALGORITHMS if name != "coop"), "dcom reward=cost"])
def test_it_learns_what_its_untrained_network_does_not_know(learner):
    algorithm, *own = learner.split()
    quick = QUICK_REPLAY if algorithm in REPLAY_LEARNERS else QUICK_PPO
    settings = training_settings(algorithm, "default", [*quick, *own, "validation_episodes=1"])
    training = Training(algorithm, load_scenario(HEAVY_OR_BULKY), 0, settings)
    while not training.finished:
        training.step()
    assert training.best["relative_cost"] < 1.1 < training.validations[0]["relative_cost"]


@pytest.mark.parametrize("algorithm", ["ac", "ac-jmpa", "ac-iacn", "dqn", "alloff", "dcom-no-v2v"])
def test_it_trains_exports_and_decides_in_the_services(tmp_path, algorithm):
    training = trained(algorithm)
    assert export(training.exportable(), tmp_path / "a.onnx")["max_abs_difference"] < 1e-5
    testbed = VirtualTestbed(SMALL, tmp_path / "a.onnx").play()
    assert testbed.result()["finished"] == 6
    is_dense = not any("lstm" in name for name in training.exportable()["best_actors"][""])
    assert is_dense == (algorithm in ("ac", "ac-jmpa", "dqn"))


@pytest.mark.parametrize(
    ("algorithm", "place", "actions"), [("alloff", "local", [1]), ("dcom-no-v2v", "sv", range(2, 10))]
)
def test_a_forbidden_place_is_neither_explored_nor_chosen_however_the_actor_likes_it(
    tmp_path, algorithm, place, actions
):
    training = trained(algorithm)
    training.save(tmp_path)
    checkpoint = training.exportable()
    checkpoint["best_actors"][""]["head.4.bias"][list(actions)] = 100.0
    export(checkpoint, tmp_path / "a.onnx")
    assert offramp.simulate(SMALL, tmp_path / "a.onnx", episodes=5)["places"][place] == 0
    replay = training._learner._replay
    assert not set(replay.actions[: replay.added]) & set(actions)


@pytest.mark.slow
def test_with_the_papers_preset_each_vehicle_trains_and_loads_its_own_actor(tmp_path):
    training = trained("dcom", "paper")
    fleet = tmp_path / "fleet.onnx"
    replay = training._learner._replay
    checkpoint = training.exportable()
    assert [set(replay.vehicles[replay.transitions(rv)]) for rv in range(3)] == [{0}, {1}, {2}]
    for rv, action in (("rv-0", 0), ("rv-1", 1), ("rv-2", 0)):
        checkpoint["best_actors"][rv]["head.4.bias"][action] = 1e4
    export(checkpoint, fleet)
    assert sorted(path.name for path in fleet.iterdir()) == ["rv-0.onnx", "rv-1.onnx", "rv-2.onnx"]

    options = ["--set=slots=1", "--set=request_vehicles.count=3", "--policy", fleet, "--out", tmp_path / "run"]
    live = run_json("up", *options)
    simulated = offramp.simulate(SMALL, fleet, episodes=2, tasks=True)["tasks"].values()
    places = {(task["vehicle"], part["place"]) for task in simulated for part in task["subtasks"].values()}
    assert places == {("rv-0", "mec"), ("rv-1", "local"), ("rv-2", "mec")}
    assert live["places"] == live["simulated"]["places"]
    assert load_policy(fleet).policy_of.cache_info().currsize == 0
    with pytest.raises(offramp.InputError, match=r"has no rv-\d+\.onnx"):
        offramp.simulate(policy=fleet)
