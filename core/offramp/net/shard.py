"""What every RSU and vehicle process does: play the episodes that the BS sends it."""

import asyncio
import contextlib
import logging
from abc import abstractmethod
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING

from google.protobuf.empty_pb2 import Empty

from offramp.net.joining import Joiner, ShardOptions
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.checks import BadMessage
from offramp.protocol.messages import Addressed, Message
from offramp.runtime.driver import MemberDriver
from offramp.runtime.member import Member
from offramp.runtime.server.member import Server
from offramp.runtime.server.real_work import RealWork
from offramp.wire.v1.base_station_pb2 import Orders
from offramp.wire.v1.base_station_pb2_grpc import BaseStationStub

if TYPE_CHECKING:
    from offramp.net.stage_pool import StagePool
    from offramp.pipelines.pipeline import Pipeline

_ASKING_S = 2.0
_MOST_EARLY_MESSAGES = 500

log = logging.getLogger(__name__)


class Shard(Joiner):
    """A process that hosts some members of one kind. Each briefing gives it new ones, and a `driver` for them."""

    STATION_STUB = BaseStationStub
    SPARE_TASKS = 0

    def __init__(self, kind: str, options: ShardOptions) -> None:
        super().__init__(kind, options)
        self.addresses: dict[str, str] = {}
        self.driver: MemberDriver | None = None
        self.executor: StagePool | None = None
        self.pipelines: dict[str, Pipeline] = {}  # By their classes' names.
        self.has_actions = False
        self._early = deque[Addressed](maxlen=_MOST_EARLY_MESSAGES)

    @abstractmethod
    def new_members(self, world: ShardWorld) -> dict[str, Member]:
        """Return this shard's members by their ids, for a new episode."""

    @abstractmethod
    def send(self, message: Message) -> None:
        """Put a member's message on its way."""

    async def prepare(self) -> None:
        needs = await self.bs.GetPipelines(Empty(), timeout=_ASKING_S)
        self.has_actions = needs.has_actions
        wanted = needs.pipelines
        if {one.fingerprint for one in wanted} != set(self.executor.pipelines if self.executor else ()):
            from offramp.net.stage_pool import StagePool  # noqa: PLC0415  Most runs need no ONNX Runtime.

            self.executor = await asyncio.to_thread(StagePool, wanted, self.options.pipelines, self._poke)
        self.pipelines = {one.task_class: self.executor.pipelines[one.fingerprint] for one in wanted if self.executor}

    def _poke(self, name: str) -> None:
        if self.driver:
            self.driver.poke(name)

    def with_real_work(self, servers: Mapping[str, Server]) -> dict[str, Member]:
        """Return the servers as members, each with the part that runs stages if the run has pipelines."""
        if self.executor:
            for server in servers.values():
                server.add(RealWork(server, self.executor))
        return dict(servers)

    def deliver(self, message: Addressed) -> None:
        if self.driver and message.episode > self.driver.world.episode:
            self._early.append(message)
        elif self.driver:
            self.driver.deliver(message)

    def _deliver_early_messages(self) -> None:
        """Deliver what came before the briefing. Another process may have begun the episode sooner."""
        for _ in range(len(self._early)):
            with contextlib.suppress(BadMessage):  # Its sender's call has long returned.
                self.deliver(self._early.popleft())

    def obey(self, orders: Orders) -> None:
        for address in set(self.addresses.values()) - set(orders.addresses.values()):
            self.channels.forget(address)
        self.addresses = dict(orders.addresses)
        briefing = orders.briefing
        if orders.HasField("briefing") and not (self.driver and self.driver.world.origin_s == briefing.origin_s):
            self.stop_playing()
            world = ShardWorld(briefing, self.SPARE_TASKS, self.options.rules)
            self.driver = MemberDriver(world, self.clock, self.new_members(world), self.send)
            log.info("episode %d, playing %d members", world.episode, len(world.members))
            asyncio.get_running_loop().call_soon(self._deliver_early_messages)

    def stop_playing(self) -> None:
        if self.driver:
            self.driver.close()
        if self.executor:
            self.executor.cancel_all()
        self.driver = None
