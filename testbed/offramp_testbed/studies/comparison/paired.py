"""How policies differ that played the same episodes, and the verdict on that."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from offramp_testbed.studies.comparison.findings import NEARLY_ALL_MISSED
from offramp_testbed.studies.comparison.intervals import Numbers, interval, ratio, resampled_sums

REFERENCE = "greedy"
PAIRED_SUMS = ("finished", "cost", "missed")
# A cheaper policy is not called better if it surely misses the deadlines of this share of tasks more.
_MORE_MISSED = 0.01

Interval = list[float] | None


class Paired:
    """`sums` has a row of `columns` for each episode, and `means` each policy's summary.

    `varies` is what the episodes differ in.
    """

    def __init__(
        self,
        sums: Mapping[str, Numbers],
        columns: Sequence[str],
        means: Mapping[str, Mapping[str, Any]],
        varies: Collection[str],
    ) -> None:
        self._means, self._varies = means, varies
        draws = resampled_sums(np.stack(list(sums.values()), axis=1))
        self.drawn = {name: dict(zip(columns, draws[:, at].T, strict=True)) for at, name in enumerate(sums)}
        # Where one episode is played over and over, a figure is exact, and says nothing of any other episode.
        self.exact = {name for name, own in sums.items() if not varies and len(own) > 1 and (own == own[0]).all()}

    def interval(self, column: str, name: str, other: str = REFERENCE) -> Interval:
        """Of the difference in a task's mean."""
        own = self.drawn[name]
        is_exact = {name, other} <= self.exact
        return None if is_exact else interval(ratio(own[column] - self.drawn[other][column], own["finished"]))

    def difference(self, name: str, other: str = REFERENCE) -> dict[str, Any]:
        gap, ci95 = self._means[name]["mean_cost"] - self._means[other]["mean_cost"], self.interval("cost", name, other)
        within_noise = not gap if {name, other} <= self.exact else holds_zero(ci95)
        return {"policy": name, "against": other, "difference": gap, "ci95": ci95, "within_noise": within_noise}

    def verdict(self, name: str) -> str:
        pair, missed = self.difference(name), self._means[name]["deadline_miss_rate"]
        if pair["within_noise"]:
            return "identical" if pair["ci95"] == [0.0, 0.0] or {name, REFERENCE} <= self.exact else "within noise"
        more_missed = self.interval("missed", name) or [missed - self._means[REFERENCE]["deadline_miss_rate"]]
        return clear_verdict(pair["difference"], missed, more_missed[0], self._varies)


def holds_zero(ci95: Interval) -> bool:
    return ci95 is None or ci95[0] <= 0 <= ci95[1]


def clear_verdict(more_cost: float, missed: float, least_more_missed: float, varies: Collection[str]) -> str:
    """On a difference in cost that is beyond noise."""
    if more_cost < 0 and missed >= NEARLY_ALL_MISSED:
        return "cheaper, but nearly always late"
    if more_cost < 0 and least_more_missed > _MORE_MISSED:
        return "cheaper, but late more often"
    return ("better" if more_cost < 0 else "worse") + " on these tasks" * ("tasks" not in varies)
