"""What every RSU and vehicle process does: play the episodes that the BS sends it."""

import logging
from abc import abstractmethod
from typing import Any

from offramp.wire.joining import Joiner, ShardOptions
from offramp.wire.member import Member
from offramp.wire.scene import Scene
from offramp.wire.stage import Stage
from offramp.wire.v1.base_station_pb2 import Orders
from offramp.wire.v1.base_station_pb2_grpc import BaseStationStub

log = logging.getLogger(__name__)


class Shard(Joiner):
    STATION_STUB = BaseStationStub

    def __init__(self, kind: str, options: ShardOptions) -> None:
        super().__init__(kind, options)
        self.addresses: dict[str, str] = {}
        self.stage: Stage | None = None

    @abstractmethod
    def cast(self, scene: Scene) -> dict[str, Member]:
        """The state objects of this shard's members, for a new episode."""

    @abstractmethod
    def send(self, message: Any) -> None:
        """Put a member's message on its way."""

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
            self.stage = Stage(scene, self.clock, self.cast(scene), self.send)
            log.info("episode %d, playing %d members", scene.episode, len(scene.members))

    def leave_stage(self) -> None:
        if self.stage:
            self.stage.close()
        self.stage = None
