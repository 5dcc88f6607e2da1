"""The law that a drawn key follows, as a row, and a draw from it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.model.jit import rule
from offramp.model.randomness import fold, uniform

RANGE, EXPONENTIAL, LOGNORMAL, ONE_OF = range(4)


@dataclass(slots=True)
class Distribution:
    """`start` and `spread` place a range, a lognormal's logarithm, or the rows of its choices."""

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
    """Of mean 1."""
    return -np.log1p(-uniform(key, counter))


@rule
def drawn(key: Any, counter: int, law: Distribution, choices: NDArray[np.float64]) -> Any:
    """Like the rules of chance, it takes an array of keys, or a single one in compiled code."""
    if law.form == RANGE:
        step = law.spread * uniform(key, counter)
        return law.start + (np.floor(step) if law.is_count else step)
    if law.form == ONE_OF:
        return choices[np.int64(law.start + np.floor(law.spread * uniform(key, counter)))]
    if law.form == EXPONENTIAL:
        value = law.spread * exponential(key, counter)
    else:  # Box and Muller's normal number.
        own = fold(key, counter)
        normal = np.sqrt(2.0 * exponential(own, 0)) * np.cos(math.tau * uniform(own, 1))
        value = np.exp(law.start + law.spread * normal)
    return np.minimum(np.maximum(np.floor(value + 0.5) if law.is_count else value, law.least), law.most)
