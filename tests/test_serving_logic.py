"""What a serving vehicle and its servers do, on the virtual clock."""

import dataclasses
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from offramp.errors import InputError
from offramp.model.plain_policies import PLAIN_POLICIES
from offramp.policies import load_policy
from offramp.protocol.checks import BadMessage
from offramp.runtime.stage_queue import TRIAL_SHARE, Run, StageQueue
from offramp.runtime.stage_times import StageKey
from offramp.serving.link import Link, Transfer
from offramp.serving.records import CANCELLED
from offramp.serving.specs import TensorSpec
from offramp.serving.tensors import DTYPES, tensor_of
from offramp.wire.v1.serving_pb2 import Head, LinkFrame
from offramp_rsu.serving.session import Session
from offramp_vehicle.serving.placed_walk import PlacedWalk
from offramp_vehicle.serving.placing_tables import NOMINAL_HZ, Costs
from offramp_vehicle.serving.race import Race
from offramp_vehicle.serving.requests import MAX_OPEN_REQUESTS, Unanswered
from offramp_vehicle.serving.server_link import PROBE_SHARE, ServerLink
from serving_fault_search import failures
from test_env_actions import SHARES, greedy_file
from virtual_serving import POISON, VirtualClock, VirtualServing, model, right_answer

CHAIN = [-1], [0], [1]


def with_server(policy="greedy", server=None, **vehicle):
    serving = VirtualServing(policy, **vehicle)
    serving.add_server(**server or {})
    return serving.run(1.01)


def results(frames):
    return [frame.result for frame in frames]


def test_a_policy_sees_what_was_measured():
    seen = []
    serving = VirtualServing(lambda decision: seen.append(decision) or "near", stage_s=0.1)
    serving.add_server("near", stage_s=0.02, rate_bps=4e6, round_trip_s=0.02)
    serving.add_server("far", stage_s=0.01, rate_bps=4e6, round_trip_s=0.1, cores=2)
    frames = serving.run(1.01).film(2, deadline_s=0.5, priority=2)

    local, near, far = seen[-1].places
    assert (local.name, near.name, near.server, far.name) == ("local", "mec", "near", "far")
    assert seen[-1].subtask.cycles == pytest.approx(0.1 * NOMINAL_HZ)
    assert (seen[-1].task.deadline_s, seen[-1].task.priority) == (pytest.approx(0.5), 0.5)
    assert local.expected_delay_s == pytest.approx(0.1)
    assert near.rate_bps == pytest.approx(4e6, rel=0.1)
    assert near.expected_delay_s == pytest.approx(frames[-2].took_s, rel=0.05)
    assert far.expected_delay_s == pytest.approx(0.032 + 0.01 + 0.1, rel=0.05)
    assert far.cores == 2


def test_a_policy_sees_a_servers_real_queue_and_its_own_uploads():
    backlogs_s = []
    serving = with_server(
        lambda decision: backlogs_s.append(decision.places[1].backlog_s) or "mec", {"stage_s": 0.2, "rate_bps": 1e9}
    )
    for _ in range(3):
        serving.send()
    serving.run(0.11).send()
    assert backlogs_s == pytest.approx([0, 0.2, 0.4, 0.5], abs=0.02)


@pytest.mark.parametrize("policy", [*sorted(set(PLAIN_POLICIES) - {"scripted"}), "coop", "dcom"])
@pytest.mark.parametrize("deadline_s", [None, 2])
def test_every_policy_decides_alike_compiled_or_not(policy, deadline_s, caplog):
    def play(is_compiled):
        serving = with_server(policy, spec=model(*CHAIN), stage_s=0.03, is_compiled=is_compiled)
        serving.add_server("other", stage_s=0.01)
        frames = serving.run(1).film(0.5, deadline_s=deadline_s)
        serving.run(3)
        assert [frame.answer.outputs["y"].tolist() for frame in frames] == [
            right_answer(serving.spec, frame.mark) for frame in frames
        ]
        return results(frames)

    assert play(True) == play(False)
    assert not caplog.records


