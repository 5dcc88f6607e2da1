"""A radio link that follows measured rates: how long a transfer takes, and the rate that an RV expects of it.

A trace is the bits that have moved since its start, at some times. Between those the rate is even, and after the last
the trace repeats. Each vehicle is at an offset of its own in it.
"""

import math
from typing import NamedTuple

from offramp.model.episode import Episode, Rsu
from offramp.model.jit import rule, rule_apart
from offramp.model.link_delays import trace_offset_s
from offramp.model.resource import Job

RECENT_S = 1.0
"""An RV expects the mean rate of so long a past."""
_PACKET_BITS = 12_000.0


class Span(NamedTuple):
    """A trace's rows in `Episode.throughput`. A link that has no trace has no rows."""

    first: int
    rows: int


@rule
def span_of(rsu: Rsu, is_upload: bool) -> Span:
    if is_upload:
        return Span(rsu.first_uplink_row, rsu.uplink_rows)
    return Span(rsu.first_downlink_row, rsu.downlink_rows)


@rule
def _read_off(episode: Episode, span: Span, given: int, value: float) -> float:
    """Return the bits at a time, if `given` is the column of times, and else the earliest time at so many bits."""
    table = episode.throughput
    wanted = 1 - given
    low = span.first
    high = span.first + span.rows - 1
    laps = math.ceil(value / table[high, given]) - 1.0
    value = value - laps * table[high, given]
    before = laps * table[high, wanted]
    while high - low > 1:
        middle = (low + high) // 2
        if table[middle, given] < value:
            low = middle
        else:
            high = middle
    width = table[high, given] - table[low, given]
    part = min(max((value - table[low, given]) / width, 0.0), 1.0) if width else 0.0
    return float(before + table[low, wanted] + part * (table[high, wanted] - table[low, wanted]))


@rule
def _bits_by(episode: Episode, span: Span, time_s: float) -> float:
    return _read_off(episode, span, 0, time_s)


@rule
def _time_of(episode: Episode, span: Span, bits: float) -> float:
    return _read_off(episode, span, 1, bits)


@rule
def _time_in_trace_s(episode: Episode, span: Span, vehicle: int, now_s: float) -> float:
    length_s = episode.throughput[span.first + span.rows - 1, 0]
    return float((now_s + trace_offset_s(episode.vehicles[vehicle].key, length_s)) % length_s)


@rule_apart
def recent_rate_bps(episode: Episode, span: Span, vehicle: int, now_s: float) -> float:
    """Return the mean rate of the last second. If not a packet moved in that, it is the rate since one last did."""
    time_s = _time_in_trace_s(episode, span, vehicle, now_s)
    bits = _bits_by(episode, span, time_s)
    recent_bits = bits - _bits_by(episode, span, time_s - RECENT_S)
    if recent_bits >= _PACKET_BITS:
        return recent_bits / RECENT_S
    return _PACKET_BITS / (time_s - _time_of(episode, span, bits - _PACKET_BITS))


@rule_apart
def time_by_trace(episode: Episode, span: Span, vehicle: int, size_bytes: float, now_s: float, job: Job) -> None:
    """Set the seconds that a vehicle's transfer needs from now on. Others see only those that are expected."""
    bits = 8.0 * size_bytes
    time_s = _time_in_trace_s(episode, span, vehicle, now_s)
    end_s = _time_of(episode, span, _bits_by(episode, span, time_s) + bits)
    job.seconds = max(end_s - time_s, 1e-12)  # Rounding must not leave a transfer with no time.
    job.excess_s = bits / recent_rate_bps(episode, span, vehicle, now_s) - job.seconds
