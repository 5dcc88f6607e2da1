"""An RV process's stream to the BS's journal. What is put on it arrives in order, and is sent until it has a receipt.

Nothing waits for an earlier receipt, and what piles up leaves as one message, so a slow link does not limit the rate.
What it holds is bounded: an episode cannot end without its own tasks' records, and a user's task counts as in hand
until its receipt has come.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import grpc

from offramp.errors import RunError
from offramp.net.transport import FINAL_CODES, MAX_MESSAGE_BYTES, RETRY_S, STREAM_ENDED
from offramp.runtime.process import in_background
from offramp.wire.v1.base_station_pb2 import Filing, Filings, Receipt

OnReceipt = Callable[[float | None], None]
"""Takes the receipt's `answer_s`, or None if the filing was rejected."""

_BATCH_BYTES = 100_000  # The BS does nothing else while it writes them.
_ROUND_TRIPS_KEPT = 100


class _Item(NamedTuple):
    filing: Filing
    on_receipt: OnReceipt | None


class _Batch(NamedTuple):
    items: list[_Item]
    size_bytes: int
    sent_s: float


class RecordStream:
    """Sends filings in batches, and those without a receipt again after a break.

    `station` returns the BS's stub, which is a new one after the BS has been away.
    """

    def __init__(self, station: Callable[[], Any]) -> None:
        self._station = station
        self._unsent = deque[_Item]()
        self._sent = deque[_Batch]()
        self._has_unsent = asyncio.Event()
        self._round_trips_s = deque[float](maxlen=_ROUND_TRIPS_KEPT)

    def put(self, filing: Filing, on_receipt: OnReceipt | None = None) -> None:
        self._unsent.append(_Item(filing, on_receipt))
        self._has_unsent.set()

    async def keep_open(self) -> None:
        """Run until cancelled. Raise RunError if the BS will never take something."""
        while True:
            await self._has_unsent.wait()
            try:
                await self._exchange()
            except grpc.aio.AioRpcError as error:
                self._check_can_retry(error)
            except STREAM_ENDED:
                pass
            while self._sent:
                self._unsent.extendleft(reversed(self._sent.pop().items))
                self._has_unsent.set()
            await asyncio.sleep(RETRY_S)

    async def _exchange(self) -> None:
        call = self._station().File()
        try:
            async with in_background(self._write(call)):
                while isinstance(receipt := await call.read(), Receipt):
                    self._take_receipt(receipt)
        finally:
            call.cancel()

    def _check_can_retry(self, error: grpc.aio.AioRpcError) -> None:
        has_too_large = any(batch.size_bytes > MAX_MESSAGE_BYTES - _BATCH_BYTES for batch in self._sent)
        if error.code() in FINAL_CODES or (error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and has_too_large):
            # The BS would wait for it for ever. It gives up on the tasks of a process that has ended.
            raise RunError(f"a task cannot be put on record: {error.details()}") from None

    async def _write(self, call: Any) -> None:
        with contextlib.suppress(*STREAM_ENDED):  # The reading side notices too.
            while await self._has_unsent.wait():
                batch = self._next_batch()
                self._sent.append(batch)
                # The quickest, so that a BS that once stalled does not add to later tasks' delay.
                return_s = min(self._round_trips_s, default=0.0) / 2
                await call.write(Filings(filings=[item.filing for item in batch.items], return_s=return_s))

    def _next_batch(self) -> _Batch:
        items = [self._unsent.popleft()]
        size_bytes = items[0].filing.ByteSize()
        while self._unsent and size_bytes + self._unsent[0].filing.ByteSize() <= _BATCH_BYTES:
            items.append(self._unsent.popleft())
            size_bytes += items[-1].filing.ByteSize()
        if not self._unsent:
            self._has_unsent.clear()
        return _Batch(items, size_bytes, time.monotonic())

    def _take_receipt(self, receipt: Receipt) -> None:
        batch = self._sent.popleft()
        self._round_trips_s.append(time.monotonic() - batch.sent_s)
        rejected = set(receipt.rejected)
        for position, item in enumerate(batch.items):
            if item.on_receipt:
                item.on_receipt(None if position in rejected else receipt.answer_s)
