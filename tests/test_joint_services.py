"""A joint policy in the BS: its rounds, what its messages cost, and what happens when they are lost."""

import math
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offramp
from offramp import simulator
from offramp.errors import InputError
from offramp.policies import load_policy
from offramp.protocol.checks import BadMessage
from offramp.scenario import load_scenario
from offramp.wire.v1.base_station_pb2 import JoinRequest
from offramp.wire.v1.offloading_pb2 import Choice, DueDecision, Refused
from offramp_bs.joint_policy import JointPolicy
from recovery import wait_until
from strategies import any_action, with_actions
from support import FEW_PROCESSES, assert_matches, listed, run, saved, started, subtask, subtask_rows, task
from test_action_services import assert_equal_actions
from test_study_services import WithFreshNews, assert_equal_outcomes, told_scenario
from virtual_clock import VirtualTestbed

JOINT_FILE = """
import offramp

@offramp.joint
def choose(decisions):
    shares = [offramp.Action("mec", cpu_hz=one.places[1].cpu_hz / len(decisions)) for one in decisions]
    assert all(one.expect(share).run_s >= one.places[1].run_s for one, share in zip(decisions, shares))
    return shares
"""


class Noting:
    """A joint policy that keeps the time and the RVs of each round."""

    def __init__(self, choose=lambda decision: "mec"):
        self._choose = choose
        self.rounds = []

    @offramp.joint
    def __call__(self, decisions):
        self.rounds.append((round(decisions[0].time_s, 9), [one.vehicle.id for one in decisions]))
        return list(map(self._choose, decisions))


def fleet(count=3, **keys):
    """RVs under two RSUs, which each get one task at time 0."""
    tasks = [task(f"t{at}", f"rv-{at}", deadline_s=9) for at in range(count)]
    return listed([100, 400], [50 + 170 * at for at in range(count)], **{"tasks": tasks} | keys)


def delayed(radio_s=0.02, wired_s=0.005):
    return {"radio": {"delay_s": radio_s}, "wired": {"delay_s": wired_s}}


class FreshForTheBs(WithFreshNews):
    def new_members(self, kind, world):
        members = super().new_members(kind, world)
        if kind == "bs":  # A broadcast must not close a round.
            self.bare["bs"] = members["bs"].aggregator
        return members

    def deliver(self, message):
        if isinstance(message, DueDecision) and message.receiver != "bs":
            super().deliver(message.request)
        return super().deliver(message)


def both_outcomes(scenario, policy, engine=VirtualTestbed):
    testbed = engine(scenario, policy).play()
    return testbed, testbed.outcome(), next(simulator.play(testbed.world, load_policy(policy), [0]))


