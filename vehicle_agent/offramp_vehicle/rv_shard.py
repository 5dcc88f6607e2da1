"""A process of RVs: gRPC around their state objects."""

import asyncio
import logging
from typing import Any

import grpc

from offramp.policies import Policy
from offramp.wire.links import Uplink
from offramp.wire.process import in_background, spawn
from offramp.wire.scene import ANSWER_TIMEOUT_S, Scene
from offramp.wire.shard import Shard, ShardOptions
from offramp.wire.transport import RETRY_S
from offramp.wire.v1.base_station_pb2 import Orders, TaskRecord
from offramp.wire.v1.offloading_pb2_grpc import RsuStub, ServiceVehicleStub
from offramp_vehicle.decider import Decider
from offramp_vehicle.request_vehicle import RequestVehicle
from offramp_vehicle.warm_up import warm_up

log = logging.getLogger(__name__)


class RvShard(Shard):
    def __init__(self, options: ShardOptions, policy: Policy) -> None:
        super().__init__("rv", options)
        self.join_request.policy, self.join_request.policy_fingerprint = policy.name, policy.fingerprint
        self._policy = policy
        self._decider: Decider | None = None
        self._uplinks: dict[str, tuple[Uplink, asyncio.Task[None]]] = {}
        self._records: asyncio.Queue[TaskRecord] = asyncio.Queue()

    async def run(self) -> None:
        warm_up(self._policy)
        try:
            async with in_background(self._deliver_records()):
                await super().run()
        finally:
            self._close_uplinks(list(self._uplinks))

    def member(self, scene: Scene, name: str) -> RequestVehicle:
        if not self._decider or self._decider.scene is not scene:
            self._decider = Decider(scene, self._policy)
            self._close_uplinks(list(self._uplinks))
        return RequestVehicle(self._decider, name)

    def obey(self, orders: Orders) -> None:
        """Keep a stream open to every server's process, since any RSU may come to hold a result."""
        super().obey(orders)
        self._close_uplinks([address for address in self._uplinks if address not in self.addresses.values()])
        if self._decider and self.stage and self.stage.members:
            for name, address in self.addresses.items():
                if address not in self._uplinks:
                    kind = RsuStub if name in self._decider.scene.rsu_rows else ServiceVehicleStub
                    uplink = Uplink(self.channels.stub(kind, address).Attach, list(self.stage.members), self.deliver)
                    self._uplinks[address] = uplink, spawn(uplink.keep_open())

    def send(self, message: Any) -> None:
        if isinstance(message, TaskRecord):
            self._records.put_nowait(message)
        else:
            self._uplinks[self.addresses[message.receiver]][0].send(message)

    def _close_uplinks(self, addresses: list[str]) -> None:
        for address in addresses:
            self._uplinks.pop(address)[1].cancel()

    async def _deliver_records(self) -> None:
        while True:
            record = await self._records.get()
            while not await self._is_acknowledged(record):  # noqa: ASYNC110 - the BS gives no other sign
                await asyncio.sleep(RETRY_S)

    async def _is_acknowledged(self, record: TaskRecord) -> bool:
        try:
            await self.bs.Record(record, timeout=ANSWER_TIMEOUT_S, wait_for_ready=True)
        except grpc.aio.AioRpcError as error:
            if error.code() != grpc.StatusCode.INVALID_ARGUMENT:
                return False
            log.error("the BS rejects the record of task %s: %s", record.task, error.details())
        return True
