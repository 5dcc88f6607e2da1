"""Measured rates as users bring them: Mahimahi traces, iperf3's output and tables."""

import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offramp import InputError
from offramp.inputs.rates import read_rate_trace
from offramp.inputs.rates.source import RateFormat
from support import run, run_json


def read(folder, text, direction="uplink", **keys):
    (folder / "log.txt").write_text(text)
    return read_rate_trace(folder / "log.txt", RateFormat(**keys), direction)


def steps(trace):
    return np.diff(trace.times_s).round(6).tolist(), (np.diff(trace.bits) / np.diff(trace.times_s)).round(3).tolist()


def iperf(*intervals, protocol="TCP"):
    start = {"connected": [], "test_start": {"protocol": protocol}}
    return {"start": start, "intervals": [one if "sum" in one else {"sum": one} for one in intervals], "end": {}}


def test_a_mahimahi_traces_packets_leave_in_their_milliseconds(tmp_path):
    trace = read(tmp_path, "0\n1\n1\n\n1000\r\n")
    assert steps(trace) == ([0.001, 0.998, 0.001], [24e6, 0, 24e6])
    assert (trace.facts["rate_bps"]["mean"], trace.facts["longest_outage_s"]) == (48_000, 0.998)


@given(st.lists(st.integers(0, 3000), min_size=1).filter(any))
def test_every_packet_of_a_mahimahi_trace_counts_once(tmp_path_factory, times_ms):
    trace = read(tmp_path_factory.getbasetemp(), "\n".join(map(str, sorted(times_ms))))
    assert (trace.times_s[-1], trace.bits[-1]) == pytest.approx((max(times_ms) / 1000, 12_000 * len(times_ms)))


@pytest.mark.parametrize(
    "text",
    [
        "time_s,rate_bps\n0,8000000\n1,0\n2,12000000",
        "Drive 3\n\nTime (ms);Throughput (Mbit/s)\n0;8,0\n;\n1000;0\n2000;12,0",
        "t\tuploadKbps\tdownloadKbps\n2\t12000\t1\n0\t8000\t1\n1\t0\t1",
        "timestamp,goodput [MB/s]\n2025-01-01 10:00:00,1\n2025-01-01 10:00:01,0\n2025-01-01 10:00:02,1.5",
        "TIME,MBPS\n0,7\n0,9\n1,0\n1.5,\n2,12",
        "time,ul_bytes_per_second\n0,1e6\n1,0\n2,1.5e6",
    ],
)
def test_a_table_gives_the_same_rates_however_it_is_saved(tmp_path, text):
    trace = read(tmp_path, text)
    assert steps(trace) == ([1, 1, 1], [8e6, 0, 12e6])
    assert trace.facts["rate_bps"] == pytest.approx({"mean": 20e6 / 3, "p5": 0, "p50": 8e6, "p95": 12e6})


def test_the_direction_picks_its_column_and_keys_name_any_other(tmp_path):
    assert steps(read(tmp_path, "t,up_mbps,down_mbps\n0,1,9", "downlink"))[1] == [9e6]
    by_position = read(tmp_path, "5,0,3\n7,1,4", columns={"time": "0", "rate": "2"}, rate_unit_bps=1e6)
    assert steps(by_position) == ([2, 2], [3e6, 4e6])


def test_a_loggers_pause_is_left_out_unless_a_key_keeps_it(tmp_path):
    text = "t,rate_mbps\n" + "".join(f"{at + 100 * (at > 15)},5\n" for at in range(30))
    assert [read(tmp_path, text, max_gap_s=gap_s).times_s[-1] for gap_s in (None, 200)] == [30, 130]


def test_iperf_gives_its_intervals_whole_or_as_a_stream(tmp_path):
    sums = [{"seconds": 1, "bytes": 9, "omitted": True}, {"seconds": 2, "bytes": 1e6}, {"seconds": 0.5, "bytes": 0}]
    report = iperf(*sums)
    events = [("start", report["start"]), *(("interval", one) for one in report["intervals"]), ("end", {})]
    stream = "\n".join(json.dumps({"event": event, "data": data}) for event, data in events)
    for text in (json.dumps(report, indent="\t"), stream):
        assert steps(read(tmp_path, text)) == ([2, 0.5], [4e6, 0])
    both = json.dumps(iperf({"sum": sums[1], "sum_bidir_reverse": {"seconds": 2, "bytes": 5e6}}))
    assert [steps(read(tmp_path, both, way))[1] for way in ("uplink", "downlink")] == [[4e6], [20e6]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,upload\n0,5", "no unit of rate.*rate_unit_bps"),
        ("time,rate (mb/s)\n0,5", "bits or in bytes"),
        ("time,rate_mbps\n0,5\n1,-1", "line 3.*from 0 up"),
        ("time,rate_mbps\n0,5\nsoon,1", "line 3.*`time` must be"),
        ("time,rate_mbps\n0,0\n1,0", "no transfer would end"),
        ("time,rate_gbps\n0,1e9", "check its unit"),
        ("time,rate_mbps,throughput_mbps\n0,1,1", "could each be the rate"),
        ("time,rate_mbps\n", "no rates"),
        ("12\n9\n14\n", "line 2.*not the times of a Mahimahi trace"),
        ("0\n0\n", "lasts no time"),
        ("1750000000000\n", "lasts over the limit"),
        (json.dumps(iperf() | {"error": "unable to connect"}), "unable to connect"),
        (json.dumps(iperf({"seconds": -1, "bytes": 0})), "not above 0"),
        (json.dumps(iperf({"seconds": 1})), "not as iperf3 writes it"),
        (json.dumps(iperf({"seconds": 1, "bytes": 9}))[:-9], "not the whole output"),
        (json.dumps(iperf({"seconds": 1, "bytes": 9, "sender": True}, protocol="UDP")), "side that received"),
        ('{"speed": 3}', "rates are a Mahimahi trace"),
        ("[  5]   0.00-1.00   sec  11.2 MBytes  94.1 Mbits/sec", "iperf as text.*`iperf3 --json`"),
    ],
)
def test_a_file_that_leaves_doubt_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_inspect_tells_rates_by_their_content_and_draws_them(tmp_path):
    (tmp_path / "drive.up").write_bytes(gzip.compress(b"1\n2\n"))
    facts = run_json("inspect", tmp_path / "drive.up")
    assert (facts["kind"], facts["rate_bps"]) == ("rates", dict.fromkeys(("mean", "p5", "p50", "p95"), 12e6))
    (tmp_path / "drive.csv").write_text("time,upload\n0,5\n1,7")
    result = run("inspect", "drive.csv", "--set=rsus.uplink.rate_unit_bps=1e6", "--plot=rates.svg", cwd=tmp_path)
    assert "6 Mbit/s on average" in result.stdout
    assert "mean, 6 Mbit/s" in (tmp_path / "rates.svg").read_text()
