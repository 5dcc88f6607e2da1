"""A process of SVs: gRPC around their state objects."""

from typing import Any

import grpc

from offramp.net.joining import ShardOptions
from offramp.net.links import Downlinks
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.messages import Answer, Message
from offramp.runtime.member import Member
from offramp.wire.v1.offloading_pb2 import Cancelled, Chunk, Execute, SvStatus
from offramp.wire.v1.offloading_pb2_grpc import RsuStub, add_ServiceVehicleServicer_to_server
from offramp_vehicle.service_vehicle import new_svs
from offramp_vehicle.shard import VehicleShard


class SvShard(VehicleShard):
    """Hosts SVs, which RVs' processes attach to, and which report to RSUs."""

    def __init__(self, options: ShardOptions) -> None:
        super().__init__("sv", options)
        self._downlinks = Downlinks(self.deliver)

    def register(self, server: grpc.aio.Server) -> list[str]:
        add_ServiceVehicleServicer_to_server(self._downlinks, server)  # type: ignore[arg-type]
        return ["ServiceVehicle"]

    def new_members(self, world: ShardWorld) -> dict[str, Member]:
        return self.with_real_work(new_svs(world))

    def stub_for(self, world: ShardWorld, server: str) -> Any:
        return RsuStub if server in world.rsu_rows else None

    def send(self, message: Message) -> None:
        if isinstance(message, SvStatus | Execute):
            super().send(message)
        elif self.driver and isinstance(message, Answer | Cancelled | Chunk):
            self._downlinks.send(message, parallel=self.driver.world.constants.parallel)
