"""A process of SVs: gRPC around their state objects."""

from typing import Any

import grpc

from offramp.wire.joining import ShardOptions
from offramp.wire.links import Downlinks
from offramp.wire.member import Member
from offramp.wire.scene import Scene
from offramp.wire.v1.offloading_pb2 import SvStatus
from offramp.wire.v1.offloading_pb2_grpc import RsuStub, add_ServiceVehicleServicer_to_server
from offramp_vehicle.service_vehicle import ServiceVehicle
from offramp_vehicle.shard import VehicleShard


class SvShard(VehicleShard):
    def __init__(self, options: ShardOptions) -> None:
        super().__init__("sv", options)
        self._downlinks = Downlinks(self.deliver)

    def register(self, server: grpc.aio.Server) -> list[str]:
        add_ServiceVehicleServicer_to_server(self._downlinks, server)  # type: ignore[arg-type]
        return ["ServiceVehicle"]

    def cast(self, scene: Scene) -> dict[str, Member]:
        return {name: ServiceVehicle(scene, name) for name in scene.members}

    def stub_for(self, scene: Scene, server: str) -> Any:
        return RsuStub if server in scene.rsu_rows else None

    def send(self, message: Any) -> None:
        if isinstance(message, SvStatus):
            super().send(message)
        elif self.stage:
            self._downlinks.send(message, parallel=self.stage.scene.constants.parallel)
