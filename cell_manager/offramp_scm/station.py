"""The base station's process, with the edge server. It holds the cell and the clock, and writes the run folder."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from offramp.cell import solver
from offramp.cell.files import CellFile
from offramp.files import claim_folder, new_folder_in, write_json
from offramp.net.admitting import Admitter
from offramp.net.joining import ABSENCE_S
from offramp.net.transport import Channels, Context, Endpoint, listening, refusing_bad_messages
from offramp.protocol.checks import BadMessage
from offramp.runs.folder import LOGS
from offramp.runtime import telemetry
from offramp.runtime.registry import ShardRegistry
from offramp.wire.v1.base_station_pb2 import JoinRequest
from offramp.wire.v1.cell_pb2 import CellOrders, DeviceRecords, Grant, Grants, ResourceRequest, ResourceRequests
from offramp.wire.v1.cell_pb2_grpc import CellManagerStub, add_CellStationServicer_to_server
from offramp_scm.modules import MOST_SLOTS_AHEAD
from offramp_scm.run import KINDS, MANAGER, CellPlan, CellRun, crashed_runs, is_complete
from offramp_scm.timetable import Timetable

_LEAD_IN_S = 0.5

log = logging.getLogger(__name__)


class Station(Admitter):
    """Passes requests to the manager, times the uploads, and keeps the run.

    It picks up an unfinished run in `out`. Without `out`, it picks up one in `runs` whose processes join it.
    """

    ORDERS = CellOrders

    def __init__(self, plan: CellPlan, endpoint: Endpoint, out: Path | None, runs: Path) -> None:
        super().__init__()
        self._plan = plan
        self._endpoint = endpoint
        self._out = out
        self._runs = runs
        self._channels = Channels(endpoint.tls)
        self._waiting = ShardRegistry(KINDS)
        self._granted = {name: deque[Grant](maxlen=MOST_SLOTS_AHEAD) for name in plan.file.slot(plan.seed).ids}
        self._run: CellRun | None = None
        self._crashed: dict[int, Path] = {}
        self._heard_s = 0.0  # Since when records have been awaited in vain, by `time.monotonic`.
        self._is_over = False
        self.summary: dict[str, Any] | None = None
        solver.optimal(CellFile().slot(0))  # Compiled before the clock starts.
        if not out:
            new_folder_in(runs).rmdir()  # Shows up a folder that cannot be written.
            self._crashed = crashed_runs(plan, runs)
        elif CellPlan.begun_in(out) == plan and not is_complete(out):
            self._pick_up(out)
        else:
            claim_folder(out, may_hold=LOGS)

    async def run(self) -> None:
        """Serve until every task is on record.

        After a failure there is no summary, so that the run can be picked up.
        """
        async with listening(self._endpoint, self._register) as listener, contextlib.aclosing(self._channels):
            await listener.set_serving(True)
            await self._until(lambda: self._run or not self._waiting.missing())
            run = self._run or self._begin()
            try:
                while not self._has_all_records(run):
                    await self._until(lambda: self._has_all_records(run), 1.0)
                self._is_over = True
            finally:
                if not self._failure:
                    self.summary = run.summary(is_over=self._is_over)
                    write_json(run.folder.summary_file, self.summary)
            await self._dismiss(run.registry)

    def _register(self, server: grpc.aio.Server) -> list[str]:
        add_CellStationServicer_to_server(self, server)  # type: ignore[arg-type]
        return ["CellStation"]

    def _begin(self) -> CellRun:
        plan = self._plan
        run = CellRun(plan, self._out or new_folder_in(self._runs))
        run.begin(self._waiting, self._clock.unix_s() + _LEAD_IN_S + plan.file.deadline_s * plan.time_scale)
        log.info("playing %d devices in %s", len(self._granted), run.folder.path)
        return self._play(run)

    def _pick_up(self, path: Path) -> None:
        run = CellRun(self._plan, path)
        run.pick_up()
        for shard in self._waiting:
            run.admit(shard)
        log.info("picking up the run in %s", path)
        self._play(run)

    def _play(self, run: CellRun) -> CellRun:
        self._run = run
        self._timetable = Timetable(run.orders(), self._clock)
        self._heard_s = time.monotonic()
        self._changes.signal()
        return run

    def _has_all_records(self, run: CellRun) -> bool:
        """Return whether all records are in, or all that will come if a process of devices has been away too long."""
        if not self._plan.slots or self._timetable.clock.now_s() < self._timetable.start_s(self._plan.slots):
            self._heard_s = time.monotonic()
        return run.has_all_records or time.monotonic() - self._heard_s > ABSENCE_S

    async def Join(self, request: JoinRequest, context: Context) -> None:
        if not self._run and request.incarnation in self._crashed:
            async with self._writing(context):
                self._pick_up(self._crashed[request.incarnation])
        await super().Join(request, context)

    def _admit(self, request: JoinRequest) -> None:
        if self._run and not self.summary:
            self._run.admit(request)
        else:
            self._waiting.admit(request)
        if request.kind == MANAGER.kind:  # A new channel, opened before a slot has to wait for that.
            self._channels.forget(request.address)
            self._channels.post(self._channels.stub(HealthStub, request.address).Check(HealthCheckRequest(), timeout=1))

    async def _give_orders(self, request: JoinRequest, context: Context) -> None:
        await self._changes.until(lambda: self._run)
        assert self._run
        await context.write(self._run.orders(request))
        await self._changes.until(lambda: self._is_over)

    async def Request(self, request: ResourceRequest, context: Context) -> Grant:
        return (await self.RequestBatch(ResourceRequests(requests=[request]), context)).grants[0]

    async def RequestBatch(self, batch: ResourceRequests, context: Context) -> Grants:
        manager = self._run.registry.holder(MANAGER) if self._run else None
        if not manager:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the run has not begun")
        for request in batch.requests:
            telemetry.note("received", request)
        timeout_s = self._timetable.timeout_s(max((request.slot for request in batch.requests), default=0))
        try:
            stub = self._channels.stub(CellManagerStub, manager.address)
            answer: Grants = await stub.ScheduleBatch(batch, timeout=timeout_s)
        except grpc.aio.AioRpcError as error:
            await context.abort(error.code(), f"from the manager: {error.details()}")
        for request, grant in zip(batch.requests, answer.grants, strict=True):
            self._granted[request.sender].append(grant)
            telemetry.note("sent", grant)
        return answer

    async def Upload(self, grant: Grant, context: Context) -> Empty:
        return await self.UploadBatch(Grants(grants=[grant]), context)

    async def UploadBatch(self, batch: Grants, context: Context) -> Empty:
        grants = {grant.receiver: grant for grant in batch.grants}
        async with refusing_bad_messages(context):
            if not 0 < len(grants) == len(batch.grants):
                raise BadMessage("a batch has one grant for each of its devices, and at least one")
            if any(grant not in self._granted.get(name, ()) for name, grant in grants.items()):
                raise BadMessage("no such grant is open")
        for name, grant in grants.items():
            self._granted[name].remove(grant)
            telemetry.note("received", grant)
        end_s = max(grant.air_start_s + grant.air_time_s for grant in grants.values())
        await asyncio.sleep(self._timetable.clock.wait_s(end_s))
        return Empty()

    async def Record(self, batch: DeviceRecords, context: Context) -> Empty:
        if self.summary or (self._crashed and not self._run):
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the run has ended, or has not been picked up yet")
        if self._run:
            async with refusing_bad_messages(context), self._writing(context):
                self._run.record(batch)
            self._heard_s = time.monotonic()
            if batch.last:
                self._changes.signal()
        return Empty()  # Without a run, it was of one that this station did not play.
