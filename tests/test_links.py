"""From the scenario's `network`, and from measured round trips, to each message's delay."""

import gzip
import json
import shutil
import statistics
import subprocess
import sys

import pytest

from drawn import words_in
from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.errors import InputError
from offramp.input_files import input_files, stored_keys
from offramp.inputs.links import table as link_table
from offramp.protocol.briefing import ShardWorld, brief
from offramp.scenario import load_scenario
from offramp_testbed.analysis.inspection import Inspection
from support import listed, run, run_json, saved, trace_offset_s

PLAIN = "time_s,rtt_ms\n0,20\n0.5,40.5\n1,30\n"
PING = """PING host(host (2001:db8::1)) 56 data bytes
[1700000000.020000] 64 bytes from host (2001:db8::1): icmp_seq=1 ttl=57 time=20.0 ms
[1700000001.040000] 64 bytes from host (2001:db8::1): icmp_seq=2 ttl=57 time=40.0 ms
[1700000001.050000] 64 bytes from host (2001:db8::1): icmp_seq=2 ttl=57 time=50.0 ms (DUP!)
[1700000003.000000] no answer yet for icmp_seq=3
[1700000003.500000] From 2001:db8::2 icmp_seq=4 Destination unreachable: No route
[1700000005.000000] no answer yet for icmp_seq=5
[1700000005.030000] 64 bytes from host (2001:db8::1): icmp_seq=6 ttl=57 time=30.0 ms
[1700000005.200000] 64 bytes from host (2001:db8::1): icmp_seq=5 ttl=57 time=1200 ms
[1700000007.000000] no answer yet for icmp_seq=7

--- host ping statistics ---
8 packets transmitted, 4 received, +1 duplicates, +1 errors, 50% packet loss, time 7000ms
rtt min/avg/max/mdev = 20.000/322.500/1200.000/506.000 ms, pipe 2
"""


def network_of(keys, seed=0, episode=0, kind="rv", shards=1):
    world = World(load_scenario(listed(rsus=(100, 300), rvs=(50, 60), svs=(70,), network=keys)), seed)
    briefing = brief(world, episode, episode_at(world.draw([episode]), 0), kind, 0, shards)
    briefing.time_scale = 1
    return ShardWorld(briefing).network


def delays_s(network, sender="rv-0", receiver="rsu-0", count=2000):
    return [network.one_way_s(sender, receiver, 0.0) for _ in range(count)]


