"""Bootstrap intervals. Tasks of one episode share a road and are not independent, so whole episodes are resampled."""

import numpy as np
from numpy.typing import NDArray

FEWEST_EPISODES = 10
"""With fewer, a percentile interval is far too narrow, and none is given."""

_RESAMPLES, _AT_ONCE = 4000, 100

Numbers = NDArray[np.float64]


def resampled_sums(by_episode: Numbers) -> Numbers:
    """Sums along the first axis, for each of many draws with replacement. One draw serves all the other axes.

    An episode with no task is all zeros. It adds nothing to a sum, and does not count towards FEWEST_EPISODES.
    """
    count, random = len(by_episode), np.random.default_rng(0)
    if with_tasks(by_episode) < FEWEST_EPISODES:
        return by_episode[:0]
    draws = (random.multinomial(count, np.full(count, 1 / count), _AT_ONCE) for _ in range(_RESAMPLES // _AT_ONCE))
    columns = by_episode.reshape(count, -1)
    # Not by BLAS, whose threads spin for longer than such small products take.
    sums = [np.einsum("de,ec->dc", times.astype(float), columns) for times in draws]
    return np.concatenate(sums).reshape(_RESAMPLES, *by_episode.shape[1:])


def with_tasks(by_episode: Numbers) -> int:
    return int(by_episode.reshape(len(by_episode), -1).any(axis=1).sum())


def ratio(above: Numbers, below: Numbers) -> Numbers:
    """Not a number where `below` is zero."""
    return np.asarray(above / np.where(below == 0, np.nan, below))


def interval(resampled: Numbers) -> list[float] | None:
    """The middle 95% of the values that exist."""
    values = resampled[~np.isnan(resampled)]
    return np.percentile(values, [2.5, 97.5]).tolist() if len(values) else None
