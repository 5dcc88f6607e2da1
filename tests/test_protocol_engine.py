"""The protocol engine as users call it, and what the network does to the services."""

import json
import math

import pandas as pd
import pytest

import offramp
from drawn import assert_charts, assert_shows_its_summary
from offramp.protocol.checks import BadMessage
from offramp.wire.v1.base_station_pb2 import TaskRecord
from offramp.wire.v1.offloading_pb2 import Accepted, Execute, OffloadingRequest, Outlook, Refused, Result
from recovery import journal
from support import FEW_PROCESSES, assert_matches, case, listed, run, run_json, saved, subtask, task, trace_offset_s
from virtual_clock import VirtualTestbed

SMALL = {"slots": 2, "request_vehicles": {"count": 6}}
OUTAGE = [{"stop": "rsu-1", "at_s": 0.01, "for_s": 3}]


def chain(place, length=4, **keys):
    stages = [subtask(f"s{at}", place=place, after=[f"s{at - 1}"] if at else []) for at in range(length)]
    tasks = [task("t", "rv-0", *stages, release_s=0.3, deadline_s=99)]
    return listed([100, 300], svs=[60], tasks=tasks, cloud={}, backhaul={"reach": 1}, **keys)


def radio(delay_s, **more):
    return {"network": {"radio": {"delay_s": delay_s}, **more}}


def test_with_no_network_it_matches_the_model_and_has_a_live_runs_counts():
    scenario, expected = case("every-place")
    counts = {"engine": "protocol", "released": 1, "finished": 1, "lost": 0, "fallbacks": 0, "refusals": 0}
    assert_matches(offramp.simulate(scenario, "scripted", engine="protocol", tasks=True), expected | counts)


def test_the_default_engine_leaves_nothing_out_and_the_model_says_what_it_does(tmp_path):
    assert offramp.simulate(SMALL, "mec")["engine"] == "model"
    scenario = SMALL | {"faults": OUTAGE}
    played, model = (offramp.simulate(scenario, "mec", engine=engine) for engine in (None, "model"))
    assert (played["engine"], played["faults_ignored"], model["faults_ignored"]) == ("protocol", 0, 1)
    assert played["fallbacks"] > 0
    assert played["mean_cost"] > model["mean_cost"] == offramp.simulate(SMALL, "mec")["mean_cost"]
    result = run("simulate", saved(scenario | radio(0.01), tmp_path), "--engine=model", "--policy=mec")
    assert "leaves out the scenario's `faults`" in result.stderr
    with pytest.warns(UserWarning, match="leaves out `faults`"):
        offramp.env.gym_env(scenario)
    with pytest.raises(offramp.InputError, match="model or protocol"):
        offramp.simulate(engine="live")


def test_one_seed_gives_one_result():
    scenario = SMALL | {
        "network": {"radio": {"delay_s": {"exponential": 0.02}, "loss": 0.05}, "wired": {"delay_s": [0, 0.01]}}
    }
    first, again, other = (offramp.simulate(scenario, "coop", seed=seed, tasks=True) for seed in (1, 1, 2))
    assert first == again != other


def test_hindsight_stays_on_the_model_and_is_labelled_so():
    result = offramp.compare(SMALL | radio(0.02), "hindsight", 2, replays=5)
    assert [result["policies"][name]["engine"] for name in ("hindsight", "greedy")] == ["model", "protocol"]
    assert any("hindsight runs on the model engine" in one["message"] for one in result["findings"])


