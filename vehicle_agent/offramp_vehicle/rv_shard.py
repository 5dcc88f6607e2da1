"""A process of RVs: gRPC around their state objects."""

from typing import Any

import grpc

from offramp.model.episode import NOBODY
from offramp.net.joining import ShardOptions
from offramp.net.transport import MAX_MESSAGE_BYTES
from offramp.pipelines import Tensors
from offramp.policies import Policy
from offramp.protocol.briefing import MOST_SUBMITTED_TASKS, ShardWorld
from offramp.protocol.messages import Message
from offramp.protocol.tensors import MAX_JOB_BYTES
from offramp.runtime.member import Member
from offramp.runtime.process import in_background
from offramp.runtime.views.warm_up import warm_up_views
from offramp.runtime.watchdog import watching_decisions
from offramp.wire.v1.base_station_pb2 import Filing, Orders, Placement, TaskRecord
from offramp.wire.v1.offloading_pb2_grpc import RsuStub, ServiceVehicleStub
from offramp.wire.v1.vehicle_pb2_grpc import add_RequestVehicleServicer_to_server
from offramp_vehicle.decider import Decider
from offramp_vehicle.intake import Intake, IntakeEpisode
from offramp_vehicle.job_service import JobService
from offramp_vehicle.pipeline_vehicle import PipelineVehicle
from offramp_vehicle.policies import ShardPolicies
from offramp_vehicle.record_stream import RecordStream
from offramp_vehicle.request_vehicle import RequestVehicle
from offramp_vehicle.shard import VehicleShard
from offramp_vehicle.warm_up import warm_up


class RvShard(VehicleShard):
    """Hosts RVs with their policies, takes users' tasks, and sends the tasks' records to the BS."""

    SPARE_TASKS = MOST_SUBMITTED_TASKS
    LARGEST_MESSAGE_BYTES = MAX_JOB_BYTES + MAX_MESSAGE_BYTES

    def __init__(self, options: ShardOptions, policy: Policy) -> None:
        super().__init__("rv", options)
        self._policies = ShardPolicies(policy, self.join_request)
        self.vehicles = dict[str, RequestVehicle]()
        self.pipeline_vehicles = dict[str, PipelineVehicle]()
        self._samples = dict[str, tuple[Tensors, Tensors]]()
        self._records = RecordStream(lambda: self.bs)
        self._intake = Intake(options.shard, self._records.put, self.clock.unix_s, self._poke)
        self._job_service = JobService(self._intake, self.clock, lambda: self.pipelines)

    def register(self, server: grpc.aio.Server) -> list[str]:
        add_RequestVehicleServicer_to_server(self._job_service, server)  # type: ignore[arg-type]
        return ["RequestVehicle"]

    async def prepare(self) -> None:
        await super().prepare()
        if self.has_actions:
            warm_up_views(has_actions=True)
        self._samples = {one.fingerprint: one.sample() for one in self.pipelines.values()}

    async def run(self) -> None:
        with watching_decisions(lambda: self.driver.world.time_scale if self.driver else 1.0):
            warm_up()
            async with in_background(self._records.keep_open()):
                await super().run()

    async def unpack(self, orders: Orders) -> None:
        if orders.HasField("fleet"):
            await self._policies.follow(orders.fleet, self.bs)
            orders.ClearField("fleet")

    def obey(self, orders: Orders) -> None:
        before = self.driver
        super().obey(orders)
        if self.driver and self.driver is not before:
            self._intake.begin_episode(IntakeEpisode(self.driver.world, self.vehicles, self.pipeline_vehicles))
        if orders.closes_intake:
            self._intake.close()

    def new_members(self, world: ShardWorld) -> dict[str, Member]:
        decider = self.new_decider(world)
        self.vehicles = {name: RequestVehicle(decider, name) for name in world.members}
        executor = self.executor
        if not executor:
            return dict(self.vehicles)
        decider.real = executor
        by_class = {world.class_names.index(name) if name else NOBODY: one for name, one in self.pipelines.items()}
        self.pipeline_vehicles = {
            name: PipelineVehicle(decider, rv, executor, by_class, self._samples) for name, rv in self.vehicles.items()
        }
        return dict(self.pipeline_vehicles)

    def take_placements(self) -> list[Placement]:
        return [placement for vehicle in self.vehicles.values() for placement in vehicle.recorder.take_placements()]

    def new_decider(self, world: ShardWorld) -> Decider:
        # Numbers of its own, so that an answer to the process before a restart matches nothing.
        return Decider(world, self._policies.current, first_number=self.join_request.incarnation << 32)

    def stub_for(self, world: ShardWorld, server: str) -> Any:
        return RsuStub if server in world.wired_rows else ServiceVehicleStub

    def send(self, message: Message) -> None:
        if not isinstance(message, TaskRecord):
            super().send(message)
        elif not self._intake.take_record(message):
            self._records.put(Filing(task=message))
