"""The base station's process, with the edge server. It holds the cell and the clock, and writes the run folder."""

import asyncio
import contextlib
import json
import logging
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from offramp.cell.files import CellFile
from offramp.errors import InputError
from offramp.files import append_csv, write_json
from offramp.run_folder import RunFolder
from offramp.wire import telemetry
from offramp.wire.checks import BadMessage
from offramp.wire.clock import SharedClock
from offramp.wire.joining import ABSENCE_S, FAREWELL_S
from offramp.wire.process import Changes
from offramp.wire.roll import Roll
from offramp.wire.transport import Channels, Context, Endpoint, listening, reachable, refusing_bad_messages
from offramp.wire.v1.base_station_pb2 import JoinRequest, Time
from offramp.wire.v1.cell_pb2 import CellOrders, DeviceRecords, Grant, ResourceRequest
from offramp.wire.v1.cell_pb2_grpc import CellManagerStub, add_CellStationServicer_to_server
from offramp_scm.accounts import Accounts
from offramp_scm.modules import MOST_SLOTS_AHEAD
from offramp_scm.timetable import Timetable

MAX_LIVE_DEVICES = 5000

_LEAD_IN_S = 0.5
_MANAGER = JoinRequest(kind="manager")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CellPlan:
    """`slots` is None for a run that goes on until it is stopped."""

    file: CellFile
    seed: int
    slots: int | None
    time_scale: float

    def __post_init__(self) -> None:
        if len(self.file.slot(self.seed).ids) > MAX_LIVE_DEVICES:
            raise InputError(f"this cell is over the live limit of {MAX_LIVE_DEVICES:,} devices")


class Station:
    def __init__(self, plan: CellPlan, endpoint: Endpoint, path: Path) -> None:
        self._plan, self._endpoint, self._folder = plan, endpoint, RunFolder(path)
        self._clock, self._changes, self._channels = SharedClock(), Changes(), Channels(endpoint.tls)
        ids = plan.file.slot(plan.seed).ids
        self._roll, self._accounts = Roll(("manager", "devices")), Accounts(plan.file, ids)
        self._granted: dict[str, deque[Grant]] = {name: deque(maxlen=MOST_SLOTS_AHEAD) for name in ids}
        self._timetable: Timetable | None = None
        self._finished_shards: set[int] = set()
        self._heard_s, self._is_over, self._joined = 0.0, False, 0
        self.summary: dict[str, Any] | None = None

    async def run(self) -> None:
        """Until every task is on record. The summary is written however it ends."""
        async with listening(self._endpoint, self._register) as listener, contextlib.aclosing(self._channels):
            await listener.set_serving(True)
            await self._changes.until(lambda: not self._roll.missing())
            timetable, facts = self._begin()
            try:
                while not self._has_all_records(timetable):
                    await self._changes.until(lambda: self._has_all_records(timetable), 1.0)
                self._is_over = True
            finally:
                figures = self._accounts.summary(self._plan.slots if self._is_over else None)
                self.summary = facts | figures | {"out": str(self._folder.path)}
                write_json(self._folder.summary_file, self.summary)
            self._changes.signal()
            await self._changes.until(lambda: not self._joined, FAREWELL_S)

    def _register(self, server: grpc.aio.Server) -> list[str]:
        add_CellStationServicer_to_server(self, server)  # type: ignore[arg-type]
        return ["CellStation"]

    def _begin(self) -> tuple[Timetable, dict[str, Any]]:
        plan, manager = self._plan, self._roll.holder(_MANAGER) or _MANAGER
        facts = {"scheduler": manager.policy, "seed": plan.seed, "slots": plan.slots, "time_scale": plan.time_scale}
        write_json(self._folder.cell_file, plan.file.keys())
        self._folder.describe(None, mode="cell", **facts)
        orders = CellOrders(cell=json.dumps(plan.file.keys()), seed=plan.seed, slots=plan.slots or 0)
        orders.time_scale = plan.time_scale
        orders.origin_s = self._clock.unix_s() + _LEAD_IN_S + plan.file.deadline_s * plan.time_scale
        self._timetable = Timetable(orders, self._clock)
        self._changes.signal()
        log.info("playing %d devices with scheduler %s", len(self._granted), manager.policy)
        return self._timetable, facts

    def _has_all_records(self, timetable: Timetable) -> bool:
        """Or all that will come, if a process of devices has been away for too long."""
        shards = {shard.shard for shard in self._roll if shard.kind == "devices"}
        if not self._plan.slots or timetable.clock.now_s() < timetable.start_s(self._plan.slots):
            self._heard_s = time.monotonic()
        return shards <= self._finished_shards or time.monotonic() - self._heard_s > ABSENCE_S

    async def GetTime(self, _: Empty, context: Context) -> Time:
        return Time(unix_s=self._clock.unix_s())

    async def Join(self, request: JoinRequest, context: Context) -> None:
        try:
            request.address = reachable(request.address, context.peer())
            self._roll.admit(request)
        except InputError as error:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
        log.info("%s %d/%d joined from %s", request.kind, request.shard, request.shards, request.address)
        if request.kind == _MANAGER.kind:  # A new channel, opened before a slot has to wait for that.
            self._channels.forget(request.address)
            self._channels.post(self._channels.stub(HealthStub, request.address).Check(HealthCheckRequest(), timeout=1))
        self._joined += 1
        try:
            await context.write(CellOrders())
            self._changes.signal()
            await self._changes.until(lambda: self._timetable)
            assert self._timetable
            await context.write(self._timetable.orders)
            await self._changes.until(lambda: self._is_over)
            await context.write(CellOrders(dismissed=True))
        finally:
            self._joined -= 1
            self._changes.signal()

    async def Request(self, request: ResourceRequest, context: Context) -> Grant:
        if not (self._timetable and (manager := self._roll.holder(_MANAGER))):
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the run has not begun")
        telemetry.note("received", request)
        stub, timeout_s = self._channels.stub(CellManagerStub, manager.address), self._timetable.timeout_s(request.slot)
        try:
            grant: Grant = await stub.Schedule(request, timeout=timeout_s)
        except grpc.aio.AioRpcError as error:
            await context.abort(error.code(), f"from the manager: {error.details()}")
        self._granted[request.sender].append(grant)
        telemetry.note("sent", grant)
        return grant

    async def Upload(self, grant: Grant, context: Context) -> Empty:
        async with refusing_bad_messages(context):
            if not self._timetable or grant not in self._granted.get(grant.receiver, ()):
                raise BadMessage("no such grant is open")
        self._granted[grant.receiver].remove(grant)
        telemetry.note("received", grant)
        await asyncio.sleep(self._timetable.clock.wait_s(grant.air_start_s + grant.air_time_s))
        return Empty()

    async def Record(self, batch: DeviceRecords, context: Context) -> Empty:
        if self._timetable:  # Anything earlier is of a run that this station did not play.
            async with refusing_bad_messages(context):
                append_csv(self._folder.tasks_file, self._accounts.enter(batch.records))
            self._heard_s = time.monotonic()
            if batch.last:
                self._finished_shards.add(batch.shard)
                self._changes.signal()
        return Empty()
