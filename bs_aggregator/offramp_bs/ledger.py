"""Accounts for each of an episode's tasks exactly once: as finished or failed, or as lost."""

import math
from collections.abc import Collection, Container
from typing import NamedTuple

from offramp.episodes import World
from offramp.model.episode import Episode, Task, released_tasks
from offramp.model.failures import MOST_LOST_RESULTS
from offramp.model.tables import records_of
from offramp.protocol.checks import BadMessage, check_hops, check_known, check_numbers, check_settings, check_submission
from offramp.wire.v1.base_station_pb2 import Submission, SubtaskRecord, TaskRecord

_MAX_LATENCY_MS = 1e12
_EARLIEST_RELEASE_S = -1e9


class _Entry(NamedTuple):
    vehicle: int
    release_s: float
    subtask_count: int


class Ledger:
    """An episode's tasks by their ids. A task is *settled* once it has a record, or has been given up as lost."""

    def __init__(self, world: World, episode: Episode) -> None:
        tasks = records_of(Task, released_tasks(episode))
        self._tasks = {world.task_id(one): _Entry(one.vehicle, one.release_s, one.subtask_count) for one in tasks}
        self._vehicle_ids = world.resolved.vehicle_ids
        svs = [name for name, serves in zip(self._vehicle_ids, episode.vehicles["serves"], strict=True) if serves]
        self._servers = {"", *world.directory.wired_ids, *svs}
        self._rsus = set(world.resolved.rsu_ids)
        self._world = world
        self._rv_rows = world.resolved.request_ids
        self.settled: set[str] = set()
        self.lost: set[str] = set()  # Those of the settled that have no record.

    def __len__(self) -> int:
        return len(self._tasks)

    @property
    def complete(self) -> bool:
        return len(self.settled) == len(self._tasks)

    def enter(self, submission: Submission) -> bool:
        """Check and add a user's task. Return whether it is new."""
        check_known(submission.sender, self._rv_rows, "request vehicle")
        world = self._world
        check_submission(world.directory, world.class_names, world.attribute_names, submission)
        if submission.task in self._tasks:
            return False
        self._tasks[submission.task] = _Entry(
            self._rv_rows[submission.sender], submission.release_s, len(submission.subtasks)
        )
        return True

    @property
    def unsettled(self) -> set[str]:
        return self._tasks.keys() - self.settled

    def give_up(self, tasks: Collection[str]) -> None:
        self.settled.update(tasks)
        self.lost.update(tasks)

    def open_tasks(self, vehicles: Container[int], released_by_s: float) -> list[str]:
        """Return the unsettled tasks that these vehicles have released by then."""
        return [
            name
            for name, task in self._tasks.items()
            if task.vehicle in vehicles and task.release_s <= released_by_s and name not in self.settled
        ]

    def is_news(self, record: TaskRecord) -> bool:
        """Check a record, and return whether its task is still open. An RV repeats one until it is acknowledged."""
        submission = record.submission
        if record.HasField("submission") and (submission.task, submission.sender) == (record.task, record.sender):
            self.enter(submission)
        check_known(record.task, self._tasks, "task")
        check_numbers(record, "overrun_s")
        task = self._tasks[record.task]
        if record.sender != self._vehicle_ids[task.vehicle] or len(record.subtasks) != task.subtask_count:
            raise BadMessage(f"task `{record.task}` has another vehicle, or another number of subtasks")
        if record.failed_by not in TaskRecord.Failure.values():
            raise BadMessage(f"{record.failed_by} is no reason to fail")
        if bool(record.failed_by) != any(subtask.state for subtask in record.subtasks):
            raise BadMessage("a task has failed if, and only if, one of its subtasks is not done")
        for subtask in record.subtasks:
            self._check_subtask(subtask)
        if not all(0 <= latency_ms < _MAX_LATENCY_MS for latency_ms in record.decision_latency_ms):
            raise BadMessage("decision_latency_ms must be finite and not negative")
        return record.task not in self.settled

    def _check_subtask(self, subtask: SubtaskRecord) -> None:
        if subtask.state not in SubtaskRecord.State.values():
            raise BadMessage(f"{subtask.state} is no state of a subtask")
        check_known(subtask.server, self._servers, "server")
        check_known(subtask.via, self._servers, "server")
        if subtask.way:
            check_known(subtask.way, self._rsus, "RSU")
        check_numbers(subtask, "decided_s", "upload_s", "fetch_s", "download_s", "energy_j")
        # A user's task that had to wait for the episode may be dropped before time 0.
        check_numbers(subtask, "finish_s", least=_EARLIEST_RELEASE_S if subtask.state else 0.0)
        check_numbers(subtask, "round_trip_s", "wire_s", "link_wait_s", "decision_wait_s", "server_energy_j")
        if subtask.state == SubtaskRecord.STATE_WITHDRAWN:
            check_numbers(subtask, "joined_s", "compute_start_s", "compute_end_s", most=math.inf)
        else:
            check_numbers(subtask, "joined_s", "compute_start_s", "compute_end_s")
        if subtask.lost_at_rsus + subtask.lost_at_cloud > min(subtask.lost_results, MOST_LOST_RESULTS):
            raise BadMessage("lost_at_rsus and lost_at_cloud are among a subtask's lost_results")
        check_settings(subtask.settings)
        check_numbers(subtask, "rest_start_s", "rest_end_s", most=math.inf)
        check_hops(self._world.directory.nodes, subtask.hops)
        for estimate in subtask.promises:
            check_known(estimate.server, self._servers, "server")