def test_a_policy_that_could_set_actions_picks_only_the_place(tmp_path, caplog):
    def best(decision):
        assert (decision.actions, decision.can_split) == ((), False)
        return min(map(decision.best_action, decision.places), key=lambda one: decision.expect(one).expected_cost)

    policies = "greedy", best, greedy_file(tmp_path, **SHARES)
    places = [results(with_server(policy).film(0.5, deadline_s=None)) for policy in policies]
    assert places[0] == places[1] == places[2]
    assert set(places[0]) != {"local"}
    assert not caplog.records


def test_a_failing_policy_leaves_the_request_on_the_vehicle_and_is_logged(caplog):
    serving = with_server(lambda decision: 1 / 0)
    assert results(serving.film(0.3, rate_hz=5, deadline_s=None)) == ["local", "local"]
    assert "ZeroDivisionError" in caplog.text


def test_energy_counts_once_the_watts_are_given():
    slow_server = {"stage_s": 0.15}
    assert results(with_server(server=slow_server).film(0.2, 5, None)) == ["local"]
    assert results(with_server(server=slow_server, costs=Costs(0.5, 10, 1)).film(0.2, 5, None)) == ["rsu"]


def test_outputs_stay_on_their_server_and_go_to_another_by_the_vehicle():
    script = iter(["a", "a", "b", "local"])
    serving = VirtualServing(lambda _: next(script), spec=model([-1], [0], [1], [2], cut_bytes=80_000))
    for name in "ab":
        serving.add_server(name)
    sent = serving.run(1).send()
    serving.run(2)
    assert sent.result == "a,a,b,local"
    assert [stage.sent_bytes for stage in serving.records[0].stages] == [16_000, 0, 80_000, 0]
    assert [host.server.held_bytes for host in serving.hosts.values()] == [0, 0]


def test_a_server_with_another_model_is_not_used():
    serving = with_server("mec", {"spec": model(fingerprint="other weights")})
    assert results(serving.film(0.2, 5)) == ["local"]


def test_mec_is_the_nearest_server():
    serving = VirtualServing("mec")
    serving.add_server("west", position=(8.0, 50.0))
    serving.add_server("east", position=(8.1, 50.0))
    serving.run(1)
    assert results([*serving.film(0.1, lon=8.09, lat=50), *serving.film(0.1, lon=8.01, lat=50)]) == ["east", "west"]


def test_the_deadline_ends_the_call_and_its_work():
    serving = with_server("mec", rescues=False)
    computer = serving.hosts["rsu"].computer
    computer.stage_s = 10
    sent = serving.send(0.3)
    serving.run(0.4)
    assert (sent.result, sent.took_s) == ("deadline", pytest.approx(0.3))
    assert computer.runs[-1][-1] == pytest.approx(sent.ended_s + 0.01, abs=0.002)


def test_a_caller_that_cancels_frees_the_core():
    serving = VirtualServing(stage_s=10)
    first, second = serving.send(), serving.send()
    serving.run(1)
    first.race.give_up(Unanswered(CANCELLED, "gone"))
    serving.run(10.1)
    assert results([first, second]) == ["cancelled", "local"]


@pytest.mark.parametrize("policy", ["local", "mec"])
def test_priority_goes_first_and_then_the_earliest_deadline(policy):
    serving = with_server(policy, {"stage_s": 0.1}, rescues=False)
    serving.send()
    serving.run(0.05)
    frames = [serving.send(), serving.send(9), serving.send(5), serving.send(priority=2), serving.send(priority=1)]
    serving.run(1)
    assert sorted(frames, key=lambda frame: frame.ended_s) == frames[::-1]


@pytest.mark.parametrize("policy", ["local", "mec"])
def test_a_stream_replaces_only_what_still_waits(policy):
    serving = with_server(policy, {"stage_s": 0.3}, stage_s=0.3)
    other = serving.film(0.05, 20, None)
    frames = serving.film(0.5, 10, None, stream="front")
    serving.run(2)
    place = "rsu" if policy == "mec" else "local"
    assert results([*other, *frames]) == [place, "replaced", "replaced", place, "replaced", place]


@pytest.mark.parametrize("policy", ["local", "mec"])
def test_at_three_times_the_capacity_the_core_does_only_work_that_is_in_time(policy):
    serving = with_server(policy, {"stage_s": 0.1}, rescues=False)
    frames = serving.film(10, rate_hz=30)
    serving.run(1)
    assert sum(bool(frame.answer) for frame in frames) >= 98


