"""What every RSU and vehicle process does: listen, join the BS, and play the episodes it is sent."""

import asyncio
import contextlib
import logging
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty

from offramp.errors import InputError
from offramp.wire.clock import ScenarioClock, SharedClock
from offramp.wire.member import Member
from offramp.wire.scene import ANSWER_TIMEOUT_S, Scene
from offramp.wire.stage import Stage
from offramp.wire.transport import RETRY_S, Channels, Endpoint, Listener, listening
from offramp.wire.v1.base_station_pb2 import JoinRequest, Orders
from offramp.wire.v1.base_station_pb2_grpc import BaseStationStub

_CLOCK_SAMPLES = 10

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
        self.channels = Channels()
        self.addresses: dict[str, str] = {}
        self.stage: Stage | None = None
        self._clock = SharedClock()

    @abstractmethod
    def member(self, scene: Scene, name: str) -> Member:
        """The state object for one of this shard's members."""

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
        self.addresses = dict(orders.addresses)
        briefing = orders.briefing
        if orders.HasField("briefing") and not (self.stage and self.stage.episode == briefing.episode):
            self._leave_stage()
            scene = Scene(briefing)
            members = {name: self.member(scene, name) for name in scene.members}
            clock = ScenarioClock(self._clock, briefing.origin_s, briefing.time_scale)
            self.stage = Stage(scene.episode, clock, members, self.send)
            log.info("episode %d, playing %d members", scene.episode, len(members))

    async def run(self) -> None:
        """Until the BS dismisses it."""
        async with listening(self.options.endpoint, self.register) as listener, contextlib.aclosing(self.channels):
            self.join_request.address = listener.address
            log.info("joining the BS at %s", self.options.bs)
            try:
                while not await self._follow_orders(listener):
                    await listener.set_serving(False)
                    await asyncio.sleep(RETRY_S)
            finally:
                self._leave_stage()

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
        return False

    async def _set_clock(self) -> None:
        samples = []
        for _ in range(_CLOCK_SAMPLES):
            sent_s = time.monotonic()
            reply = await self.bs.GetTime(Empty(), timeout=ANSWER_TIMEOUT_S, wait_for_ready=True)
            back_s = time.monotonic()
            samples.append((back_s - sent_s, reply.unix_s - (sent_s + back_s) / 2))
        self._clock.offset_s = min(samples)[1]

    def _leave_stage(self) -> None:
        if self.stage:
            self.stage.close()
        self.stage = None
