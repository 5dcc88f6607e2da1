"""A link's round trip and rate, from the acknowledgements of what is sent on it."""

import math
import statistics
from collections import deque

FIRST_RATE_BPS = 10e6
"""Until a transfer has been measured. It is about the median of LTE uplinks in cars."""

_USUAL_OF = 5
_LEAST_OF = 20
_KEPT_A_SAMPLE = 0.75
_MEMORY_S = 0.3
_LONGEST_SAMPLE_S = 0.25  # A longer one is an outage, which says nothing of the rate after it.
_LEAST_BUSY_SHARE = 0.05


class LinkMeter:
    """`round_trip_s` is the median of the last few. `rate_bps` is bits over busy time, in which older samples fade."""

    def __init__(self) -> None:
        self._round_trips_s = deque[float](maxlen=_LEAST_OF)
        self.round_trip_s = 0.0
        self.least_round_trip_s = 0.0
        self.rate_bps = FIRST_RATE_BPS
        self.measured_s = -math.inf
        self._bits = 0.0
        self._busy_s = 0.0

    @property
    def is_measured(self) -> bool:
        return self.measured_s > -math.inf

    def note_round_trip(self, took_s: float) -> None:
        """Take in the time until a frame was acknowledged. It was small and alone, or quicker than was usual."""
        if took_s < self.least_round_trip_s / 2:  # The others were of an outage.
            self._round_trips_s.clear()
        self._round_trips_s.append(took_s)
        self.round_trip_s = statistics.median_low(list(self._round_trips_s)[-_USUAL_OF:])
        self.least_round_trip_s = min(self._round_trips_s)

    def note_transfer(self, size_bytes: int, sent_s: float, earlier_ack_s: float, now_s: float) -> None:
        """Take in the acknowledgement of so many bytes. The link was busy with others until `earlier_ack_s`."""
        # When they would have been acknowledged, if their own bytes took no time.
        busy_from_s = max(earlier_ack_s, sent_s + self.least_round_trip_s)
        busy_s = now_s - busy_from_s
        busy_s = max(busy_s, _LEAST_BUSY_SHARE * (now_s - sent_s), 1e-6)  # Acknowledgements may come in a bunch.
        weight = min(1.0, _LONGEST_SAMPLE_S / busy_s)
        kept = _KEPT_A_SAMPLE * math.exp((self.measured_s - now_s) / _MEMORY_S)
        self._bits = kept * self._bits + weight * 8 * size_bytes
        self._busy_s = kept * self._busy_s + weight * busy_s
        self.rate_bps = self._bits / self._busy_s
        self.measured_s = now_s