def test_a_request_beyond_the_queue_is_refused_at_once():
    serving = VirtualServing(stage_s=0.001)
    frames = [serving.send(size_bytes=8) for _ in range(MAX_OPEN_REQUESTS + 1)]
    assert results(frames[-2:]) == ["open", "rejected"]
    serving.run(1)
    assert Counter(record.outcome for record in serving.records) == {"answered": MAX_OPEN_REQUESTS, "rejected": 1}


def test_an_input_that_the_model_fails_on_fails_alone():
    serving = with_server("mec")
    frames = [serving.send(mark=POISON), serving.send()]
    serving.run(1)
    assert results(frames) == ["invalid", "rsu"]


def test_a_rescue_starts_at_the_last_moment_and_cancels_the_server():
    serving = with_server("mec")
    serving.hosts["rsu"].computer.stage_s = 10
    sent = serving.send(1.0)
    serving.run(1.1)
    assert sent.result == "local"
    assert 0.9 < sent.took_s < 0.96
    assert serving.records[0].rescued
    assert not serving.hosts["rsu"].server.jobs


def test_an_answer_that_comes_first_cancels_the_rescue():
    serving = with_server("mec", {"stage_s": 0.17})
    sent = serving.send(0.3)
    serving.run(0.22)
    assert sent.result == "rsu"
    assert serving.records[0].rescued
    assert not serving.computer.queue.jobs


def test_a_rescue_goes_ahead_of_local_work_that_would_make_it_late():
    script = iter(["mec", "local"])
    serving = with_server(lambda _: next(script))
    serving.hosts["rsu"].computer.stage_s = 10
    away = serving.send(0.3)
    local = serving.run(0.15).send(0.3)
    serving.run(1)
    assert results([away, local]) == ["local", "local"]


@pytest.mark.parametrize("rescues", [True, False])
@pytest.mark.parametrize("fault", ["kill", "freeze", "cut"])
def test_with_no_deadline_a_lost_server_costs_a_moment_and_is_used_again_once_back(fault, rescues):
    serving = with_server("mec", rescues=rescues)
    host, uplink = serving.hosts["rsu"], serving.uplinks["rsu"]
    sent = serving.send()
    serving.run(0.005)
    {"kill": host.kill, "freeze": lambda: host.freeze(5), "cut": lambda: setattr(uplink, "rate_bps", 0)}[fault]()
    serving.run(5)
    assert sent.result == "local"
    assert sent.took_s < 0.5
    uplink.rate_bps = 10e6
    if fault == "kill":
        host.restart()
    assert results(serving.run(1).film(0.1)) == ["rsu"]


def test_a_server_that_loses_a_model_gives_its_requests_back():
    serving = with_server("mec")
    serving.hosts["rsu"].computer.stage_s = 100
    sent = serving.send()
    serving.run(1).hosts["rsu"].server.set_model("m", None)
    serving.run(0.2)
    assert sent.result == "local"


def test_a_remote_only_request_waits_for_its_server_but_not_for_ever():
    serving = with_server(stage_s=None)
    serving.hosts["rsu"].kill()
    first = serving.send()
    serving.run(1.5)
    second = serving.send()
    serving.run(1).hosts["rsu"].restart()
    serving.run(1)
    assert results([first, second]) == ["unavailable", "rsu"]


def test_the_fallback_answers_only_what_the_full_model_cannot():
    def play(**fallback):
        serving = VirtualServing(stage_s=0.15, **fallback)
        frames = serving.film(30)
        serving.run(1)
        return Counter(results(frames))

    without, with_it = play(), play(fallback_s=0.02)
    assert without["deadline"] == pytest.approx(100, abs=2)
    assert with_it.keys() == {"local", "fallback"}
    assert with_it["local"] >= without["local"] - 1


def fading(time_s):
    return 30e3 if 3 < time_s % 6 < 4.5 else 5e6


def test_on_a_fading_link_it_is_late_half_as_often_as_either_place_alone():
    def late(policy, stage_s):
        frames = (serving := with_server(policy, {"rate_bps": fading}, stage_s=stage_s)).film(30)
        serving.run(1)
        return results(frames).count("deadline")

    assert late("greedy", 0.15) <= min(late("local", 0.15), late("mec", None)) / 2