@pytest.fixture
def written(tmp_path):
    def write(text, name="link.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def trace_of(path, **keys):
    return load_scenario({"network": {"radio": {"trace": path, **keys}}}).link_traces["radio"]


def along_trace_s(path, times_s):
    network = network_of({"radio": {"trace": path}})
    return [network.one_way_s("rv-0", "rsu-0", time_s - trace_offset_s(network, "rv-0")) for time_s in times_s]


def test_there_is_a_network_only_where_the_key_is():
    assert network_of("none") is None
    assert load_scenario().usual_round_trip_s == 0
    for keys in ({}, None, {"radio": None}):
        assert delays_s(network_of(keys), count=1) == [0]
    assert not network_of({}).ask_first
    assert network_of({"ask_first": "yes"}).ask_first


def test_a_link_with_a_vehicle_is_radio():
    network = network_of({"radio": {"delay_s": 0.01}, "wired": {"delay_s": 0.002}})
    for pair in (("rv-0", "rsu-0"), ("bs", "sv-0"), ("sv-0", "rv-1"), ("cloud", "rv-0")):
        assert network.one_way_s(*pair, 0) == 0.01
    for pair in (("rsu-0", "rsu-1"), ("bs", "rsu-0"), ("rsu-1", "cloud")):
        assert network.one_way_s(*pair, 0) == 0.002


@pytest.mark.parametrize(
    "distribution", [[0, 0.02], {"exponential": 0.01}, {"lognormal": [0.01, 0.005]}, {"one_of": [0, 0.02]}]
)
def test_a_delay_is_drawn_for_each_message(distribution):
    drawn_s = delays_s(network_of({"radio": {"delay_s": distribution}}))
    assert statistics.fmean(drawn_s) == pytest.approx(0.01, rel=0.08)
    assert statistics.stdev(drawn_s) > 0.004


def test_a_loss_adds_one_retry():
    keys = {"radio": {"delay_s": 0.25, "loss": 0.1, "retry_s": 0.5}, "wired": {"delay_s": [0, 0.02]}}
    drawn_s = delays_s(network_of(keys))
    assert set(drawn_s) == {0.25, 0.75}
    assert drawn_s.count(0.75) == pytest.approx(200, abs=40)
    assert load_scenario({"network": keys}).usual_round_trip_s == pytest.approx(2 * (0.3 + 0.01))


def test_draws_depend_on_the_seed_the_episode_and_the_link_alone():
    keys = {"radio": {"delay_s": [0, 1]}}
    first = delays_s(network_of(keys))
    elsewhere = network_of(keys, kind="rsu", shards=2)
    others = [delays_s(elsewhere, "rsu-0", "rv-0"), delays_s(elsewhere, "rv-1")]
    others += [delays_s(network_of(keys, seed=1)), delays_s(network_of(keys, episode=1))]
    assert delays_s(elsewhere) == first
    assert len({*first, *(one for other in others for one in other)}) == 5 * len(first)


def test_a_shard_needs_no_heavy_library_for_its_network():
    code = "import sys, offramp.protocol.network; assert not {'pandas', 'numba', 'pydantic'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_one_way_is_half_the_latest_round_trip_and_the_trace_wraps(written):
    times_s = [0.01, 0.49, 0.51, 1.49, 1.51, -0.01, -0.51, 3000.6]
    expected_s = [0.01, 0.01, 0.02025, 0.015, 0.01, 0.015, 0.02025, 0.02025]
    assert along_trace_s(written(PLAIN), times_s) == pytest.approx(expected_s)
    assert load_scenario({"network": {"wired": {"trace": written(PLAIN)}}}).usual_round_trip_s == pytest.approx(0.03)


def test_a_link_takes_its_rv_s_offset_or_else_its_sv_s(written):
    path = written("t_s,rtt_s\n" + "".join(f"{at},{2 * at}\n" for at in range(1000)))
    keys = {"radio": {"trace": path}, "wired": {"trace": path}}
    network = network_of(keys)
    offsets_s = {name: int(trace_offset_s(network, name)) for name in ("rv-0", "rv-1", "sv-0")}
    assert len({*offsets_s.values(), int(trace_offset_s(network_of(keys, episode=1), "rv-0"))}) == 4
    assert network.one_way_s("sv-0", "rv-1", 0) == network.one_way_s("rv-1", "bs", 0) == offsets_s["rv-1"]
    assert network.one_way_s("rsu-0", "sv-0", 0) == offsets_s["sv-0"]
    assert network.one_way_s("bs", "rsu-0", 0) == network.one_way_s("rsu-0", "bs", 0)
    assert network.one_way_s("bs", "rsu-0", 0) != network.one_way_s("bs", "rsu-1", 0)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("pub_time(ms) sub_time(ms) delay(ms) cell\n5000 5020 20 a\n5500 5540 40.5\n6000 6030 30 a\n", {}),
        ("\ufeffPing time test\r\nTime;Latency [Milliseconds]\r\n1;30\r\n\r\n0;20\r\n0,5;40,5\r\nMean;30\r\n", {}),
        ("timestamp,rttMs\n1700000000000,20\n1700000000500,40.5\n1700000001000,30\n", {}),
        ("t\tRTT in µs\n0\t20000\n.5\t40500\n1\t3e4\n", {}),
        ("time,delay\n0 ms,20 ms\n500 ms,40.5 ms\n1000 ms,30 ms\n", {}),
        ("time,delay\ns,sec\n0,0.02\n0.5,0.0405\n1,0.03\n", {}),
        ("time,ping\n23:59:59.5,20 ms\n00:00:00,40.5ms\n00:00:00.5,0.03 s\n", {}),
        ("date,time,latency-ms\n21.05.2019,8:00:00,20\n21.05.2019,8:00:00.5,40.5\n21.05.2019,8:00:01,30\n", {}),
        (
            "t,rtt_min,rtt_avg_ms\n2024-07-17T08:00:00Z,1,20\n2024-07-17T08:00:00.5Z,1,40.5\n2024-07-17 08:00:01,1,30",
            {},
        ),
        ("recv_time_ms,Round trip (ms)\n20,20\n540.5,40.5\n1030,30\n", {}),
        ("20,0\n40.5,5\n30,10\n", {"columns": {"time": 1, "delay": 0}, "delay_unit_s": 0.001, "time_unit_s": 0.1}),
        ("when,lag_ms\n0,20\n0.5,40.5\n1,30\n", {"columns": {"time": "When", "delay": "lag"}}),
        (gzip.compress(PLAIN.encode(), mtime=0), {}),
    ],
)
def test_tables_as_people_save_them_are_one_trace(written, text, keys):
    trace = trace_of(written(text), **keys)
    assert trace.times_s == pytest.approx([0, 0.5, 1])
    assert trace.round_trips_s == pytest.approx([0.02, 0.0405, 0.03])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("time_s,rtt_ms\n", "no round trips"),
        ("time_s,rtt_ms\n0,timeout\n", "no round trips"),
        ("time_s,rtt_ms\n0,20\n1,-1\n", "line 3: `rtt_ms` cannot be negative"),
        ("time_ms,delay\n0,20\n", "`delay` has no unit"),
        ("time_ms,pings\n0,20\n", "`pings` has no unit"),
        ("time_s,delay (ticks)\n0,20\n", "is in `ticks`"),
        ("time (frames),rtt_ms\n0,20\n", "is in `frames`"),
        ("time_s,rtt_ms\n0,20\nsoon,20\n", "line 3: `time_s` must be"),
        ("time_s,rtt_ms\n0,fast\n", "line 2: `rtt_ms` must be a number"),
        ("time_s,rtt_s\n0,1e9\n", "over the limit of 3,600 s"),
        ("time_s,rtt_s\n0,1\n1e30,1\n", "it lasts over the limit"),
        ("time_s,delay_ms,latency_ms\n0,1,2\n", "could each be the delay"),
        ("seq,rtt_ms\n0,1\n", "network.radio.columns.time"),
        ("64 bytes from 10.0.0.1: icmp_seq=1 ttl=57 time=20.0 ms\n", "record it with `ping -D`"),
        (PING.replace("time=20.0", "time=-20.0"), "line 2: a round trip cannot be negative"),
        (PING.splitlines()[0], "no round trips"),
    ],
)
def test_a_bad_trace_is_refused_with_the_cause(written, text, cause):
    with pytest.raises(InputError, match=cause):
        trace_of(written(text))
    with pytest.raises(InputError, match=cause):
        Inspection(written(text), (), None)


