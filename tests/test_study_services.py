"""Links, coverage and failures in the services' logic, against the model engine."""

import json
import math
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offramp
from offramp.episodes import World
from offramp.model.kinds import is_wired
from offramp.model.work import SKIPPED
from offramp.policies import load_policy
from offramp.protocol.checks import BadMessage
from offramp.simulator.batch import Batch
from offramp.wire.v1.base_station_pb2 import TaskRecord
from offramp.wire.v1.offloading_pb2 import (
    Cancel,
    Cancelled,
    Download,
    Execute,
    OffloadingRequest,
    Outlook,
    Refused,
)
from offramp_rsu.reports import Reports
from offramp_vehicle.service_vehicle import Leasing
from recovery import wait_until
from strategies import study_scenario
from support import FEW_PROCESSES, assert_matches, case, listed, saved, started, subtask, task
from virtual_clock import VirtualTestbed

OF_EVERY_SUBTASK = ("state", "failure", "finish_s", "energy_j", "server_energy_j", "lost_results")
OF_A_DECIDED_ONE = ("kind", "decided_s", "upload_s", "fetch_s", "download_s", "link_wait_s", "joined_s", "fell_back")
OF_A_DECIDED_ONE += ("lost_at_rsus", "lost_at_cloud")


def number(value):
    return 0 if math.isnan(value) else value


def drawn_facts(job):
    """Something of every fact that a server must be sent."""
    return job.random + number(job.attributes.value) + number(job.server_attributes.price)


RULES = {
    "run_s": lambda job: job.default * (0.2 + drawn_facts(job) / 3),
    "compute_energy_j": lambda job: job.default * (0.5 + drawn_facts(job)),
    "admits": lambda job: job.work_left_s < 0.05 * (1 + drawn_facts(job)),
    "link_rate_bps": lambda link: link.default * (0.5 + link.random + number(link.server_attributes.price)),
    "queue_key": drawn_facts,
    "task_cost": lambda task: task.default + task.server_energy_j,
}


def with_rules(scenario):
    """Return a scenario in which every one of the RULES has a say."""
    scenario["rsus"][0] |= {"discipline": "custom", "attributes": {"price": 1.5}}
    scenario["tasks"][0]["attributes"] = {"value": 0.7}
    return scenario


def scripted_scenario(seed):
    """Each subtask has a place that is open whenever an RSU covers its RV. Each RV has an SV of its own alongside."""
    random = Random(seed)
    scenario = study_scenario(random)
    scenario["ranking"] = "listed"  # Ranks read other servers' loads, which are up to a broadcast period old.
    scenario["backhaul"]["reach"] = len(scenario["rsus"])
    del scenario["service_vehicles"][len(scenario["request_vehicles"]) :]
    svs = {}
    for rv, sv in zip(scenario["request_vehicles"], scenario["service_vehicles"], strict=False):
        sv |= {"x_m": rv["x_m"] + random.uniform(5, 40), "vx_mps": rv["vx_mps"], "energy_budget_j": 1e6}
        svs[rv["id"]] = [sv["id"]]
    wired = ["mec", *(rsu["id"] for rsu in scenario["rsus"]), *["cloud"] * ("cloud" in scenario)]
    for whole in scenario["tasks"]:
        for part in whole["subtasks"]:
            part["place"] = random.choice(["local", *wired, *svs.get(whole["vehicle"], [])])
    return scenario


class WithFreshNews(VirtualTestbed):
    """Every server reports, and the BS broadcasts, just before each outlook."""

    def deliver(self, message):
        if isinstance(message, OffloadingRequest):
            for kind, names in ((Leasing, self.world.resolved.service_ids), (Reports, self.wired_ids)):
                for name in names:
                    self.bare[name].part(kind).due_s = self.now_s
                    self.send(self.bare[name].wake(self.now_s))
                    self._arm(name)
            self.send(self.bare["bs"].wake(self.now_s))
        return super().deliver(message)


def both_outcomes(scenario, policy, rules=None, engine=VirtualTestbed):
    testbed = engine(scenario, policy, rules=rules).play()
    (modelled,) = Batch(World(testbed.world.resolved, 0), [0]).play(load_policy(policy))
    return testbed, testbed.outcome(), modelled


def assert_equal_outcomes(played, modelled):
    def assert_close(name, rows):
        np.testing.assert_allclose(played.progress[name][rows], modelled.progress[name][rows], 0, 1e-9, err_msg=name)

    for name in OF_EVERY_SUBTASK:
        assert_close(name, slice(None))
    is_decided = modelled.progress["state"] != SKIPPED
    for name in OF_A_DECIDED_ONE:
        assert_close(name, is_decided)
    assert_close("way", is_decided & list(map(is_wired, modelled.progress["kind"])))
    is_timed = is_decided & (modelled.progress["compute_start_s"] < modelled.progress["finish_s"])
    assert_close("compute_start_s", is_timed)
    assert_close("compute_end_s", is_timed)
    np.testing.assert_allclose(played.cost, modelled.cost, 0, 1e-9)


