"""The open streams between RV processes and the processes of RSUs and SVs.

A stream is quicker than a call for each message, and it lets a server speak first. Messages that
pile up while one frame is being written leave together in the next.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import grpc

from offramp.wire.member import BadMessage
from offramp.wire.transport import RETRY_S, Context, refusing_bad_messages
from offramp.wire.v1.offloading_pb2 import Envelope, Execute, Frame, Hello, OffloadingRequest

MAX_WAITING = 2_000

log = logging.getLogger(__name__)

_FIELD_OF = {field.message_type: field.name for field in Envelope.DESCRIPTOR.fields}
_CLOSED = (grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError)


def _messages(frame: Frame) -> Iterator[Any]:
    for envelope in frame.envelopes:
        field = envelope.WhichOneof("body")
        if field is None:
            raise BadMessage("an envelope is empty")
        yield getattr(envelope, field)


class _Outbox:
    def __init__(self) -> None:
        self._frame = Frame()
        self._filled = asyncio.Event()

    def put(self, message: Any) -> None:
        """A peer that reads nothing loses what is over the limit, and its RVs' deadlines take over."""
        if len(self._frame.envelopes) < MAX_WAITING:
            getattr(self._frame.envelopes.add(), _FIELD_OF[message.DESCRIPTOR]).CopyFrom(message)
            self._filled.set()

    @contextlib.contextmanager
    def draining(self, write: Callable[[Frame], Awaitable[None]]) -> Iterator[None]:
        writer = asyncio.create_task(self._drain(write))
        try:
            yield
        finally:
            writer.cancel()

    async def _drain(self, write: Callable[[Frame], Awaitable[None]]) -> None:
        with contextlib.suppress(*_CLOSED):  # The reading side notices too.
            while True:
                await self._filled.wait()
                self._filled.clear()
                frame, self._frame = self._frame, Frame()
                await write(frame)


class Downlinks:
    """A server's side: the stream that leads to each RV."""

    def __init__(self, deliver: Callable[[Any], None]) -> None:
        self._deliver = deliver
        self._outboxes: dict[str, _Outbox] = {}

    def send(self, message: Any) -> None:
        if outbox := self._outboxes.get(message.receiver):
            outbox.put(message)

    async def Attach(self, _: object, context: Context) -> None:
        outbox = _Outbox()
        try:
            async with refusing_bad_messages(context):
                with outbox.draining(context.write):
                    while isinstance(frame := await context.read(), Frame):
                        for message in _messages(frame):
                            self._take(message, outbox)
        finally:
            self._outboxes = {name: other for name, other in self._outboxes.items() if other is not outbox}

    def _take(self, message: Any, outbox: _Outbox) -> None:
        if isinstance(message, Hello):
            self._outboxes.update(dict.fromkeys(message.vehicles, outbox))
        elif not isinstance(message, OffloadingRequest | Execute):
            raise BadMessage(f"{message.DESCRIPTOR.name} does not travel towards a server")
        elif self._outboxes.get(message.sender) is not outbox:
            raise BadMessage(f"`{message.sender[:200]}` is not among the vehicles of this stream's Hello")
        else:
            self._deliver(message)


class Uplink:
    """An RV process's side of one stream, which is opened again whenever it breaks."""

    def __init__(self, attach: Any, vehicles: list[str], deliver: Callable[[Any], None]) -> None:
        self._attach, self._vehicles, self._deliver = attach, vehicles, deliver
        self._outbox = _Outbox()

    def send(self, message: Any) -> None:
        self._outbox.put(message)

    async def keep_open(self) -> None:
        while True:
            call = self._attach(wait_for_ready=True)
            try:
                await call.write(Frame(envelopes=[Envelope(hello=Hello(vehicles=self._vehicles))]))
                with self._outbox.draining(call.write):
                    while isinstance(frame := await call.read(), Frame):
                        for message in _messages(frame):
                            self._deliver(message)
            except (*_CLOSED, BadMessage) as error:
                log.debug("a stream broke: %s", error)
            finally:
                call.cancel()
            await asyncio.sleep(RETRY_S)
