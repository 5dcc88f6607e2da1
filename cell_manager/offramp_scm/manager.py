"""The manager's process: gRPC and timers around its modules. It keeps nothing from one slot to the next."""

import asyncio
import hashlib
from pathlib import Path

import grpc

from offramp.cell import solver
from offramp.cell.files import CellFile
from offramp.cell.schedulers import load_scheduler
from offramp.net.joining import Joiner, ShardOptions
from offramp.net.transport import Context, refusing_bad_messages
from offramp.policies.onnx import read_model
from offramp.runtime import telemetry
from offramp.wire.v1.cell_pb2 import CellOrders, Grant, Grants, ResourceRequest, ResourceRequests
from offramp.wire.v1.cell_pb2_grpc import CellStationStub, add_CellManagerServicer_to_server
from offramp_scm.modules import Operation, offloading, optimization
from offramp_scm.timetable import Timetable


class Manager(Joiner):
    """Holds each request until its slot closes, and then answers all of that slot's with their grants."""

    STATION_STUB = CellStationStub

    def __init__(self, options: ShardOptions, scheduler: str, name: str | None = None) -> None:
        super().__init__("manager", options)
        self._scheduler = load_scheduler(scheduler)
        self.join_request.policy = name or scheduler
        # So that no other scheduler can take over the run in this one's name.
        content = read_model(Path(scheduler)) if scheduler.lower().endswith(".onnx") else scheduler.lower().encode()
        self.join_request.policy_fingerprint = hashlib.sha256(content).hexdigest()
        self._timetable: Timetable | None = None
        solver.minimum(CellFile().slot(0))  # Every scheduler calls the solver, which must be compiled by then.

    def register(self, server: grpc.aio.Server) -> list[str]:
        add_CellManagerServicer_to_server(self, server)  # type: ignore[arg-type]
        return ["CellManager"]

    def obey(self, orders: CellOrders) -> None:
        if not (self._timetable and self._timetable.orders.origin_s == orders.origin_s):
            self._timetable = Timetable(orders, self.clock)
            self._operation = Operation(self._timetable.ids)
            self._grants: dict[int, asyncio.Future[dict[str, Grant]]] = {}

    def stop_playing(self) -> None:
        self._timetable = None

    async def Schedule(self, request: ResourceRequest, context: Context) -> Grant:
        return (await self.ScheduleBatch(ResourceRequests(requests=[request]), context)).grants[0]

    async def ScheduleBatch(self, batch: ResourceRequests, context: Context) -> Grants:
        timetable = self._timetable
        if not timetable:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the manager has not been told of its cell yet")
        for request in batch.requests:
            telemetry.note("received", request)
        async with refusing_bad_messages(context):
            slot = self._operation.gather(*batch.requests, open_slot=timetable.open_slot())
        if slot not in self._grants:
            loop = asyncio.get_running_loop()
            self._grants[slot] = loop.create_future()
            loop.call_later(timetable.clock.wait_s(timetable.close_s(slot)), self._schedule, timetable, slot)
        of_slot = await asyncio.shield(self._grants[slot])
        grants = [of_slot[request.sender] for request in batch.requests]
        for grant in grants:
            telemetry.note("sent", grant)
        return Grants(grants=grants)

    def _schedule(self, timetable: Timetable, slot: int) -> None:
        if timetable is self._timetable:
            requests = self._operation.close(slot)
            schedule = optimization(timetable.file, self._scheduler, requests)
            self._grants.pop(slot).set_result(offloading(requests, schedule, slot, timetable.start_s(slot)))