@settings(max_examples=40)
@given(st.integers(0, 10**9))
def test_with_no_delay_and_fresh_news_the_bs_sees_the_models_rounds(seed):
    scenario = with_actions(told_scenario(seed), Random(seed)) | {"decide_every_s": 0.1, "service_vehicles": []}
    for rsu in scenario["rsus"]:
        rsu.pop("range_m", None)
    expected = []

    def choose(decision):
        action = any_action(decision)
        expected.append((decision.expect(action).expected_cost, decision.inputs, decision.remaining))
        return action

    policy = Noting(choose)
    testbed, played, modelled = both_outcomes(scenario, policy, engine=FreshForTheBs)
    assert policy.rounds[: len(policy.rounds) // 2] == policy.rounds[len(policy.rounds) // 2 :]
    for in_bs, in_model in zip(expected, expected[len(expected) // 2 :], strict=False):
        assert in_bs == (pytest.approx(in_model[0]), *in_model[1:])
    assert_equal_outcomes(played, modelled)
    assert_equal_actions(played, modelled)
    assert not list(testbed.leftovers())


def test_a_decision_pays_for_the_radio_and_the_wire_both_ways_and_no_more():
    policy = Noting()
    outcome = VirtualTestbed(fleet(network=delayed()), policy).play().outcome()
    assert policy.rounds == [(0.025, ["rv-0", "rv-1", "rv-2"])]
    assert outcome.progress["decided_s"].tolist() == pytest.approx([0.05] * 3)


def test_a_round_waits_for_its_slowest_rv_and_then_closes_at_once():
    policy = Noting()
    testbed = VirtualTestbed(fleet(network=delayed([0.02, 0.03], 0)), policy).play()
    last_s = max(one.passage.sent_s for one in testbed.messages(DueDecision))
    assert policy.rounds == [(pytest.approx(last_s), ["rv-0", "rv-1", "rv-2"])]


def test_once_journeys_are_known_an_rv_with_nothing_ready_holds_no_round_up():
    chain = [subtask(f"s{at}", 1e3, 1e6, after=[f"s{at - 1}"] * (at > 0)) for at in range(30)]
    slow = [subtask("a", 1e3, 3e11), subtask("b", after=["a"])]
    policy = Noting()
    tasks = [task("t", "rv-0", *chain), task("u", "rv-2", *slow)]
    VirtualTestbed(fleet(tasks=tasks, network=delayed(), decide_every_s=0.2), policy).play()
    assert [time_s % 0.2 for time_s, _ in policy.rounds[20:]] == pytest.approx([0.025] * 11)


def test_an_rv_whose_sv_has_been_taken_decides_again():
    policy = Noting(lambda decision: decision.places[-1])
    scenario = listed(rvs=[50, 55], svs=[60], tasks=[task("t"), task("u", "rv-1")], decide_every_s=0.5)
    testbed, played, modelled = both_outcomes(scenario, policy)
    assert policy.rounds[:2] == [(0, ["rv-0", "rv-1"]), (0, ["rv-1"])]
    assert [one.receiver for one in testbed.messages(Refused)] == ["rv-1"]
    assert_equal_outcomes(played, modelled)


def test_the_bs_does_not_give_an_sv_away_twice_before_a_snapshot_tells_of_its_lease():
    tasks = [task("t", release_s=0.01), task("u", "rv-1", release_s=0.02)]
    scenario = listed(rvs=[50, 55], svs=[60], tasks=tasks, decide_every_s=0.01)
    testbed = VirtualTestbed(scenario, Noting(lambda decision: decision.places[-1])).play()
    assert [one.server for one in testbed.messages(Choice) if one.sender == "bs"] == ["sv-0", "rsu-0"]
    assert not testbed.messages(Refused)


def test_an_rv_that_no_rsu_covers_computes_locally_at_once():
    scenario = fleet(2) | {"rsus": [{"id": "rsu-0", "x_m": 50, "range_m": 100}]}
    policy = Noting()
    result = VirtualTestbed(scenario, policy).play().result()
    assert policy.rounds == [(0, ["rv-0"])]
    assert_matches(result, {"fallbacks": 1, "tasks": {"t1": {"subtasks": {"a": {"place": "local", "decided_s": 0.0}}}}})


def test_an_rv_whose_bs_is_silent_computes_locally_soon_waits_less_and_asks_until_it_is_back():
    tasks = [task(f"t{at}", release_s=at) for at in range(3)]
    scenario = fleet(1, tasks=tasks, decide_every_s=0.5, faults=[{"stop": "bs", "at_s": 0, "for_s": 1.5}])
    testbed = VirtualTestbed(scenario, Noting()).play()
    assert testbed.outcome().progress["decided_s"].tolist() == pytest.approx([0.5, 1.05, 2])
    assert [record.fallbacks for record in testbed.outcome().records] == [1, 1, 0]


def test_a_choice_for_a_task_that_has_been_dropped_is_not_carried_out():
    tasks = [task("late", deadline_s=0.03, on_deadline="drop"), task("next", release_s=0.01)]
    testbed = VirtualTestbed(fleet(1, tasks=tasks, network=delayed(), decide_every_s=0.01), Noting()).play()
    assert [one.task for one in testbed.messages(Choice) if one.sender == "bs"] == ["late", "next"]
    assert testbed.outcome().completed.tolist() == [False, True]
    assert not list(testbed.leftovers())


@pytest.mark.parametrize(
    "flaw",
    [
        {"position": 1},
        {"subtasks": [{}]},
        {"due_s": math.nan},
        {"free_s": -1},
        {"request": {"task": "t1"}},
        {"request": {"task": "nothing"}},
        {"sender": "rv-0"},
        {"submission": b"\xff"},
        {"outlook": {"sender": "rv-0"}},
        {"heard": [{"sender": "rsu-0"}]},
    ],
)
def test_the_bs_rejects_a_decision_that_makes_no_sense(flaw):
    testbed = VirtualTestbed(fleet(), Noting()).play()
    decision = next(one for one in testbed.messages(DueDecision) if one.receiver == "bs")
    testbed.send([decision])
    decision.MergeFrom(DueDecision(**flaw))
    with pytest.raises(BadMessage):
        testbed.send([decision])


def test_the_bs_admits_joint_rvs_only_with_the_same_policy(tmp_path):
    (tmp_path / "joint.py").write_text(JOINT_FILE)
    policy = load_policy(tmp_path / "joint.py")
    shard = JoinRequest(policy="joint.py", policy_fingerprint=policy.fingerprint, is_joint=True)
    resolved = load_scenario(fleet())
    assert JointPolicy(resolved, lambda: policy).of(shard) is policy
    for load in (None, lambda: load_policy("greedy")):
        with pytest.raises(InputError, match="give the BS the same --policy"):
            JointPolicy(resolved, load).of(shard)


@pytest.mark.parametrize("command", [["serve", "vehicle", "--model=m=none.onnx"], ["loadtest"]])
def test_what_has_no_bs_to_decide_refuses_a_joint_policy(tmp_path, command):
    (tmp_path / "joint.py").write_text(JOINT_FILE)
    refused = run(*command, "--policy=joint.py", cwd=tmp_path)
    assert refused.returncode == 2
    assert "is joint" in refused.stderr


def test_live_the_bs_decides_for_a_users_task_too_and_takes_no_rollout(tmp_path):
    (tmp_path / "joint.py").write_text(JOINT_FILE)
    scenario = fleet(2, actions=["cpu_hz"], decide_every_s=0.1, slots=1, slot_s=2, network=delayed())
    options = ["--policy=joint.py", *FEW_PROCESSES, "--forever", "--time-scale=2", "--out=run"]
    with started("up", saved(scenario, tmp_path), *options, cwd=tmp_path) as launcher:
        wait_until(lambda: (tmp_path / "run").exists() or launcher.poll() is not None, timeout_s=280)
        assert launcher.poll() is None, launcher.stderr.read()
        with offramp.connect(tmp_path / "run", "rv-1", timeout_s=280) as vehicle:
            # A busy host may make it fall back.
            wait_until(lambda: list(vehicle.run(task={"subtasks": [subtask()]}).places) == ["mec"], timeout_s=280)
        refused = run("rollout", tmp_path / "run", "--policy=greedy")
        launcher.terminate()
        launcher.communicate()
    assert refused.returncode == 2
    assert "no other can be rolled out over it" in " ".join(refused.stderr.split())
    assert subtask_rows(tmp_path / "run")["cpu_hz"].max() > 0
