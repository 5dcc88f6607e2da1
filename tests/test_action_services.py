"""Power, speed, shares and splits in the services' logic, against the model engine."""

import math
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offramp
from offramp.client import Vehicle
from offramp.errors import InputError
from offramp.model.action import ACTION_FIELDS
from offramp.model.work import SKIPPED
from offramp.protocol.briefing import ShardWorld, brief
from offramp.protocol.checks import BadMessage
from offramp.runtime.views.user_tasks import write_task
from offramp.scenario import load_scenario
from offramp.wire.v1.base_station_pb2 import Submission, TaskRecord
from offramp.wire.v1.offloading_pb2 import Execute, Fetch, OffloadingRequest, Outlook, Refused, Result
from offramp_bs.run import Plan, Run
from offramp_rsu.outputs import Outputs
from offramp_vehicle.service_vehicle import Leasing
from strategies import any_action, with_actions
from support import ROOT, listed, subtask, task
from test_study_services import (
    RULES,
    SOUND_EXECUTE,
    WithFreshNews,
    assert_equal_outcomes,
    both_outcomes,
    told_scenario,
    with_rules,
)
from virtual_clock import VirtualTestbed

CAPACITANCE = load_scenario().scenario.capacitance


def assert_equal_actions(played, modelled):
    is_decided = modelled.progress["state"] != SKIPPED
    for name in (*ACTION_FIELDS, "rest_start_s", "rest_end_s"):
        ours, theirs = played.progress[name][is_decided], modelled.progress[name][is_decided]
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-9, err_msg=name)


def noting_expectations(seen):
    def choose(decision):
        action = any_action(decision)
        seen.append(decision.expect(action).expected_cost)
        return action

    return choose


@settings(max_examples=60)
@given(st.integers(0, 10**9), st.booleans())
def test_with_fresh_news_any_action_is_expected_and_played_as_in_the_model(seed, has_rules):
    scenario = with_actions(told_scenario(seed), Random(seed))
    scenario = with_rules(scenario) if has_rules else scenario
    expected = []
    policy = noting_expectations(expected)
    testbed, played, modelled = both_outcomes(scenario, policy, RULES if has_rules else None, WithFreshNews)
    assert_equal_outcomes(played, modelled)
    assert_equal_actions(played, modelled)
    assert not list(testbed.leftovers())
    np.testing.assert_allclose(*np.split(np.array(expected), 2), 1e-9, 1e-9)


@settings(max_examples=20)
@given(st.integers(0, 10**9))
def test_with_fresh_news_tuned_chooses_as_in_the_model(seed):
    scenario = with_actions(told_scenario(seed), Random(seed))
    _, played, modelled = both_outcomes(scenario, "tuned", engine=WithFreshNews)
    np.testing.assert_allclose(played.cost, modelled.cost, 1e-6)


def split(place, **keys):
    """Half of a second's work at the RV's own speed goes away, and a second subtask needs the output."""
    first = subtask("a", 1e4, 1e9, output_bytes=1e4, place=place, fraction=0.5)
    second = subtask("b", 0, 1e6, after={"a": 1e4}, place="local")
    vehicles = {"rvs": [{"x_m": 50, "cpu_hz": 1e9}], "svs": [{"x_m": 60, "cpu_hz": 2e9, "energy_budget_j": 100}]}
    return listed(**vehicles, tasks=[task("t", "rv-0", first, second, deadline_s=9)], actions=["fraction"], **keys)


def test_the_part_that_goes_away_sends_its_output_back_and_leaves_none():
    testbed = VirtualTestbed(split("mec"), "scripted").play(0.49)
    assert testbed.messages(Result)[0].timing.download_s > 0
    assert not testbed.bare["rsu-0"].part(Outputs).kept
    assert not testbed.play().messages(Fetch)


def test_an_svs_budget_pays_for_its_part_only():
    testbed = VirtualTestbed(split("sv-0"), "scripted").play()
    assert testbed.bare["sv-0"].part(Leasing).lease.spent_j == pytest.approx(CAPACITANCE * 2e9**2 * 5e8)


def test_a_split_whose_server_is_silent_is_done_again_whole_and_its_rest_is_paid_for_as_far_as_it_got():
    scenario = split("mec")
    scenario["tasks"][0]["subtasks"][0]["fraction"] = 0.25
    testbed = VirtualTestbed(scenario, "scripted", drop=lambda _, sent: isinstance(sent, Execute)).play()
    row = testbed.outcome().progress[0]
    assert (row.fraction, row.compute_start_s, row.finish_s) == pytest.approx((0, 0.5, 1.5))
    assert row.energy_j == pytest.approx(CAPACITANCE * 1e9**2 * 1.5e9)
    assert not list(testbed.leftovers())


