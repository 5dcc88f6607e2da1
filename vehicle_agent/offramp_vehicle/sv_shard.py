"""A process of SVs: gRPC around their state objects."""

from typing import Any

import grpc

from offramp.wire.links import Downlinks
from offramp.wire.scene import ANSWER_TIMEOUT_S, Scene
from offramp.wire.shard import Shard, ShardOptions
from offramp.wire.v1.offloading_pb2 import SvStatus
from offramp.wire.v1.offloading_pb2_grpc import RsuStub, add_ServiceVehicleServicer_to_server
from offramp_vehicle.service_vehicle import ServiceVehicle


class SvShard(Shard):
    def __init__(self, options: ShardOptions) -> None:
        super().__init__("sv", options)
        self._downlinks = Downlinks(self.deliver)

    def register(self, server: grpc.aio.Server) -> None:
        add_ServiceVehicleServicer_to_server(self._downlinks, server)  # type: ignore[arg-type]

    def member(self, scene: Scene, name: str) -> ServiceVehicle:
        return ServiceVehicle(scene, name)

    def send(self, message: Any) -> None:
        if isinstance(message, SvStatus):
            rsu = self.channels.stub(RsuStub, self.addresses[message.receiver])
            self.channels.post(rsu.ReportStatus(message, timeout=ANSWER_TIMEOUT_S))
        else:
            self._downlinks.send(message)