@given(st.integers(0, 10**9))
def test_a_script_plays_as_in_the_model_and_leaves_nothing_behind(seed):
    testbed, played, modelled = both_outcomes(scripted_scenario(seed), "scripted")
    assert_equal_outcomes(played, modelled)
    assert not list(testbed.leftovers())


@settings(max_examples=30)
@given(st.integers(0, 10**9))
def test_a_servers_rules_get_the_same_facts_as_in_the_model(seed):
    _, played, modelled = both_outcomes(with_rules(scripted_scenario(seed)), "scripted", RULES)
    assert_equal_outcomes(played, modelled)


def told_scenario(seed):
    """Only the RSU that an RV asks tells it how far its upload has got, so `immediate` execution has just one."""
    scenario = study_scenario(Random(seed))
    if scenario["execution"] == "immediate":
        del scenario["rsus"][1:]
    return scenario


@settings(max_examples=40)
@given(st.integers(0, 10**9), st.sampled_from(["greedy", "random"]), st.booleans())
def test_with_fresh_news_an_rv_expects_and_chooses_as_in_the_model(seed, policy, has_rules):
    scenario = with_rules(told_scenario(seed)) if has_rules else told_scenario(seed)
    testbed, played, modelled = both_outcomes(scenario, policy, RULES if has_rules else None, WithFreshNews)
    assert_equal_outcomes(played, modelled)
    assert not list(testbed.leftovers())


@pytest.mark.parametrize("name", ["greedy-covered", "greedy-immediate", "greedy-no-handover"])
def test_with_fresh_news_it_matches_the_greedy_cases(name):
    scenario, expected = case(name)
    del expected["policy"]
    assert_matches(WithFreshNews(scenario, "greedy").play().result(), expected)


def dropped(place="mec", input_bytes=1e3, cycles=60e9, **keys):
    """One task that is dropped after a second."""
    rsus = [{"x_m": 100, "uplink": {"rate_bps": 8e6}}]
    own = task("t", "rv-0", subtask("a", input_bytes, cycles, place=place), deadline_s=1, on_deadline="drop")
    return listed(rsus, tasks=[own], **keys)


def test_drops_come_before_the_decisions_of_their_instant():
    scenario = dropped(rvs=[50, 60])
    scenario["rsus"][0]["capacity"] = 1
    scenario["tasks"][0]["vehicle"] = "rv-1"
    scenario["tasks"].append(task("next", "rv-0", subtask(input_bytes=0, place="mec"), release_s=1))
    _, played, modelled = both_outcomes(scenario, "scripted")
    assert_equal_outcomes(played, modelled)
    assert played.completed.tolist() == [True, False]


def test_the_rvs_clock_decides_and_its_server_works_on_until_it_hears():
    testbed = VirtualTestbed(dropped(network={"radio": {"delay_s": 0.1}}), "scripted").play()
    [record] = testbed.messages(TaskRecord)
    [cancelled] = testbed.messages(Cancelled)
    assert (record.failed_by, record.subtasks[0].finish_s) == (TaskRecord.FAILURE_DEADLINE, 1)
    assert cancelled.withdrawals[0].timing.compute_end_s == pytest.approx(1.1)


@pytest.mark.parametrize("lost", [Cancel, Cancelled])
def test_a_dropped_upload_is_paid_for_and_recorded_though_its_server_does_not_answer(lost):
    scenario = dropped(input_bytes=3e6)
    testbed = VirtualTestbed(scenario, "scripted", drop=lambda _, sent: isinstance(sent, lost)).play()
    assert_matches(testbed.result()["tasks"], offramp.simulate(scenario, "scripted", tasks=True)["tasks"])


def test_an_upload_that_would_never_end_is_dropped_with_its_task():
    scenario = dropped(input_bytes=9e9)
    assert offramp.simulate(scenario, "scripted", engine="protocol")["failures"]["deadline"] == 1


def test_a_timer_that_rings_late_does_not_cost_a_period_of_the_grid():
    testbed = VirtualTestbed(listed(tasks=[task(release_s=0.5)], decide_every_s=0.1), "local").play(0.49)
    assert [type(sent) for sent in testbed.members["rv-0"].wake(0.502)] == [OffloadingRequest]


def test_a_restarted_server_gets_only_the_background_jobs_that_are_still_to_come():
    scenario = listed([{"x_m": 100, "background": {"rate_hz": 20, "cycles": {"one_of": [1e9, 2e9]}}}])
    testbed = VirtualTestbed(scenario, "local").play(5, past_the_end=True)
    before = testbed.bare["rsu-0"].part(Reports)._executor.load().joined
    testbed.restart("rsu-0")
    testbed.play(5.5, past_the_end=True)
    assert testbed.bare["rsu-0"].part(Reports)._executor.load().joined < 30 < 70 < before


SOUND_EXECUTE = {"sender": "rv-0", "receiver": "rsu-0", "full_rate_bps": 1, "expires_s": 9}
BUSY_WIRE = {"destination": "cloud", "jobs": 1}


