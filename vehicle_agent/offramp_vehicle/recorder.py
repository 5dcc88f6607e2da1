"""What an RV tells the BS: a record of each task that has ended and, for the dashboard, its subtasks as they go."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from offramp.model.action import ACTION_FIELDS, DEFAULT
from offramp.model.allowed import has_actions
from offramp.model.episode import Task
from offramp.model.kinds import LOCAL, is_wired
from offramp.model.tables import record_at
from offramp.model.view import Place
from offramp.model.work import DONE, IN_FLIGHT, SKIPPED, WITHDRAWN, Progress, Work
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.messages import Estimate
from offramp.wire.v1.base_station_pb2 import Placement, SubtaskRecord, TaskRecord
from offramp.wire.v1.offloading_pb2 import Hop, Timing
from offramp_vehicle.offloads import Offload

_BYTES_FOR_ESTIMATES = 1_000_000  # Of a task, whose record must fit one message.
_ESTIMATE_BYTES = 24  # Without its server's id.


@dataclass(slots=True)
class _Attempt:
    """What a subtask's record has beyond its row in the model."""

    places: list[Place]
    round_trip_s: float
    decision_wait_s: float
    wire_s: float = 0.0
    link_wait_s: float = 0.0
    hops: Sequence[Hop] = ()
    back_s: float = math.inf  # Of a split, that may be before its end.


