"""Percentiles of any number of values, to within half a percent."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_SHARES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}
# Enough for a curve, and closer in the tail, which is drawn on a logarithmic scale.
_CURVE_SHARES: tuple[float, ...] = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.95)
_CURVE_SHARES += (0.97, 0.98, 0.985, 0.99, 0.993, 0.995, 0.997, 0.998, 0.999)
_BUCKET_WIDTH = 0.004  # Of the values' logarithm.
_MOST_UNMERGED = 8192


class Percentiles:
    """Values are kept as they come. Now and then, those that share a bucket are merged into their mean and count."""

    def __init__(self) -> None:
        self._means = np.zeros(0)
        self._counts = np.zeros(0)
        self._unmerged: list[NDArray[np.float64]] = []
        self._unmerged_count = 0

    def add(self, values: NDArray[np.float64]) -> None:
        if len(values):
            self._unmerged.append(values)
            self._unmerged_count += len(values)
        if self._unmerged_count > _MOST_UNMERGED:
            values, counts = self._values_and_counts()
            buckets = np.floor(np.log(np.maximum(values, np.finfo(float).tiny)) / _BUCKET_WIDTH).astype(np.int64)
            sizes, sums = (np.bincount(buckets - buckets.min(), weights) for weights in (counts, counts * values))
            self._means = sums[sizes > 0] / sizes[sizes > 0]
            self._counts = sizes[sizes > 0].astype(float)
            self._unmerged = []
            self._unmerged_count = 0

    def _values_and_counts(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return np.concatenate([self._means, *self._unmerged]), np.append(self._counts, np.ones(self._unmerged_count))

    def summary(self) -> dict[str, float | None]:
        return dict(zip(_SHARES, self._at(list(_SHARES.values())), strict=True))

    def curve(self) -> dict[str, float | None]:
        """By the share of the values that are no greater."""
        return dict(zip(map(str, _CURVE_SHARES), self._at(_CURVE_SHARES), strict=True))

    def _at(self, shares: Sequence[float]) -> Sequence[float | None]:
        """Between two values they are interpolated, as by NumPy and pandas."""
        values, counts = self._values_and_counts()
        if not len(values):
            return [None] * len(shares)
        order = values.argsort()
        counts_so_far = counts[order].cumsum()
        ranks = np.array(shares) * (counts_so_far[-1] - 1)
        low, high = (values[order[counts_so_far.searchsorted(whole(ranks), "right")]] for whole in (np.floor, np.ceil))
        return list((low + (high - low) * (ranks % 1)).tolist())
