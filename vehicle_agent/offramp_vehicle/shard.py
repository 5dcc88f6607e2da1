"""What the processes of RVs and of SVs share: streams to the servers that they speak to."""

from abc import abstractmethod
from typing import Any

from offramp.wire.links import Uplinks
from offramp.wire.scene import Scene
from offramp.wire.shard import Shard, ShardOptions
from offramp.wire.v1.base_station_pb2 import Orders


class VehicleShard(Shard):
    def __init__(self, kind: str, options: ShardOptions) -> None:
        super().__init__(kind, options)
        self._uplinks = Uplinks(self.channels, self.deliver)

    @abstractmethod
    def stub_for(self, scene: Scene, server: str) -> Any:
        """The stub class of that server's service, or None if these vehicles never speak to it."""

    def obey(self, orders: Orders) -> None:
        super().obey(orders)
        if self.stage:
            stubs = {address: self.stub_for(self.stage.scene, name) for name, address in self.addresses.items()}
            wanted = {address: stub for address, stub in stubs.items() if stub}
            self._uplinks.keep_open(wanted, list(self.stage.members))

    def leave_stage(self) -> None:
        super().leave_stage()
        self._uplinks.close()

    def send(self, message: Any) -> None:
        self._uplinks.send(self.addresses[message.receiver], message)