def test_sweep_gantt_and_the_replay_take_it(tmp_path):
    scenario, options = saved(SMALL, tmp_path), ["--policy=greedy", "--episodes=1"]
    run_json(
        "sweep",
        scenario,
        "--vary=network.radio.delay_s=0,0.02",
        *options,
        "--seeds=1",
        "--workers=1",
        "--out",
        tmp_path / "sweep",
    )
    rows = pd.read_csv(tmp_path / "sweep/sweep.csv")
    assert (list(rows.engine), rows.mean_cost.is_monotonic_increasing) == (["protocol"] * 2, True)
    slow = ["--policy=mec", "--set=network.radio.delay_s=0.02", "--engine=protocol"]
    run("gantt", scenario, *slow, "--task=t0-rv-0", "--out", tmp_path / "chart.svg")
    assert_charts(tmp_path / "chart.svg", offramp.simulate(SMALL | radio(0.02), "mec", tasks=True)["tasks"]["t0-rv-0"])
    summary = offramp.simulate(SMALL | radio(0.02) | {"faults": OUTAGE}, "greedy", out=tmp_path / "run")
    assert run("report", tmp_path / "run").returncode == 0
    assert_shows_its_summary(tmp_path / "run/time.png")
    page = (tmp_path / "run/report.html").read_text()
    assert page.count('"round_trips_ms":[') == summary["finished"]
    assert '{"service":"rsu-1","up":false,"at_s":0.01}' in page


@pytest.mark.parametrize("place", ["mec", "rsu-1", "cloud", "sv-0"])
@pytest.mark.parametrize("delay_s", [0.01, 0.1, 1.5])
@pytest.mark.parametrize(("ask_first", "trips"), [(False, 1), (True, 2)])
def test_a_subtask_pays_its_round_trips_and_a_slow_link_is_no_dead_server(place, delay_s, ask_first, trips):
    ideal = offramp.simulate(chain(place), "scripted")
    slow = offramp.simulate(chain(place, **radio(delay_s, ask_first=ask_first)), "scripted")
    assert (slow["fallbacks"], slow["places"]) == (0, ideal["places"])
    assert slow["mean_delay_s"] - ideal["mean_delay_s"] == pytest.approx(4 * trips * 2 * delay_s)


def test_a_wired_delay_comes_on_top_of_the_wire():
    ideal, slow = (
        offramp.simulate(chain("cloud", **keys), "scripted")
        for keys in ({}, {"network": {"wired": {"delay_s": 0.004}}})
    )
    assert slow["mean_delay_s"] - ideal["mean_delay_s"] == pytest.approx(4 * 2 * 0.004)


def test_no_task_is_asked_about_before_its_release_and_a_link_keeps_its_order():
    testbed = VirtualTestbed(chain("mec", 8, **radio([0, 0.3], ask_first=True)), "scripted", ask_ahead_s=0.02)
    rsu, taken = testbed.bare["rsu-0"], []
    receive, rsu.receive = rsu.receive, lambda now_s, message: taken.append((now_s, message)) or receive(now_s, message)
    testbed.play()
    assert min(one.passage.sent_s for one in testbed.messages(OffloadingRequest) if one.task) == 0.3
    from_rv = [(now_s, one) for now_s, one in taken if isinstance(one, OffloadingRequest | Execute)]
    assert [one.number for _, one in from_rv] == sorted(one.number for _, one in from_rv)
    assert all(now_s == pytest.approx(one.passage.sent_s + one.passage.delay_s) for now_s, one in from_rv)


def test_an_offloaded_place_is_expected_to_take_a_round_trip_longer():
    def expected_s(**keys):
        seen = []
        offramp.simulate(chain("local", 1, **keys), lambda decision: seen.extend(decision.places) or "local")
        return [place.expected_delay_s for place in seen]

    added_s = [slow - ideal for slow, ideal in zip(expected_s(**radio(0.05)), expected_s(), strict=True)]
    assert added_s == pytest.approx([0, 0.1, 0.1, 0.1, 0.1])


@pytest.mark.parametrize("policy", ["greedy", "coop"])
@pytest.mark.parametrize("delay_s", [0.6, 30])
def test_however_bad_the_link_it_costs_no_more_than_local(policy, delay_s):
    assert offramp.simulate(SMALL | radio(delay_s), policy)["mean_cost"] == pytest.approx(
        offramp.simulate(SMALL, "local")["mean_cost"]
    )


