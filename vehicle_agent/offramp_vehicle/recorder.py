"""What an RV tells the BS: a record of each finished task and, for the dashboard, its subtasks as they go."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from offramp.model.episode import Task
from offramp.model.kinds import LOCAL, is_wired
from offramp.model.tables import record_at
from offramp.model.view import Place
from offramp.model.work import Progress, Work
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.messages import Estimate
from offramp.wire.v1.base_station_pb2 import Placement, SubtaskRecord, TaskRecord
from offramp.wire.v1.offloading_pb2 import Hop, Timing
from offramp_vehicle.route import LiveRoute

_BYTES_FOR_ESTIMATES = 1_000_000  # Of a task, whose record must fit one message.
_ESTIMATE_BYTES = 24  # Without its server's id.


@dataclass(slots=True)
class _Attempt:
    """What a subtask's record has beyond its row in the model."""

    places: list[Place]
    round_trip_s: float
    decision_wait_s: float
    wire_s: float = 0.0
    hops: Sequence[Hop] = ()


class TaskRecorder:
    """Keeps a record for each task that the RV has begun, by the task's row."""

    def __init__(self, world: ShardWorld, work: Work, name: str) -> None:
        self._world = world
        self._progress = work.progress
        self._name = name
        self._task_rows = work.progress["task"]
        self._subtasks_done = work.tasks["done"]
        self._records = defaultdict[int, TaskRecord](TaskRecord)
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

    def note_arrival(self, subtask: int, route: LiveRoute, hops: list[Hop], wire_back_s: float = 0.0) -> None:
        """Note the legs that its route took, once its result is back or, for a local one, its inputs have come."""
        attempt = self._attempts[subtask]
        attempt.wire_s = route.wires_there_s(self._progress["upload_s"].item(subtask)) + wire_back_s
        attempt.hops = [hop for hop in hops if hop.end_s > hop.start_s]
        self._changed.add(subtask)

    def take_placements(self) -> list[Placement]:
        """Return the subtasks that have changed since the last call."""
        # No message tells of a local subtask's end, so it is looked at until then.
        changed = self._changed
        progress = self._progress
        self._changed = {
            row for row in changed if progress["kind"][row] == LOCAL and progress["finish_s"][row] == math.inf
        }
        return [self._placement(row) for row in changed]

    def finished_tasks(self, most: int) -> Iterator[tuple[int, TaskRecord]]:
        """Yield the records of so many finished tasks, each once, with its row."""
        counts = self._world.tables.tasks["subtask_count"]
        finished = (row for row in self._records if self._subtasks_done[row] == counts[row])
        for row in list(itertools.islice(finished, most)):
            record = self._records.pop(row)
            task = record_at(Task, self._world.tables.tasks, row)
            record.episode = self._world.episode
            record.sender = self._name
            record.task = self._world.task_ids[row]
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
        progress = record_at(Progress, self._progress, row)
        server_id = self._world.directory.server_id
        is_uploading = progress.kind != LOCAL and not progress.upload_s and progress.compute_start_s == math.inf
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
            round_trip_s=attempt.round_trip_s,
            wire_s=attempt.wire_s,
            hops=attempt.hops,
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
        """Return all places, or as many as fit the task's record: the one chosen, and then the cheapest."""
        subtasks = self._world.tables.tasks["subtask_count"].item(chosen.task)
        most = _BYTES_FOR_ESTIMATES // (_ESTIMATE_BYTES + self._world.longest_id_bytes) // subtasks
        if len(places) <= most:
            return places
        return sorted(
            places, key=lambda one: ((one.kind, one.server) != (chosen.kind, chosen.server), one.expected_cost)
        )[:most]
