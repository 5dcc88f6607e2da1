"""What the processes of RVs and of SVs share: streams to the servers that they speak to, and a heartbeat."""

import asyncio
from abc import abstractmethod
from typing import Any

from offramp.net.joining import ShardOptions
from offramp.net.links import Uplinks
from offramp.net.shard import Shard
from offramp.net.transport import NEWS_TIMEOUT_S, ignoring_failure, in_parts
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.messages import Addressed, Heartbeat, Message
from offramp.runtime.process import in_background
from offramp.wire.v1.base_station_pb2 import Orders, Placement

_HEARTBEAT_S = 0.2


class VehicleShard(Shard):
    def __init__(self, kind: str, options: ShardOptions) -> None:
        super().__init__(kind, options)
        self._uplinks = Uplinks(self.channels, self.deliver)
        self._is_watched = False

    @abstractmethod
    def stub_for(self, world: ShardWorld, server: str) -> Any:
        """Return the stub class of that server's service, or None if these vehicles never speak to it."""

    def take_placements(self) -> list[Placement]:
        return []

    async def run(self) -> None:
        async with in_background(self._beat()):
            await super().run()

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_S)
            if self.driver:
                heartbeat = Heartbeat(
                    episode=self.driver.world.episode, kind=self.join_request.kind, shard=self.options.shard
                )
                heartbeat.placements.extend(self.take_placements() if self._is_watched else ())
                # The dashboard misses what does not fit, until the task's record comes.
                await ignoring_failure(self.bs.Beat(next(in_parts(heartbeat, "placements")), timeout=NEWS_TIMEOUT_S))

    def obey(self, orders: Orders) -> None:
        super().obey(orders)
        self._is_watched = orders.is_watched
        if self.driver:
            stubs = {address: self.stub_for(self.driver.world, name) for name, address in self.addresses.items()}
            wanted = {address: stub for address, stub in stubs.items() if stub}
            self._uplinks.keep_open(wanted, list(self.driver.members))

    def stop_playing(self) -> None:
        super().stop_playing()
        self._uplinks.close()

    def send(self, message: Message) -> None:
        assert isinstance(message, Addressed)
        self._uplinks.send(self.addresses[message.receiver], message)
