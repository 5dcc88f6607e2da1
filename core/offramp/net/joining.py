"""How a process joins a base station, the road's or a cell's, and stays joined."""

import asyncio
import contextlib
import logging
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import grpc

from offramp.errors import InputError
from offramp.net.transport import FINAL_CODES, MAX_MESSAGE_BYTES, RETRY_S, Channels, Endpoint, Listener, listening
from offramp.rules import Rules, fingerprint_of
from offramp.runtime.clock import SharedClock
from offramp.runtime.process import in_background
from offramp.wire.v1.base_station_pb2 import JoinRequest

ABSENCE_S = 15.0
"""The tasks of a process that has been away this long are given up as lost."""

CLOCK_CHECK_S = 1.0

_COMPLAIN_EVERY_S = 15.0
_RECORD_TIMEOUT_S = 2.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ShardOptions:
    """What a process is started with: it is number `shard` of `shards`, and joins the station at `bs`."""

    shard: int
    shards: int
    bs: str
    endpoint: Endpoint
    pipelines: Sequence[Path] = ()
    rules: Rules | None = None


class Joiner(ABC):
    """A process that joins a station, keeps its clock, and obeys its orders.

    It joins again whenever the call breaks.
    """

    STATION_STUB: ClassVar[Any]
    LARGEST_MESSAGE_BYTES = MAX_MESSAGE_BYTES

    def __init__(self, kind: str, options: ShardOptions) -> None:
        self.options = options
        self.clock = SharedClock()
        self.join_request = JoinRequest(kind=kind, shard=options.shard, shards=options.shards)
        self.join_request.incarnation = secrets.randbits(32)
        self.join_request.rules_fingerprint = fingerprint_of(options.rules)
        self.channels = Channels(options.endpoint.tls)
        self._complain_s = time.monotonic() + _COMPLAIN_EVERY_S

    @abstractmethod
    def obey(self, orders: Any) -> None:
        """Take any orders but the admission and the dismissal."""

    @abstractmethod
    def stop_playing(self) -> None:
        """Drop whatever the last orders began."""

    async def prepare(self) -> None:  # noqa: B027
        """Get ready whatever it needs before it joins."""

    async def unpack(self, orders: Any) -> None:  # noqa: B027
        """Take from the orders whatever takes time, before they are obeyed."""

    def register(self, server: grpc.aio.Server) -> list[str]:
        """Add this kind's gRPC services, and name them."""
        return []

    @property
    def bs(self) -> Any:
        return self.channels.stub(self.STATION_STUB, self.options.bs)

    async def run(self) -> None:
        """Serve until the BS dismisses it."""
        async with (
            listening(self.options.endpoint, self.register, self.LARGEST_MESSAGE_BYTES) as listener,
            contextlib.aclosing(self.channels),
            in_background(self._keep_time()),
        ):
            self.join_request.address = listener.address
            log.info("joining the BS at %s", self.options.bs)
            try:
                while not await self._follow_orders(listener):
                    await listener.set_serving(False)
                    self.channels.forget(self.options.bs)
                    await asyncio.sleep(RETRY_S)
            finally:
                self.stop_playing()

    async def _keep_time(self) -> None:
        """Check the clock again and again. Hosts' clocks drift apart, by up to a tenth of a millisecond each second."""
        while True:
            await asyncio.sleep(CLOCK_CHECK_S)
            with contextlib.suppress(grpc.aio.AioRpcError):  # Joining tells of it.
                await self.clock.check_by(self.bs)

    async def _follow_orders(self, listener: Listener) -> bool:
        """Join, and obey until the call ends. Return whether it was dismissed."""
        try:
            await self.clock.set_by(self.bs)
            await self.prepare()
            async for orders in self.bs.Join(self.join_request):
                await listener.set_serving(True)
                if orders.dismissed:
                    return True
                await self.unpack(orders)
                if orders.ListFields():
                    self.obey(orders)
        except grpc.aio.AioRpcError as error:
            if error.code() in (grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.INVALID_ARGUMENT):
                raise InputError(f"the BS refused this shard: {error.details()}") from None
            if time.monotonic() > self._complain_s:
                self._complain_s = time.monotonic() + _COMPLAIN_EVERY_S
                log.info("still trying to reach the BS: %s", error.details())
        return False

    async def put_on_record(self, record: Any) -> bool:
        """Send a record until it is acknowledged. Return False if it is rejected for good."""
        timeout_s = _RECORD_TIMEOUT_S
        while True:
            try:
                await self.bs.Record(record, timeout=timeout_s)
                return True
            except grpc.aio.AioRpcError as error:
                is_too_large = (
                    error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and record.ByteSize() > MAX_MESSAGE_BYTES
                )
                if is_too_large or error.code() in FINAL_CODES:
                    log.error("the BS rejects a record: %s", error.details())
                    return False
                if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:  # A large one, on a slow link.
                    timeout_s *= 2
            await asyncio.sleep(RETRY_S)
