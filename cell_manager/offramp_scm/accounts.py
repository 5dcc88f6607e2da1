"""Counts each device's tasks once, and holds each slot's schedule against the optimum for the same requests."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from offramp.cell import solver
from offramp.cell.files import CellFile
from offramp.cell.problem import DEVICE_FIELDS, gap
from offramp.latencies import Latencies
from offramp.wire.checks import check_numbers
from offramp.wire.v1.cell_pb2 import DeviceRecord
from offramp_scm.modules import check_request

# A device that offloads only what it must is busy for exactly the slot, give or take rounding.
_ON_TIME = 1 + 1e-6
_MOST_CAUSES = 10
_LARGEST = 1e300


class Accounts:
    def __init__(self, file: CellFile, ids: Sequence[str]) -> None:
        self._file, self._next_numbers = file, dict.fromkeys(ids, 0)
        self._counts: Counter[str] = Counter()
        self._energy_j = self._scheduled_j = self._optimal_j = 0.0
        self._latencies, self._causes = Latencies(), list[str]()
        self._open_slots: dict[int, list[DeviceRecord]] = {}
        solver.optimal(CellFile().slot(0))  # Compiled before the clock starts.

    def enter(self, records: Iterable[DeviceRecord]) -> list[dict[str, Any]]:
        """Return a row for each record that is new. If any is malformed, none counts."""
        for record in records:
            check_request(record.request, self._next_numbers)
            check_numbers(record, "delay_s", "energy_j", "scheduling_latency_ms", most=_LARGEST)
        return [self._enter(one) for one in records if one.number >= self._next_numbers[one.request.sender]]

    def _enter(self, record: DeviceRecord) -> dict[str, Any]:
        request, grant = record.request, record.grant
        self._next_numbers[request.sender] = record.number + 1
        flags = {
            "missed": record.delay_s > self._file.deadline_s * _ON_TIME,
            "late": grant.slot > request.slot,
            "fell_back": record.fell_back,
        }
        self._counts.update(flags | {"finished": 1})
        self._energy_j += record.energy_j
        if is_answered := record.HasField("grant"):
            self._latencies.add(record.scheduling_latency_ms / 1000)
            self._enter_in_slot(record)
        row: dict[str, Any] = {"task": request.task, "device": request.sender, "slot": max(request.slot, grant.slot)}
        row |= {name: getattr(request, name) for name in DEVICE_FIELDS}
        row |= {name: getattr(grant, name) for name in ("offloaded_bits", "air_start_s", "air_time_s", "tx_power_w")}
        row |= {"delay_s": record.delay_s, "energy_j": record.energy_j, **flags, "cause": grant.cause}
        return row | {"scheduling_latency_ms": record.scheduling_latency_ms if is_answered else None}

    def _enter_in_slot(self, record: DeviceRecord) -> None:
        grant = record.grant
        (records := self._open_slots.setdefault(grant.slot, [])).append(record)
        if grant.cause and len(records) == 1:
            self._counts["infeasible_slots"] += 1
            self._causes = [*self._causes, f"slot {grant.slot}: {grant.cause}"][:_MOST_CAUSES]
        if len(records) >= grant.devices:
            del self._open_slots[grant.slot]
            cell = self._file.with_devices([one.request.sender for one in records], [one.request for one in records])
            if not cell.why_infeasible() and not any(one.fell_back for one in records):
                self._scheduled_j += sum(one.energy_j for one in records)
                self._optimal_j += solver.optimal(cell).energy_j

    def summary(self, slots: int | None) -> dict[str, Any]:
        """`slots` is None for a run that was stopped, in which each device's last record ends its tasks."""
        counts, devices = self._counts, len(self._next_numbers)
        released, finished = devices * slots if slots else sum(self._next_numbers.values()), counts["finished"]
        return {
            "devices": devices,
            "released": released,
            "finished": finished,
            "lost": released - finished,
            "energy_j": self._energy_j,
            "slot_energy_j": self._energy_j * devices / finished if finished else None,
            "gap": gap(self._scheduled_j, self._optimal_j) if self._scheduled_j else None,
            "missed": counts["missed"],
            "deadline_miss_rate": counts["missed"] / finished if finished else None,
            "late": counts["late"],
            "fallbacks": counts["fell_back"],
            "infeasible_slots": counts["infeasible_slots"],
            "causes": self._causes,
            "scheduling_latency_ms": self._latencies.percentiles_ms(),
        }
