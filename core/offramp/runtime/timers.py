"""The clock of logic that does no I/O: the event loop's in a service, and a virtual one in the tests."""

from collections.abc import Callable
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def now_s(self) -> float: ...

    def call_at(self, at_s: float, callback: Callable[[], None]) -> Timer:
        """Call it at that time, give or take a millisecond, but never before this returns."""
