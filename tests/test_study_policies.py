"""Policies where links queue, RSUs have a range and tasks fail."""

import dataclasses
import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offramp
from offramp.episodes import World
from offramp.model.observation import WIDE, Scales
from offramp.model.observation.common import LOCAL_ACTION, MEC_ACTION
from offramp.policies import load_offline_policy, load_policy
from offramp.policies.policy import NetworkPolicy
from offramp.scenario import load_scenario
from offramp.simulator import play
from offramp.simulator.batch import Batch
from offramp.simulator.environment import Environment
from strategies import study_scenarios
from support import ROOT, listed, subtask, task

OLD_COOP = ROOT / "tests/released/0.1.0/coop.onnx"
FIFO_LINK = {"discipline": "fifo", "rate_bps": 8e6}
SLOW_RV = {"x_m": 50, "cpu_hz": 1e8}


def places(scenario, policy, name="t"):
    subtasks = offramp.simulate(scenario, policy, tasks=True)["tasks"][name]["subtasks"]
    return [one["place"] for one in subtasks.values()]


def outcome(scenario, policy, **options):
    return next(play(World(load_scenario(scenario), 0), load_offline_policy(policy, **options), [0]))


def decisions(scenario, engine="model"):
    seen = []
    offramp.simulate(scenario, lambda decision: seen.append(decision) or "mec", engine=engine)
    return seen


@pytest.mark.parametrize("engine", ["model", "protocol"])
def test_a_function_sees_full_places_waits_coverage_and_attributes(engine):
    rsu = {"x_m": 100, "range_m": 80, "capacity": 1, "uplink": FIFO_LINK, "attributes": {"price": 3}}
    rvs = [{"x_m": 100, "y_m": 10, "vx_mps": 20, "attributes": {"battery": 0.4}}]
    tasks = [task(name, "rv-0", subtask(input_bytes=1e6), on_deadline="drop", attributes={"value": 7}) for name in "tu"]
    first, second = decisions(listed([rsu | {"y_m": 10}], rvs, tasks=tasks, execution="immediate"), engine)
    local, mec = second.places
    assert (first.places[1].is_full, mec.is_full, local.is_full) == (False, True, False)
    assert (first.radio_wait_s, second.radio_wait_s, mec.link_wait_s) == pytest.approx((0, 1, 1))
    assert (mec.coverage_s, local.coverage_s) == pytest.approx((4, math.inf))
    assert (second.execution, second.task.on_deadline) == ("immediate", "drop")
    assert (second.task.attributes.value, second.vehicle.attributes.battery, mec.attributes.price) == (7, 0.4, 3)
    assert math.isnan(local.attributes.price)
    assert pickle.loads(pickle.dumps(second)).task.attributes.value == 7
    assert json.loads(json.dumps(dataclasses.asdict(mec)))["is_full"]
    with pytest.raises(AttributeError, match="`worth`; the scenario's `attributes` have only battery, price, value"):
        second.task.attributes.worth  # noqa: B018


def test_a_function_sees_the_link_of_each_rsu_that_it_reaches_by_radio():
    scenario = listed([{"x_m": 60, "y_m": 0, "range_m": 99}, {"x_m": 80, "y_m": 0, "range_m": 99}])
    [decision] = decisions(scenario | {"radio": {"access": "any"}})
    assert [place.distance_m for place in decision.places] == pytest.approx([0, 10, 30])


def test_out_of_coverage_a_functions_mec_plays_local_and_the_rsus_id_is_an_error():
    scenario = listed([{"x_m": 900, "range_m": 50}], svs=[60])
    assert places(scenario, lambda _: "mec") == ["local"]
    with pytest.raises(offramp.InputError, match="`rsu-0`, which is not open"):
        places(scenario, lambda _: "rsu-0")


def frugal_at_home(*subtasks, deadline_s, **more):
    """Each subtask takes 1 s on the RV, which is cheap, and 0.2 s by the RSU, which is dear."""
    rsu = {"x_m": 100, "cpu_hz": 1e9, "uplink": FIFO_LINK}
    return listed([rsu], [SLOW_RV], tasks=[task("t", "rv-0", *subtasks, deadline_s=deadline_s)], delay_weight=0, **more)


