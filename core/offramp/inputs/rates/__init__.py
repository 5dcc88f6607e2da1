"""From a file of measured rates to a `RateTrace`. Each format's reader gives `Steps`, which are then added up."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from offramp.errors import InputError
from offramp.inputs.geography import Floats
from offramp.inputs.links import MAX_LENGTH_S
from offramp.inputs.opening import check_limit, errors_in, format_of, head_of
from offramp.inputs.rates.iperf import is_iperf, read_iperf
from offramp.inputs.rates.mahimahi import is_mahimahi, read_mahimahi
from offramp.inputs.rates.source import MAX_RATE_BPS, MAX_STEPS, RateFormat, Steps
from offramp.inputs.rates.table import read_table
from offramp.inputs.unread import RATES_READ

__all__ = ["RATES_READ", "RateTrace", "has_own_format", "read_rate_trace"]

_LEAST_MEAN_BPS = 1.0
_SHORTEST_OUTAGE_S = 0.5
_MOST_WINDOWS = 100_000


@dataclass(frozen=True)
class RateTrace:
    """The `bits` that have moved by each time, from 0 to the trace's end. Between those the rate is even."""

    times_s: Floats
    bits: Floats
    facts: dict[str, Any]

    def shown_steps(self) -> tuple[Floats, Floats]:
        """Return the times at which the rate changes, and the rates between. Single packets are taken by seconds."""
        times_s = self.times_s
        if self.facts["format"] == "mahimahi":
            windows = int(np.clip(round(times_s[-1]), 1, _MOST_WINDOWS))
            times_s = np.linspace(0.0, times_s[-1], windows + 1)
        return times_s, np.diff(np.interp(times_s, self.times_s, self.bits)) / np.diff(times_s)


def has_own_format(path: Path) -> bool:
    """Return whether a file is in one of the formats that hold only rates."""
    head = head_of(path)
    return is_mahimahi(head) or is_iperf(head)


def read_rate_trace(path: Path, keys: RateFormat, direction: str) -> RateTrace:
    """Return the rates in a file, for the `uplink` or the `downlink`."""
    with errors_in(path):
        head = head_of(path)
        if is_mahimahi(head) or is_iperf(head):
            if given := [key for key in RateFormat.model_fields if getattr(keys, key) is not None]:
                raise InputError(f"`rsus.{direction}.{given[0]}` is for tables, and this is none; remove that key")
            return _added_up(read_mahimahi(path) if is_mahimahi(head) else read_iperf(path, direction))
        kind = format_of(path)
        if kind != "csv":
            raise InputError(f"it is {kind.upper()}, a format that is not read here; {RATES_READ}")
        return _added_up(read_table(path, keys, direction))


def _added_up(steps: Steps) -> RateTrace:
    """Return the steps as the bits moved by each time, with the trace's facts."""
    check_limit(len(steps.lengths_s), MAX_STEPS, "changes of rate; keep a shorter part")
    if not ((steps.rates_bps >= 0) & (steps.rates_bps <= MAX_RATE_BPS)).all():
        raise InputError(f"a rate is not between 0 and the limit of {MAX_RATE_BPS:g} bit/s; check its unit")
    times_s = np.append(0.0, steps.lengths_s.cumsum())
    bits = np.append(0.0, (steps.lengths_s * steps.rates_bps).cumsum())
    if not times_s[-1] <= MAX_LENGTH_S:
        raise InputError(f"it lasts over the limit of {MAX_LENGTH_S:,} s; check its times")
    if not bits[-1] > _LEAST_MEAN_BPS * times_s[-1]:
        raise InputError("its mean rate is under 1 bit/s, so no transfer would end")

    trace = RateTrace(times_s, bits, steps.facts | {"duration_s": round(float(times_s[-1]), 6)})
    shown_s, rates_bps = trace.shown_steps()
    percentiles = np.percentile(rates_bps, (5, 50, 95), weights=np.diff(shown_s), method="inverted_cdf")
    figures = zip(("mean", "p5", "p50", "p95"), (bits[-1] / times_s[-1], *percentiles), strict=True)
    trace.facts["rate_bps"] = {name: float(f"{value:.9g}") for name, value in figures}
    trace.facts.update(_outage_facts(times_s, steps.rates_bps), assumed=steps.assumed)
    return trace


def _outage_facts(times_s: Floats, rates_bps: Floats) -> dict[str, Any]:
    changes = np.flatnonzero(np.diff(rates_bps == 0, prepend=False, append=False))
    lengths_s = np.diff(times_s[changes].reshape(-1, 2)).round(6)
    outages_s = lengths_s[lengths_s >= _SHORTEST_OUTAGE_S]
    return {"outages": len(outages_s), "longest_outage_s": float(outages_s.max())} if len(outages_s) else {}
