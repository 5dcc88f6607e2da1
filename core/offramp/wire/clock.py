"""The BS's clock as each process keeps it, and an episode's scenario time."""

import time
from dataclasses import dataclass


class SharedClock:
    """Unix time by the BS. Once set it is monotonic, whatever happens to the machine's clock."""

    def __init__(self) -> None:
        self.offset_s = time.time() - time.monotonic()

    def unix_s(self) -> float:
        return time.monotonic() + self.offset_s


@dataclass(frozen=True)
class ScenarioClock:
    shared: SharedClock
    origin_s: float
    time_scale: float

    def now_s(self) -> float:
        return (self.shared.unix_s() - self.origin_s) / self.time_scale
