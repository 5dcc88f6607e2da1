"""`offramp.Action`, `decision.expect`, and the `tuned` policy, against closed forms and against a search."""

import dataclasses
import itertools
import json
import math
import pickle

import numpy as np
import pytest
from scipy.special import lambertw

import offramp
from offramp import Action, InputError
from offramp.model.action import ACTION_KEYS
from support import case, listed, subtask, task

ALL = list(ACTION_KEYS)


def one(input_bytes=300e3, cycles=90e6, actions=ALL, **more):
    return listed(tasks=[task("t", "rv-0", subtask("a", input_bytes, cycles), deadline_s=99)], actions=actions, **more)


def asked(scenario, question, **options):
    """Return the question's answer at each decision of `tuned`."""
    answers = []

    def choose(decision):
        answers.append(question(decision))
        return min(map(decision.best_action, decision.places), key=lambda best: decision.expect(best).expected_cost)

    offramp.simulate(scenario, choose, **options)
    return answers


def test_the_best_local_speed_is_the_closed_form():
    [best] = asked(one(), lambda decision: decision.best_action("local"))
    assert best.cpu_hz == pytest.approx((0.5 / (2 * 0.5 * 1e-27)) ** (1 / 3), rel=1e-8)
    assert best.cpu_hz == pytest.approx(793.7005e6, rel=1e-7)


def test_the_best_power_is_the_closed_form():
    # With no loss over distance, a watt has an SNR of 100.
    radio = {"fading": "none", "noise_dbm": -90, "v2i_loss_at_1km_db": 100, "v2i_loss_per_decade_db": 0}
    scenario = one(actions=["tx_power_w"], rvs=[{"x_m": 50, "tx_power_w": 2}], radio=radio)
    [best] = asked(scenario, lambda decision: decision.best_action("mec"))
    assert best.tx_power_w == pytest.approx((99 / lambertw(99 / math.e).real - 1) / 100, rel=1e-8)
    assert best.tx_power_w == pytest.approx(0.366619, abs=1e-6)


def test_the_quickest_split_ends_both_parts_together():
    rsu = {"x_m": 100, "cpu_hz": 6e9, "uplink": {"rate_bps": 8e6}}
    scenario = one(300_986, 15e9, ["fraction"], rsus=[rsu], rvs=[{"x_m": 50, "cpu_hz": 1e9}], delay_weight=1)
    [best] = asked(scenario, lambda decision: decision.best_action("mec"))
    assert best.fraction == pytest.approx(0.842650, abs=1e-6)
    assert offramp.simulate(scenario, "tuned")["mean_delay_s"] == pytest.approx(2.360251, abs=1e-6)


@pytest.mark.parametrize("place", ["local", "mec", "sv-0"])
def test_alone_an_action_takes_what_was_expected_of_it(place):
    scenario = one(svs=[60])
    scenario["tasks"][0]["subtasks"][0]["output_bytes"] = 1e5
    action = Action(place, tx_power_w=0.01, cpu_hz=7e8, link_share=0.4, fraction=0.6, local_cpu_hz=2e8)
    [expected] = asked(scenario, lambda decision: decision.expect(action))
    result = offramp.simulate(scenario, lambda _: action)
    assert result["mean_delay_s"] == pytest.approx(expected.expected_delay_s)
    assert result["mean_energy_j"] == pytest.approx(expected.expected_energy_j)
    assert result["mean_cost"] == pytest.approx(expected.expected_cost)


def least_on_a_grid(decision):
    vehicle = decision.vehicle
    least = math.inf
    shares = (0.02, 0.1, 0.3, 0.6, 1.0)
    for place, power, speed, fraction in itertools.product(decision.places, shares, shares, shares):
        for taken in (0.25, 1.0):
            cpu_hz = place.cpu_hz * (speed if place.kind == "local" else taken)
            action = Action(place, vehicle.tx_power_w * power, cpu_hz, taken, fraction, vehicle.cpu_hz * speed)
            expected = decision.expect(action)
            least = min(least, math.inf if expected.is_full and not place.is_full else expected.expected_cost)
    return least


def least_by_tuning(decision):
    return min(decision.expect(decision.best_action(place)).expected_cost for place in decision.places)


@pytest.mark.parametrize("name", ["actions-covered", "actions-immediate", "reserved", "link-reserved"])
def test_no_action_on_a_grid_is_expected_to_beat_the_tuned_one(name):
    pairs = asked(case(name)[0], lambda decision: (least_by_tuning(decision), least_on_a_grid(decision)))
    tuned, grid = np.transpose(pairs)
    assert (tuned <= grid * (1 + 1e-4)).all()
    assert (tuned < grid).any()


