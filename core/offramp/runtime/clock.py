"""The BS's clock as each process keeps it, and an episode's scenario time."""

import time
from dataclasses import dataclass
from typing import Any

from google.protobuf.empty_pb2 import Empty

_SAMPLES = 10
_TIMEOUT_S = 2.0


class SharedClock:
    """Unix time by the BS, whatever happens to this machine's own date and time."""

    def __init__(self) -> None:
        self.offset_s = time.time() - time.monotonic()

    def unix_s(self) -> float:
        return time.monotonic() + self.offset_s

    async def set_by(self, station: Any) -> None:
        """Set the clock from the quickest of a few calls to that stub."""
        samples = [await _offset_bounds_s(station) for _ in range(_SAMPLES)]
        least_s, most_s = min(samples, key=lambda bounds_s: bounds_s[1] - bounds_s[0])
        self.offset_s = (least_s + most_s) / 2

    async def check_by(self, station: Any) -> None:
        """Move only as far as one call proves it wrong, so that a slow call does no harm."""
        least_s, most_s = await _offset_bounds_s(station)
        self.offset_s = min(max(self.offset_s, least_s), most_s)


async def _offset_bounds_s(station: Any) -> tuple[float, float]:
    """Return the least and the most that the offset can be. The BS read its clock at some time during the call."""
    sent_s = time.monotonic()
    reply = await station.GetTime(Empty(), timeout=_TIMEOUT_S)
    return reply.unix_s - time.monotonic(), reply.unix_s - sent_s


@dataclass(frozen=True)
class ScenarioClock:
    """An episode's time, which is 0 at the Unix time `origin_s`. One of its seconds takes `time_scale` real ones."""

    shared: SharedClock
    origin_s: float
    time_scale: float

    def now_s(self) -> float:
        return (self.shared.unix_s() - self.origin_s) / self.time_scale

    def wait_s(self, until_s: float) -> float:
        """Return the wall time until then."""
        return max(until_s - self.now_s(), 0.0) * self.time_scale
