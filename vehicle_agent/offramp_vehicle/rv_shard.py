"""A process of RVs: gRPC around their state objects."""

import asyncio
import logging
from typing import Any

import grpc

from offramp.policies import Policy
from offramp.wire.member import Member
from offramp.wire.process import in_background
from offramp.wire.scene import Scene
from offramp.wire.shard import ShardOptions
from offramp.wire.transport import RETRY_S
from offramp.wire.v1.base_station_pb2 import TaskRecord
from offramp.wire.v1.offloading_pb2_grpc import RsuStub, ServiceVehicleStub
from offramp_vehicle.decider import Decider
from offramp_vehicle.request_vehicle import RequestVehicle
from offramp_vehicle.shard import VehicleShard
from offramp_vehicle.warm_up import warm_up

_RECORD_TIMEOUT_S = 2.0

log = logging.getLogger(__name__)


class RvShard(VehicleShard):
    def __init__(self, options: ShardOptions, policy: Policy) -> None:
        super().__init__("rv", options)
        self.join_request.policy, self.join_request.policy_fingerprint = policy.name, policy.fingerprint
        self._policy = policy
        self._records: asyncio.Queue[TaskRecord] = asyncio.Queue()

    async def run(self) -> None:
        warm_up(self._policy)
        async with in_background(self._deliver_records()):
            await super().run()

    def cast(self, scene: Scene) -> dict[str, Member]:
        decider = self.new_decider(scene)
        return {name: RequestVehicle(decider, name) for name in scene.members}

    def new_decider(self, scene: Scene) -> Decider:
        # Numbers of its own, so that an answer to the process before a restart matches nothing.
        return Decider(scene, self._policy, first_number=self.join_request.incarnation << 32)

    def stub_for(self, scene: Scene, server: str) -> Any:
        return RsuStub if server in scene.rsu_rows else ServiceVehicleStub

    def send(self, message: Any) -> None:
        if isinstance(message, TaskRecord):
            self._records.put_nowait(message)
        else:
            super().send(message)

    async def _deliver_records(self) -> None:
        while True:
            record = await self._records.get()
            while not await self._is_acknowledged(record):  # noqa: ASYNC110 - the BS gives no other sign
                await asyncio.sleep(RETRY_S)

    async def _is_acknowledged(self, record: TaskRecord) -> bool:
        try:
            await self.bs.Record(record, timeout=_RECORD_TIMEOUT_S)
        except grpc.aio.AioRpcError as error:
            if error.code() != grpc.StatusCode.INVALID_ARGUMENT:
                return False
            log.error("the BS rejects the record of task %s: %s", record.task, error.details())
        return True