def piece(name, after=()):
    return subtask(name, 1e5, 1e8, after=list(after))


@pytest.mark.parametrize(("deadline_s", "expected"), [(1.1, "local"), (0.9, "mec"), (0.1, "mec")])
def test_in_time_takes_the_cheapest_place_in_time_and_else_the_quickest(deadline_s, expected):
    assert places(frugal_at_home(piece("a"), deadline_s=deadline_s), "in-time") == [expected]


@pytest.mark.parametrize(
    ("execution", "after", "first"),
    [("serial", "a", "mec"), ("parallel", "a", "mec"), ("serial", "", "mec"), ("parallel", "", "local")],
)
def test_in_time_leaves_time_for_what_must_follow(execution, after, first):
    def chosen(deadline_s):
        scenario = frugal_at_home(piece("a"), piece("b", after), deadline_s=deadline_s, execution=execution)
        return places(scenario, "in-time")

    assert (chosen(1.15), chosen(1.25)) == ([first, "mec"], ["local", "mec"])


def leaving_the_cell(handover):
    rsus = [{"x_m": 0, "y_m": 0, "range_m": 60, "cpu_hz": 2e8}, {"x_m": 115, "range_m": 60}]
    scenario = listed(rsus, [SLOW_RV | {"vx_mps": 40}], tasks=[task(deadline_s=5)])
    scenario["radio"]["handover"] = handover
    return scenario


@pytest.mark.parametrize("policy", ["in-time", "heft"])
def test_an_rsu_that_would_lose_the_result_is_avoided(policy):
    assert [places(leaving_the_cell(handover), policy) for handover in (True, False)] == [["mec"], ["local"]]


def beside_a_full_rsu():
    """The RSU is far the cheapest, but the other RV's long job fills it."""
    rsu = {"x_m": 100, "capacity": 1, "cores": 2}
    tasks = [task("t", "rv-0", release_s=0.5), task("u", "rv-1", subtask(cycles=2e10))]
    return listed([rsu], [{"x_m": 50, "cpu_hz": 1e7}, {"x_m": 50, "cpu_hz": 1e7}], tasks=tasks)


@pytest.mark.parametrize("policy", ["greedy", "priced", "heft", "coop", "in-time"])
def test_a_full_place_is_passed_over(policy):
    assert places(beside_a_full_rsu(), policy) == ["local"]


def test_a_full_place_stays_open_to_any_other_network():
    batch = Batch(World(load_scenario(beside_a_full_rsu()), 0), [0])
    environment = Environment(batch, NetworkPolicy(WIDE, Scales()), WIDE)
    environment.step(np.array([MEC_ACTION]))
    inputs = environment.inputs()
    assert inputs["mask"][0, [MEC_ACTION, LOCAL_ACTION]].tolist() == [1, 1]
    assert inputs["options"][0, :2][:, [0, 30, 31, 32]].tolist() == [[0] * 4, [1] * 4]
    environment.step(np.array([MEC_ACTION]))
    assert batch.outcomes()[0].failure.any()


def uploads_beside(others, uplink):
    """The price of an upload of a second, when so many others are uploading."""
    upload = subtask(input_bytes=1e6, cycles=1e8)
    tasks = [task(f"t{at}", f"rv-{at}", upload, release_s=at * 1e-9) for at in range(others + 1)]
    rsu = {"x_m": 100, "cores": 8, "uplink": uplink | {"rate_bps": 8e6}}
    batch = Batch(World(load_scenario(listed([rsu], [50] * (others + 1), tasks=tasks, delay_weight=1)), 0), [0])
    environment = Environment(batch, NetworkPolicy(WIDE, Scales()), WIDE)
    for _ in range(others):
        environment.step(np.array([MEC_ACTION]))
    at_least_cost = float(environment.inputs()["options"][0, MEC_ACTION, 33])
    return batch.describe(0).places[0].expected_cost * at_least_cost / (1 - at_least_cost + 1e-300)


def test_a_links_price_goes_by_its_channels_and_discipline():
    links = [{}, {"channels": 2}, {"channels": 4}, {"discipline": "fifo"}, {"discipline": "fifo", "channels": 2}]
    assert [uploads_beside(3, link) for link in links] == pytest.approx([3, 1.5, 0, 1.5, 0.5], rel=1e-3)


