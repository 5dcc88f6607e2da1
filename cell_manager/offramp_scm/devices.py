"""A process of devices. Each asks for one slot while it works in the one before, and never waits for ever.

The devices act in batches, which share their calls.
"""

import asyncio
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import grpc

from offramp.cell.problem import DEVICE_FIELDS, Cell, local_energy_j, local_time_s
from offramp.net.joining import Joiner, ShardOptions
from offramp.runtime import telemetry
from offramp.runtime.process import spawn
from offramp.wire.v1.cell_pb2 import CellOrders, DeviceRecord, DeviceRecords, Grants, ResourceRequest, ResourceRequests
from offramp.wire.v1.cell_pb2_grpc import CellStationStub
from offramp_scm.timetable import Timetable

_RECORD_PERIOD_S = 0.2
# Within the limit on a message, even with the longest ids.
_BATCH_SIZE = 500


class Devices(Joiner):
    """A shard of the cell's devices."""

    STATION_STUB = CellStationStub

    def __init__(self, options: ShardOptions) -> None:
        super().__init__("devices", options)
        self._playing: tuple[CellOrders, asyncio.Task[None]] | None = None

    def obey(self, orders: CellOrders) -> None:
        if not (self._playing and self._playing[0].origin_s == orders.origin_s):
            self.stop_playing()
            self._playing = orders, spawn(_DevicesRun(self, Timetable(orders, self.clock)).run())

    def stop_playing(self) -> None:
        if self._playing:
            self._playing[1].cancel()


class _DevicesRun:
    """Plays a shard's devices through one run, and sends their records to the station."""

    def __init__(self, process: Devices, timetable: Timetable) -> None:
        self._process = process
        self._timetable = timetable
        self._clock = timetable.clock
        self._cell_of = functools.lru_cache(8)(functools.partial(timetable.file.slot, timetable.orders.seed))
        self._records: list[DeviceRecord] = []

    async def run(self) -> None:
        options = self._process.options
        timetable = self._timetable
        # After a restart, the tasks of the slots that have passed are lost. One that is only slow to begin is late.
        first_slot = timetable.next_slot_to_ask_for() if timetable.orders.midway else 0
        rows = range(options.shard, len(timetable.ids), options.shards)
        async with asyncio.TaskGroup() as group:
            batches = [
                group.create_task(self._play_batch(rows[at : at + _BATCH_SIZE], first_slot, group))
                for at in range(0, len(rows), _BATCH_SIZE)
            ]
            while not all(batch.done() for batch in batches) or self._records:
                if len(self._records) < _BATCH_SIZE:
                    await asyncio.sleep(_RECORD_PERIOD_S)
                records = self._records[:_BATCH_SIZE]
                del self._records[:_BATCH_SIZE]
                await self._put_on_record(records=records)
        await self._put_on_record(shard=options.shard, last=True)

    async def _put_on_record(self, **fields: Any) -> None:
        await self._process.put_on_record(DeviceRecords(origin_s=self._clock.origin_s, **fields))

    async def _play_batch(self, rows: Sequence[int], slot: int, group: asyncio.TaskGroup) -> None:
        """Have these devices ask for one slot after another, and work in each while they ask for the next."""
        timetable = self._timetable
        working = None
        numbers = range(slot, timetable.orders.slots) if timetable.orders.slots else itertools.count(slot)
        for number in numbers:
            cell = self._cell_of(number)
            records = [DeviceRecord(number=number, request=_request(cell, row, number, slot)) for row in rows]
            await asyncio.sleep(self._clock.wait_s(timetable.ask_s(slot)))
            await self._ask(records, slot)
            slot = max(slot, *(record.grant.slot for record in records))
            working = group.create_task(self._work(records, slot, working))
            slot += 1
        if working:
            await working

    async def _ask(self, records: list[DeviceRecord], slot: int) -> None:
        """Send the records' requests, and note the grants in them. If no answer comes, the devices fall back."""
        for record in records:
            telemetry.note("sent", record.request)
        batch = ResourceRequests(requests=[record.request for record in records])
        try:
            answer = await self._process.bs.RequestBatch(batch, timeout=self._timetable.timeout_s(slot))
        except grpc.aio.AioRpcError as error:
            _fall_back(records, error)
            return
        now_s = self._clock.now_s()
        for record, grant in zip(records, answer.grants, strict=True):
            record.grant.CopyFrom(grant)
            record.fell_back = bool(grant.cause)
            waited_s = max(now_s - self._timetable.close_s(grant.slot), 0.0)
            record.scheduling_latency_ms = waited_s * self._clock.time_scale * 1000
            telemetry.note("received", grant)

    async def _work(self, records: list[DeviceRecord], slot: int, earlier: asyncio.Task[None] | None) -> None:
        """Upload what was granted, and note each task's delay and energy.

        A late grant makes all of it as much later.
        """
        slot_s = self._timetable.start_s(slot)
        begin_s = max(slot_s, self._clock.now_s())
        if senders := [record for record in records if record.grant.offloaded_bits]:
            await asyncio.sleep(self._clock.wait_s(min(record.grant.air_start_s for record in senders)))
            try:
                batch = Grants(grants=[record.grant for record in senders])
                await self._process.bs.UploadBatch(batch, timeout=self._timetable.timeout_s(slot))
            except grpc.aio.AioRpcError as error:
                _fall_back(senders, error)
        elapsed_s = self._clock.now_s() - begin_s
        for record in records:
            request = record.request
            grant = record.grant
            bits = grant.offloaded_bits
            busy_s = local_time_s(request, grant.offloaded_bits)
            if bits and record.fell_back:
                # It learns only now that its upload failed, and then computes those bits too.
                busy_s = max(busy_s, elapsed_s) + local_time_s(request, 0.0) - busy_s
                bits = 0.0
            elif bits:
                busy_s = max(busy_s, grant.air_start_s + grant.air_time_s - self._timetable.start_s(grant.slot))
            record.delay_s = begin_s - slot_s + busy_s
            record.energy_j = local_energy_j(request, bits) + grant.tx_power_w * grant.air_time_s
            telemetry.note("sent", record)
        if earlier:
            await earlier  # A device's records go in order.
        self._records += records


def _request(cell: Cell, row: int, number: int, slot: int) -> ResourceRequest:
    figures = {name: getattr(cell, name)[row] for name in DEVICE_FIELDS}
    return ResourceRequest(sender=cell.ids[row], task=f"t{number}-{cell.ids[row]}", slot=slot, **figures)


def _fall_back(records: list[DeviceRecord], error: grpc.aio.AioRpcError) -> None:
    for record in records:
        record.fell_back = True
        record.timed_out = error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
