"""Latencies in an HDR histogram: three significant digits, in memory that does not grow."""

from hdrh.histogram import HdrHistogram

_HOUR_US = 3_600_000_000
_PERCENTILES = {"p50": 50.0, "p99": 99.0, "p999": 99.9}


class Latencies:
    def __init__(self) -> None:
        self._histogram_us = HdrHistogram(1, _HOUR_US, 3)
        self.total_s = 0.0

    def add(self, latency_s: float) -> None:
        self._histogram_us.record_value(min(max(round(latency_s * 1e6), 0), _HOUR_US))
        self.total_s += latency_s

    def percentiles_ms(self) -> dict[str, float]:
        return {name: self._histogram_us.get_value_at_percentile(rank) / 1000 for name, rank in _PERCENTILES.items()}
