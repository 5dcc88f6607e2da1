"""Logs of round trips: ping in any language, over several runs and a stepped clock, and tables that mark losses."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offramp.errors import InputError
from offramp.inputs.links import read_link_trace
from offramp.inputs.links.source import LinkFormat
from offramp_testbed.analysis.inspection import Inspection

START_S = 1_750_000_000
# The header, a reply, the mark of a duplicate, a line of -O, and the totals.
LANGUAGES = {
    "english": (
        "PING h (192.0.2.7) 56(84) bytes of data.",
        "64 bytes from h (192.0.2.7): icmp_seq={} ttl=55 time={} ms",
        " (DUP!)",
        "no answer yet for icmp_seq={}",
        "{} packets transmitted, {} received, 10% packet loss, time {}ms",
    ),
    "french": (
        "PING h(h (2001:db8::1)) 56 octets de données",
        "64\u00a0octets de h\u00a0: icmp_seq={} ttl=55 temps={}\u00a0ms",
        " (DUPLIQUÉ\u202f!)",
        "encore aucune réponse pour icmp_seq={}",
        "{}\u00a0paquets transmis, {} reçus, 3,33\u00a0% paquets perdus, temps {}\u00a0ms",
    ),
    "czech": (
        "PING h (192.0.2.7) 56 (84) datových bajtů.",
        "64 bajtů od 192.0.2.7: pořadí={} TTL=55 čas={} ms",
        " (DUPL!)",
        "žádná odpověď pro pořadí={}",
        "{} paketů odesláno, {} přijato, 10% ztráta paketů, čas {} ms",
    ),
    "ukrainian": (
        "ПІНГ h (192.0.2.7) 56(84) байтів даних.",
        "64 байтів з 192.0.2.7: icmp_seq={} ttl=55 час={} мс",
        " (ДУБЛЮВАННЯ!)",
        "відповідь для icmp_seq={} ще не отримано",
        "Надіслано {} пакетів, отримано {}, втрачено 10% пакетів, час {} мс",
    ),
    "chinese": (
        "PING h (192.0.2.7) 56(84) 字节的数据。",
        "64 字节，来自 192.0.2.7: icmp_seq={} ttl=55 时间={} 毫秒",
        " (重复!)",
        "icmp_seq={} 未响应",
        "已发送 {} 个包， 已接收 {} 个包, 10% 包丢失, 耗时 {} 毫秒",
    ),
    "georgian": (
        "PING h (192.0.2.7) 56 (84) ბაიტი მონაცემები.",
        "64 ბაიტი 192.0.2.7-დან: icmp_seq ={} ttl =55 დრო={} მწმ",
        " (DUP!)",
        "პასუხის გარეშე. icmp_sql={}",
        "გადაცემულია {} პაკეტი, მიღებულია {}, 10% პაკეტი დაიკარგა, დრო {}მწმ",
    ),
}


def ping(round_trips_ms, start_s=0, interval_s=1, language="english", step=(0, 0), outstanding=False, first=1):
    """A run's lines. None is a lost probe, and a tuple has duplicates. `step` is when the clock jumps, and by what."""
    header, reply, duplicate, unanswered, totals = LANGUAGES[language]

    def clock_s(time_s):
        return START_S + start_s + time_s + (step[1] if time_s > step[0] else 0)

    events = []
    for at, replies_ms in enumerate(round_trips_ms):
        sent_s = at * interval_s
        number = (first + at) % 65536
        if replies_ms is None and outstanding:
            events.append((sent_s + interval_s, unanswered.format(number)))
        for copy, reply_ms in enumerate(() if replies_ms is None else np.atleast_1d(replies_ms)):
            came_s = sent_s + reply_ms / 1000
            measured_ms = 1000 * max(clock_s(came_s) - clock_s(sent_s), 0)
            events.append((came_s, reply.format(number, f"{measured_ms:.1f}") + duplicate * (copy > 0)))
    lines = [f"[{clock_s(time_s):.6f}] {text}" for time_s, text in sorted(events)]
    count = len(round_trips_ms)
    ending = totals.format(count, count - round_trips_ms.count(None), round(1000 * (count - 1) * interval_s))
    return [header, *lines, "", "--- h ping ---", ending, "rtt min/avg/max/mdev = 20.0/20.0/20.0/0.0 ms"]


