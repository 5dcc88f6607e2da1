"""The search for the highest rate that holds a limit on p99."""

import statistics
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from offramp.files import write_csv

MAX_RATE = 100_000

_GROWTH = 1.5
_HALVINGS = 3

Step = dict[str, Any]


def holds(step: Step, limit_ms: float) -> bool:
    """Return whether the step had decisions, no errors, and a p99 within the limit."""
    return bool(step["decisions"] and not step["errors"] and step["latency_ms"]["p99"] <= limit_ms)


async def climb(measure: Callable[[float], Awaitable[Step]], first_rate: float, limit_ms: float) -> list[Step]:
    """Go up until a rate fails, then bisect. A rate gets a second try, so that one stall does not end the climb."""
    steps: list[Step] = []

    async def is_held(rate: float) -> bool:
        for _ in range(2):
            steps.append(await measure(round(rate)))
            if holds(steps[-1], limit_ms):
                return True
        return False

    held = 0.0
    failed = first_rate
    while failed <= MAX_RATE and await is_held(failed):
        held = failed
        failed = failed * _GROWTH
    for _ in range(_HALVINGS):
        rate = max((held + failed) / 2, 1.0)
        if await is_held(rate):
            held = rate
        else:
            failed = rate
    return steps


def best_step(steps: list[Step], limit_ms: float) -> Step | None:
    return max((step for step in steps if holds(step, limit_ms)), key=lambda step: step["rate"], default=None)


def median_of(ramps: list[list[Step]], limit_ms: float) -> dict[str, Any]:
    """Return the best step of the median ramp, or of the lower of two. `first_p50_ms` is the median over all ramps."""
    bests = [best_step(steps, limit_ms) for steps in ramps]
    rates = [best["rate"] if best else 0 for best in bests]
    at = rates.index(statistics.median_low(rates))
    first_p50_ms = statistics.median(steps[0]["latency_ms"]["p50"] for steps in ramps)
    facts = {"max_rate": rates[at], "max_rates": rates, "first_p50_ms": first_p50_ms, "steps": ramps[at]}
    return (bests[at] or ramps[at][-1]) | facts


def write_steps(summary: dict[str, Any], path: Path) -> None:
    """Write each step of offramp's ramp and of the baseline's as a row of CSV."""
    rows = []
    for target, steps in (("offramp", summary["steps"]), ("baseline", summary["baseline"]["steps"])):
        for step in steps:
            row = {"target": target} | {key: step[key] for key in ("rate", "achieved_rate", "errors")}
            rows.append(row | {f"{rank}_ms": latency_ms for rank, latency_ms in step["latency_ms"].items()})
    write_csv(path, rows)
