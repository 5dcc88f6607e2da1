"""The open streams between vehicles' processes and those of RSUs and SVs, and between RSUs' processes and the BS.

A stream is quicker than a call for each message, and it lets a server speak first. Messages that
pile up while one frame is being written leave together in the next. So do requests, while an earlier one awaits its
answer: a frame costs as much as several decisions, and a busy process that wrote one for each could not read them all.
"""

import asyncio
import contextlib
import functools
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

from offramp.net.transport import RETRY_S, STREAM_ENDED, Channels, Context, in_parts, refusing_bad_messages
from offramp.protocol.checks import BadMessage
from offramp.protocol.messages import Addressed, ToServer
from offramp.runtime.process import spawn
from offramp.wire.v1.offloading_pb2 import Accepted, Envelope, Frame, Hello, OffloadingRequest, Outlook, Uploaded

MAX_WAITING = 2_000
LINGER_S = 0.05
REQUEST_LINGER_S = 0.002

_FLUSH_S = 0.5
_BURST_S = 1.0

log = logging.getLogger(__name__)

_FIELD_OF = {field.message_type: field.name for field in Envelope.DESCRIPTOR.fields}


async def _read_all(read: Callable[[], Awaitable[object]], take: Callable[[Any], None]) -> None:
    """Pass on each message of each frame, until the stream ends."""
    while isinstance(frame := await read(), Frame):
        for envelope in frame.envelopes[:]:
            field = envelope.WhichOneof("body")
            if field is None:
                raise BadMessage("an envelope is empty")
            take(getattr(envelope, field))
        await asyncio.sleep(0)  # Asking gRPC for the next frame takes a while, so the answers to this one go first.


class _Outbox:
    """Gathers one stream's outgoing messages into frames."""

    def __init__(self, linger_s: float) -> None:
        self._frame = Frame()
        self._linger_s = linger_s
        self._filled = asyncio.Event()
        self._lingering: asyncio.TimerHandle | None = None
        self._full_since_s: float | None = None

    def put(self, message: Addressed, *, urgent: bool = True) -> None:
        """Add a message to the next frame. One that is not `urgent` lingers, in case more follow.

        A peer that reads nothing loses what is over the limit, and its RVs' deadlines take over.
        """
        if len(self._frame.envelopes) < MAX_WAITING or self._is_burst():
            getattr(self._frame.envelopes.add(), _FIELD_OF[message.DESCRIPTOR]).CopyFrom(message)
        if urgent:
            self._filled.set()
        elif not self._lingering:
            self._lingering = asyncio.get_running_loop().call_later(self._linger_s, self._filled.set)

    async def hurry(self) -> None:
        """Have what lingers written before the caller goes on."""
        if self._lingering:
            self._filled.set()
            await asyncio.sleep(0)

    def _is_burst(self) -> bool:
        """Return whether the frame has only just filled up. Thousands of vehicles may speak before the writer runs."""
        now_s = asyncio.get_running_loop().time()
        self._full_since_s = self._full_since_s or now_s
        return now_s - self._full_since_s < _BURST_S

    @contextlib.asynccontextmanager
    async def draining(self, write: Callable[[Frame], Awaitable[None]]) -> AsyncIterator[None]:
        """Write frames for as long as the block lasts, and then what is still waiting.

        A call whose write was cancelled midway would never get its status.
        """
        closing = asyncio.Event()
        writer = asyncio.create_task(self._drain(write, closing))
        try:
            yield
        finally:
            closing.set()
            self._filled.set()
            try:
                await asyncio.wait([writer], timeout=_FLUSH_S)
            finally:
                writer.cancel()

    async def _drain(self, write: Callable[[Frame], Awaitable[None]], closing: asyncio.Event) -> None:
        with contextlib.suppress(*STREAM_ENDED):  # The reading side notices too.
            while self._frame.envelopes or not closing.is_set():
                await self._filled.wait()
                self._filled.clear()
                if self._lingering:
                    self._lingering.cancel()
                self._lingering = None
                self._full_since_s = None
                frame = self._frame
                self._frame = Frame()
                if frame.envelopes:
                    for part in in_parts(frame, "envelopes"):
                        await write(part)


