"""What an RV tells the BS: a record of each finished task and, for the dashboard, its subtasks as they go."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from offramp.model.data import is_wired
from offramp.model.episode import Task
from offramp.model.kinds import LOCAL
from offramp.model.tables import record_at
from offramp.model.view import Place
from offramp.model.work import Progress, Work
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.messages import Estimate
from offramp.wire.v1.base_station_pb2 import Placement, SubtaskRecord, TaskRecord
from offramp_vehicle.kernels import Inputs

_BYTES_FOR_ESTIMATES = 1_000_000  # Of a task, whose record must fit one message.
_ESTIMATE_BYTES = 24  # Without its server's id.


@dataclass(slots=True)
class _Attempt:
    """What a subtask's record has beyond its row in the model."""

    places: list[Place]
    round_trip_s: float
    decision_wait_s: float
    wire_s: float = 0.0


class TaskRecorder:
    """It has a record for each task that the RV has begun, by the task's row."""

    def __init__(self, world: ShardWorld, work: Work, name: str) -> None:
        self._world, self._progress, self._name = world, work.progress, name
        self._task_rows, self._subtasks_done = work.progress["task"], work.tasks["done"]
        self._records = defaultdict[int, TaskRecord](TaskRecord)
        self._attempts: dict[int, _Attempt] = {}
        self._changed: set[int] = set()

    def record_of(self, subtask: int) -> TaskRecord:
        return self._records[self._task_rows.item(subtask)]

    def note_decision(self, subtask: int, places: list[Place], round_trip_s: float, wait_s: float = 0.0) -> None:
        self._attempts[subtask] = _Attempt(places, round_trip_s, max(wait_s, 0.0))
        self._changed.add(subtask)

    def note_arrival(self, subtask: int, inputs: Inputs, wire_back_s: float = 0.0) -> None:
        """Of its result, or of a local one's inputs. Far inputs travel to a wired server during the upload."""
        kind, server, via = (self._progress[name].item(subtask) for name in ("kind", "server", "via"))
        to = server if is_wired(kind) else via
        head_start_s = self._progress["upload_s"].item(subtask) * is_wired(kind)
        near_s = self._world.wire_s(via, to, inputs.near_bytes)
        far_s = [self._world.wire_s(holder, to, size_bytes) - head_start_s for _, size_bytes, holder in inputs.far]
        self._attempts[subtask].wire_s = max([near_s, *far_s]) + wire_back_s
        self._changed.add(subtask)

    def note_change(self, subtask: int) -> None:
        self._changed.add(subtask)

    def take_placements(self) -> list[Placement]:
        # No message tells of a local subtask's end, so it is looked at until then.
        changed, progress = self._changed, self._progress
        self._changed = {
            row for row in changed if progress["kind"][row] == LOCAL and progress["finish_s"][row] == math.inf
        }
        return [self._placement(row) for row in changed]

    def finished_tasks(self, most: int) -> Iterator[tuple[int, TaskRecord]]:
        """Each once, with its row."""
        counts = self._world.tables.tasks["subtask_count"]
        finished = (row for row in self._records if self._subtasks_done[row] == counts[row])
        for row in list(itertools.islice(finished, most)):
            record, task = self._records.pop(row), record_at(Task, self._world.tables.tasks, row)
            record.episode, record.sender, record.task = self._world.episode, self._name, self._world.task_ids[row]
            for subtask in range(task.first_subtask, task.first_subtask + task.subtask_count):
                record.subtasks.append(self._subtask_record(subtask))
                del self._attempts[subtask]
                self._changed.discard(subtask)
            yield row, record

    def _placement(self, row: int) -> Placement:
        task = self._task_rows.item(row)
        position = row - self._world.tables.tasks["first_subtask"].item(task)
        return Placement(task=self._world.task_ids[task], position=position, subtask=self._subtask_record(row))

    def _subtask_record(self, row: int) -> SubtaskRecord:
        progress, server_id = record_at(Progress, self._progress, row), self._world.directory.server_id
        is_uploading = progress.kind != LOCAL and not progress.upload_s and progress.compute_start_s == math.inf
        is_relayed, attempt = is_wired(progress.kind) and progress.server != progress.via, self._attempts[row]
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
            round_trip_s=attempt.round_trip_s,
            wire_s=attempt.wire_s,
            decision_wait_s=attempt.decision_wait_s,
            finish_s=progress.finish_s,
            energy_j=progress.energy_j,
            lost_results=progress.lost_results,
            promises=(
                Estimate(
                    server=server_id(one.kind, one.server), delay_s=one.expected_delay_s, energy_j=one.expected_energy_j
                )
                for one in self._places_to_tell(attempt.places, progress)
            ),
        )

    def _places_to_tell(self, places: list[Place], chosen: Progress) -> list[Place]:
        """All, or as many as the task's record has room for: the one chosen, and then the cheapest."""
        subtasks = self._world.tables.tasks["subtask_count"].item(chosen.task)
        room = _BYTES_FOR_ESTIMATES // (_ESTIMATE_BYTES + self._world.longest_id_bytes) // subtasks
        if len(places) <= room:
            return places
        return sorted(
            places, key=lambda one: ((one.kind, one.server) != (chosen.kind, chosen.server), one.expected_cost)
        )[:room]
