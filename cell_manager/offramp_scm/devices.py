"""A process of devices. Each asks for one slot while it works in the one before, and never waits for ever."""

import asyncio
import functools
import itertools

import grpc

from offramp.cell.problem import DEVICE_FIELDS, local_energy_j, local_time_s
from offramp.wire import telemetry
from offramp.wire.joining import Joiner, ShardOptions
from offramp.wire.process import spawn
from offramp.wire.v1.cell_pb2 import CellOrders, DeviceRecord, DeviceRecords, ResourceRequest
from offramp.wire.v1.cell_pb2_grpc import CellStationStub
from offramp_scm.timetable import Timetable

_RECORD_PERIOD_S = 0.2
_MOST_RECORDS_AT_ONCE = 1000


class Devices(Joiner):
    STATION_STUB = CellStationStub

    def __init__(self, options: ShardOptions) -> None:
        super().__init__("devices", options)
        self._playing: tuple[CellOrders, asyncio.Task[None]] | None = None

    def obey(self, orders: CellOrders) -> None:
        if not (self._playing and self._playing[0] == orders):
            self.leave_stage()
            self._playing = orders, spawn(_Play(self, Timetable(orders, self.clock)).run())

    def leave_stage(self) -> None:
        if self._playing:
            self._playing[1].cancel()


class _Play:
    def __init__(self, process: Devices, timetable: Timetable) -> None:
        self._process, self._timetable, self._clock = process, timetable, timetable.clock
        self._cell_of = functools.lru_cache(8)(functools.partial(timetable.file.slot, timetable.orders.seed))
        self._records: list[DeviceRecord] = []

    async def run(self) -> None:
        options, first_slot = self._process.options, self._timetable.open_slot()
        async with asyncio.TaskGroup() as group:
            rows = range(options.shard, len(self._timetable.ids), options.shards)
            devices = [group.create_task(self._live(row, first_slot, group)) for row in rows]
            while not all(device.done() for device in devices) or self._records:
                if len(self._records) < _MOST_RECORDS_AT_ONCE:
                    await asyncio.sleep(_RECORD_PERIOD_S)
                batch, self._records = self._records[:_MOST_RECORDS_AT_ONCE], self._records[_MOST_RECORDS_AT_ONCE:]
                await self._process.put_on_record(DeviceRecords(records=batch))
        await self._process.put_on_record(DeviceRecords(shard=options.shard, last=True))

    async def _live(self, row: int, slot: int, group: asyncio.TaskGroup) -> None:
        """After a restart, the tasks of the slots that have passed are lost."""
        timetable, working = self._timetable, None
        for number in range(slot, timetable.orders.slots) if timetable.orders.slots else itertools.count(slot):
            await asyncio.sleep(self._clock.wait_s(timetable.ask_s(slot)))
            cell = self._cell_of(number)
            figures = {name: getattr(cell, name)[row] for name in DEVICE_FIELDS}
            request = ResourceRequest(sender=cell.ids[row], task=f"t{number}-{cell.ids[row]}", slot=slot, **figures)
            record = await self._ask(DeviceRecord(number=number, request=request))
            slot = max(slot, record.grant.slot)
            begin_s = max(timetable.start_s(slot), self._clock.now_s())
            if working:
                await working
            working = group.create_task(self._work(record, timetable.start_s(slot), begin_s))
            slot += 1
        if working:
            await working

    async def _ask(self, record: DeviceRecord) -> DeviceRecord:
        telemetry.note("sent", record.request)
        try:
            timeout_s = self._timetable.timeout_s(record.request.slot)
            record.grant.CopyFrom(await self._process.bs.Request(record.request, timeout=timeout_s))
        except grpc.aio.AioRpcError:
            return record
        waited_s = self._clock.now_s() - self._timetable.close_s(record.grant.slot)
        record.scheduling_latency_ms = max(waited_s, 0.0) * self._clock.time_scale * 1000
        telemetry.note("received", record.grant)
        return record

    async def _work(self, record: DeviceRecord, slot_s: float, begin_s: float) -> None:
        """`begin_s` is after the slot's start if the answer came late, and everything is then as much later."""
        request, grant = record.request, record.grant
        record.fell_back = not record.HasField("grant") or bool(grant.cause)
        bits, busy_s = grant.offloaded_bits, local_time_s(request, grant.offloaded_bits)
        if bits:
            try:
                await asyncio.sleep(self._clock.wait_s(grant.air_start_s))
                await self._process.bs.Upload(grant, timeout=self._timetable.timeout_s(grant.slot))
                busy_s = max(busy_s, grant.air_start_s + grant.air_time_s - slot_s)
            except grpc.aio.AioRpcError:
                resumed_s = max(busy_s, self._clock.now_s() - begin_s)
                record.fell_back, bits, busy_s = True, 0.0, resumed_s + local_time_s(request, 0.0) - busy_s
        record.delay_s = begin_s - slot_s + busy_s
        record.energy_j = local_energy_j(request, bits) + grant.tx_power_w * grant.air_time_s
        self._records.append(record)
        telemetry.note("sent", record)