@pytest.mark.parametrize(
    "message",
    [
        Execute(**SOUND_EXECUTE, way="cloud"),
        Execute(**SOUND_EXECUTE, attributes=[1, 2]),
        Download(sender="rv-0", receiver="rsu-0", far_inputs=1, due_s=math.nan),
        Cancel(sender="nobody", receiver="cloud"),
        Cancelled(sender="nobody", receiver="rv-0"),
        Cancelled(sender="cloud", receiver="rv-0", withdrawals=[{"part_left": 2}]),
        Cancelled(sender="cloud", receiver="rv-0", withdrawals=[{"hop": {"sender": "nobody"}}]),
        Refused(receiver="rv-0", reason=Refused.REASON_REJECTED, upload_s=math.nan),
        Outlook(sender="rsu-0", receiver="rv-0", wires=[BUSY_WIRE | {"free_s": math.nan}]),
        Outlook(sender="rsu-0", receiver="rv-0", wires=[BUSY_WIRE | {"destination": "rsu-0"}]),
        Outlook(sender="rsu-0", receiver="rv-0", wires=[BUSY_WIRE | {"jobs": 2**31}]),
        Outlook(sender="rsu-0", receiver="rv-0", servers=[{"sender": "cloud", "wires": [{"destination": "x"}]}]),
        Outlook(sender="rsu-0", receiver="rv-0", upload_number=1, upload_end_s=math.nan),
    ],
)
def test_a_bad_message_is_rejected_and_changes_nothing(message):
    scenario, expected = case("wire-queues")
    testbed = VirtualTestbed(scenario, "scripted").play(-0.001)
    with pytest.raises(BadMessage):
        testbed.send([message])
    assert_matches(testbed.play().result()["tasks"], expected["tasks"])


@pytest.mark.parametrize(
    ("failed_by", "flaw"),
    [
        (9, {"state": 1}),
        (1, {}),
        (0, {"state": 1}),
        (1, {"state": 7}),
        (0, {"joined_s": math.inf}),
        (0, {"way": "nobody"}),
        (0, {"server_energy_j": math.nan}),
        (0, {"lost_at_cloud": 300, "lost_results": 300}),
    ],
)
def test_the_bs_refuses_a_record_that_makes_no_sense(failed_by, flaw):
    ledger = VirtualTestbed(dropped(), "local").ledger
    assert ledger.is_news(TaskRecord(sender="rv-0", task="t", failed_by=1, subtasks=[{"state": 2, "finish_s": -1}]))
    with pytest.raises(BadMessage):
        ledger.is_news(TaskRecord(sender="rv-0", task="t", failed_by=failed_by, subtasks=[flaw]))


def test_live_tasks_fail_and_a_program_is_told_why(tmp_path):
    rsus = [{"x_m": 100, "cpu_hz": 1e9, "uplink": {"rate_bps": 8e6, "discipline": "fifo"}}]
    late = {"deadline_s": 1, "on_deadline": "drop"}
    tasks = [
        task("uploading", "rv-0", subtask(input_bytes=9e6, place="mec"), **late),
        task("queued", "rv-0", subtask(input_bytes=1e4, cycles=1e6, place="cloud"), release_s=0.1, deadline_s=9),
        task("on-an-sv", "rv-1", subtask(input_bytes=1e4, cycles=9e9, place="sv-0"), **late),
        task("turned-away", "rv-1", subtask(input_bytes=0, cycles=7e6, place="mec"), deadline_s=9),
        task("last", "rv-0", subtask(place="local"), release_s=4, deadline_s=9),  # It keeps the episode open.
    ]
    keys = {"execution": "immediate", "cloud": {"channels": 1}, "slots": 1, "slot_s": 5}
    scenario = listed(rsus, [50, 60], [{"x_m": 70, "energy_budget_j": 1e3}], tasks, **keys)
    (tmp_path / "rules.py").write_text("def admits(job):\n    return job.cycles != 7e6\n")
    options = ["--policy=scripted", "--rules", tmp_path / "rules.py", *FEW_PROCESSES, "--out", tmp_path / "run"]
    with started("up", saved(scenario, tmp_path), *options, "--json") as launcher:
        wait_until(lambda: (tmp_path / "run").exists() or launcher.poll() is not None, timeout_s=280)
        assert launcher.poll() is None, launcher.stderr.read()
        with offramp.connect(tmp_path / "run", "rv-1", timeout_s=280) as vehicle:
            slow = vehicle.submit(task={"subtasks": [subtask(cycles=1e12)]}, deadline_s=0.2, on_deadline="drop")
            with pytest.raises(offramp.TaskFailed, match="failed as `rejected`: a computer"):
                vehicle.run(task={"subtasks": [subtask(input_bytes=0, cycles=7e6, place="mec")]})
            assert slow.exception().reason == "deadline"
        summary = json.loads(launcher.communicate()[0])
    assert_matches(summary, {"released": 7, "lost": 0, "failed": 5, "failures": {"deadline": 3, "rejected": 2}})
