"""95% intervals for a ratio of two sums over episodes, such as the cost of all tasks over their number.

Tasks of one episode share a road, so the episodes are the samples. An interval is Student's t on the jackknife's
standard error, made wider by the share of the variance that comes from the one episode that counts most. Costs have
rare large values. A sample that has met none understates both the figure and its error, so plain t and the bootstrap
are too narrow, most of all on the side away from zero. benchmarks/intervals.py measures how often these hold the truth.
"""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.model.kinds import KINDS_BY_NAME
from offramp.summary.sums import MEANS, SUMS

FEWEST_EPISODES = 10
"""With fewer that have tasks, there is no interval."""
FEWEST_THAT_COUNT = 3
"""There is no interval either if fewer episodes make up a cost, or a difference in cost."""

# The standard errors that are added towards zero, and away from it, if one episode had all the variance.
_WIDER_INWARDS = 2.0
_WIDER_OUTWARDS = 7.0
_UNSEEN_EVENTS = 3.69  # Where none was counted, a Poisson mean is below this with a confidence of 97.5%.
MEANS_BY_INTERVAL = {
    "cost_ci95": "mean_cost",
    "delay_s_ci95": "mean_delay_s",
    "energy_j_ci95": "mean_energy_j",
    "deadline_miss_rate_ci95": "deadline_miss_rate",
    "completion_rate_ci95": "completion_rate",
}

_ROUNDING = 1e-12

Numbers = NDArray[np.float64]
Interval = list[float] | None


class _Spread(NamedTuple):
    """A ratio with its standard error. `shares` has each episode's part of the variance."""

    value: float
    standard_error: float
    shares: Numbers

    def ends(self, zero: float) -> list[float]:
        t = t_quantile(len(self.shares))
        inwards = self.standard_error * (t + _WIDER_INWARDS * float(self.shares.max()))
        outwards = self.standard_error * (t + _WIDER_OUTWARDS * float(self.shares.max()))
        if self.value >= zero:
            return [self.value - inwards, self.value + outwards]
        return [self.value - outwards, self.value + inwards]


def _spread(above: Numbers, below: Numbers) -> _Spread | None:
    """Return the jackknife's estimate for `above.sum() / below.sum()`, or None if the episodes are too few."""
    counts = (above != 0) | (below != 0)
    above = above[counts]
    below = below[counts]
    if np.count_nonzero(below) < FEWEST_EPISODES:
        return None
    value = float(above.sum() / below.sum())
    without_each = (above.sum() - above) / (below.sum() - below)
    squares = np.square(without_each - without_each.mean())
    standard_error = math.sqrt(squares.sum() * (len(above) - 1) / len(above))
    if standard_error <= _ROUNDING * abs(value):
        return _Spread(value, 0.0, np.zeros(len(above)))
    return _Spread(value, standard_error, squares / squares.sum())


def is_dominated(amounts: Numbers) -> bool:
    """Return whether a few episodes have so much of the sum that nothing can be said of those that were not played."""
    count = np.count_nonzero(amounts)
    if not count:
        return False
    shares = amounts / np.abs(amounts).sum()
    effective_episodes = 1 / np.square(shares).sum()
    return bool(effective_episodes < max(FEWEST_THAT_COUNT, math.sqrt(count) / 2))


def interval(above: Numbers, below: Numbers, zero: float = 0.0, least: float = 0.0) -> Interval:
    """Return the interval of `above.sum() / below.sum()`, or None if the episodes are too few.

    Each array has a number for each episode. `zero` is the value that means no effect, which is 1 for a cost's ratio.
    A difference has no `least` value.
    """
    spread = _spread(above, below)
    if spread is None:
        return None
    low, high = spread.ends(zero)
    return [max(low, least), high]


def share_interval(events: Numbers, trials: Numbers, least: float = 0.0) -> Interval:
    """Return the interval of a share, of which no episode may have had an event. A difference's `least` is -1."""
    spread = _spread(events, trials)
    if spread is None:
        return None
    low, high = spread.ends(0.0)
    unseen = _UNSEEN_EVENTS / float(trials.sum())
    return [max(min(low, spread.value - unseen), least), min(max(high, spread.value + unseen), 1.0)]


def mean_interval(sums: dict[str, Numbers], column: str) -> Interval:
    """Return the interval of a task's mean, from each episode's sums by their names."""
    if column == "missed":
        return share_interval(sums[column], sums["ended"])
    if column == "completed":  # It is the failures that may be rare.
        failed = share_interval(sums["ended"] - sums[column], sums["ended"])
        return failed and [1 - failed[1], 1 - failed[0]]
    if is_dominated(sums[column]):
        return None
    if (sums[column] >= 0).all():
        return interval(sums[column], sums["ended"])
    # A user's cost may be negative, and its rare large values may then lie on either side.
    below = interval(sums[column], sums["ended"], zero=math.inf, least=-math.inf)
    above = interval(sums[column], sums["ended"], zero=-math.inf, least=-math.inf)
    return below and above and [below[0], above[1]]


def t_quantile(samples: int) -> float:
    """Return the standard errors that a 95% interval by Student's t reaches to either side of a mean."""
    from scipy.special import stdtrit  # noqa: PLC0415

    return float(stdtrit(samples - 1, 0.975))


def summary_intervals(by_episode: Numbers, place_kinds: Collection[str]) -> dict[str, Any]:
    """Return a summary's `_ci95` keys, from a row of SUMS for each episode."""
    sums = dict(zip(SUMS, by_episode.T, strict=True))
    decisions = np.sum([sums[kind] for kind in KINDS_BY_NAME], axis=0)
    places = {}
    for kind in KINDS_BY_NAME:
        ci95 = share_interval(sums[kind], decisions)
        places[kind] = [0.0, 0.0] if ci95 and kind not in place_kinds else ci95
    means = {key: mean_interval(sums, MEANS[mean]) for key, mean in MEANS_BY_INTERVAL.items()}
    return means | {"places_ci95": places}
