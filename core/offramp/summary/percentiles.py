"""Percentiles of any number of values, to within half a percent."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

_SHARES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}
# Enough for a curve, and closer in the tail, which is drawn on a logarithmic scale.
_CURVE_SHARES: tuple[float, ...] = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.95)
_CURVE_SHARES += (0.97, 0.98, 0.985, 0.99, 0.993, 0.995, 0.997, 0.998, 0.999)
_LATENCY_SHARES = {"p50": 0.5, "p99": 0.99, "p999": 0.999}
_LONGEST_LATENCY_S = 3600.0

_BUCKET_WIDTH = 0.004  # Of the values' logarithm.
_MOST_UNMERGED = 8192


class Percentiles:
    """A sketch of a distribution, in memory that does not grow.

    Values are kept as they come. Now and then, those that share a bucket are merged into their mean and count.
    """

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
            self._merge()

    def _merge(self) -> None:
        values, counts = self._values_and_counts()
        buckets = np.floor(np.log(np.maximum(values, np.finfo(float).tiny)) / _BUCKET_WIDTH).astype(np.int64)
        buckets -= buckets.min()
        sizes = np.bincount(buckets, counts)
        sums = np.bincount(buckets, counts * values)
        used = sizes > 0
        self._means = sums[used] / sizes[used]
        self._counts = sizes[used].astype(float)
        self._unmerged = []
        self._unmerged_count = 0

    def _values_and_counts(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return np.concatenate([self._means, *self._unmerged]), np.append(self._counts, np.ones(self._unmerged_count))

    def summary(self) -> dict[str, float | None]:
        return dict(zip(_SHARES, self.quantiles(list(_SHARES.values())), strict=True))

    def curve(self) -> dict[str, float | None]:
        """Return enough quantiles to draw, each by the share of the values that are no greater."""
        return dict(zip(map(str, _CURVE_SHARES), self.quantiles(_CURVE_SHARES), strict=True))

    def quantiles(self, shares: Sequence[float]) -> Sequence[float | None]:
        """Return the quantile of each share, interpolated as by NumPy and pandas, or None if there are no values."""
        values, counts = self._values_and_counts()
        if not len(values):
            return [None] * len(shares)
        order = values.argsort()
        counts_so_far = counts[order].cumsum()
        ranks = np.array(shares) * (counts_so_far[-1] - 1)
        low = values[order[counts_so_far.searchsorted(np.floor(ranks), "right")]]
        high = values[order[counts_so_far.searchsorted(np.ceil(ranks), "right")]]
        return list((low + (high - low) * (ranks % 1)).tolist())


class Latencies:
    """The sum and the percentiles of measured times. Each counts as at least nothing, and at most an hour."""

    def __init__(self) -> None:
        self.total_s = 0.0
        self._percentiles = Percentiles()

    def add(self, latencies_s: ArrayLike) -> None:
        """Add one time, or an array of them."""
        times_s = np.array(latencies_s, np.float64, ndmin=1)
        self.total_s += float(times_s.sum())
        self._percentiles.add(times_s.clip(0.0, _LONGEST_LATENCY_S))

    def percentiles_ms(self) -> dict[str, float]:
        """Return p50, p99 and p999, to the microsecond. They are 0 if nothing was added."""
        quantiles_s = self._percentiles.quantiles(list(_LATENCY_SHARES.values()))
        pairs = zip(_LATENCY_SHARES, quantiles_s, strict=True)
        return {name: round(1000 * (quantile_s or 0.0), 3) for name, quantile_s in pairs}