def test_a_trace_has_a_limit(written, monkeypatch):
    monkeypatch.setattr(link_table, "MAX_PROBES", 2)
    with pytest.raises(InputError, match="over the limit of 2 samples"):
        trace_of(written(PLAIN))


def test_a_link_is_drawn_or_measured(written):
    for keys in ({"delay_s": 0.01}, {"loss": 0.1}):
        with pytest.raises(InputError, match="no effect with `trace`"):
            trace_of(written(PLAIN), **keys)
    with pytest.raises(InputError, match="no effect without `trace`"):
        load_scenario(None, "network.radio.delay_unit_s=1")
    assert "nothing is lost" in load_scenario(None, "network.wired.retry_s=1").idle_keys()[0]


def test_in_ping_s_output_a_message_waits_out_the_lost_requests(written):
    facts = trace_of(written(PING)).facts
    assert [facts[key] for key in ("samples", "duration_s", "lost", "outages")] == [4, 5, 4, 2]
    times_s = [0.5, 1.5, 2.25, 3.5, 4.5, 5.5, 6.25]
    expected_s = [0.01, 0.02, 1.75 + 0.6, 0.5 + 0.6, 0.6, 0.015, 1.76]
    assert along_trace_s(written(PING), times_s) == pytest.approx(expected_s, abs=1e-5)


