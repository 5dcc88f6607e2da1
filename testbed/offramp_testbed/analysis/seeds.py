"""Means over seeds, with their intervals."""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from offramp.summary.intervals import t_quantile

NOTHING = "nothing"
POOLED = {
    "mean_cost": "overall_cost",
    "mean_delay_s": "overall_delay_s",
    "mean_energy_j": "overall_energy_j",
    "deadline_miss_rate": "overall_deadline_miss_rate",
    "completion_rate": "overall_completion_rate",
}
"""The columns that have a fixed policy's figures over the episodes of all seeds, each with `_low` and `_high`."""


class Estimate(NamedTuple):
    """A mean with its 95% interval, if it has one."""

    mean: float
    low: float | None
    high: float | None


def estimate(values: Sequence[float]) -> Estimate:
    """Return the mean of independent repetitions, with its interval by Student's t. One alone gives no interval."""
    mean = statistics.fmean(values)
    if len(values) < 2:
        return Estimate(mean, None, None)
    half = t_quantile(len(values)) * statistics.stdev(values) / len(values) ** 0.5
    return Estimate(mean, mean - half, mean + half)


def spread_of_seeds(figures: Mapping[str, Any]) -> dict[str, float]:
    """Return a table's columns for a method's `seeds`. A single policy has none."""
    costs = [seed["mean_cost"] for seed in figures.get("seeds", ())]
    return {"seed_count": len(costs), "seed_cost_min": min(costs), "seed_cost_max": max(costs)} if costs else {}


def over_seeds(
    rows: Iterable[Mapping[str, Any]], by: Sequence[str], column: str
) -> dict[tuple[Hashable, ...], Estimate]:
    """Return the column's estimate for each group of rows that agree in `by`."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in by)].append(row)
    return {key: _of_group(group, column) for key, group in groups.items()}


def checkpoint_costs(rows: Iterable[Mapping[str, Any]], by: Sequence[str]) -> dict[tuple[Hashable, ...], list[float]]:
    """Return each checkpoint's mean cost, for each group of a sweep's rows that agree in `by` and are a method's."""
    groups = defaultdict[tuple[Hashable, ...], dict[str, list[Mapping[str, Any]]]](lambda: defaultdict(list))
    for row in rows:
        if row.get("checkpoint"):
            groups[tuple(row[key] for key in by)][row["checkpoint"]].append(row)
    return {group: list(map(_mean_cost, by_checkpoint.values())) for group, by_checkpoint in groups.items()}


def _mean_cost(rows: Sequence[Mapping[str, Any]]) -> float:
    return statistics.fmean([row["mean_cost"] for row in rows], [row["ended"] for row in rows])


def _of_group(rows: Sequence[Mapping[str, Any]], column: str) -> Estimate:
    first = rows[0]
    values = [row[column] for row in rows]
    is_pooled = first.get(POOLED["mean_cost"]) is not None
    if is_pooled and column in POOLED:
        return Estimate(*(first[POOLED[column] + end] for end in ("", "_low", "_high")))
    # One case that is played again is no sample.
    is_repeated = first.get("episodes_differ_in") == NOTHING and len(set(values)) == 1
    if is_pooled or is_repeated:
        return Estimate(statistics.fmean(values), None, None)
    return estimate(values)