def test_offloading_stops_in_an_outage_and_resumes_within_a_second(tmp_path):
    """As in measured traces, what is sent in the outage, from 10 s to 15 s of each 20, is answered at its end."""
    rows = (f"{at / 20},{20 + 1000 * (15 - at / 20) * (10 <= at / 20 < 15)}" for at in range(401))
    (tmp_path / "link.csv").write_text("\n".join(["time_s,rtt_ms", *rows]))
    tasks = [task(f"t{at}", "rv-0", subtask(cycles=2e8), release_s=at / 4) for at in range(160)]
    testbed = VirtualTestbed(listed(tasks=tasks, network={"radio": {"trace": str(tmp_path / "link.csv")}}), "greedy")
    result, offset_s = testbed.play().result(), trace_offset_s(testbed.shard_world("rv").network, "rv-0")
    rows = [one["subtasks"]["a"] for one in result["tasks"].values()]
    places = [((row["decided_s"] + offset_s) % 20, row["place"]) for row in rows]
    assert {place for at_s, place in places if 11 < at_s < 14.5} == {"local"}
    assert {place for at_s, place in places if not 9.5 < at_s < 16} == {"mec"}
    assert (result["finished"], 0 < result["fallbacks"] <= 4) == (160, True)


def test_a_script_falls_back_where_a_fault_has_closed_its_sv():
    summary = offramp.simulate(chain("sv-0", faults=[{"stop": "sv-0", "at_s": 0}]), "scripted")
    assert (summary["places"]["local"], summary["fallbacks"]) == (1, 4)


def test_an_episode_whose_link_fades_for_ever_is_called_endless():
    scenario = listed(rvs=[{"x_m": 1e6}])
    with pytest.raises(offramp.InputError, match="never ends"):
        offramp.simulate(scenario, "mec", engine="protocol")


@pytest.mark.parametrize(
    "answer",
    [
        Accepted(next_word_s=math.inf),
        Result(back_s=math.nan),
        Refused(reason=99),
        Refused(status={"sender": "nobody"}),
        Outlook(sender="rsu-0", service_vehicles=[{"sender": "nobody"}]),
    ],
)
def test_an_rv_rejects_a_bad_answer(answer):
    testbed, answer.receiver = VirtualTestbed(listed(), "mec"), "rv-0"
    with pytest.raises(BadMessage):
        testbed.send([answer])
    assert len(testbed.play().messages(TaskRecord)) == 1


def test_a_live_run_over_a_slow_link_blames_the_link(tmp_path):
    scenario = saved(chain("mec", **radio(0.1, ask_first=True)), tmp_path)
    summary = run_json("up", scenario, "--policy=scripted", *FEW_PROCESSES, "--out", tmp_path / "run")
    twin, ideal = summary["simulated"], summary["ideal"]
    assert (twin["engine"], summary["fallbacks"], summary["places"]) == ("protocol", 0, ideal["places"])
    assert twin["mean_delay_s"] - ideal["mean_delay_s"] == pytest.approx(1.6)
    assert summary["mean_delay_s"] >= twin["mean_delay_s"] - 0.02  # Timers may ring a millisecond early.
    assert summary["decision_latency_ms"]["p50"] < 200
    assert json.loads((tmp_path / "run/summary.json").read_text())["network_gap"] > 5


def test_a_replay_has_a_member_down_until_the_last_of_overlapping_faults_ends(tmp_path):
    faults = [{"stop": "rsu-1", "at_s": at_s, "for_s": for_s} for at_s, for_s in ((4, 1), (1, 2), (2, 2))]
    offramp.simulate(chain("local", faults=faults), "scripted", out=tmp_path / "run")
    told = [
        (one.get("at_s", 0), one.get("up", False))
        for one in journal(tmp_path / "run", "health")
        if one["service"] == "rsu-1"
    ]
    assert told == [(0, True), (1, False), (5, True)]