def test_ping_s_numbers_wrap_around(written):
    lines = (f"[{at}.01] 64 bytes from ::1: icmp_seq={(65534 + at) % 65536} time=10,0 ms\n" for at in (0, 1, 2, 4))
    assert trace_of(written("".join(lines))).outages_s.tolist() == [[3, 4]]


def test_a_table_s_outages_are_its_rows_with_no_reply_and_the_gaps_in_a_log(written):
    assert along_trace_s(written("t_s,rtt_ms\n0,\n1,20\n2,lost\n3,NaN\n"), [2.5]) == pytest.approx([2.51])
    log = written("t_s,rtt_ms\n" + "".join(f"{at},20\n" for at in (*range(30), 60)))
    assert trace_of(log).outages_s.tolist() == [[30, 60]]
    assert not len(trace_of(log, max_gap_s=100).outages_s)
    assert not len(trace_of(written("t_s,rtt_ms\n0,20\n1,20\n2,500\n60,20\n")).outages_s)


def test_samples_of_one_time_share_its_step(written):
    assert trace_of(written("t_s,rtt_ms\n0,20\n0,900\n1,30\n1,40\n")).times_s.tolist() == [0, 0.5, 1, 1.5]


def test_inspect_leaves_other_tables_their_kind(written):
    moving = written("time,id,x,y,rtt_ms\n0,a,0,0,20\n1,a,10,0,30\n")
    assert Inspection(moving, (), None).facts["kind"] == "trace"
    assert Inspection(moving, ["network.radio.columns.delay=rtt"], None).facts["samples"] == 2
    assert Inspection(written("id,x,y,latency_ms\na,0,0,3\nb,9,0,4\n"), (), None).facts["kind"] == "sites"


def test_inspect_gives_a_trace_s_figures_and_draws_it(written, tmp_path):
    facts = run_json("inspect", written(PLAIN), "--plot", tmp_path / "link.svg")
    assert facts["samples"] == 3
    assert facts["duration_s"] == 1
    assert facts["round_trip_ms"] == {"p50": 30, "p99": 40.29, "max": 40.5}
    assert all(one in words_in(tmp_path / "link.svg") for one in ("3 round trips", "p50, 30 ms", "p99, 40.29 ms"))
    refused = run("inspect", written("time,delay\n0,20\n"))
    assert refused.returncode == 2
    assert "has no unit" in refused.stderr


def test_a_trace_is_beside_its_scenario_and_a_run_keeps_a_copy(written, tmp_path):
    path = written(PLAIN)
    resolved = load_scenario(saved({"network": {"radio": {"trace": path.name}}}, tmp_path))
    assert input_files(resolved.keys()) == [path]
    kept = saved(stored_keys(resolved.keys(), tmp_path / "run"), tmp_path / "run")
    path.unlink()
    moved = shutil.move(kept.parent, tmp_path / "moved") / kept.name
    assert json.dumps(load_scenario(moved).inputs()) == json.dumps(resolved.inputs())
    assert resolved.inputs()["links"]["radio"]["samples"] == 3


def test_a_file_may_say_that_a_link_has_no_trace(tmp_path):
    resolved = load_scenario(saved({"network": {"radio": {"trace": "none", "delay_s": 0.01}}}, tmp_path))
    assert resolved.link_traces == {}
    assert resolved.usual_round_trip_s == 0.02