def replies_only(lines):
    return [line for line in lines if line.startswith("[")]


def read(folder, lines, **keys):
    (folder / "log.txt").write_text("\n".join(lines), encoding="utf-8")
    return read_link_trace(folder / "log.txt", LinkFormat(**keys), "network.radio")


def counts(trace):
    return {key: trace.facts.get(key, 0) for key in ("samples", "lost", "outages")}


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("decimal", ".,")
def test_ping_is_read_in_any_language(tmp_path, language, decimal):
    lines = ping([None, 20, (30, 45), 1500, 20, None, 25, None, None], language=language, outstanding=True)
    lines = [line.replace(".0 ", f"{decimal}0 ") for line in lines]
    trace = read(tmp_path, lines)
    assert counts(trace) == {"samples": 5, "lost": 4, "outages": 3}
    assert trace.outages_s.round(4).tolist() == [[0, 1], [5, 6], [7, 9]]
    assert trace.round_trips_s[1:5] == pytest.approx([0.02, 0.03, 1.5, 0.02])
    assert Inspection(tmp_path / "log.txt", (), None).facts["kind"] == "link"


def test_runs_lose_what_their_totals_say(tmp_path):
    runs = [[20] * 4, [None] * 4, [20] * 4, [20, 20, 20, None], [None, 20, 20, 20]]
    trace = read(tmp_path, [line for at, run in enumerate(runs) for line in ping(run, start_s=4 * at)])
    assert counts(trace) == {"samples": 14, "lost": 6, "outages": 2}
    assert trace.outages_s.round(4).tolist() == [[4, 8], [15, 17]]


def test_runs_of_one_probe_each(tmp_path):
    runs = [[20], [20], [None], [None], [20], [20]]
    trace = read(tmp_path, [line for at, run in enumerate(runs) for line in ping(run, start_s=30 * at)])
    assert trace.outages_s.round(4).tolist() == [[60, 120]]


def test_a_pause_between_runs_is_no_outage_and_is_not_played(tmp_path):
    lines = ping([20] * 15) + ping([30] * 15, start_s=300)
    trace = read(tmp_path, lines)
    assert counts(trace) == {"samples": 30, "lost": 0, "outages": 0}
    assert trace.times_s == pytest.approx(range(30), abs=1e-4)
    assert read(tmp_path, lines, max_gap_s=10).outages_s.round(4).tolist() == [[15, 300]]


def test_runs_may_have_intervals_of_their_own(tmp_path):
    trace = read(tmp_path, ping([20] * 100, interval_s=0.01) + ping([30] * 10, start_s=1, interval_s=2))
    assert trace.times_s[-1] == pytest.approx(19)
    assert not len(trace.outages_s)


def test_a_ping_that_could_not_start_is_a_loss(tmp_path):
    lines = [*ping([20] * 4), "ping: connect: Network is unreachable", *ping([20] * 4, start_s=8)]
    assert read(tmp_path, lines).outages_s.round(4).tolist() == [[4, 8]]


def test_the_probe_that_ctrl_c_cut_off_is_not_lost(tmp_path):
    lines = ping([20, 20, 20, None])
    assert read(tmp_path, lines).facts["lost"] == 1
    assert read(tmp_path, [line or "^C" for line in lines]).facts["lost"] == 0


def test_a_quiet_run_s_replies_are_not_lost(tmp_path):
    quiet = [line for line in ping([20] * 4, start_s=4) if not line.startswith("[")]
    assert counts(read(tmp_path, ping([20] * 4) + quiet)) == {"samples": 4, "lost": 0, "outages": 0}


@pytest.mark.parametrize("first", [1, 40_000])
def test_a_new_run_is_seen_without_its_header(tmp_path, first):
    lines = ping([20] * 6, first=first) + ping([None, 20, None, 20], start_s=6)
    assert read(tmp_path, replies_only(lines)).outages_s.round(4).tolist() == [[6, 7], [8, 9]]


def test_an_outage_may_span_the_wrap_of_the_numbers(tmp_path):
    lines = ping([20] * 5 + [None] * 40_000 + [20] * 5, first=60_000, interval_s=0.01)
    assert counts(read(tmp_path, replies_only(lines))) == {"samples": 10, "lost": 40_000, "outages": 1}


