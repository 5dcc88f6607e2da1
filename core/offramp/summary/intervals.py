"""95% intervals for a ratio of two sums over episodes, such as the cost of all tasks over their number.

Tasks of one episode share a road, so the episodes are the samples. An interval is Student's t on the jackknife's
standard error, made wider by the share of the variance that comes from the one episode that counts most. Costs have
rare large values. A sample that has met none understates both the figure and its error, so plain t and the bootstrap
are too narrow, most of all on the side away from zero. benchmarks/intervals.py measures how often these hold the truth.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FEWEST_EPISODES = 10
"""With fewer that have tasks, there is no interval."""
FEWEST_THAT_COUNT = 3
"""Nor is there where fewer make up a cost, or a difference in cost."""

# The standard errors that are added towards zero, and away from it, if one episode had all the variance.
_WIDER_INWARDS = 2.0
_WIDER_OUTWARDS = 7.0
_UNSEEN_EVENTS = 3.69  # Where none was counted, a Poisson mean is below this with a confidence of 97.5%.
_ROUNDING = 1e-12

Numbers = NDArray[np.float64]
Interval = list[float] | None


class _Spread(NamedTuple):
    """`shares` has each episode's part of the variance."""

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
        return share_interval(sums[column], sums["finished"])
    return None if is_dominated(sums[column]) else interval(sums[column], sums["finished"])


def t_quantile(samples: int) -> float:
    """Return the standard errors that a 95% interval by Student's t reaches to either side of a mean."""
    from scipy.special import stdtrit  # noqa: PLC0415

    return float(stdtrit(samples - 1, 0.975))
