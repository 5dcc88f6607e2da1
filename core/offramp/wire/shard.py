"""What every RSU and vehicle process does: listen, join the BS, and play the episodes it is sent."""

import asyncio
import contextlib
import gc
import logging
import secrets
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty

from offramp.errors import InputError
from offramp.wire.clock import SharedClock
from offramp.wire.member import Member
from offramp.wire.scene import Scene
from offramp.wire.stage import Stage
from offramp.wire.transport import RETRY_S, Channels, Endpoint, Listener, listening
from offramp.wire.v1.base_station_pb2 import JoinRequest, Orders
from offramp.wire.v1.base_station_pb2_grpc import BaseStationStub

_CLOCK_SAMPLES = 10
_JOIN_TIMEOUT_S = 2.0
_COMPLAIN_EVERY_S = 15.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ShardOptions:
    shard: int
    shards: int
    bs: str
    endpoint: Endpoint


class Shard(ABC):
    def __init__(self, kind: str, options: ShardOptions) -> None:
        self.options = options
        self.join_request = JoinRequest(kind=kind, shard=options.shard, shards=options.shards)
        self.join_request.incarnation = secrets.randbits(32)
        self.channels = Channels(options.endpoint.tls)
        self.addresses: dict[str, str] = {}
        self.stage: Stage | None = None
        self._clock = SharedClock()
        self._complain_s = time.monotonic() + _COMPLAIN_EVERY_S

    @abstractmethod
    def cast(self, scene: Scene) -> dict[str, Member]:
        """The state objects of this shard's members, for a new episode."""

    @abstractmethod
    def send(self, message: Any) -> None:
        """Put a member's message on its way."""

    def register(self, server: grpc.aio.Server) -> None:  # noqa: B027 - an RV serves only health checks
        """Add this kind's gRPC service."""

    @property
    def bs(self) -> Any:
        return self.channels.stub(BaseStationStub, self.options.bs)

    def deliver(self, message: Any) -> None:
        if self.stage:
            self.stage.deliver(message)

    def obey(self, orders: Orders) -> None:
        for address in set(self.addresses.values()) - set(orders.addresses.values()):
            self.channels.forget(address)
        self.addresses = dict(orders.addresses)
        briefing = orders.briefing
        if orders.HasField("briefing") and not (self.stage and self.stage.scene.origin_s == briefing.origin_s):
            self.leave_stage()
            scene = Scene(briefing)
            self.stage = Stage(scene, self._clock, self.cast(scene), self.send)
            log.info("episode %d, playing %d members", scene.episode, len(scene.members))

    async def run(self) -> None:
        """Until the BS dismisses it."""
        async with listening(self.options.endpoint, self.register) as listener, contextlib.aclosing(self.channels):
            self.join_request.address = listener.address
            log.info("joining the BS at %s", self.options.bs)
            gc.freeze()  # A full collection of all that start-up made would stall the decisions.
            try:
                while not await self._follow_orders(listener):
                    await listener.set_serving(False)
                    self.channels.forget(self.options.bs)
                    await asyncio.sleep(RETRY_S)
            finally:
                self.leave_stage()

    async def _follow_orders(self, listener: Listener) -> bool:
        try:
            await self._set_clock()
            async for orders in self.bs.Join(self.join_request):
                await listener.set_serving(True)
                if orders.dismissed:
                    return True
                if orders.addresses:
                    self.obey(orders)
        except grpc.aio.AioRpcError as error:
            if error.code() in (grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.INVALID_ARGUMENT):
                raise InputError(f"the BS refused this shard: {error.details()}") from None
            if time.monotonic() > self._complain_s:
                self._complain_s = time.monotonic() + _COMPLAIN_EVERY_S
                log.info("still trying to reach the BS: %s", error.details())
        return False

    async def _set_clock(self) -> None:
        samples = []
        for _ in range(_CLOCK_SAMPLES):
            sent_s = time.monotonic()
            reply = await self.bs.GetTime(Empty(), timeout=_JOIN_TIMEOUT_S)
            back_s = time.monotonic()
            samples.append((back_s - sent_s, reply.unix_s - (sent_s + back_s) / 2))
        self._clock.offset_s = min(samples)[1]

    def leave_stage(self) -> None:
        if self.stage:
            self.stage.close()
        self.stage = None