@pytest.mark.parametrize("step_s", [-86_400, -3600, -2.5, -0.7, 3, 45, 3600, 10**9])
@pytest.mark.parametrize("when_s", [4.5, 8.01, 10.5], ids=["between probes", "in flight", "in an outage"])
@pytest.mark.parametrize("kept", [list, replies_only])
def test_a_step_of_the_clock_changes_nothing(tmp_path, step_s, when_s, kept):
    trace = read(tmp_path, kept(ping([20] * 10 + [None] + [20] * 19, step=(when_s, step_s))))
    assert trace.facts["lost"] == 1
    assert trace.facts["round_trip_ms"]["max"] == pytest.approx(20, abs=0.01)
    if (step_s, when_s) not in (
        (-0.7, 10.5),
        (-0.7, 8.01),
    ):  # Beside a probe with no time, that is within ping's drift.
        assert trace.outages_s.round(3).tolist() == [[10, 11]]
        assert trace.facts["duration_s"] == pytest.approx(29, abs=1e-3)


def test_a_clock_that_is_set_back_between_runs(tmp_path):
    trace = read(tmp_path, ping([20, 20, 20, None]) + ping([30] * 4, start_s=-3600))
    assert trace.times_s == pytest.approx(range(8), abs=1e-4)
    assert trace.round_trips_s[-1] == pytest.approx(0.03)


def test_a_slow_reply_that_ping_waited_for_is_no_step_of_the_clock(tmp_path):
    times_s = np.cumsum([0.02] * 10 + [0.9] + [0.02] * 10)
    gaps_ms = 1000 * np.diff(times_s, prepend=0)
    lines = [f"[{times_s[at]:.3f}] 64 bytes from h: icmp_seq={at + 1} time={gaps_ms[at]:.0f} ms" for at in range(21)]
    trace = read(tmp_path, lines)
    assert trace.facts["round_trip_ms"]["max"] == 900
    assert trace.facts["duration_s"] == pytest.approx(1.28)


def test_two_pings_that_write_to_one_file_are_refused(tmp_path):
    lines = ping([20] * 40, first=1) + ping([20] * 40, start_s=0.5, first=500)
    with pytest.raises(InputError, match="several pings"):
        read(tmp_path, sorted(replies_only(lines)))


RUNS = st.lists(st.none() | st.integers(1, 2500) | st.tuples(st.just(20), st.integers(21, 900)), min_size=1, max_size=8)


@given(st.lists(RUNS, max_size=4), st.sampled_from([0.2, 1]), st.sampled_from(list(LANGUAGES)), st.booleans())
def test_any_runs_are_read_back(tmp_path_factory, runs, interval_s, language, outstanding):
    lines = []
    probes = []
    for run in [*runs, [20, 20]]:
        lines += ping(run, len(probes) * interval_s, interval_s, language, outstanding=outstanding)
        probes += [np.nan if probe is None else np.min(probe) / 1000 for probe in run]
    trace = read(tmp_path_factory.getbasetemp(), lines)
    assert trace.facts["lost"] == np.isnan(probes).sum()
    holding = np.searchsorted(trace.times_s, (np.arange(len(probes)) + 0.5) * interval_s) - 1
    assert trace.round_trips_s[holding] == pytest.approx(probes, nan_ok=True)


def table(header, answered, lost):
    return [header, *(f"{at},{lost if at in (10, 11) else answered}" for at in range(30))]


@pytest.mark.parametrize(
    "lines",
    [
        table("time,rtt_ms", "24", "0"),
        table("time,rtt_s", "0.024", "0.000"),
        table("time,rtt_ms", "1.37", "0"),
        table("time,rtt_ms", "24", "9999"),
        table("time,rtt_ms", "24", "4294967295"),
        table("time,rtt_ms,status", "24,Erfolg", "0,Zeitüberschreitung"),
        table("time,rtt_ms,status", "1,Success", "0,TimedOut"),
        table("time,rtt_ms,Result", "24,OK", "1000,Request timed out."),
        table("time,rtt_ms,status", "24,Success", "-1,DestinationHostUnreachable"),
        table("time,rtt_ms,success", "24,True", "5000,False"),
        table("time,rtt_ms,lost", "24,0", "24,1"),
        ["time,seq,rtt_ms", *(f"{at},{at + 1},24" for at in range(30) if at not in (10, 11))],
    ],
    ids=lambda lines: f"{lines[0]} {lines[11]}",
)
def test_a_table_s_marks_for_no_reply_are_losses(tmp_path, lines):
    trace = read(tmp_path, lines)
    assert counts(trace) == {"samples": 28, "lost": 2, "outages": 1}
    assert trace.outages_s.tolist() == [[10, 12]]


