"""Reaches a comparison's verdict: whether a policy is better than the reference on the episodes that both played.

`PairedComparison.verdict` first asks whether the difference in cost is beyond noise. If it is, `clear_verdict` weighs
it against the tasks that failed and the missed deadlines.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp.summary.intervals import (
    FEWEST_EPISODES,
    FEWEST_THAT_COUNT,
    Interval,
    Numbers,
    interval,
    is_dominated,
    share_interval,
)
from offramp_testbed.analysis.samples import Samples, widened
from offramp_testbed.play.policies import GREEDY

NEARLY_ALL_MISSED = 0.9
"""A policy that misses this share of the deadlines does not do the job, however cheap it is."""
# A cheaper policy is not called better if it surely misses the deadlines of this share of tasks more.
_MORE_MISSED = 0.01
FAILS_MORE = "cheaper, but fails more often"


class CostIntervals(NamedTuple):
    """The intervals of one policy's cost less another's, and over it. Both allow for equal costs, or neither does.

    The ratio has none if an episode's cost is negative.
    """

    difference: Interval
    ratio: Interval


class Shortfall(NamedTuple):
    """A policy's share of missed deadlines, and the shares of tasks that it surely misses and fails more."""

    missed: float
    least_more_missed: float
    least_more_failed: float


class PairedComparison:
    """Policies and methods that played the same episodes, one of which is the `reference`.

    Each has its `sums` of `columns`, as `Samples` takes them, and its summary in `means`. `varies` is what the episodes
    differ in.
    """

    def __init__(
        self,
        sums: Mapping[str, Numbers],
        columns: Sequence[str],
        means: Mapping[str, Mapping[str, Any]],
        varies: Collection[str],
        reference: str = GREEDY,
    ) -> None:
        self._means = means
        self._varies = varies
        self.reference = reference
        self.samples = {name: Samples(own, columns, varies) for name, own in sums.items()}
        self.sums = {name: own.sums for name, own in self.samples.items()}

    def _are_repeated(self, name: str, other: str) -> bool:
        """Return whether both played one episode over and over."""
        return self.samples[name].is_exact and self.samples[other].is_exact

    def _are_exact(self, name: str, other: str) -> bool:
        """Return whether nothing is uncertain in how they differ, so that there is no interval."""
        return (
            self._are_repeated(name, other) and not self.samples[name].is_method and not self.samples[other].is_method
        )

    def cost_intervals(self, name: str, other: str | None = None) -> CostIntervals:
        """Return the intervals of its cost against the other's, or the reference's.

        There are none if too few episodes count.
        """
        other = self.reference if other is None else other
        if self._are_exact(name, other):
            return CostIntervals(None, None)
        own_cost = self.samples[name].mean("cost")
        other_cost = self.samples[other].mean("cost")
        own_margin = self.samples[name].seed_margin("cost")
        other_margin = self.samples[other].seed_margin("cost")
        difference, ratio = self._over_episodes(name, other)
        difference = widened(difference, own_cost - other_cost, math.hypot(own_margin, other_margin))
        if difference is None or ratio is None:
            return CostIntervals(difference, None)
        relative_cost = own_cost / other_cost
        ratio = widened(ratio, relative_cost, math.hypot(own_margin, relative_cost * other_margin) / other_cost, 0.0)
        assert ratio
        if contains(difference, 0.0) or contains(ratio, 1.0):
            return CostIntervals(_stretched(difference, 0.0), _stretched(ratio, 1.0))
        return CostIntervals(difference, ratio)

    def _over_episodes(self, name: str, other: str) -> CostIntervals:
        """Return the intervals that allow for the episodes alone."""
        if self._are_repeated(name, other):
            own_cost = self.samples[name].mean("cost")
            other_cost = self.samples[other].mean("cost")
            relative_cost = cost_ratio(own_cost, other_cost)
            return CostIntervals([own_cost - other_cost] * 2, None if relative_cost is None else [relative_cost] * 2)
        own_costs = self.sums[name]["cost"]
        other_costs = self.sums[other]["cost"]
        differ_seldom = 0 < np.count_nonzero(own_costs != other_costs) < FEWEST_THAT_COUNT
        ended = self.sums[name]["ended"]
        if differ_seldom or (name != other and _few_episodes_count(own_costs, other_costs, ended)):
            return CostIntervals(None, None)
        difference = interval(own_costs - other_costs, ended, least=-np.inf)
        are_positive = all((costs >= 0).all() and costs.any() for costs in (own_costs, other_costs))
        if not are_positive or np.count_nonzero(other_costs) < FEWEST_EPISODES:
            return CostIntervals(difference, None)
        ratio = interval(own_costs, other_costs, zero=1.0)
        return CostIntervals(difference, ratio) if ratio else CostIntervals(None, None)

    def extra_missed_interval(self, name: str) -> Interval:
        """Return the interval of its share of missed deadlines less the reference's."""
        extra_tasks = self.sums[name]["missed"] - self.sums[self.reference]["missed"]
        return self._extra_share_interval(name, extra_tasks, self.samples[name].seed_margin("missed"))

    def extra_failed_interval(self, name: str) -> Interval:
        """Return the interval of its share of failed tasks less the reference's."""
        extra_tasks = self.sums[self.reference]["completed"] - self.sums[name]["completed"]
        return self._extra_share_interval(name, extra_tasks, self.samples[name].seed_margin("completed"))

    def _extra_share_interval(self, name: str, extra_tasks: Numbers, seed_margin: float) -> Interval:
        if self._are_exact(name, self.reference):
            return None
        ended = self.sums[name]["ended"]
        share = float(extra_tasks.sum() / ended.sum())
        is_repeated = self._are_repeated(name, self.reference)
        extra = [share, share] if is_repeated else share_interval(extra_tasks, ended, least=-1.0)
        if extra and name == self.reference:
            return [0.0, 0.0]
        return widened(extra, share, seed_margin, -1.0, 1.0)

    def is_dominated(self, name: str) -> bool:
        """Return whether it has no interval against the reference although it has played enough episodes."""
        has_enough = np.count_nonzero(self.sums[name]["ended"]) >= FEWEST_EPISODES
        is_rival = name != self.reference and not self._are_exact(name, self.reference)
        return bool(has_enough and is_rival and not self.cost_intervals(name).difference)

    def difference(self, name: str, other: str | None = None) -> dict[str, Any]:
        """Return the difference in mean cost from the other or the reference, as an item of `differences`."""
        other = self.reference if other is None else other
        gap = self._means[name]["mean_cost"] - self._means[other]["mean_cost"]
        ci95 = self.cost_intervals(name, other).difference
        within_noise = not gap if self._are_exact(name, other) else contains(ci95, 0.0)
        return {"policy": name, "against": other, "difference": gap, "ci95": ci95, "within_noise": within_noise}

    def verdict(self, name: str) -> str:
        """Return the verdict on a policy or a method against the reference."""
        pair = self.difference(name)
        if pair["within_noise"]:
            is_identical = pair["ci95"] == [0.0, 0.0] or self._are_exact(name, self.reference)
            return "identical" if is_identical else "within noise"
        own = self._means[name]
        reference = self._means[self.reference]
        extra_missed = self.extra_missed_interval(name)
        extra_failed = self.extra_failed_interval(name)
        shortfall = Shortfall(
            own["deadline_miss_rate"],
            extra_missed[0] if extra_missed else own["deadline_miss_rate"] - reference["deadline_miss_rate"],
            extra_failed[0] if extra_failed else reference["completion_rate"] - own["completion_rate"],
        )
        return clear_verdict(pair["difference"], shortfall, self._varies)


