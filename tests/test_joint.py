"""Joint policies in the model engine."""

import pytest

import offramp
from offramp import Action, InputError
from support import listed, subtask, task

THREE = listed(rvs=[50, 55, 60], svs=[70], tasks=[task(f"t{at}", f"rv-{at}", subtask()) for at in range(3)])


def cheapest(decision):
    return min(decision.places, key=lambda place: place.expected_cost)


def test_all_of_an_instant_are_seen_before_any_is_carried_out():
    rounds = []

    @offramp.joint
    def all_to_the_rsu(decisions):
        rounds.append([(one.vehicle.id, one.places[1].load) for one in decisions])
        return ["mec"] * len(decisions)

    assert offramp.simulate(THREE, all_to_the_rsu)["mean_cost"] == offramp.simulate(THREE, "mec")["mean_cost"]
    assert rounds == [[("rv-0", 0), ("rv-1", 0), ("rv-2", 0)]]


def test_an_rv_whose_sv_was_taken_meanwhile_decides_again():
    rounds = []

    @offramp.joint
    def last_place(decisions):
        rounds.append([one.vehicle.id for one in decisions])
        return [one.places[-1] for one in decisions]

    tasks = offramp.simulate(THREE, last_place, tasks=True)["tasks"]
    assert rounds == [["rv-0", "rv-1", "rv-2"], ["rv-1", "rv-2"]]
    assert [one["subtasks"]["a"]["server"] for one in tasks.values()] == ["sv-0", "rsu-0", "rsu-0"]


def test_each_decision_of_a_round_can_be_asked_what_it_expects():
    expected_s = []

    @offramp.joint
    def slowly(decisions):
        actions = [Action("local", cpu_hz=(1 + at) * 1e8) for at in range(len(decisions))]
        expected_s.extend(one.expect(action).expected_delay_s for one, action in zip(decisions, actions, strict=True))
        return actions

    tasks = offramp.simulate(THREE | {"actions": ["cpu_hz"]}, slowly, tasks=True)["tasks"]
    assert [one["delay_s"] for one in tasks.values()] == pytest.approx(expected_s) == [0.9, 0.45, 0.3]


@pytest.mark.parametrize("execution", ["serial", "parallel", "concurrent", "immediate"])
def test_on_a_grid_each_round_has_each_rv_once_and_every_task_ends(execution):
    sizes = []

    @offramp.joint
    def selfish(decisions):
        ids = [int(one.vehicle.id.removeprefix("rv-")) for one in decisions]
        assert ids == sorted(set(ids))
        assert len({one.time_s for one in decisions}) == 1
        sizes.append(len(decisions))
        return [cheapest(one) for one in decisions]

    scenario = {"slots": 2, "execution": execution, "decide_every_s": 0.05, "tasks": {"on_deadline": "drop"}}
    assert len(offramp.simulate(scenario, selfish, tasks=True)["tasks"]) == 40
    assert max(sizes) > 10


@pytest.mark.parametrize(
    ("scenario", "function", "options", "words"),
    [
        ({}, lambda decisions: ["local"] * len(decisions), {}, "no two RVs decide at the same instant"),
        (THREE, lambda decisions: ["local"], {}, "returned a list of 1 for 3 decisions"),
        (THREE, lambda decisions: "mec", {}, "returned 'mec' for 3 decisions"),
        (THREE, lambda decisions: 1 / 0, {}, "failed on the decisions at 0.0000 s"),
        (THREE, lambda decisions: [], {"share": 0.5, "others": "mec"}, "decides for the whole fleet"),
    ],
)
def test_mistakes_are_named(scenario, function, options, words):
    with pytest.raises(InputError, match=words):
        offramp.simulate(scenario, offramp.joint(function), **options)
