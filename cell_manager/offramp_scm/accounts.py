"""Counts each device's tasks once, and holds the energy that they took against the optimum for the same tasks."""

import math
from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any

from offramp.cell import solver
from offramp.cell.files import CellFile
from offramp.cell.problem import DEVICE_FIELDS, gap
from offramp.model.polling import ANSWER_TIMEOUT_S
from offramp.protocol.checks import BadMessage, check_numbers
from offramp.summary.percentiles import Latencies
from offramp.wire.v1.cell_pb2 import DeviceRecord
from offramp_scm.modules import check_request

# A device that offloads only what it must is busy for exactly the slot, give or take rounding.
_ON_TIME = 1 + 1e-6
_MOST_CAUSES = 10
_SLOTS_REMEMBERED = 10_000
_LARGEST = 1e300
# Bounds the memory that a process which stays away can tie up.
_MOST_TASKS_HELD = 200_000
# Wall time for which a task's record may be on its way when a run is stopped.
_RECORD_LAG_S = 2.0
_TIME_SCALE_MARGIN = 2.0


class Accounts:
    """Adds up a run's records. A *round* is every device's task of one number: what a slot holds if none is late."""

    def __init__(self, file: CellFile, ids: Sequence[str], time_scale: float = 1.0) -> None:
        self._file = file
        self._time_scale = time_scale
        self._slot_wall_s = file.deadline_s * time_scale
        self._next_numbers = dict.fromkeys(ids, 0)
        self._next_slots = dict.fromkeys(ids, 0)
        self._counts: Counter[str] = Counter()
        self._energy_j = self._compared_j = self._optimal_j = 0.0
        self._latencies = Latencies()
        self._overlong_waits = Latencies()
        self._infeasible_slots = OrderedDict[int, None]()
        self._causes: list[str] = []
        self._open_rounds: dict[int, list[DeviceRecord]] = {}

    def check(self, records: Iterable[DeviceRecord], slots: int | None) -> None:
        """Raise BadMessage if any record is malformed."""
        for record in records:
            check_request(record.request, self._next_numbers)
            check_numbers(record, "delay_s", "energy_j", "scheduling_latency_ms", most=_LARGEST)
            if slots and record.number >= slots:
                raise BadMessage(f"a device's tasks are numbered from 0 to {slots - 1}, and not {record.number}")

    def enter(self, records: Iterable[DeviceRecord]) -> list[dict[str, Any]]:
        """Count the records that are new, and return a row of the tasks' table for each."""
        return [self._enter(one) for one in records if one.number >= self._next_numbers[one.request.sender]]

    def _enter(self, record: DeviceRecord) -> dict[str, Any]:
        request = record.request
        grant = record.grant
        slot = max(request.slot, grant.slot)
        self._next_numbers[request.sender] = record.number + 1
        self._next_slots[request.sender] = slot + 1
        flags = {"missed": self._missed(record), "late": grant.slot > request.slot, "fell_back": record.fell_back}
        self._counts.update(["finished", *(name for name, is_so in flags.items() if is_so)])
        self._energy_j += record.energy_j
        is_answered = record.HasField("grant")
        if is_answered:
            self._latencies.add(record.scheduling_latency_ms / 1000)
        if grant.cause and slot not in self._infeasible_slots:
            self._counts["infeasible_slots"] += 1
            self._infeasible_slots[slot] = None
            if len(self._infeasible_slots) > _SLOTS_REMEMBERED:
                self._infeasible_slots.popitem(last=False)
            if len(self._causes) < _MOST_CAUSES:
                self._causes.append(f"slot {slot}: {grant.cause}")
        self._enter_wait(record)
        self._enter_in_round(record)
        row: dict[str, Any] = {"task": request.task, "device": request.sender, "slot": slot}
        row |= {name: getattr(request, name) for name in DEVICE_FIELDS}
        row |= {name: getattr(grant, name) for name in ("offloaded_bits", "air_start_s", "air_time_s", "tx_power_w")}
        row |= {"delay_s": record.delay_s, "energy_j": record.energy_j, **flags, "cause": grant.cause}
        return row | {"scheduling_latency_ms": record.scheduling_latency_ms if is_answered else None}

    def _missed(self, record: DeviceRecord) -> bool:
        return record.delay_s > self._file.deadline_s * _ON_TIME

    def _enter_wait(self, record: DeviceRecord) -> None:
        """Count the task as behind if it waited over half a slot, which is what a grant has to come back in."""
        wait_s = ANSWER_TIMEOUT_S if record.timed_out else record.scheduling_latency_ms / 1000
        slots_late = record.grant.slot - record.request.slot
        if slots_late > 0:
            wait_s = max(wait_s, (slots_late + 0.5) * self._slot_wall_s)
        if record.timed_out or wait_s > self._slot_wall_s / 2:
            self._counts["behind"] += 1
            self._overlong_waits.add(wait_s)

    def _enter_in_round(self, record: DeviceRecord) -> None:
        """Add a record to its round. Once that is complete, compare its energy with the optimum's."""
        records = self._open_rounds.setdefault(record.number, [])
        records.append(record)
        if len(records) == len(self._next_numbers):
            del self._open_rounds[record.number]
            cell = self._file.with_devices([one.request.sender for one in records], [one.request for one in records])
            if not cell.why_infeasible():
                self._counts["compared"] += 1
                self._counts["overran"] += sum(one.fell_back and self._missed(one) for one in records)
                self._compared_j += sum(one.energy_j for one in records)
                self._optimal_j += solver.optimal(cell).energy_j
        elif len(self._open_rounds) * len(self._next_numbers) > _MOST_TASKS_HELD:
            del self._open_rounds[next(iter(self._open_rounds))]

    def _released(self, slots: int | None, *, is_over: bool) -> int:
        """Return how many tasks the devices have had so far, on record or not."""
        if slots and is_over:
            return slots * len(self._next_numbers)
        # A device that has fallen silent has had a task in each slot that the others have played since.
        due_slot = max(self._next_slots.values()) - math.ceil(_RECORD_LAG_S / self._slot_wall_s) - 1
        released = 0
        for name, recorded in self._next_numbers.items():
            tasks = recorded + max(due_slot - self._next_slots[name], 0)
            released += min(tasks, slots) if slots else tasks
        return released

    def _why_no_gap(self, lost: int) -> str | None:
        """Return why the energy cannot be held against the optimum's, or None if it can.

        The optimum does every task within its own slot. Doing less can take less energy, and is no better.
        """
        reasons = {
            "tasks were lost, and their energy is unknown": lost,
            "requests were late, so their tasks had the air time and cycles of other slots": self._counts["late"],
            "tasks fell back and missed a deadline that the optimum meets": self._counts["overran"],
            "no slot was both feasible and played in full": not self._counts["compared"],
            "the optimum takes no energy": gap(self._compared_j, self._optimal_j) is None,
        }
        return next((reason for reason, applies in reasons.items() if applies), None)

    def _clock(self) -> dict[str, Any]:
        """Return whether the processes kept up with the clock, and a time scale at which they would."""
        behind = self._counts["behind"]
        if not behind:
            return {"kept_up": True, "tasks_behind": 0, "suggested_time_scale": self._time_scale}
        half_slot_s = max(self._overlong_waits.percentiles_ms()["p50"] / 1000, self._slot_wall_s / 2)
        time_scale = math.ceil(_TIME_SCALE_MARGIN * 2 * half_slot_s / self._file.deadline_s)
        return {"kept_up": False, "tasks_behind": behind, "suggested_time_scale": time_scale}

    def summary(self, slots: int | None, *, is_over: bool = True) -> dict[str, Any]:
        counts = self._counts
        devices = len(self._next_numbers)
        released = self._released(slots, is_over=is_over)
        finished = counts["finished"]
        lost = released - finished
        why_no_gap = self._why_no_gap(lost)
        return {
            "devices": devices,
            "released": released,
            "finished": finished,
            "lost": lost,
            "energy_j": self._energy_j,
            "slot_energy_j": self._energy_j * devices / finished if finished else None,
            "compared": {"slots": counts["compared"], "energy_j": self._compared_j, "optimal_j": self._optimal_j},
            "gap": None if why_no_gap else gap(self._compared_j, self._optimal_j),
            "why_no_gap": why_no_gap,
            "missed": counts["missed"] + lost,
            "deadline_miss_rate": (counts["missed"] + lost) / released if released else None,
            "late": counts["late"],
            "fallbacks": counts["fell_back"],
            "infeasible_slots": counts["infeasible_slots"],
            "causes": list(self._causes),
            "scheduling_latency_ms": self._latencies.percentiles_ms(),
            "clock": self._clock(),
        }
