"""Bounds the memory and the time that requests take from a front before the vehicle has admitted them."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from offramp.errors import InputError
from offramp.serving import records
from offramp.serving.inference.contents import MAX_LISTED_BYTES
from offramp.serving.tensors import BYTES
from offramp_vehicle.serving.requests import MAX_OPEN_BYTES, Unanswered

ARRIVAL_S = 10.0
"""The longest that a request's bytes may take to arrive."""
QUICK_BYTES = 32_000
"""So many bytes of listed values or of strings are read in about a millisecond."""

_SMALL_BYTES = 1_000_000
_SHORTEST_PAUSE_S = 0.002


def too_slow() -> Unanswered:
    return Unanswered(records.DEADLINE, f"the request's bytes did not all arrive within {ARRIVAL_S:g} s")


def too_busy() -> Unanswered:
    return Unanswered(records.REJECTED, "too many requests are arriving at once; send fewer or smaller ones")


def is_slow_to_read(head: bytes, total_bytes: int) -> bool:
    """Return whether a request may have many values to read one by one. `head` is all of it but its raw contents."""
    if len(head) > MAX_LISTED_BYTES:
        raise InputError(
            f"the request has over {MAX_LISTED_BYTES:,} bytes of JSON or typed contents; "
            "send large tensors as binary data or raw contents"
        )
    return len(head) > QUICK_BYTES or (total_bytes > QUICK_BYTES and BYTES.encode() in head)


class Intake:
    """The bytes that a front holds, and its turns at slow work."""

    def __init__(self) -> None:
        self._held_bytes = 0
        self._turn = asyncio.Lock()
        self._next_turn_s = 0.0

    def check_room(self, request_bytes: int) -> None:
        """Raise Unanswered if too much is held. A small request has further room, which large ones cannot take."""
        if self._held_bytes > (MAX_OPEN_BYTES if request_bytes <= _SMALL_BYTES else MAX_OPEN_BYTES // 2):
            raise too_busy()

    def hold(self, size_bytes: int) -> None:
        self._held_bytes += size_bytes

    def release(self, size_bytes: int) -> None:
        self._held_bytes -= size_bytes

    @contextlib.asynccontextmanager
    async def turn(self, size_bytes: int) -> AsyncIterator[None]:
        """Wait, holding so many bytes, for a turn at slow work. Such work gets at most half of the loop's time.

        A thread would not help, since parsers keep the GIL.
        """
        self.check_room(size_bytes)
        self.hold(size_bytes)
        try:
            async with self._turn:
                pause_s = self._next_turn_s - time.monotonic()
                if pause_s > _SHORTEST_PAUSE_S:
                    await asyncio.sleep(pause_s)
                start_s = time.monotonic()
                try:
                    yield
                finally:
                    end_s = time.monotonic()
                    self._next_turn_s = max(self._next_turn_s, start_s) + 2 * (end_s - start_s)
        finally:
            self.release(size_bytes)