def test_a_fade_leaves_no_backlog():
    serving = with_server("mec", {"rate_bps": 5e6}, stage_s=None)
    uplink = serving.uplinks["rsu"]
    serving.film(1, size_bytes=48_000)
    uplink.rate_bps = 200e3
    serving.film(5, size_bytes=48_000)
    uplink.rate_bps = 5e6
    frames = serving.film(1, size_bytes=48_000)
    assert uplink.most_queued_bytes < 48_000
    assert results(frames[2:-1]) == ["rsu"] * 7


def test_a_round_trip_that_was_measured_in_an_outage_is_forgotten():
    serving = VirtualServing("mec", stage_s=None)
    serving.add_server(rate_bps=lambda time_s: 0 if time_s < 0.9 else 10e6)
    assert results(serving.run(0.95).film(1)[2:]) == ["rsu"] * 8


@pytest.mark.parametrize("round_trip_s", [0.02, 0.06])
def test_an_unused_link_is_probed_within_its_share_and_used_once_it_has_recovered(round_trip_s):
    serving = with_server(server={"rate_bps": 400e3, "round_trip_s": round_trip_s, "stage_s": 0.005}, stage_s=0.09)
    link = serving.vehicle.links["rsu"]
    first_bytes = link.probe_bytes
    assert set(results(serving.run(2).film(20, deadline_s=1))) == {"local"}
    assert 0 < link.probe_bytes - first_bytes <= PROBE_SHARE * 200 * 16_000 + 32_000
    serving.uplinks["rsu"].rate_bps = 20e6
    assert results(serving.film(2, deadline_s=1))[10:] == ["rsu"] * 10


def test_a_place_that_was_slow_is_used_again_once_it_has_recovered():
    serving = with_server(stage_s=0.09)
    computer = serving.hosts["rsu"].computer
    computer.stage_s = 0.2
    assert results(serving.film(3, deadline_s=1))[10:] == ["local"] * 20
    computer.stage_s = 0.02
    assert results(serving.film(9, deadline_s=1))[-10:] == ["rsu"] * 10


def test_a_server_that_was_frozen_in_a_run_is_used_again_at_once():
    serving = with_server(server={"stage_s": 0.05}, stage_s=0.3)
    serving.film(2, 1, None)
    serving.send()
    serving.run(0.04).hosts["rsu"].freeze(0.9)
    assert results(serving.run(1.5).film(3, 1, None)) == ["rsu"] * 3


def test_a_downlink_that_has_recovered_is_used_again():
    spec = model()
    spec.sample_bytes["y"] = 48_000
    serving = with_server(spec=spec, stage_s=0.15)
    serving.downlinks["rsu"].rate_bps = 1e6
    assert "local" in results(serving.film(3, 2, 2))
    serving.downlinks["rsu"].rate_bps = 50e6
    assert results(serving.film(6, 2, 2))[-4:] == ["rsu"] * 4


def test_a_round_trip_that_has_risen_is_learnt():
    serving = with_server(stage_s=0.09)
    serving.uplinks["rsu"].delay_s = serving.downlinks["rsu"].delay_s = 0.1
    assert results(serving.film(3, 4, 1))[-4:] == ["local"] * 4
    assert serving.vehicle.links["rsu"].round_trip_s == pytest.approx(0.2, rel=0.05)


def test_trials_that_real_work_stops_keep_within_their_share():
    serving = VirtualServing(spec=model(*CHAIN))
    queue = serving.computer.queue
    slow, quick = (StageKey("m", stage, 1) for stage in ("s0", "s1"))
    queue.keep_sample(slow, {"x": np.ones(1)})
    for _ in range(200):
        queue.refresh_times()
        serving.run(0.05)
        queue.submit(run := Run(quick, {}), lambda _: None)
        queue.cancel(run)
    assert 0 < sum(end_s - start_s for start_s, _, end_s in serving.computer.runs) <= 10 * TRIAL_SHARE + 0.05


def test_an_urgent_request_is_rescued_past_a_long_queue():
    serving = with_server(lambda decision: "mec" if decision.task.priority else "local")
    serving.hosts["rsu"].computer.stage_s = 10
    for _ in range(12):
        serving.send()
    urgent = serving.send(0.3, priority=1)
    serving.run(1)
    assert urgent.result == "local"


