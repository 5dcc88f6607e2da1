"""The services' own logic, on a virtual clock."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offramp
from offramp.protocol.checks import BadMessage
from offramp.wire.v1.base_station_pb2 import RsuReport, Snapshot, TaskRecord
from offramp.wire.v1.offloading_pb2 import (
    Download,
    Execute,
    Handover,
    OffloadingRequest,
    Outlook,
    Refused,
    Result,
    SvStatus,
)
from offramp_vehicle.kernels import look_at_tasks
from strategies import drawn_scenarios
from support import CASES, assert_matches, case, listed, subtask, sv_that_turns_away, task
from virtual_clock import VirtualTestbed


def assert_same_as_simulated(scenario, policy, seed=0):
    live = VirtualTestbed(scenario, policy, seed).play().result()
    assert_matches(live, {"fallbacks": 0, "tasks": offramp.simulate(scenario, policy, seed=seed, tasks=True)["tasks"]})


@pytest.mark.parametrize("name", [name for name in CASES if case(name)[1]["policy"] == "scripted"])
def test_matches_the_scripted_cases(name):
    scenario, expected = case(name)
    del expected["policy"]
    assert_matches(VirtualTestbed(scenario, "scripted").play().result(), expected)


@pytest.mark.parametrize("name", ["budget", "lease", "leaving-range"])
def test_matches_the_greedy_cases_in_which_no_snapshot_is_stale(name):
    scenario, expected = case(name)
    del expected["policy"]
    assert_matches(VirtualTestbed(scenario, "greedy").play().result(), expected)


@settings(max_examples=30)
@given(drawn_scenarios(most_svs=0), st.sampled_from(["greedy", "random", "mec"]), st.integers(0, 1000))
def test_without_svs_nothing_is_stale_and_live_equals_simulated(scenario, policy, seed):
    assert_same_as_simulated(scenario, policy, seed)


@pytest.mark.parametrize("policy", ["dcom", "random"])
def test_a_lone_rv_decides_as_in_the_simulator(policy):
    svs = [{"x_m": 20 * at, "vx_mps": at, "cpu_hz": 2e9 + 1e8 * at} for at in range(15)]
    scenario = listed(svs=svs, radio={"fading": "rayleigh"}, slots=4, execution="parallel") | {"tasks": {}}
    assert_same_as_simulated(scenario, policy)


def test_a_result_is_lost_when_the_sv_has_left(tmp_path):
    assert_same_as_simulated(sv_that_turns_away(tmp_path), "nearest")


def test_the_loser_of_a_race_for_an_sv_decides_again_without_it():
    scenario = listed(rvs=[50, 60], svs=[70], tasks=[task("t0", "rv-0"), task("t1", "rv-1")])
    testbed = VirtualTestbed(scenario, "nearest").play()
    [refused] = testbed.messages(Refused)
    assert (refused.receiver, refused.reason) == ("rv-1", Refused.REASON_LEASED)
    assert [execute.receiver for execute in testbed.messages(Execute)] == ["sv-0", "sv-0", "rsu-0"]
    assert [row["subtasks"]["a"]["place"] for row in testbed.result()["tasks"].values()] == ["sv-0", "mec"]


def test_a_result_is_handed_to_the_rsu_that_its_rv_has_reached():
    scenario = listed(
        rsus=[0, 100, 200], rvs=[{"x_m": 0, "vx_mps": 200}], tasks=[task("t", "rv-0", subtask(cycles=6e9))]
    )
    testbed = VirtualTestbed(scenario, "mec").play()
    assert [(hop.sender, hop.receiver) for hop in testbed.messages(Handover)] == [("rsu-0", "rsu-2")]
    [result] = testbed.messages(Result)
    assert (result.sender, result.back_s) == ("rsu-2", pytest.approx(result.timing.compute_end_s + 0.01))


def test_an_outlook_has_the_choices_of_the_nearest_rvs_first():
    tasks = [task(f"t{at}", "rv-1", subtask(place="mec"), release_s=at / 10) for at in range(2)]
    tasks += [task(f"u{at}", "rv-2", subtask(place="sv-0"), release_s=at / 10) for at in range(2)]
    tasks += [task("last", "rv-0", subtask(place="local"), release_s=1)]
    testbed = VirtualTestbed(listed(rvs=[0, 90, 30], svs=[50], tasks=tasks), "scripted").play()
    assert testbed.messages(Outlook)[-1].neighbour_choices == b"\x01\0\0\0\0" + b"\xff\0\0\0\0"


def test_a_silent_sv_drops_out_of_the_snapshots():
    scenario = listed(svs=[60], tasks=[task(release_s=2)])
    testbed = VirtualTestbed(
        scenario, "nearest", drop=lambda now_s, sent: isinstance(sent, SvStatus) and now_s > 1
    ).play()
    counts = {snapshot.number: len(snapshot.service_vehicles) for snapshot in testbed.messages(Snapshot)}
    assert (counts[0], counts[10], counts[19]) == (1, 1, 0)
    assert testbed.result()["places"]["mec"] == 1


@pytest.mark.parametrize("execution", ["serial", "parallel"])
@pytest.mark.parametrize("lost", [OffloadingRequest, Execute, Result])
def test_an_rv_runs_itself_whatever_goes_unanswered(lost, execution):
    scenario = listed(tasks=[task("t", "rv-0", subtask("a"), subtask("b"))], execution=execution)
    result = VirtualTestbed(scenario, "mec", drop=lambda _, sent: isinstance(sent, lost)).play().result()
    assert (result["finished"], result["fallbacks"], result["places"]["local"]) == (1, 2, 1)


def test_a_long_shared_upload_is_not_mistaken_for_silence():
    tasks = [task(f"t{at}", f"rv-{at}", subtask(input_bytes=50e6), release_s=at / 2) for at in range(3)]
    assert_same_as_simulated(listed(rvs=[50, 60, 70], tasks=tasks), "mec")


@pytest.mark.parametrize("server", ["rsu-0", "sv-0"])
@pytest.mark.parametrize(
    "flaw",
    [
        {"cycles": math.nan},
        {"input_bytes": -1},
        {"input_bytes": 1e15},
        {"full_rate_bps": 0},
        {"cpu_hz": 1e-300},
        {"sent_by": "rv-0"},
        {"hops": [{"sender": "nobody"}]},
        {"onward": {"sender": "rv-0", "receiver": "sv-0", "full_rate_bps": 1}},
        {"sender": "nobody"},
        {"motion": {"at_s": 99}},
    ],
)
def test_a_bad_execute_is_rejected_and_changes_nothing(server, flaw):
    scenario = listed(svs=[60], tasks=[task("t", "rv-0", subtask("a", place="mec"), subtask("b", place="sv-0"))])
    testbed = VirtualTestbed(scenario, "scripted").play(-0.001)
    sound = {"sender": "rv-0", "receiver": server, "cycles": 1e6, "input_bytes": 1, "full_rate_bps": 1, "expires_s": 9}
    with pytest.raises(BadMessage):
        testbed.send([Execute(**sound | flaw)])
    assert_matches(testbed.play().result()["tasks"], offramp.simulate(scenario, "scripted", tasks=True)["tasks"])


def test_the_bs_keeps_the_newer_of_two_reports_on_one_sv():
    bs = VirtualTestbed(listed(svs=[60]), "local").members["bs"]
    for at_s in (0.2, 0.1):
        bs.receive(
            0.2, RsuReport(sender="rsu-0", service_vehicles=[SvStatus(sender="sv-0", cpu_hz=1, motion={"at_s": at_s})])
        )
    assert [sv.motion.at_s for sv in bs.wake(0.2)[0].service_vehicles] == [0.2]


def test_an_answer_that_its_subtask_cannot_get_is_refused_and_a_repeat_is_ignored():
    stages = subtask("a", place="mec", output_bytes=1e6), subtask("b", place="local", after=["a"])
    scenario = listed(tasks=[task("t", "rv-0", *stages)])
    expected = offramp.simulate(scenario, "scripted", tasks=True)["tasks"]
    testbed = VirtualTestbed(scenario, "scripted").play(expected["t"]["subtasks"]["b"]["decided_s"] + 1e-4)
    [download] = testbed.messages(Download)
    with pytest.raises(BadMessage, match="FETCHING gets no Result"):
        testbed.send([Result(sender="rsu-0", receiver="rv-0", number=download.number)])
    testbed.send(testbed.messages(Result)[:1])
    assert_matches(testbed.play().result()["tasks"], expected)


def test_a_repeated_record_counts_once():
    testbed = VirtualTestbed(listed(), "local").play()
    assert not testbed.ledger.is_news(testbed.messages(TaskRecord)[0])


def test_a_silent_rsu_costs_the_full_patience_only_once_and_is_used_again_when_it_returns():
    tasks = [task(f"t{at}", release_s=at) for at in range(4)]
    result = (
        VirtualTestbed(listed(tasks=tasks, faults=[{"stop": "rsu-0", "at_s": 0.9, "for_s": 2}]), "mec").play().result()
    )
    rows = [row["subtasks"]["a"] for row in result["tasks"].values()]
    assert [row["place"] for row in rows] == ["mec", "local", "local", "mec"]
    assert [row["decided_s"] for row in rows] == pytest.approx([0, 1.5, 2.05, 3])


@settings(max_examples=25)
@given(drawn_scenarios(), st.randoms(use_true_random=True), st.sampled_from(["rsu-0", "rv-0", "bs"]))
def test_every_task_finishes_exactly_once_whatever_is_lost(scenario, random, silent):
    def drop(_, sent):
        return not isinstance(sent, TaskRecord) and random.random() < 0.1

    testbed = VirtualTestbed(
        scenario | {"faults": [{"stop": silent, "at_s": 0.02, "for_s": 1}]}, "random", drop=drop, ask_ahead_s=0.005
    )
    result = testbed.play().result()
    assert result["finished"] == len(testbed.messages(TaskRecord)) == len(testbed.ledger)
    assert math.isfinite(result["mean_cost"])


@pytest.mark.parametrize(("svs", "place"), [([], "local"), ([60], "mec")])
def test_a_full_queue_refuses_and_the_refusal_is_counted(monkeypatch, svs, place):
    monkeypatch.setattr("offramp.runtime.server.orders.MAX_JOBS", 2)
    three = task("t", "rv-0", *(subtask(name, cycles=3e9) for name in "abc"))
    scenario = listed(svs=[{"x_m": x_m, "energy_budget_j": 999} for x_m in svs], tasks=[three], execution="parallel")
    testbed = VirtualTestbed(scenario, "nearest").play()
    assert testbed.messages(TaskRecord)[0].refusals == {"overloaded": 1}
    assert testbed.result()["tasks"]["t"]["subtasks"]["c"]["place"] == place


def test_an_upload_that_its_rv_gave_up_on_stops_sharing_the_uplink():
    testbed = VirtualTestbed(listed(tasks=[task(release_s=0.01)]), "mec").play(-0.001)
    testbed.send([Execute(sender="rv-0", receiver="rsu-0", number=99, input_bytes=1e2, full_rate_bps=1, expires_s=9)])
    assert_matches(testbed.play().result(), {"mean_cost": offramp.simulate(listed(), "mec")["mean_cost"]})


def test_decisions_that_go_through_the_actor_together_choose_as_they_would_alone():
    testbed = VirtualTestbed({"slots": 1, "request_vehicles": {"count": 40}}, "dcom").play(-0.001)
    decider = testbed.deciders[0]

    def observed(name):
        request = decider.request(name, 0.0, bytes(5))
        [outlook] = testbed.members[request.receiver].receive(0.0, request)
        rv_state = decider.rv_states[decider.world.rv_rows[name]]
        look_at_tasks(decider.world.tables, decider.work, rv_state, 1.0)
        return decider.observe(rv_state, 0.0, outlook, bytes(5), {}, ())

    def place_of(opened):
        return opened.places[decider.choose(opened).place]

    alone = [place_of(observed(name)) for name in decider.world.members]
    together = [observed(name) for name in decider.world.members]
    assert [place_of(opened) for opened in together] == alone
    assert len({place.server for place in alone}) > 3


@pytest.mark.parametrize("name", ["fleet-serial", "fleet-parallel"])
def test_asking_ahead_moves_the_requests_and_not_the_decisions(name):
    scenario, expected = case(name)
    asked_ahead = []

    def note(now_s, sent):
        if isinstance(sent, OffloadingRequest):
            asked_ahead.append(sent.motion.at_s > now_s)

    testbed = VirtualTestbed(scenario, "scripted", drop=note, ask_ahead_s=0.004).play()
    assert_matches(testbed.result()["tasks"], expected["tasks"])
    assert sum(asked_ahead) > len(asked_ahead) / 3