@pytest.mark.parametrize(
    "lines",
    [
        table("time,rtt_ms", "1", "0"),
        table("time,rtt_ms", "0", "0"),
        ["PING h (192.0.2.7) run 3", *table("time,rtt_ms", "24", "30")],
        table("time,rtt_ms", "600", "999"),
        table("time,rtt_ms,status", "15,Success", "0,Success"),
        table("time,rtt_ms,timeout (s)", "24,1", "30,1"),
    ],
    ids=lambda lines: f"{lines[0]} {lines[11]}",
)
def test_a_value_that_may_be_measured_is_kept(tmp_path, lines):
    assert counts(read(tmp_path, lines)) == {"samples": 30, "lost": 0, "outages": 0}


def test_hours_with_the_logger_off_are_no_outage(tmp_path):
    trace = read(tmp_path, ["time,rtt_ms", *(f"{at + 7200 * (at >= 15)},20" for at in range(30))])
    assert trace.times_s.tolist() == list(range(30))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("fping", "[1750000000.03100] 192.0.2.7 : [0], 64 bytes, 31.0 ms (31.0 avg, 0% loss)"),
        ("fping", "h : [0], timed out (NaN avg, 100% loss)"),
        ("fping", "h : xmt/rcv/%loss = 3/3/0%, min/avg/max = 1.0/2.0/3.0"),
        ("fping", "h : 31.0 32.1 - 30.2"),
        ("iperf", "Connecting to host h, port 5201\n[ ID] Interval           Transfer     Bitrate"),
        ("iperf", "[  5]   0.00-1.00   sec  11.2 MBytes  94.1 Mbits/sec    0    215 KBytes"),
        ("Windows", "Pinging h with 32 bytes of data:\nReply from 192.0.2.7: bytes=32 time=31ms TTL=55"),
        ("Windows", "Antwort von 192.0.2.7: Bytes=32 Zeit<1ms TTL=55"),
        ("mtr", "Start: 2025-06-15T15:06:40+0000\nHOST: car   Loss%   Snt   Last   Avg"),
        ("traceroute", "traceroute to h (192.0.2.7), 30 hops max\n 1  gw (192.0.2.1)  1.2 ms  1.1 ms"),
        ("NMEA", "$GPGGA,123519,4807.038,N,01131.000,E,1,08,0.9,545.4,M,46.9,M,,*47"),
        ("JSON", '{"download": 9.1e7, "upload": 2.2e7, "ping": 31.0}'),
        ("JSON", '{"bytes": 64, "seq": 1}\n{"bytes": 64, "seq": 2}'),
    ],
)
def test_a_format_that_is_not_read_is_called_that(tmp_path, name, text):
    with pytest.raises(InputError, match=f"{name}.* is not read"):
        read(tmp_path, [text])
    with pytest.raises(InputError, match=f"{name}.* is not read"):
        Inspection(tmp_path / "log.txt", (), None)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"start": {"connected": []}, "intervals": [], "end": {}}, indent="\t"),
        '{"event":"start","data":{}}\n{"event":"end","data":{}}',
    ],
)
def test_iperf3s_output_is_no_log_of_round_trips_and_is_inspected_as_rates(tmp_path, text):
    with pytest.raises(InputError, match=r"iperf3.* is not read here.*`rsus.uplink.trace`"):
        read(tmp_path, [text])
    with pytest.raises(InputError, match="iperf3 has no intervals"):
        Inspection(tmp_path / "log.txt", (), None)


def test_a_mahimahi_trace_is_no_log_of_round_trips_and_is_inspected_as_rates(tmp_path):
    with pytest.raises(InputError, match=r"format.* is not read"):
        read(tmp_path, ["1\n4\n4\n9\n"])
    assert Inspection(tmp_path / "log.txt", (), None).facts["format"] == "mahimahi"