@pytest.mark.parametrize("rate_bps", [80e3, lambda time_s: 0 if time_s % 2 > 1.6 else 500e3], ids=["slow", "stalling"])
def test_a_long_remote_only_upload_gets_through(rate_bps):
    serving = with_server(server={"rate_bps": rate_bps}, stage_s=None)
    sent = serving.send(size_bytes=160_000)
    serving.run(30)
    assert sent.result == "rsu"


def test_a_fallback_that_does_not_fit_a_remote_model_is_given_up(caplog):
    other = dataclasses.replace(model(), outputs=(TensorSpec("y", "INT8", (1,)),))
    serving = VirtualServing(stage_s=None, fallback_s=0.01)
    before = serving.send(10)
    serving.add_server(spec=other)
    serving.run(1).hosts["rsu"].kill()
    after = serving.send(0.3)
    serving.run(1)
    assert results([before, after]) == ["fallback", "deadline"]
    assert "must have its outputs" in caplog.text


def test_work_leaves_a_server_that_others_overload():
    serving = VirtualServing(stage_s=0.15)
    busy = serving.add_server("a", stage_s=0.02)
    serving.add_server("b", stage_s=0.03)
    assert set(results(serving.run(1).film(1))) == {"a"}
    other = VirtualServing("mec", stage_s=None, clock=serving.clock)
    other.add_server("a", rate_bps=1e9, host=busy)
    serving.run(0.5)
    for at in range(300):
        serving.clock.call_at(serving.clock.now_s() + at / 100, lambda: other.send(0.3))
    assert results(serving.film(3))[4:] == ["b"] * 26


def test_a_policy_can_be_replaced():
    serving = with_server("local")
    frames = serving.film(0.2, 5)
    serving.vehicle.use_policy(load_policy("mec"))
    assert results(frames + serving.film(0.2, 5)) == ["local", "rsu"]


shapes = arrays.array_shapes(min_dims=0, min_side=0, max_side=30)
numeric = arrays.arrays(st.sampled_from([dtype for dtype in DTYPES.values() if not dtype.hasobject]), shapes)
strings = arrays.arrays(object, arrays.array_shapes(min_dims=0, min_side=0, max_side=3), elements=st.binary())


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.dictionaries(st.text(max_size=3), numeric | strings, max_size=3))
def test_any_tensors_cross_a_link_unchanged(tensors):
    clock = VirtualClock()
    sender, receiver = (Link(clock, lambda: None, lambda *_: True) for _ in range(2))
    transfer = Transfer(1, Head())
    transfer.add(tensors)
    sender.send(transfer)
    arrivals = []
    while (frame := sender.next_frame()) is not None:
        arrivals += receiver.receive(frame)
        list(sender.receive(receiver.next_frame() or LinkFrame()))
    (arrival,) = arrivals
    assert arrival.left_s == math.inf
    assert arrival.tensors.keys() == tensors.keys()
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(arrival.tensors[name], tensor, strict=True)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from([*DTYPES, "BF16"]), st.lists(st.integers(-1, 3) | st.just(2**62), max_size=3), st.binary())
def test_any_raw_contents_are_a_tensor_or_refused(datatype, shape, raw):
    try:
        tensor = tensor_of("x", datatype, shape, raw)
    except InputError as error:
        assert "`x`" in str(error)
    else:
        assert list(tensor.shape) == shape


def test_a_piece_that_is_longer_than_its_head_says_ends_the_session():
    frame = LinkFrame(pieces=[{"number": 1, "head": {"tensors": [{"size_bytes": 1}]}, "data": b"12"}])
    with pytest.raises(BadMessage, match="do not add up"):
        list(Link(VirtualClock(), lambda: None, lambda *_: True).receive(frame))


def test_no_seed_breaks_an_invariant():
    assert not list(failures(range(150)))


@pytest.mark.parametrize(
    ("owner", "name", "symptom"),
    [
        (ServerLink, "free", "keeps tensors for ever"),
        (Session, "close", "for ever"),
        (Race, "_miss_deadline", "hangs"),
        (PlacedWalk, "go_back", "hangs"),
        (StageQueue, "cancel", "cancelled has no end"),
    ],
)
def test_the_search_finds_a_step_that_is_left_out(monkeypatch, owner, name, symptom):
    monkeypatch.setattr(owner, name, lambda *_: None)
    assert any(symptom in failure for failure in failures(range(150)))