def test_under_a_users_energy_rule_the_best_speed_is_that_rules():
    rules = {"compute_energy_j": lambda job: 4e-18 * job.cpu_hz * job.cycles}
    [best] = asked(one(), lambda decision: decision.best_action("local"), rules=rules)
    assert best.cpu_hz == pytest.approx(math.sqrt(1 / 4e-18), rel=0.01)


def test_tuned_is_the_cheapest_best_action_and_without_actions_it_is_greedy():
    scenario = {"slots": 1, "actions": ALL}
    costs = []

    def choose(decision):
        return min(map(decision.best_action, decision.places), key=lambda best: decision.expect(best).expected_cost)

    for policy in (choose, "tuned"):
        costs.append(offramp.simulate(scenario, policy)["mean_cost"])
    assert costs[0] == pytest.approx(costs[1])
    assert offramp.simulate({"slots": 2}, "tuned")["mean_cost"] == offramp.simulate({"slots": 2}, "greedy")["mean_cost"]


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (Action("mec", tx_power_w=0.31), "`tx_power_w=0.31` for `mec`, which must be above 0 and at most 0.3"),
        (Action("local", cpu_hz=0), "`cpu_hz=0` for `local`, which must be above 0"),
        (Action("mec", link_share=-1), "`link_share=-1`"),
        (Action("mec", fraction=math.nan), "`fraction=nan`"),
        (Action("mec", fraction=0.5, local_cpu_hz=2e9), "`local_cpu_hz=2000000000`"),
        (Action("mec", fraction="half"), "`fraction='half'`, which is no number"),
        (Action("sv-9", fraction=0.5), "`sv-9`, which is not open"),
    ],
)
def test_a_value_outside_its_range_is_named(action, words):
    with pytest.raises(InputError, match="picked") as raised:
        offramp.simulate(one(), lambda _: action)
    assert words in str(raised.value)


def test_a_value_that_does_not_apply_is_ignored():
    idle = Action("local", tx_power_w=50, link_share=0.1, fraction=0, local_cpu_hz=1e3)
    assert offramp.simulate(one(), lambda _: idle)["mean_cost"] == offramp.simulate(one(), "local")["mean_cost"]


def test_a_policy_or_a_script_may_set_only_what_the_scenario_lists():
    with pytest.raises(InputError, match=r"`local_cpu_hz`, which needs `actions: \[cpu_hz, fraction\]`"):
        offramp.simulate(one(actions=["fraction"]), lambda _: Action("mec", fraction=0.5, local_cpu_hz=1e8))
    scripted = listed(tasks=[task("t", "rv-0", subtask(place="mec", cpu_hz=7e9))])
    with pytest.raises(InputError, match=r"subtask `a`: `cpu_hz` needs `actions: \[cpu_hz\]`"):
        offramp.simulate(scripted, "scripted")
    with pytest.raises(InputError, match="`cpu_hz=7000000000` for `mec`, which must be above 0 and at most 6000000000"):
        offramp.simulate(scripted | {"actions": "cpu_hz"}, "scripted")


@pytest.mark.parametrize("stated", [{"rsus": {"uplink": {"rate_bps": 1e7}}}, {"radio": {"v2v_rate_bps": 1e7}}])
def test_the_power_is_no_action_beside_a_stated_rate(stated):
    with pytest.raises(InputError, match="states a rate that no power changes"):
        offramp.simulate(stated | {"actions": ["tx_power_w"]}, "tuned")


def test_a_decision_that_is_over_expects_nothing():
    [decision] = asked(one(), lambda decision: decision)
    for over in (decision, pickle.loads(pickle.dumps(decision))):
        assert over == decision
        with pytest.raises(RuntimeError, match="this decision is over"):
            over.expect(Action("mec", fraction=0.5))


def test_a_decision_can_be_logged_as_json():
    [text] = asked(one(), lambda decision: json.dumps(dataclasses.asdict(decision)))
    assert json.loads(text)["can_split"]


def test_hindsight_searches_the_actions_too():
    scenario = {"slots": 1, "request_vehicles": {"count": 6}, "actions": ALL}
    starts = [offramp.simulate(scenario, policy)["mean_cost"] for policy in ("tuned", "coop")]
    assert offramp.simulate(scenario, "hindsight", replays=2000)["mean_cost"] < 0.99 * min(starts)
