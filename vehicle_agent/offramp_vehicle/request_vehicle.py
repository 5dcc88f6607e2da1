"""One RV, without any I/O.

For each decision it asks its nearest RSU, chooses from the outlook, and sends the subtask off. It never
waits for ever: whatever a server has not answered in time, the RV runs itself, as a *fallback*.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from offramp.model.mobility import in_range
from offramp.model.places import LAST_CHOICES, Place
from offramp.model.radio import upload_alone_s
from offramp.model.tables import new_table, records_of
from offramp.model.tasks import UNDECIDED, Progress, Worker, end_upload, remember_choice, start_subtask
from offramp.model.world import LOCAL, MEC, NOBODY, SV
from offramp.wire.member import BadMessage, Messages, motion_message, motion_of
from offramp.wire.v1.base_station_pb2 import SubtaskRecord, TaskRecord
from offramp.wire.v1.offloading_pb2 import (
    Accepted,
    Execute,
    OffloadingRequest,
    Outlook,
    Refused,
    Result,
    SvStatus,
    Timing,
    Uploaded,
)
from offramp_vehicle.decider import Decider


@dataclass
class _Decision:
    """From when it is due until it is carried out. `deadline_s` is the outlook's, and then the choice's."""

    number: int
    due_s: float
    deadline_s: float
    place: Place | None = None


@dataclass
class _Offload:
    subtask: int
    kind: int
    alone_s: float
    deadline_s: float
    accepted: bool = False
    uploaded: bool = False


class RequestVehicle:
    def __init__(self, decider: Decider, name: str) -> None:
        self._decider, self._scene, self._name = decider, decider.scene, name
        self._row = self._scene.rv_rows[name]
        self._model = self._scene.tables, decider.work
        self._worker = new_table(Worker, 1)[0]
        self._worker.vehicle = self._row
        self._look_s = 0.0
        self._last_number = self._tasks_recorded = 0
        self._decision: _Decision | None = None
        self._offloads: dict[int, _Offload] = {}
        self._last_choices = np.zeros(LAST_CHOICES, np.int8)
        self._heard: dict[str, SvStatus] = {}
        self._refused_by: set[str] = set()
        self._record = TaskRecord()

    @property
    def due_s(self) -> float:
        due_s = min(self._look_s, self._decision.deadline_s) if self._decision else self._look_s
        for offload in self._offloads.values():
            due_s = min(due_s, offload.deadline_s)
        return due_s

    def wake(self, now_s: float) -> Messages:
        since_s, messages = self.due_s, []
        if self._decision and self._decision.deadline_s <= now_s:
            since_s, messages = now_s, self._carry_out(now_s, self._decision)
        for number in [number for number, offload in self._offloads.items() if offload.deadline_s <= now_s]:
            self._fall_back(now_s, self._withdraw(number))
        return messages + self._proceed(now_s, since_s)

    def receive(self, now_s: float, message: Any) -> Messages:
        if isinstance(message, Outlook):
            if self._decision and self._decision.number == message.number:
                knowledge = (self._last_choices.tobytes(), self._heard, self._refused_by)
                self._decision.place = self._decider.decide(self._worker, now_s, message, *knowledge)
                # Carried out at the next wake, whose time then includes what the choosing took.
                self._decision.deadline_s = now_s
            return []
        if not isinstance(message, Accepted | Refused | Uploaded | Result):
            raise BadMessage(f"an RV takes no {type(message).__name__}")
        if isinstance(message, Refused | Uploaded) and message.HasField("status"):
            self._heard[message.sender] = message.status
        offload = self._offloads.get(message.number)
        if offload is None:  # It was given up on.
            return []
        match message:
            case Accepted():
                self._accept(offload)
                offload.deadline_s = message.next_word_s + self._scene.patience_s
                return []
            case Refused():
                self._refusal(now_s, message)
                return self._proceed(now_s, now_s)
            case Uploaded():
                self._end_upload(offload, message.timing)
                return self._proceed(now_s, now_s) if self._scene.constants.parallel else []
            case _:
                self._take_result(now_s, offload, message)
                return self._proceed(now_s, message.back_s)

    def _proceed(self, now_s: float, since_s: float) -> Messages:
        """Report the tasks that have finished, and ask the RSU if a decision has been due since `since_s`."""
        is_due = self._decider.is_due(self._worker, now_s)
        self._look_s = float(self._worker.wake_s)
        messages: Messages = [self._finish_record() for _ in range(self._tasks_recorded, self._worker.tasks_done)]
        if is_due and not self._decision:
            scene = self._scene
            here = scene.where(self._row, now_s)
            address = self._address(scene.rsu_ids[scene.nearest_rsu(here)])
            self._decision = _Decision(address["number"], since_s, now_s + scene.patience_s)
            choices = self._last_choices.tobytes()
            messages.append(OffloadingRequest(**address, motion=motion_message(here, now_s), last_choices=choices))
        return messages

    def _address(self, receiver: str) -> dict[str, Any]:
        self._last_number += 1
        return {"episode": self._scene.episode, "sender": self._name, "receiver": receiver, "number": self._last_number}

    def _carry_out(self, now_s: float, decision: _Decision) -> Messages:
        scene, place, self._decision = self._scene, decision.place, None
        self._record.decision_latency_ms.append(max(now_s - decision.due_s, 0.0) * scene.time_scale * 1000)
        if place is None:
            self._decider.open_alone(self._worker, now_s)
            self._fall_back(now_s, int(self._worker.subtask))
            return []
        row = int(self._worker.subtask)
        start_subtask(*self._model, self._worker, row, place.kind, place.server, now_s)
        if place.kind == LOCAL:
            self._note_choice(LOCAL)
            return []
        subtask = scene.tables.subtasks[row]
        execute = Execute(
            **self._address((scene.rsu_ids if place.kind == MEC else scene.vehicle_ids)[place.server]),
            task=scene.task_ids[self._task_row()],
            subtask=scene.subtask_ids[row],
            input_bytes=subtask.input_bytes,
            cycles=subtask.cycles,
            full_rate_bps=place.rate_bps,
            motion=motion_message(scene.where(self._row, now_s), now_s),
            expires_s=now_s + scene.patience_s,
        )
        alone_s = upload_alone_s(execute.input_bytes, place.rate_bps)
        self._offloads[execute.number] = _Offload(row, place.kind, alone_s, execute.expires_s)
        return [execute]

    def _note_choice(self, kind: int) -> None:
        remember_choice(self._last_choices, kind)
        self._refused_by.clear()

    def _accept(self, offload: _Offload) -> None:
        if not offload.accepted:
            offload.accepted = True
            self._note_choice(offload.kind)

    def _refusal(self, now_s: float, refused: Refused) -> None:
        self._record.refusals += 1
        offload = self._withdraw(refused.number)
        if refused.sender in self._scene.sv_rows:
            self._refused_by.add(refused.sender)
        else:
            self._fall_back(now_s, offload)

    def _end_upload(self, offload: _Offload, timing: Timing) -> None:
        self._accept(offload)
        if not offload.uploaded:
            offload.uploaded = True
            end_upload(*self._model, self._worker, timing.upload_s, timing.compute_start_s)
            longest_handover_s = self._scene.constants.handover_s * len(self._scene.rsus)
            offload.deadline_s = timing.compute_end_s + longest_handover_s + self._scene.patience_s

    def _take_result(self, now_s: float, offload: _Offload, result: Result) -> None:
        self._end_upload(offload, result.timing)
        del self._offloads[result.number]
        progress = self._decider.work.progress[offload.subtask]
        progress.finish_s = max(now_s, result.back_s)
        if offload.kind == SV:
            here = self._scene.where(self._row, result.back_s)
            progress.lost = not in_range(self._scene.constants, here, motion_of(result.motion))

    def _withdraw(self, number: int) -> int:
        """Make an offloaded subtask undecided again, and return its row. An upload that began is paid for."""
        offload = self._offloads.pop(number)
        if not offload.uploaded:
            end_upload(*self._model, self._worker, offload.alone_s if offload.accepted else 0.0, math.nan)
        self._decider.work.progress[offload.subtask].state = UNDECIDED
        self._worker.in_flight -= 1
        return offload.subtask

    def _fall_back(self, now_s: float, subtask: int) -> None:
        self._record.fallbacks += 1
        start_subtask(*self._model, self._worker, subtask, LOCAL, NOBODY, now_s)
        self._note_choice(LOCAL)

    def _task_row(self) -> int:
        return self._scene.vehicles[self._row].first_task + self._tasks_recorded

    def _finish_record(self) -> TaskRecord:
        scene, record, task = self._scene, self._record, self._scene.tables.tasks[self._task_row()]
        record.episode, record.sender, record.task = (scene.episode, self._name, scene.task_ids[self._task_row()])
        rows = self._decider.work.progress[task.first_subtask : task.first_subtask + task.subtask_count]
        for progress in records_of(Progress, rows):
            ids = scene.rsu_ids if progress.kind == MEC else scene.vehicle_ids
            figures = {field.name: getattr(progress, field.name) for field in SubtaskRecord.DESCRIPTOR.fields}
            record.subtasks.add(**figures | {"server": "" if progress.kind == LOCAL else ids[progress.server]})
        self._tasks_recorded += 1
        self._record = TaskRecord()
        return record
