"""The other side of joining: how a base station, the road's or a cell's, admits processes and dismisses them."""

import contextlib
import logging
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from typing import Any, ClassVar

import grpc
from google.protobuf.empty_pb2 import Empty

from offramp.errors import InputError, RunError
from offramp.net.transport import Context, reachable
from offramp.protocol.briefing import GUEST
from offramp.runtime.clock import SharedClock
from offramp.runtime.process import Changes
from offramp.runtime.registry import ShardRegistry, shard_name
from offramp.wire.v1.base_station_pb2 import JoinRequest, Time

_FAREWELL_S = 10.0

log = logging.getLogger(__name__)


class Admitter(ABC):
    """The gRPC calls that both kinds of station serve: `GetTime` and `Join`. `ORDERS` is its orders' message."""

    ORDERS: ClassVar[Any]

    def __init__(self) -> None:
        self._clock = SharedClock()
        self._changes = Changes()
        self._station = secrets.token_hex(8)
        self._failure: Exception | None = None
        # By the shards' names: the open Join calls, and who has been told that the run is over.
        self._streams: list[str] = []
        self._dismissed: set[str] = set()

    @abstractmethod
    def _admit(self, request: JoinRequest) -> None:
        """Take a process into the run, or raise InputError to refuse it."""

    @abstractmethod
    async def _give_orders(self, request: JoinRequest, context: Context) -> None:
        """Write all that a process is told between its admission and its dismissal."""

    async def _until(self, condition: Callable[[], object], timeout_s: float | None = None) -> None:
        """Wait until the condition holds, or the time is up. Raise the station's failure if it has one."""
        await self._changes.until(lambda: self._failure or condition(), timeout_s)
        if self._failure:
            raise self._failure

    async def _dismiss(self, shards: ShardRegistry) -> None:
        """Wait a while for every shard to be told that the run is over, and to leave."""
        self._changes.signal()
        everyone = set(map(shard_name, shards))
        await self._until(lambda: everyone <= self._dismissed and not self._streams, _FAREWELL_S)

    @contextlib.asynccontextmanager
    async def _writing(self, context: Context) -> AsyncIterator[None]:
        """Guard a call's writes to the run folder.

        A write that fails ends the station, or its caller would try again for ever. Nothing is written after it.
        """
        if self._failure:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the station is ending")
        try:
            yield
        except (OSError, RunError, InputError) as error:
            self._failure = error
            self._changes.signal()
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the station cannot write its run folder")

    async def GetTime(self, _: Empty, context: Context) -> Time:
        return Time(unix_s=self._clock.unix_s(), station=self._station)

    async def Join(self, request: JoinRequest, context: Context) -> None:
        async with self._writing(context):
            try:
                if request.kind != GUEST:  # Nobody calls a guest.
                    request.address = reachable(request.address, context.peer())
                self._admit(request)
            except InputError as error:
                await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
        name = shard_name(request)
        log.info("%s joined from %s", name, request.address)
        self._streams.append(name)
        self._changes.signal()
        try:
            await context.write(self.ORDERS())
            await self._give_orders(request, context)
            await context.write(self.ORDERS(dismissed=True))
            self._dismissed.add(name)
        finally:
            self._streams.remove(name)
            self._changes.signal()
