"""What functions, networks and learners see of other RSUs, the cloud, data and priorities."""

import dataclasses

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

import offramp
from offramp.episodes import World
from offramp.model.action import default_actions
from offramp.model.observation import WIDE, Scales
from offramp.model.observation.common import LOCAL_ACTION, MEC_ACTION, RELATIVE_COST
from offramp.model.observation.wide import CLOUD_ACTION, FIRST_RSU_ACTION
from offramp.model.reward import saved_cost_reward
from offramp.policies import load_policy
from offramp.policies.decision import Input
from offramp.policies.policy import NetworkPolicy
from offramp.scenario import load_scenario
from offramp.simulator.batch import Batch
from offramp.simulator.environment import Environment
from offramp_trainer.scales import scales_of
from offramp_trainer.settings import REPLAY_LEARNERS, training_settings
from offramp_trainer.training import Training
from strategies import wider_scenarios
from support import ROOT, listed, subtask, task
from virtual_clock import VirtualTestbed

PIPELINE = ROOT / "examples/pipeline.yaml"
FEW = ["slots=2", "request_vehicles.count=4"]


def join(scale=1, **more):
    """a and b feed c, which also has an input of its own. With `scale`, all work and all speeds grow alike."""
    parts = [
        subtask("a", 1e5, 6e8 * scale, output_bytes=4e4),
        subtask("b", 1e5, 1e8 * scale, output_bytes=9e4),
        subtask("c", 1e4, 3e8 * scale, output_bytes=2e3, after={"a": 4e4, "b": 3e4}),
    ]
    keys = {"backhaul": {"reach": 1}, "miss_penalty": 2, "execution": "concurrent"}
    keys["cloud"] = {"cpu_hz": 1e10 * scale, "cores": 8, "discipline": "shared"}
    rsus = [{"x_m": x_m, "cpu_hz": 4e9 * scale, "cores": 2, "discipline": "priority"} for x_m in (100, 300, 500)]
    tasks = [task("t", "rv-0", *parts, priority=3, deadline_s=9, **{"class": "lidar"})]
    return listed(rsus, [{"x_m": 50, "cpu_hz": 1e9 * scale}], tasks=tasks, **keys | more)


def wide_file(folder, column=RELATIVE_COST):
    """Its scores are one column of `options`."""
    options = helper.make_tensor_value_info("options", TensorProto.FLOAT, ["n", *WIDE.shapes["options"]])
    node, scores = helper.make_node("Gather", ["options", "at"], ["y"], axis=2), ("y", TensorProto.FLOAT, None)
    at = helper.make_tensor("at", TensorProto.INT64, [], [column])
    graph = helper.make_graph([node], "g", [options], [helper.make_tensor_value_info(*scores)], [at])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), folder / "w.onnx")
    return folder / "w.onnx"


def wide_inputs(scenario, actions):
    env = offramp.env.gym_env(scenario, observation="wide")
    return [env.reset(seed=0)[0], *(env.step(action)[0] for action in actions)]


def test_a_function_sees_every_place_and_where_the_data_is_and_the_same_live():
    simulated, live, script = [], [], {"a": "rsu-1", "b": "local", "c": "rsu-0"}
    result = offramp.simulate(join(), lambda one: simulated.append(one) or script[one.subtask.id], tasks=True)
    VirtualTestbed(join(), lambda one: live.append(one) or script[one.subtask.id]).play()
    assert result["tasks"]["t"]["subtasks"]["c"]["place"] == "mec"

    first, _, last = simulated
    assert (first.task.priority, first.task.class_name) == (3, "lidar")
    assert (first.miss_penalty, first.execution) == (2, "concurrent")
    assert (first.subtask.output_bytes, first.subtask.successor_bytes) == (4e4, (4e4,))
    assert (last.subtask.predecessors, last.subtask.predecessor_bytes) == (("a", "b"), (4e4, 3e4))
    assert last.inputs == (Input(None, 1e4, "rv-0"), Input("a", 4e4, "rsu-1"), Input("b", 3e4, "rv-0"))
    assert [(one.name, one.kind, one.server, one.cores, one.discipline, one.stored_bytes) for one in last.places] == [
        ("local", "local", None, 1, "fifo", 4e4),
        ("mec", "mec", "rsu-0", 2, "priority", 0),
        ("rsu-1", "mec", "rsu-1", 2, "priority", 4e4),
        ("cloud", "cloud", "cloud", 8, "shared", 0),
    ]
    for place in last.places:
        assert place.run_s == 3e8 / place.cpu_hz
        assert place.expected_delay_s == max(place.inputs_s, place.backlog_s) + place.run_s + place.return_s
    # Of a server other than the nearest, a live RV has only the last snapshot.
    assert [one.places[2].load for one in simulated] == [0, 1, 0]
    for one, other in zip(simulated, live, strict=True):
        assert dataclasses.replace(one, places=one.places[:2]) == dataclasses.replace(other, places=other.places[:2])
    assert live[0] == first


