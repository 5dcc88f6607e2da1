"""Judges a claim by its number's 95% interval over the seeds.

It *holds* if the interval lies wholly in the range that the claim needs, and *does not hold* if wholly outside.
Otherwise it is *within noise*. One that the learner's untrained network bears out as well is only *true untrained too*.
"""

import contextlib
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from offramp_testbed.analysis.papers.measured import Measured, OneSeed
from offramp_testbed.analysis.seeds import estimate

HOLDS = "holds"
FAILS = "does not hold"
NOISE = "within noise"
NO_CREDIT = "true untrained too"

Measure = Callable[[OneSeed], float]
Range = tuple[float, float]


@dataclass(frozen=True)
class Claim:
    """A paper's claim: that `measure` lies in the range that it `needs`.

    `learner` is the one that it speaks for, if any. `reason` is the likely one if it is not borne out.
    """

    where: str
    text: str
    measure: Measure
    needs: Range
    reason: str = ""
    learner: str | None = "dcom"
    form: str = "{:+.1%}"


def _verdict(values: Sequence[float], needs: Range) -> str:
    if not values:
        return "not measured"
    _, low, high = estimate(values)
    if low is None or high is None:
        return NOISE
    least, most = needs
    if least < low and high < most:
        return HOLDS
    if high <= least or most <= low:
        return FAILS
    return NOISE


def judge(claim: Claim, values: Sequence[float], untrained: Sequence[float] = ()) -> dict[str, Any]:
    """Return a row of claims.csv, from the claim's number for each seed, with its learner trained and untrained."""
    verdict = _verdict(values, claim.needs)
    if verdict == HOLDS and claim.learner and len(untrained) < len(values):
        verdict = "not measured"  # A job of its control failed.
    elif verdict == HOLDS and _verdict(untrained, claim.needs) == HOLDS:
        verdict = NO_CREDIT
    mean, low, high = estimate(values) if values else (None, None, None)
    measured = "" if mean is None else claim.form.format(mean)
    if low is not None:
        measured += f" ({claim.form.format(low)} to {claim.form.format(high)})"
    return {
        "where": claim.where,
        "claim": claim.text,
        "seeds": len(values),
        "mean": mean,
        "low": low,
        "high": high,
        "measured": measured,
        "verdict": verdict,
        "reason": claim.reason if verdict in (FAILS, NOISE) and low is not None else "",
        "untrained": claim.form.format(statistics.fmean(untrained)) if untrained else "",
    }


def check(claims: Iterable[Claim], measured: Measured, seeds: Sequence[int]) -> list[dict[str, Any]]:
    """Measure each claim with each seed that has the results for it, and judge it."""

    def values(claim: Claim, untrained: str | None = None) -> list[float]:
        found = []
        for seed in seeds:
            with contextlib.suppress(LookupError, ZeroDivisionError, statistics.StatisticsError):
                found.append(claim.measure(OneSeed(measured, seed, untrained)))
        return found

    return [judge(claim, values(claim), values(claim, claim.learner) if claim.learner else ()) for claim in claims]
