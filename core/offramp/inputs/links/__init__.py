"""From a file of measured round trips to a `LinkTrace`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from offramp.errors import InputError
from offramp.inputs.geography import Floats
from offramp.inputs.links.ping import is_ping_output, read_ping
from offramp.inputs.links.source import LinkFormat, Probes, gap_after_s, usual_gap_s
from offramp.inputs.links.table import read_table
from offramp.inputs.opening import errors_in, format_of
from offramp.inputs.unread import LOGS_READ

MAX_LENGTH_S = 10**8

# No tunnel is this long: the logger was switched off.
_SHORTEST_PAUSE_S = 600.0


@dataclass(frozen=True)
class LinkTrace:
    """Round trips from time 0 on. Each holds until the next time, and one that is not a number is an outage."""

    times_s: Floats
    round_trips_s: Floats
    length_s: float
    facts: dict[str, Any]

    @property
    def median_round_trip_s(self) -> float:
        return float(np.nanmedian(self.round_trips_s))

    @property
    def outages_s(self) -> Floats:
        """A row with the start and the end of each outage."""
        ends_s = np.append(self.times_s[1:], self.length_s)
        return np.column_stack([self.times_s, ends_s])[np.isnan(self.round_trips_s)]


def read_link_trace(path: Path, keys: LinkFormat, section: str) -> LinkTrace:
    """Return the trace in a log of `ping` or a table. `section` is where the keys are in a scenario, for messages."""
    with errors_in(path):
        if is_ping_output(path):
            return _to_trace(read_ping(path), keys, section)
        kind = format_of(path)
        if kind != "csv":
            raise InputError(f"it is {kind.upper()}, a format that is not read here; {LOGS_READ}")
        return _to_trace(read_table(path, keys, section), keys, section)


def _to_trace(probes: Probes, keys: LinkFormat, section: str) -> LinkTrace:
    """Return the probes in order of time, with the logger's pauses cut out and its gaps as outages."""
    if np.isnan(probes.round_trips_s).all():
        raise InputError("it holds no round trips")
    order = probes.sent_s.argsort(kind="stable")
    sent_s = (probes.sent_s[order] - probes.sent_s.min()).round(6)
    round_trips_s = probes.round_trips_s[order]
    if not sent_s[-1] <= MAX_LENGTH_S:
        raise InputError(f"it lasts over the limit of {MAX_LENGTH_S:,} s; check its times, and `{section}.time_unit_s`")
    is_lost = np.isnan(round_trips_s)
    percentiles_ms = np.percentile(1000 * round_trips_s[~is_lost], (50, 99, 100)).round(6).tolist()
    facts = probes.facts | {
        "samples": int((~is_lost).sum()),
        "duration_s": round(float(np.ptp(sent_s[~is_lost])), 6),
        "round_trip_ms": dict(zip(("p50", "p99", "max"), percentiles_ms, strict=True)),
        "lost": int(is_lost.sum()),
        "assumed": probes.assumed,
    }
    steps_s = np.diff(np.unique(sent_s))
    step_s = float(np.median(steps_s)) if len(steps_s) else 1.0
    gap_s, pause_s = _usual_gap_and_pause_s(probes, step_s)
    if not keys.max_gap_s:
        sent_s = _without_pauses(sent_s, pause_s, step_s, probes.assumed, section)
    times_s = _spread_over_step(sent_s, step_s)
    max_gap_s = keys.max_gap_s or gap_s
    gaps = np.flatnonzero((np.diff(times_s) > max_gap_s) & ~is_lost[:-1])
    times_s = np.insert(times_s, gaps + 1, times_s[gaps] + min(step_s, max_gap_s))
    round_trips_s = np.insert(round_trips_s, gaps + 1, np.nan)
    if len(gaps):
        rule = f"Where it has no sample for over {max_gap_s:g} s, the link is out."
        probes.assumed.append(f"{rule} `{section}.max_gap_s` overrides that.")
    is_out = np.isnan(round_trips_s)
    is_kept = ~(is_out & np.append(False, is_out[:-1]))  # Losses in a row are one outage.
    trace = LinkTrace(times_s[is_kept], round_trips_s[is_kept], float(sent_s[-1]) + step_s, facts)
    outages_s = np.diff(trace.outages_s)
    if len(outages_s):
        facts |= {"outages": len(outages_s), "longest_outage_s": round(float(outages_s.max()), 6)}
        probes.assumed.append("A message that is sent in an outage waits for its end.")
    return trace


def _spread_over_step(sent_s: Floats, step_s: float) -> Floats:
    """Return sorted times with those that a coarse clock made equal spread over their step, so that none is hidden."""
    distinct_s, firsts, counts = np.unique(sent_s, return_index=True, return_counts=True)
    shares_s = np.minimum(np.diff(distinct_s, append=np.inf), step_s) / counts
    earlier_equals = np.arange(len(sent_s)) - firsts.repeat(counts)
    return np.asarray(sent_s + earlier_equals * shares_s.repeat(counts))


def _usual_gap_and_pause_s(probes: Probes, step_s: float) -> tuple[float, float]:
    """Return how long a time with no probe must be to count as an outage, and as a pause of the logger."""
    if probes.interval_s is not None:
        return np.inf, gap_after_s(probes.interval_s)
    gap_s = usual_gap_s(len(probes.sent_s), step_s)
    return gap_s, max(gap_s, _SHORTEST_PAUSE_S)


def _without_pauses(sent_s: Floats, pause_s: float, step_s: float, assumed: list[str], section: str) -> Floats:
    """Return the times with each pause cut down to one step, since nothing is known of the link meanwhile."""
    steps_s = np.diff(sent_s, prepend=0.0)
    is_pause = steps_s > pause_s
    if not is_pause.any():
        return sent_s
    pauses = f"{is_pause.sum():,}, of {steps_s[is_pause].sum():,.6g} s in all"
    assumed.append(f"Pauses in which nothing was probed are left out: {pauses}. `{section}.max_gap_s` overrides that.")
    return np.asarray((sent_s - np.cumsum(np.where(is_pause, steps_s - step_s, 0.0))).round(6))