def test_a_decision_is_not_changed_by_news_that_comes_before_it_is_described():
    batch = Batch(World(load_scenario(join()), 0), [0])
    batch.start(load_policy(lambda _: "mec"))
    before = batch.describe(0)
    batch.states.resources["jobs"], batch.states.resources["empty_s"] = 9, 9.0
    assert batch.describe(0) == before


@settings(max_examples=25)
@given(wider_scenarios())
def test_greedy_as_a_function_and_as_a_wide_network(tmp_path_factory, scenario):
    expected = offramp.simulate(scenario, "greedy")["mean_cost"]
    assert (
        offramp.simulate(scenario, lambda one: min(one.places, key=lambda p: p.expected_cost))["mean_cost"] == expected
    )
    assert offramp.simulate(scenario, wide_file(tmp_path_factory.mktemp("wide")))["mean_cost"] == expected


def test_a_script_is_told_why_its_rsu_is_closed():
    scenario = listed(rsus=[100, 300], tasks=[task("t", "rv-0", subtask(place="rsu-1"))])
    with pytest.raises(offramp.InputError, match=r"beyond `backhaul\.reach` of the nearest, `rsu-0`, and holds none"):
        offramp.simulate(scenario, "scripted")


def test_the_wide_layout_says_where_the_data_is_and_where_it_will_be_needed():
    first, second, last = wide_inputs(join(), [FIRST_RSU_ACTION, CLOUD_ACTION])
    assert np.flatnonzero(first["mask"]).tolist() == [MEC_ACTION, LOCAL_ACTION, CLOUD_ACTION, FIRST_RSU_ACTION]
    rows = [LOCAL_ACTION, MEC_ACTION, FIRST_RSU_ACTION, CLOUD_ACTION]
    assert first["options"][rows, 1:5].tolist() == np.eye(4).tolist()
    assert first["options"][rows, 19:22].tolist() == [[0, 0, 0], [1, 0, 0], [1, 0, 0], [0, 0, 1]]
    assert second["options"][rows, 17].tolist() == [0, 0, 0.5, 0]
    assert second["options"][rows, 22] == pytest.approx([1 / 5, 0, 4 / 5, 0])
    assert second["situation"][[2, 3, 5, 6, 7, 13]] == pytest.approx([1, 0, 3 / 4, 5 / 8, 3 / 13, 1 / 3])
    assert last["options"][rows, 23] == pytest.approx([1 / 8, 0, 4 / 8, 3 / 8])
    assert last["situation"][[0, 1, 2, 3, 17, 21]] == pytest.approx([7 / 8, 2 / 82, 0, 1, 7 / 8, 1])


def test_the_wide_layout_is_the_same_for_a_system_of_another_size():
    small, large = (wide_inputs(join(scale, delay_weight=1), [FIRST_RSU_ACTION, CLOUD_ACTION]) for scale in (1, 8))
    for one, other in zip(small, large, strict=True):
        assert all(np.allclose(one[name], other[name]) for name in WIDE.shapes)


def test_the_rsu_with_the_data_has_an_action_however_many_others_are_cheaper():
    """The second RV keeps that RSU busy."""
    chain = subtask("a", cycles=4e9, output_bytes=1e3), subtask("b", 0, after=["a"])
    tasks = [task("t", "rv-0", *chain), task("u", "rv-1", subtask(input_bytes=1, cycles=1e10), release_s=0.3)]
    scenario = listed(rsus=range(100, 1700, 200), rvs=[50, 1500], tasks=tasks, backhaul={"reach": 7})
    batch = Batch(World(load_scenario(scenario), 0), [0])
    environment = Environment(batch, NetworkPolicy(WIDE, Scales()), WIDE)
    batch.commit(default_actions(np.array([[one.name for one in batch.describe(0).places].index("rsu-7")])))
    batch.commit(default_actions(np.array([1])))
    places, inputs = batch.describe(0).places, environment.inputs()
    assert max(places[2:], key=lambda one: one.expected_cost).name == "rsu-7"
    assert places[batch.observations.place[0, -1]].name == "rsu-7"
    assert (inputs["mask"][0, FIRST_RSU_ACTION:].all(), inputs["options"][0, -1, 23]) == (True, 1)


