"""An episode as its task records tell it."""

import array
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.episodes.submitted import WorldWithSubmissions
from offramp.model.action import ACTION_FIELDS
from offramp.model.episode import Task, released_tasks
from offramp.model.failures import NO_FAILURE
from offramp.model.legs import Hop
from offramp.model.tables import Table, new_sparse_table, new_table, records_of
from offramp.model.work import DONE, Progress
from offramp.results import SUBTASK_FIGURES, Outcome, last_attempts
from offramp.runs.phases import with_all_times
from offramp.summary.delay_parts import RECORDED_TIMES, RecordedOutcome
from offramp.wire.v1.base_station_pb2 import Submission, SubtaskRecord, TaskRecord

_HOP_FIELDS = ("subtask", "source", "target", "start_s", "end_s")
_COPIED_FIELDS = (
    "server_energy_j",
    "link_wait_s",
    "lost_at_rsus",
    "lost_at_cloud",
    "fell_back",
    "rest_start_s",
    "rest_end_s",
)


def figures_of(record: SubtaskRecord) -> dict[str, float]:
    """Return a subtask's SUBTASK_FIGURES by name."""
    figures = {name: getattr(record, name) for name in SUBTASK_FIGURES}
    return with_all_times(figures) if record.state == SubtaskRecord.STATE_DONE else figures


class LiveEpisode:
    """Puts an episode's task records into the table that the simulator would have filled.

    A task that a user submits changes the table's rows. So it, and every change after it, waits until `outcome` is next
    called.
    """

    def __init__(self, world: World, number: int) -> None:
        self.world = world
        self.number = number
        self._submitted = set[str]()
        self._waiting = list[Callable[[], None]]()
        self._hops = array.array("d")  # The _HOP_FIELDS of each, one after another.
        self._lay_out()

    def _lay_out(self) -> None:
        self.episode = episode_at(self.world.draw([self.number]), 0)
        self.progress = new_sparse_table(Progress, len(self.episode.subtasks))  # A replay fills only its first tasks.
        self._times = np.zeros(len(self.progress), RECORDED_TIMES)
        self.tasks = records_of(Task, released_tasks(self.episode))
        self.task_rows = {self.world.task_id(task): row for row, task in enumerate(self.tasks)}
        self.lost = np.zeros(len(self.tasks), bool)

    @property
    def has_submissions(self) -> bool:
        return bool(self._submitted)

    def submit(self, submission: Submission) -> None:
        """Add a user's task to the episode."""
        if submission.task and submission.task not in self._submitted:
            if not isinstance(self.world, WorldWithSubmissions):
                self.world = WorldWithSubmissions(self.world, self.number)
            self.world.add(submission)
            self._submitted.add(submission.task)
            self._waiting.append(lambda: None)  # It marks the table as out of date.

    def enter(self, record: TaskRecord) -> None:
        """Fill in the subtasks of a task that has finished or failed."""
        self.submit(record.submission)
        if self._waiting:
            self._waiting.append(lambda: self.enter(record))
            return
        task = self.tasks[self.task_rows[record.task]]
        places = self.world.directory.places
        nodes = self.world.directory.nodes
        for row, subtask in enumerate(record.subtasks, task.first_subtask):
            progress = self.progress[row]
            for name, value in figures_of(subtask).items():
                setattr(progress, name, value)
            for name in _COPIED_FIELDS:
                setattr(progress, name, getattr(subtask, name))
            if subtask.HasField("settings"):
                for name in ACTION_FIELDS:
                    setattr(progress, name, getattr(subtask.settings, name))
            progress.state = DONE + subtask.state
            progress.failure = record.failed_by if subtask.state else NO_FAILURE
            progress.lost = subtask.was_lost
            self._times[row] = (subtask.wire_s, subtask.decision_wait_s)
            progress.kind, progress.server = places[subtask.server]
            progress.via = places[subtask.via or subtask.server][1]
            progress.way = places[subtask.way][1] if subtask.way else progress.via
            for hop in subtask.hops:
                self._hops.extend((row, nodes[hop.sender], nodes[hop.receiver], hop.start_s, hop.end_s))

    def write_off(self, tasks: Sequence[str]) -> None:
        """Mark the tasks as lost with their RV's process."""
        if self._waiting:
            self._waiting.append(lambda: self.write_off(tasks))
        else:
            self.lost[[self.task_rows[task] for task in tasks]] = True

    def _catch_up(self) -> None:
        """Lay the table out again with the submitted tasks, and make the changes that have waited for that."""
        changes = self._waiting
        if not changes:
            return
        self._waiting = []
        old_tasks = self.task_rows
        old_progress = self.progress
        old_times = self._times
        old_lost = self.lost
        self._lay_out()
        # The tasks that were there keep their order.
        is_old = np.array([name in old_tasks for name in self.task_rows])
        rows = np.flatnonzero(np.repeat(is_old, self.episode.tasks["subtask_count"]))
        self.progress[rows] = old_progress[: len(rows)]
        self._times[rows] = old_times[: len(rows)]
        self.lost[is_old] = old_lost
        hop_rows = slice(0, None, len(_HOP_FIELDS))
        self._hops[hop_rows] = array.array("d", rows[np.array(self._hops[hop_rows], np.int64)])
        for change in changes:
            change()

    @property
    def last_finish_s(self) -> float:
        self._catch_up()
        return float(self.progress["finish_s"].max(initial=0.0))

    def unfinished(self, outcome: Outcome, at_s: float) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return masks of the tasks that were under way at that time, and of those that were overdue by then."""
        release_s = outcome.tasks["release_s"]
        under_way = ~outcome.ended & ~self.lost & (release_s <= at_s)
        return under_way, under_way & (release_s + outcome.tasks["deadline_s"] < at_s)

    def outcome(self) -> Outcome:
        self._catch_up()
        plain = Outcome.of(self.world, self.number, self.episode, self.progress, self._hop_table())
        return RecordedOutcome(**vars(plain), times=self._times[: len(plain.progress)])

    def _hop_table(self) -> Table[Hop]:
        columns = np.array(self._hops).reshape(-1, len(_HOP_FIELDS)).T
        hops = new_table(Hop, columns.shape[1])
        for name, column in zip(_HOP_FIELDS, columns, strict=True):
            hops[name] = column
        hops["attempt"] = last_attempts(self.progress)[hops["subtask"]]
        return hops
