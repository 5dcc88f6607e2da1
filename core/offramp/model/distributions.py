"""The distribution that a drawn key follows, as a row, and a draw from it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.model.arithmetic import cos, exp, log1p
from offramp.model.jit import rule
from offramp.model.randomness import fold, uniform

RANGE, EXPONENTIAL, LOGNORMAL, ONE_OF = range(4)


@dataclass(slots=True)
class Distribution:
    """One of the four forms, with the limits of its key.

    `start` and `spread` are a range's low end and width, the mean and deviation of a lognormal's logarithm, or the
    first row and the number of its choices. An exponential has its mean as `spread`.
    """

    form: int
    start: float
    spread: float
    least: float
    most: float
    is_count: bool

    @property
    def is_fixed(self) -> bool:
        return self.form == RANGE and self.spread == self.is_count


@rule
def exponential(key: Any, counter: Any) -> Any:
    """Return an exponential number with a mean of 1."""
    return -log1p(-uniform(key, counter))


@rule
def drawn(key: Any, counter: int, distribution: Distribution, choices: NDArray[np.float64]) -> Any:
    """Return a draw. Like the rules in `randomness`, it takes an array of keys, or a single one in compiled code."""
    start = distribution.start
    spread = distribution.spread
    if distribution.form == RANGE:
        step = spread * uniform(key, counter)
        return start + (np.floor(step) if distribution.is_count else step)
    if distribution.form == ONE_OF:
        return choices[np.int64(start + np.floor(spread * uniform(key, counter)))]
    if distribution.form == EXPONENTIAL:
        value = spread * exponential(key, counter)
    else:  # Box and Muller's normal number.
        own_key = fold(key, counter)
        normal = np.sqrt(2.0 * exponential(own_key, 0)) * cos(math.tau * uniform(own_key, 1))
        value = exp(start + spread * normal)
    if distribution.is_count:
        value = np.floor(value + 0.5)
    return np.minimum(np.maximum(value, distribution.least), distribution.most)
