"""The users' own numbers, as rows with a column for each name. One that is not given is NaN."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.distributions import distributions_of
from offramp.model.distributions import Distribution, drawn
from offramp.model.randomness import ATTRIBUTE, fold, identity
from offramp.model.tables import records_of
from offramp.scenario.values import as_drawable


def listed_attributes(sections: Sequence[Any], names: Sequence[str]) -> NDArray[np.float64]:
    """Return a row for each of these listed members or tasks."""
    rows = np.empty((len(sections), len(names)))
    for column, name in enumerate(names):
        rows[:, column] = [(one.attributes or {}).get(name, math.nan) for one in sections]
    return rows


class DrawnAttributes:
    """Draws one section's attributes. A draw follows from its name, so adding a name changes no other's."""

    def __init__(self, section: Any, names: Sequence[str]) -> None:
        given = section.attributes or {}
        values = [(type(section), "attributes", as_drawable(value)) for value in given.values()]
        distributions, self._choices = distributions_of(values)
        self._distributions = dict(zip(given, records_of(Distribution, distributions), strict=True))
        self._names = names

    def draw(self, keys: NDArray[np.uint64]) -> NDArray[np.float64]:
        """Return a row for each of the members or tasks that have these keys."""
        rows = np.full((len(keys), len(self._names)), math.nan)
        parents = fold(keys, ATTRIBUTE)
        for name, distribution in self._distributions.items():
            rows[:, self._names.index(name)] = drawn(fold(parents, identity(name)), 0, distribution, self._choices)
        return rows
