"""The real clock, as the logic of `timers` uses it."""

import asyncio
import time
from collections.abc import Callable

from offramp.runtime.timers import Clock, Timer


class LoopClock(Clock):
    """`time.monotonic`, with the running loop's timers. uvloop's own time counts whole milliseconds."""

    def now_s(self) -> float:
        return time.monotonic()

    def call_at(self, at_s: float, callback: Callable[[], None]) -> Timer:
        return asyncio.get_running_loop().call_later(at_s - time.monotonic(), callback)