@settings(max_examples=40)
@given(wider_scenarios(), st.sampled_from(["wide", "places"]), st.sampled_from([0, 0.5, 1]))
def test_observations_stay_in_their_space_and_the_rewards_add_up_to_the_cost(scenario, observation, weight):
    results, random, scenario = [], np.random.default_rng(0), scenario | {"delay_weight": weight}
    rewards = ("cost", "paper", lambda result: results.append(result) or 0)
    envs = [offramp.env.gym_env(scenario, observation=observation, reward=reward) for reward in rewards]
    (inputs, _), *_ = [env.reset(seed=1) for env in envs]
    totals, is_over = np.zeros(3), False
    while not is_over:
        assert envs[0].observation_space.contains(inputs)
        action = random.choice(np.flatnonzero(envs[0].action_masks()))
        steps = [env.step(action) for env in envs]
        (inputs, _, is_over, _, info), totals = steps[0], totals + np.array([step[1] for step in steps])
    assert -totals[0] == pytest.approx(info["summary"]["mean_cost"] * info["summary"]["finished"])
    assert len(results) == sum(len(one["subtasks"]) for one in scenario["tasks"])
    saved = (
        weight * (1 - one.delay_s / one.local_delay_s) + (1 - weight) * (1 - one.energy_j / one.local_energy_j)
        for one in results
    )
    assert totals[1] == pytest.approx(sum(saved))


def test_the_trainers_cost_reward_counts_a_missed_deadline():
    def reward(miss_penalty):
        batch = Batch(World(load_scenario(listed(tasks=[task(deadline_s=1e-3)], miss_penalty=miss_penalty)), 0), [0])
        back = Environment(batch, NetworkPolicy(WIDE, Scales()), WIDE).step(np.array([LOCAL_ACTION]))
        return saved_cost_reward(batch.episodes.constants, back).item()

    assert (reward(0), reward(2)) == pytest.approx((0, -20))


@pytest.mark.parametrize("policy", ["dcom", ROOT / "tests/released/0.1.0/coop.onnx"], ids=["dcom", "old"])
def test_a_narrow_network_chooses_among_its_own_places_as_if_there_were_no_others(policy):
    """With one subtask a task, the other places cannot change the ranks either."""
    narrow = {"slots": 2, "tasks": {"subtasks": 1}}
    wide = narrow | {"cloud": {"latency_s": 0.001}, "backhaul": {"reach": 2}}
    assert offramp.simulate(wide, "greedy")["places"]["cloud"] > 0
    assert offramp.simulate(wide, policy, tasks=True)["tasks"] == offramp.simulate(narrow, policy, tasks=True)["tasks"]
    live = VirtualTestbed(join(), policy).play().result()
    assert (live["finished"], live["fallbacks"], live["places"]["cloud"]) == (1, 0, 0)


def test_a_wide_network_reaches_the_cloud_live(tmp_path):
    live = VirtualTestbed(join(), file := wide_file(tmp_path, column=4)).play().result()
    assert live["places"]["cloud"] == 1
    assert live["mean_cost"] == pytest.approx(offramp.simulate(join(), file)["mean_cost"], abs=1e-9)


@pytest.mark.parametrize("algorithm", REPLAY_LEARNERS)
def test_each_of_the_papers_learners_trains_on_the_pipeline(algorithm):
    brief = ["updates=2", "batch_size=8", "replay_size=400", "validation_episodes=2", "decisions_per_update=8"]
    chosen = training_settings(algorithm, "default", [*brief, "reward=cost"])
    training = Training(algorithm, load_scenario(PIPELINE, FEW), 0, chosen)
    while not training.finished:
        training.step()
    assert (np.isfinite(training.best["loss"]), training.best["places"]["cloud"]) == (True, 0)


def test_the_scale_of_bytes_covers_what_edges_carry():
    parts = subtask("a", 0, output_bytes=3e6), subtask("b", 0, after=["a"])
    assert scales_of(World(load_scenario(listed(tasks=[task("t", "rv-0", *parts)])), 0)).input_bytes == 3e6