def cost_ratio(cost: float, other_cost: float) -> float | None:
    """Return one cost over another, or None unless both are positive. A user's cost need not be."""
    return cost / other_cost if cost > 0 and other_cost > 0 else None


def _few_episodes_count(own_costs: Numbers, other_costs: Numbers, ended: Numbers) -> bool:
    """Return whether a few episodes dominate either cost.

    A cost that is zero in most episodes counts rare events, such as failures. It is then their difference that matters.
    """
    if any(2 * np.count_nonzero(costs) < np.count_nonzero(ended) for costs in (own_costs, other_costs)):
        return is_dominated(own_costs - other_costs)
    return is_dominated(own_costs) or is_dominated(other_costs)


def contains(ci95: Interval, value: float) -> bool:
    """Return whether the interval contains the value. Without an interval, no value is ruled out."""
    return ci95 is None or ci95[0] <= value <= ci95[1]


def _stretched(ci95: list[float], value: float) -> list[float]:
    return [min(ci95[0], value), max(ci95[1], value)]


def clear_verdict(more_cost: float, shortfall: Shortfall, varies: Collection[str]) -> str:
    """Return the verdict on a difference in cost that is beyond noise."""
    if more_cost < 0 and shortfall.least_more_failed > 0:
        return FAILS_MORE
    if more_cost < 0 and shortfall.missed >= NEARLY_ALL_MISSED:
        return "cheaper, but nearly always late"
    if more_cost < 0 and shortfall.least_more_missed > _MORE_MISSED:
        return "cheaper, but late more often"
    verdict = "better" if more_cost < 0 else "worse"
    return verdict if "tasks" in varies else f"{verdict} on these tasks"