class Downlinks:
    """A server's side. An RV's news goes down every stream that greeted with it, so none can cut another off."""

    def __init__(self, deliver: Callable[[Addressed], None]) -> None:
        self._deliver = deliver
        self._vehicles: dict[_Outbox, frozenset[str]] = {}
        self._asking: _Outbox | None = None  # Of the stream whose message is being delivered.

    def send(self, message: Addressed, *, parallel: bool) -> None:
        if self._asking and isinstance(message, Outlook):  # One that the network held up goes the way of all news.
            self._asking.put(message)
            return
        # A frame costs far more than its content, so what holds no RV up waits for the next one.
        can_wait = isinstance(message, Accepted) or (isinstance(message, Uploaded) and not parallel)
        for outbox, vehicles in self._vehicles.items():
            if message.receiver in vehicles:
                outbox.put(message, urgent=not can_wait)

    async def Attach(self, _: object, context: Context) -> None:
        outbox = _Outbox(LINGER_S)
        try:
            async with refusing_bad_messages(context), outbox.draining(context.write):
                await _read_all(context.read, lambda message: self._take(message, outbox))
        finally:
            self._vehicles.pop(outbox, None)

    def _take(self, message: Addressed | Hello, outbox: _Outbox) -> None:
        if isinstance(message, ToServer):
            self._asking = outbox
            try:
                self._deliver(message)
            finally:
                self._asking = None
        elif isinstance(message, Hello):
            self._vehicles[outbox] = self._vehicles.get(outbox, frozenset()).union(message.vehicles)
        else:
            raise BadMessage(f"{message.DESCRIPTOR.name} does not travel towards a server")


class _Uplink:
    """A vehicle process's side of one stream, which is opened again whenever it breaks."""

    def __init__(self, attach: Any, vehicles: list[str], deliver: Callable[[Addressed], None]) -> None:
        self._attach = attach
        self._vehicles = vehicles
        self._deliver = deliver
        self._outbox = _Outbox(REQUEST_LINGER_S)
        # The numbers of the last request that has not been written, and of the last that has, until it is answered.
        self._unwritten: int | None = None
        self._awaited: int | None = None

    def send(self, message: Addressed) -> None:
        if isinstance(message, OffloadingRequest):
            self._unwritten = message.number
            self._outbox.put(message, urgent=self._awaited is None)
        else:
            self._outbox.put(message)

    async def _write(self, call: Any, frame: Frame) -> None:
        if self._unwritten is not None:
            self._awaited = self._unwritten
            self._unwritten = None
        await call.write(frame)

    async def _read(self, call: Any) -> object:
        frame = await call.read()
        if isinstance(frame, Frame) and any(one.outlook.number == self._awaited for one in reversed(frame.envelopes)):
            self._awaited = None
            await self._outbox.hurry()  # The server answers those while this process works on these.
        return frame

    async def keep_open(self) -> None:
        while True:
            call = self._attach(wait_for_ready=True)
            try:
                for hello in in_parts(Hello(vehicles=self._vehicles), "vehicles"):
                    await call.write(Frame(envelopes=[Envelope(hello=hello)]))
                async with self._outbox.draining(functools.partial(self._write, call)):
                    await _read_all(functools.partial(self._read, call), self._deliver)
            except (*STREAM_ENDED, BadMessage) as error:
                log.debug("a stream broke: %s", error)
            finally:
                call.cancel()
            await asyncio.sleep(RETRY_S)


class Uplinks:
    """A stream to each server's process."""

    def __init__(self, channels: Channels, deliver: Callable[[Addressed], None]) -> None:
        self._channels = channels
        self._deliver = deliver
        self._open: dict[str, tuple[_Uplink, asyncio.Task[None]]] = {}

    def keep_open(self, stubs: Mapping[str, Any], vehicles: list[str]) -> None:
        """Keep a stream open to each of these addresses, by its service's stub class, and close any others."""
        for address in self._open.keys() - stubs.keys():
            self._open.pop(address)[1].cancel()
        for address in stubs.keys() - self._open.keys():
            uplink = _Uplink(self._channels.stub(stubs[address], address).Attach, vehicles, self._deliver)
            self._open[address] = uplink, spawn(uplink.keep_open())

    def close(self) -> None:
        self.keep_open({}, [])

    def send(self, address: str, message: Addressed) -> None:
        self._open[address][0].send(message)