def test_a_split_that_an_sv_refuses_costs_nothing():
    def halves(decision):
        return offramp.Action(decision.places[-1], fraction=0.5)

    scenario = listed(rvs=[50, 55], svs=[60], tasks=[task("t"), task("u", "rv-1")], actions=["fraction"])
    testbed, played, modelled = both_outcomes(scenario, halves)
    assert len(testbed.messages(Refused)) == 1
    assert_equal_outcomes(played, modelled)


def test_a_function_expects_by_its_own_outlook_though_another_rv_of_its_process_has_a_later_one():
    expected_s = []

    def choose(decision):
        expected_s.append(decision.expect(offramp.Action("mec", cpu_hz=1e9)).backlog_s)
        return "local"

    scenario = listed(rvs=[50, 55, 60], tasks=[task("t"), task("u", "rv-2")], actions=["cpu_hz"])
    testbed = VirtualTestbed(scenario, choose, drop=lambda _, sent: isinstance(sent, OffloadingRequest)).play(0)
    for request, free_s in zip(testbed.messages(OffloadingRequest), (1, 2), strict=True):
        testbed.send([Outlook(sender="rsu-0", receiver=request.sender, number=request.number, jobs=1, free_s=free_s)])
    testbed.play()
    assert expected_s == [1, 2]


@pytest.mark.parametrize(
    "message",
    [
        Execute(**SOUND_EXECUTE, link_share=1.5),
        Execute(**SOUND_EXECUTE, link_share=math.nan),
        Outlook(sender="rsu-0", receiver="rv-0", shares={"held": math.nan}),
        Outlook(sender="rsu-0", receiver="rv-0", servers=[{"sender": "rsu-0", "shares": {"waiting": -1}}]),
        TaskRecord(sender="rv-0", task="t", subtasks=[{"settings": {"fraction": 2}}, {}]),
        TaskRecord(sender="rv-0", task="t", subtasks=[{"rest_end_s": math.nan}, {}]),
    ],
)
def test_a_bad_share_or_setting_is_rejected(message):
    with pytest.raises(BadMessage, match=r"share|held|waiting|fraction|rest_end_s"):
        VirtualTestbed(split("mec"), "scripted").play(-0.001).send([message])


def test_a_live_run_refuses_to_split_a_pipelines_stages(tmp_path):
    stages = str(ROOT / "tests/released/0.2.0/stages")
    resolved = load_scenario({"tasks": {"pipeline": stages}, "actions": ["fraction"], "slots": 1})
    with pytest.raises(InputError, match="take `fraction` out of `actions`"):
        Run(Plan(resolved, 0, 1, 1.0), tmp_path / "run")
    assert not (tmp_path / "run").exists()


class WithRoomForATask(VirtualTestbed):
    def shard_world(self, *arguments):
        briefing = brief(self.world, 0, self.live.episode, *arguments)
        briefing.time_scale = 1
        return ShardWorld(briefing, spare_tasks=1)

    def submit(self, **keys):
        """Hand `rv-0` a task of one subtask at time 0, as `connect` writes it."""
        job = Vehicle._job_of_sizes(SimpleNamespace(name="rv-0"), {"subtasks": [subtask(cycles=1e9, **keys)]})
        rv = self.play(0, past_the_end=True).members["rv-0"]
        rv.take_task(0.0, write_task(rv._world, 0, Submission(sender="rv-0", task="own", subtasks=job.subtasks)))
        self._arm("rv-0")


def test_a_users_task_may_script_what_the_run_allows():
    scenario = listed(actions=["cpu_hz"]) | {"tasks": {"arrivals": "none"}}
    testbed = WithRoomForATask(scenario, "scripted", drop=lambda _, sent: isinstance(sent, TaskRecord))
    with pytest.raises(InputError, match=r"`fraction` needs `actions: \[fraction\]`"):
        testbed.submit(place="mec", fraction=0.5)
    testbed.submit(place="mec", cpu_hz=5e8)
    [record] = testbed.play(5, past_the_end=True).messages(TaskRecord)
    assert record.subtasks[0].settings.cpu_hz == 5e8
    assert record.subtasks[0].compute_end_s - record.subtasks[0].compute_start_s == pytest.approx(2)