@pytest.mark.parametrize("execution", ["parallel", "immediate"])
def test_heft_plans_with_the_wait_for_a_link(execution):
    def chosen(channels):
        rsu = {"x_m": 100, "cores": 2, "uplink": FIFO_LINK | {"channels": channels}}
        tasks = [task("t", "rv-0", piece("a"), release_s=0.01), task("u", "rv-1", subtask(input_bytes=2e6, cycles=1e9))]
        return places(listed([rsu], [SLOW_RV] * 2, tasks=tasks, delay_weight=1, execution=execution), "heft")

    assert (chosen(1), chosen(2)) == (["local"], ["mec"])


@settings(max_examples=40)
@given(study_scenarios())
def test_every_shipped_policy_ends_every_task(scenario):
    world = World(load_scenario(scenario), 0)
    for policy in ("priced", "heft", "in-time", "coop", "dcom", OLD_COOP):
        played = next(play(world, load_policy(policy), [0]))
        assert np.isfinite(played.cost).all()


@settings(max_examples=40)
@given(study_scenarios())
def test_in_time_is_greedy_where_deadlines_are_far(scenario):
    for one in scenario["tasks"]:
        one["deadline_s"] = 1e6
    scenario["radio"]["handover"] = True
    for rv in scenario["request_vehicles"]:
        rv.pop("capacity", None)  # Among places that are all full, it takes the quickest.
    assert outcome(scenario, "in-time").cost.tolist() == outcome(scenario, "greedy").cost.tolist()


@settings(max_examples=25)
@given(study_scenarios())
def test_hindsight_is_never_worse_than_its_starts(scenario):
    found = outcome(scenario, "hindsight", replays=30).cost.sum()
    assert found <= min(outcome(scenario, start).cost.sum() for start in ("coop", "greedy", "mec", "local"))


def test_hindsight_improves_on_its_starts_beside_a_background():
    rsus = {"count": 1, "range_m": 400, "capacity": 3, "background": {"rate_hz": 3, "cycles": 2e8}}
    scenario = {"slots": 8, "rsus": rsus, "request_vehicles": {"count": 4}, "tasks": {"on_deadline": "drop"}}
    best_start = min(outcome(scenario, start).cost.sum() for start in ("coop", "greedy"))
    assert outcome(scenario, "hindsight", replays=200).cost.sum() < 0.97 * best_start


def test_hindsight_finds_as_much_whatever_the_sign_and_offset_of_a_rules_cost():
    scenario = {"slots": 2, "request_vehicles": {"count": 5}}
    episodes = 8  # In a single one, the search's luck decides whether it gains 2%.

    def found(offset):
        rules = {"task_cost": lambda task: task.default + offset}
        return offramp.simulate(scenario, "hindsight", episodes, rules=rules, replays=200)["mean_cost"] - offset

    best_start = min(offramp.simulate(scenario, start, episodes)["mean_cost"] for start in ("coop", "greedy"))
    costs = [found(offset) for offset in (-100, 0, 100)]
    assert max(costs) < 0.98 * best_start
    assert costs == pytest.approx([costs[1]] * 3, rel=1e-3)


@settings(max_examples=30)
@given(study_scenarios(), st.sampled_from(["in-time", "priced", "heft", "coop", "dcom", lambda _: "mec"]))
def test_the_services_play_every_policy_to_the_end(scenario, policy):
    summary = offramp.simulate(scenario, policy, engine="protocol")
    assert summary["finished"] + summary["failed"] == len(scenario["tasks"])


@pytest.mark.parametrize("policy", ["greedy", "priced", "heft", "coop", "in-time"])
def test_the_services_pass_over_a_full_place_too(policy):
    summary = offramp.simulate(beside_a_full_rsu(), policy, engine="protocol")
    assert (summary["failed"], summary["places"]["local"]) == (0, 0.5)


def test_in_time_chooses_alike_in_both_engines():
    scenario = frugal_at_home(piece("a"), piece("b", "a"), piece("c", "b"), deadline_s=1.45)
    model, services = (offramp.simulate(scenario, "in-time", engine=engine) for engine in ("model", "protocol"))
    assert services["places"] == model["places"]
    assert 0 < model["places"]["local"] < 1
