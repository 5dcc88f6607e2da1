"""Latencies in a histogram: three significant digits, in memory that does not grow."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_HOUR_US = 3_600_000_000
_PERCENTILES = {"p50": 50.0, "p99": 99.0, "p999": 99.9}
# A bucket holds the microseconds that agree in their leading bits, so it is at most a 1,024th of them wide.
_LEADING_BITS = 11
_BUCKETS_PER_DOUBLING = 1 << (_LEADING_BITS - 1)


def _buckets(latencies_us: ArrayLike) -> NDArray[np.int64]:
    whole_us = np.rint(np.clip(latencies_us, 0, _HOUR_US)).astype(np.int64)
    dropped_bits = np.maximum(np.frexp(whole_us)[1] - _LEADING_BITS, 0)
    buckets: NDArray[np.int64] = dropped_bits * _BUCKETS_PER_DOUBLING + (whole_us >> dropped_bits)
    return buckets


def _highest_us(bucket: int) -> int:
    dropped_bits = max(bucket // _BUCKETS_PER_DOUBLING - 1, 0)
    return ((bucket - dropped_bits * _BUCKETS_PER_DOUBLING + 1) << dropped_bits) - 1


class Latencies:
    def __init__(self) -> None:
        self._counts = np.zeros(_buckets(_HOUR_US) + 1, np.int64)
        self.total_s = 0.0

    def add(self, latencies_s: ArrayLike) -> None:
        """One, or many for little more."""
        np.add.at(self._counts, _buckets(np.multiply(latencies_s, 1e6)), 1)
        self.total_s += float(np.sum(latencies_s))

    def percentiles_ms(self) -> dict[str, float]:
        """Each is the top of its bucket, and 0 if nothing was added."""
        counts_so_far = np.cumsum(self._counts)
        ranks = {name: int(percent * counts_so_far[-1] / 100 + 0.5) for name, percent in _PERCENTILES.items()}
        return {name: _highest_us(int(counts_so_far.searchsorted(rank))) / 1000 for name, rank in ranks.items()}
