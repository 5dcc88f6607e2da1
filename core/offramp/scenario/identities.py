"""Ids as the numbers that random keys are made from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from offramp.model.randomness import identity


def identities(ids: Sequence[str]) -> NDArray[np.uint64]:
    """Return the `identity` of each id."""
    known = {name: identity(name) for name in set(ids)}  # Subtasks of different tasks share their ids.
    return np.array([known[name] for name in ids], np.uint64)
