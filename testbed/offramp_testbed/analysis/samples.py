"""What one policy or method came to in its episodes, and the intervals of its own figures.

A *method* is several checkpoints, one for each training seed, that all played the same episodes. Its figure is the mean
over both, and is uncertain on both counts. The interval over the episodes is that of the seeds' mean in each episode.
That over the seeds is Student's t on each one's mean over the episodes. On either side, the two margins of error
add in quadrature. Where seed and episode interact, both count it, which errs on the wide side.
benchmarks/method_intervals.py measures how often the result holds the truth.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from offramp.model.kinds import KINDS_BY_NAME
from offramp.summary.intervals import MEANS_BY_INTERVAL, Interval, Numbers, mean_interval, summary_intervals, t_quantile
from offramp.summary.sums import MEANS

_SHARES = ("missed", "completed")


class Samples:
    """The sums of a policy, with a row of `columns` for each episode, or of a method, with such a table for each seed.

    `sums` has each column by its name, as the mean over the seeds. It `is_exact` if one episode was played over and
    over, as may be where the episodes differ in nothing. Its figures then say nothing of any other episode.
    """

    def __init__(self, sums: Numbers, columns: Sequence[str], varies: Collection[str]) -> None:
        by_seed = sums[np.newaxis] if sums.ndim == 2 else sums
        first = by_seed[0]
        self._by_episode = first + (by_seed - first).mean(axis=0)  # Equal seeds leave it as it is, to the last digit.
        self._seed_totals = dict(zip(columns, by_seed.sum(axis=1).T, strict=True))
        self.sums = dict(zip(columns, self._by_episode.T, strict=True))
        self.is_method = len(by_seed) > 1
        self.is_exact = bool(not varies and len(first) > 1 and (by_seed == by_seed[:, :1]).all())

    def mean(self, column: str) -> float:
        """Return a task's mean, over all seeds and episodes."""
        return float(self.sums[column].sum() / self.sums["ended"].sum())

    def seed_means(self, column: str) -> Numbers:
        """Return a task's mean under each seed."""
        return np.asarray(self._seed_totals[column] / self._seed_totals["ended"])

    def seed_margin(self, column: str) -> float:
        """Return the margin of error of a task's mean, over the seeds alone."""
        return _margin(self.seed_means(column))

    def mean_interval(self, column: str) -> Interval:
        """Return the interval of a task's mean."""
        over_episodes = None if self.is_exact else mean_interval(self.sums, column)
        if not self.is_method:
            return over_episodes
        mean = self.mean(column)
        least = 0.0 if (self.sums[column] >= 0).all() else -math.inf
        most = 1.0 if column in _SHARES else math.inf
        if self.is_exact:
            over_episodes = [mean, mean]
        return widened(over_episodes, mean, self.seed_margin(column), least, most)

    def summary_intervals(self, place_kinds: Collection[str]) -> dict[str, Any]:
        """Return a summary's `_ci95` keys. The columns must be SUMS."""
        # One episode that is repeated is no sample.
        intervals = summary_intervals(self._by_episode[:0] if self.is_exact else self._by_episode, place_kinds)
        if not self.is_method:
            return intervals
        means = {key: self.mean_interval(MEANS[mean]) for key, mean in MEANS_BY_INTERVAL.items()}
        places = {kind: self._place_interval(kind, ci95) for kind, ci95 in intervals["places_ci95"].items()}
        return means | {"places_ci95": places}

    def _place_interval(self, kind: str, over_episodes: Interval) -> Interval:
        decisions = np.maximum(np.sum([self._seed_totals[one] for one in KINDS_BY_NAME], axis=0), 1)
        share = float(self._seed_totals[kind].sum() / decisions.sum())
        margin = _margin(self._seed_totals[kind] / decisions)
        return widened([share, share] if self.is_exact else over_episodes, share, margin, 0.0, 1.0)


def _margin(by_seed: Numbers) -> float:
    """Return the margin of error of their mean by Student's t, or 0 for a single seed."""
    count = len(by_seed)
    if count < 2:
        return 0.0
    return t_quantile(count) * float((by_seed - by_seed[0]).std(ddof=1)) / math.sqrt(count)


def widened(ci95: Interval, value: float, margin: float, least: float = -math.inf, most: float = math.inf) -> Interval:
    """Return a value's interval, widened by the margin of another source of error, within the value's bounds."""
    if not ci95 or not margin:
        return ci95
    low = value - math.hypot(value - ci95[0], margin)
    high = value + math.hypot(ci95[1] - value, margin)
    return [max(low, least), min(high, most)]
