"""A radio link that follows measured rates: how long a transfer takes, and the rate that an RV expects of it.

A trace is the bits that have moved since its start, at some times. Between those the rate is even, and after the last
the trace repeats. Each vehicle is at an offset of its own in it. While a transfer has a share of the link, it moves
at that share of the rate which its vehicle's trace has then.
"""

import math
from typing import NamedTuple

from offramp.model.episode import NOBODY, Episode, Rsu
from offramp.model.jit import rule, rule_apart
from offramp.model.link_delays import trace_offset_s
from offramp.model.queues import pop
from offramp.model.resource import SHARED, Job, Resource, revise, slowdown, take_running
from offramp.model.tables import Rows

RECENT_S = 1.0
"""An RV expects the mean rate of so long a past."""
_PACKET_BITS = 12_000.0
_ROUNDING_BITS = 1e-3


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
    """Return where in a trace that vehicle is now."""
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


@rule
def _seconds_for(episode: Episode, span: Span, vehicle: int, bits: float, now_s: float) -> float:
    """Return how long so many bits take from now, at the full rate of that vehicle's trace."""
    time_s = _time_in_trace_s(episode, span, vehicle, now_s)
    end_s = _time_of(episode, span, _bits_by(episode, span, time_s) + bits)
    return max(end_s - time_s, 1e-12)  # Rounding must not leave a transfer with no time.


@rule_apart
def time_by_trace(episode: Episode, span: Span, job: Job, now_s: float) -> None:
    """Set the seconds of a transfer that is about to join, with its `bits` and `vehicle`, as if it were alone.

    Others see only those that are expected.
    """
    job.timed_s = now_s
    job.seconds = _seconds_for(episode, span, job.vehicle, job.bits / job.share, now_s)
    job.excess_s = job.bits / job.share / recent_rate_bps(episode, span, job.vehicle, now_s) - job.seconds


@rule_apart
def follow_trace(episode: Episode, span: Span, link: Resource, jobs: Rows[Job]) -> None:
    """Revise the transfers under way, now that one has joined the link or left it."""
    earlier_jobs = link.timed_jobs
    link.timed_jobs = link.jobs
    if max(earlier_jobs, link.jobs) <= link.units:  # Each has had a channel since it joined, and keeps it.
        return
    is_shared = link.discipline == SHARED
    was_slower = slowdown(earlier_jobs, link.units) if is_shared else 1.0
    slower = slowdown(link.jobs, link.units) if is_shared else 1.0
    running = take_running(link)
    while running != NOBODY:
        row = running
        running = pop(jobs, row)
        job = jobs[row]
        since_s = max(job.timed_s, job.start_s)
        from_s = _time_in_trace_s(episode, span, job.vehicle, since_s)
        moved_bits = _bits_by(episode, span, from_s + link.at_s - since_s) - _bits_by(episode, span, from_s)
        job.bits -= moved_bits * job.share / was_slower
        job.timed_s = link.at_s
        # A rounding error must not keep a finished transfer waiting through an outage.
        wanted_bits = job.bits * slower / job.share if job.bits > _ROUNDING_BITS else 0.0
        revise(link, jobs, row, _seconds_for(episode, span, job.vehicle, wanted_bits, link.at_s) / slower)