class TaskRecorder:
    """Keeps a record for each task that the RV has begun, by the task's row."""

    def __init__(self, world: ShardWorld, work: Work, name: str) -> None:
        self._world = world
        self._progress = work.progress
        self._name = name
        self._task_rows = work.progress["task"]
        self._subtasks_done = work.tasks["done"]
        self._records = defaultdict[int, TaskRecord](TaskRecord)
        self._failures = work.tasks["failure"]
        self._failed: dict[int, TaskRecord] = {}
        self._attempts: dict[int, _Attempt] = {}
        self._changed: set[int] = set()

    def record_of(self, subtask: int) -> TaskRecord:
        return self._records[self._task_rows.item(subtask)]

    def note_decision(self, subtask: int, places: list[Place], round_trip_s: float, wait_s: float = 0.0) -> None:
        self._attempts[subtask] = _Attempt(places, round_trip_s, max(wait_s, 0.0))
        self._changed.add(subtask)

    def note_forecast(self, subtask: int, timing: Timing) -> None:
        """Note that its upload has ended and, if its server says so, when it is to be computed."""
        if timing.compute_end_s:
            self._progress["joined_s"][subtask] = timing.joined_s
            self._progress["compute_start_s"][subtask] = timing.compute_start_s
        self._changed.add(subtask)

    def note_arrival(self, offload: Offload, now_s: float) -> None:
        """Note a route's legs: once its result is back, a local one's inputs have come, or it is cut short."""
        row = offload.request.row
        attempt = self._attempts[row]
        wire_back_s = offload.timing.wire_s if offload.timing else 0.0
        attempt.wire_s = offload.request.route.wires_there_s(self._progress["upload_s"].item(row)) + wire_back_s
        attempt.hops = [hop for hop in offload.hops if hop.end_s > hop.start_s]
        attempt.back_s = self._progress["finish_s"].item(row)
        attempt.link_wait_s = offload.link_wait_s(now_s)
        self._changed.add(row)

    def note_failure(self, task: int) -> None:
        """Set aside the record of a task that is about to fail, until `failed_task` is called."""
        record = self._records.pop(task, TaskRecord())
        record.failed_by = self._failures.item(task)
        self._failed[task] = record

    def take_placements(self) -> list[Placement]:
        """Return the subtasks that have changed since the last call."""
        changed = self._changed
        self._changed = set(filter(self._is_on_rv, changed))
        return [self._placement(row) for row in changed]

    def _is_on_rv(self, row: int) -> bool:
        """Return whether the RV may still compute some of a subtask. No message tells of that end."""
        progress = self._progress
        if progress["fraction"][row] != DEFAULT:
            return bool(progress["state"][row] == IN_FLIGHT)
        return bool(progress["kind"][row] == LOCAL and progress["finish_s"][row] == math.inf)

    def finished_tasks(self, most: int) -> Iterator[tuple[int, TaskRecord]]:
        """Yield the records of so many finished tasks, each once, with its row."""
        counts = self._world.tables.tasks["subtask_count"]
        finished = (row for row in self._records if self._subtasks_done[row] == counts[row])
        for row in list(itertools.islice(finished, most)):
            yield row, self._completed(row, self._records.pop(row))

    def failed_task(self, task: int) -> TaskRecord:
        return self._completed(task, self._failed.pop(task))

    def _completed(self, row: int, record: TaskRecord) -> TaskRecord:
        task = record_at(Task, self._world.tables.tasks, row)
        record.episode = self._world.episode
        record.sender = self._name
        record.task = self._world.task_ids[row]
        for subtask in range(task.first_subtask, task.first_subtask + task.subtask_count):
            record.subtasks.append(self._subtask_record(subtask))
            self._attempts.pop(subtask, None)
            self._changed.discard(subtask)
        return record

    def _placement(self, row: int) -> Placement:
        task = self._task_rows.item(row)
        position = row - self._world.tables.tasks["first_subtask"].item(task)
        return Placement(task=self._world.task_ids[task], position=position, subtask=self._subtask_record(row))

    def _subtask_record(self, row: int) -> SubtaskRecord:
        progress = record_at(Progress, self._progress, row)
        if progress.state == SKIPPED:
            return SubtaskRecord(
                state=SubtaskRecord.STATE_SKIPPED,
                finish_s=progress.finish_s,
                energy_j=progress.energy_j,
                server_energy_j=progress.server_energy_j,
            )
        record = self._attempt_record(row, progress)
        if has_actions(self._world.constants):
            for name in ACTION_FIELDS:
                setattr(record.settings, name, getattr(progress, name))
            record.rest_start_s = progress.rest_start_s
            record.rest_end_s = progress.rest_end_s
        if progress.state == WITHDRAWN:
            record.was_lost = progress.lost
            withdraw_record(record, progress.finish_s)
        if self._world.wires_queue and progress.state >= DONE:
            record.wire_s = max(record.wire_s, _unexplained_s(record, min(record.finish_s, self._attempts[row].back_s)))
        return record

    def _attempt_record(self, row: int, progress: Progress) -> SubtaskRecord:
        server_id = self._world.directory.server_id
        has_not_arrived = progress.state <= IN_FLIGHT and progress.compute_start_s == math.inf
        is_uploading = progress.kind != LOCAL and not progress.upload_s and has_not_arrived
        is_relayed = is_wired(progress.kind) and progress.server != progress.via
        attempt = self._attempts[row]
        return SubtaskRecord(
            server=server_id(progress.kind, progress.server),
            decided_s=progress.decided_s,
            upload_s=math.inf if is_uploading else progress.upload_s,
            compute_start_s=progress.compute_start_s,
            compute_end_s=progress.compute_end_s,
            joined_s=progress.joined_s,
            fetch_s=progress.fetch_s,
            download_s=progress.download_s,
            via=self._world.rsu_ids[progress.via] if is_relayed else "",
            way=self._world.rsu_ids[progress.way] if is_wired(progress.kind) and progress.way != progress.via else "",
            link_wait_s=attempt.link_wait_s,
            round_trip_s=attempt.round_trip_s,
            wire_s=attempt.wire_s,
            hops=attempt.hops,
            decision_wait_s=attempt.decision_wait_s,
            finish_s=progress.finish_s,
            energy_j=max(progress.energy_j, 0.0),  # Taking back what was not done may round below that.
            server_energy_j=max(progress.server_energy_j, 0.0),
            lost_results=progress.lost_results,
            lost_at_rsus=progress.lost_at_rsus,
            lost_at_cloud=progress.lost_at_cloud,
            fell_back=progress.fell_back,
            promises=(
                Estimate(
                    server=server_id(one.kind, one.server), delay_s=one.expected_delay_s, energy_j=one.expected_energy_j
                )
                for one in self._places_to_tell(attempt.places, progress)
            ),
        )

    def _places_to_tell(self, places: list[Place], chosen: Progress) -> list[Place]:
        """Return all places, or as many as fit the task's record: the one chosen, and then the cheapest."""
        subtasks = self._world.tables.tasks["subtask_count"].item(chosen.task)
        most = _BYTES_FOR_ESTIMATES // (_ESTIMATE_BYTES + self._world.longest_id_bytes) // subtasks
        if len(places) <= most:
            return places

        def rank(place: Place) -> tuple[bool, float]:
            is_chosen = (place.kind, place.server) == (chosen.kind, chosen.server)
            return not is_chosen, place.expected_cost

        return sorted(places, key=rank)[:most]


def withdraw_record(record: SubtaskRecord, failed_s: float) -> None:
    """Make a record that of a subtask whose task failed at that time. A server may have worked on after it."""
    record.state = SubtaskRecord.STATE_WITHDRAWN
    record.finish_s = failed_s
    record.decided_s = min(record.decided_s, failed_s)
    if record.joined_s > failed_s:
        record.joined_s = math.inf
    if record.compute_start_s > failed_s:
        record.compute_start_s = math.inf
    record.compute_end_s = math.inf if record.compute_start_s == math.inf else min(record.compute_end_s, failed_s)


def _unexplained_s(record: SubtaskRecord, back_s: float) -> float:
    """Return the time that was spent on no radio link, computer or round trip. No server tells the waits for wires."""
    at_computer_s = min(record.compute_end_s, back_s) - min(record.joined_s, back_s)
    on_radio_s = record.link_wait_s + record.upload_s + record.fetch_s + record.download_s
    round_trips = bool(record.server) + bool(record.fetch_s)
    return back_s - record.decided_s - at_computer_s - on_radio_s - round_trips * record.round_trip_s
