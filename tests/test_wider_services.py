"""The services' logic on the virtual clock, where data moves between servers."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp.protocol.checks import BadMessage
from offramp.wire.v1.base_station_pb2 import TaskRecord
from offramp.wire.v1.offloading_pb2 import Download, Execute, Fetch, Free, Transfer
from offramp_rsu.outputs import Outputs
from strategies import wider_scenarios
from support import assert_matches, case, listed, subtask, task
from virtual_clock import VirtualTestbed


def pipeline(*places, **more):
    """Each stage takes a tenth of a second on an RSU."""
    stages = [
        subtask(f"s{at}", 0 if at else 1e5, 6e8, output_bytes=1e5, place=place, after=[f"s{at - 1}"] if at else [])
        for at, place in enumerate(places)
    ]
    keys = {"backhaul": {"reach": 1}, "cloud": {}} | more
    return listed(rsus=[100, 300], svs=[60], tasks=[task("t", "rv-0", *stages, deadline_s=9)], **keys)


def places_of(result):
    return [row["place"] for row in result["tasks"]["t"]["subtasks"].values()]


@given(wider_scenarios(most_svs=0), st.sampled_from(["random", "mec"]), st.integers(0, 99))
def test_a_policy_that_reads_no_load_runs_as_simulated_and_leaves_no_output_behind(scenario, policy, seed):
    scenario |= {"ranking": "listed"}  # Ranks read the loads too.
    testbed = VirtualTestbed(scenario, policy, seed).play()
    simulated = offramp.simulate(scenario, policy, seed=seed, tasks=True)
    assert_matches(testbed.result(), {"fallbacks": 0, "tasks": simulated["tasks"]})
    assert not any(testbed.bare[name].part(Outputs).kept for name in testbed.wired_ids)


@pytest.mark.parametrize("model", ["paper", "3gpp-urban"])
def test_fades_and_shadows_are_the_same_on_every_leg(model):
    scenario = pipeline("rsu-1", "sv-0", "cloud", "local", "cloud", radio={"model": model, "coherence_s": 0.05})
    expected = {"fallbacks": 0, "tasks": offramp.simulate(scenario, "scripted", tasks=True)["tasks"]}
    assert_matches(VirtualTestbed(scenario, "scripted").play().result(), expected)


def test_data_between_wired_servers_is_messages():
    testbed = VirtualTestbed(pipeline("rsu-1", "cloud", "local"), "scripted").play()
    hops = [(one.sender, one.receiver, one.size_bytes) for one in testbed.messages(Transfer) if one.size_bytes]
    assert hops == [("rsu-0", "rsu-1", 1e5), ("rsu-1", "cloud", 1e5), ("cloud", "rsu-0", 1e5)]
    assert {one.receiver for one in testbed.messages(Free)} >= {"rsu-1", "cloud"}


@pytest.mark.parametrize("last", ["rsu-1", "mec", "cloud", "sv-0", "local"])
@pytest.mark.parametrize("how", ["silent", "restarted"])
def test_a_server_that_dies_with_a_tasks_data_costs_time_and_not_the_task(how, last):
    sound = VirtualTestbed(pipeline("rsu-1", "rsu-1", last), "scripted").play().result()["tasks"]["t"]
    dies_s = sound["subtasks"]["s1"]["compute_end_s"] - 0.001  # Its result has left.
    faults = [{"stop": "rsu-1", "at_s": dies_s}] if how == "silent" else []
    testbed = VirtualTestbed(pipeline("rsu-1", "rsu-1", last, faults=faults), "scripted").play(dies_s)
    if how == "restarted":
        testbed.restart("rsu-1")
    result = testbed.play().result()
    assert places_of(result) == ["local"] * 3
    assert result["fallbacks"] >= 3
    assert sound["delay_s"] < result["mean_delay_s"] < sound["delay_s"] + 3 * 0.48 + (2.5 if how == "silent" else 0.1)


def test_a_silent_cloud_is_closed_until_it_is_heard_again():
    tasks = [task(f"t{at}", "rv-0", subtask(cycles=3e9), release_s=2 * at) for at in range(3)]
    scenario = listed(tasks=tasks, cloud={"cpu_hz": 1e11}, faults=[{"stop": "cloud", "at_s": 1, "for_s": 2}])
    result = VirtualTestbed(scenario, "greedy").play().result()
    assert [row["subtasks"]["a"]["place"] for row in result["tasks"].values()] == ["cloud", "mec", "cloud"]
    assert result["fallbacks"] == 0


def test_another_rsus_load_is_known_from_the_last_snapshot():
    busy = task("busy", "rv-1", subtask(cycles=60e9))
    tasks = [busy, *(task(f"t{at}", "rv-0", subtask(cycles=6e8), release_s=at) for at in (0.05, 0.3))]
    scenario = listed(rsus=[{"x_m": 0, "cpu_hz": 2e9}, 900], rvs=[0, 900], tasks=tasks, backhaul={"reach": 1})
    rows = VirtualTestbed(scenario | {"execution": "concurrent"}, "greedy").play().result()["tasks"]
    assert [rows[name]["subtasks"]["a"]["place"] for name in ("t0.05", "t0.3")] == ["rsu-1", "mec"]


@given(wider_scenarios(), st.randoms(use_true_random=True), st.sampled_from(["random", "greedy", "coop"]))
def test_every_task_finishes_exactly_once_whatever_is_lost_or_restarted(scenario, random, policy):
    def drop(_, sent):
        return not isinstance(sent, TaskRecord) and random.random() < 0.08

    faults = [{"stop": "rsu-0", "at_s": random.uniform(0, 1), "for_s": 1}]
    testbed = VirtualTestbed(scenario | {"faults": faults}, policy, drop=drop, ask_ahead_s=0.005)
    for until_s in (0.3, 0.8, 1.5):
        testbed.play(until_s).restart(random.choice(testbed.wired_ids))
    result = testbed.play().result()
    assert result["finished"] == len(testbed.messages(TaskRecord)) == len(scenario["tasks"])
    assert math.isfinite(result["mean_cost"])


@pytest.mark.parametrize(
    "message",
    [
        Fetch(sender="rv-0", receiver="cloud", destination="nowhere"),
        Fetch(sender="rv-0", receiver="rsu-1", destination="cloud", size_bytes=1e15),
        Download(sender="rv-0", receiver="rsu-0", far_inputs=0),
        Download(sender="rv-0", receiver="cloud", far_inputs=1),
        Transfer(sender="rsu-0", receiver="cloud", vehicle="rv-0", arrives_s=math.nan),
        Execute(sender="rv-0", receiver="cloud", full_rate_bps=1, expires_s=9),
        Execute(sender="rv-0", receiver="rsu-0", full_rate_bps=1, expires_s=9, relay_to="sv-0"),
        Execute(sender="rv-0", receiver="rsu-0", full_rate_bps=1, expires_s=9, priority=math.nan),
    ],
)
def test_a_bad_message_is_rejected_and_changes_nothing(message):
    scenario, expected = case("every-place")
    testbed = VirtualTestbed(scenario, "scripted").play(-0.001)
    with pytest.raises(BadMessage):
        testbed.send([message])
    assert_matches(testbed.play().result()["tasks"], expected["tasks"])
