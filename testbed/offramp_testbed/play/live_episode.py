"""An episode as its task records tell it."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.episodes.submitted import WorldWithSubmissions
from offramp.model.episode import Task, released_tasks
from offramp.model.tables import new_table, records_of
from offramp.model.work import DONE, Progress
from offramp.results import SUBTASK_FIGURES, Outcome
from offramp.runs.phases import with_all_times
from offramp.summary.delay_parts import RECORDED_TIMES, RecordedOutcome
from offramp.wire.v1.base_station_pb2 import Submission, SubtaskRecord, TaskRecord


def figures_of(record: SubtaskRecord) -> dict[str, float]:
    return with_all_times({name: getattr(record, name) for name in SUBTASK_FIGURES})


class LiveEpisode:
    """The records go into the table that the simulator would have filled.

    Users' tasks change its rows, so they and what follows them wait until `outcome` is next called.
    """

    def __init__(self, world: World, number: int) -> None:
        self.world = world
        self.number = number
        self._submitted = set[str]()
        self._waiting = list[Callable[[], None]]()
        self._lay_out()

    def _lay_out(self) -> None:
        self.episode = episode_at(self.world.draw([self.number]), 0)
        self.progress = new_table(Progress, len(self.episode.subtasks))
        self._times = np.zeros(len(self.progress), RECORDED_TIMES)
        self.tasks = records_of(Task, released_tasks(self.episode))
        self.task_rows = {self.world.task_id(task): row for row, task in enumerate(self.tasks)}
        self.lost = np.zeros(len(self.tasks), bool)

    @property
    def has_submissions(self) -> bool:
        return bool(self._submitted)

    def submit(self, submission: Submission) -> None:
        if submission.task and submission.task not in self._submitted:
            if not isinstance(self.world, WorldWithSubmissions):
                self.world = WorldWithSubmissions(self.world, self.number)
            self.world.add(submission)
            self._submitted.add(submission.task)
            self._waiting.append(lambda: None)

    def enter(self, record: TaskRecord) -> None:
        self.submit(record.submission)
        if self._waiting:
            self._waiting.append(lambda: self.enter(record))
            return
        for row, subtask in enumerate(record.subtasks, self.tasks[self.task_rows[record.task]].first_subtask):
            progress = self.progress[row]
            for name, value in figures_of(subtask).items():
                setattr(progress, name, value)
            progress.state = DONE
            self._times[row] = (subtask.wire_s, subtask.decision_wait_s)
            progress.kind, progress.server = self.world.directory.places[subtask.server]
            progress.via = self.world.directory.places[subtask.via or subtask.server][1]

    def write_off(self, tasks: Sequence[str]) -> None:
        if self._waiting:
            self._waiting.append(lambda: self.write_off(tasks))
        else:
            self.lost[[self.task_rows[task] for task in tasks]] = True

    def _catch_up(self) -> None:
        """The tasks that were there keep their order."""
        waiting = self._waiting
        if waiting:
            known = self.task_rows
            progress = self.progress
            times = self._times
            lost = self.lost
            self._waiting = []
            self._lay_out()
            is_known = np.array([name in known for name in self.task_rows])
            rows = np.flatnonzero(np.repeat(is_known, self.episode.tasks["subtask_count"]))
            self.progress[rows] = progress[: len(rows)]
            self._times[rows] = times[: len(rows)]
            self.lost[is_known] = lost
            for change in waiting:
                change()

    @property
    def last_finish_s(self) -> float:
        self._catch_up()
        return float(self.progress["finish_s"].max(initial=0.0))

    def unfinished(self, outcome: Outcome, at_s: float) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The tasks that were under way at that time, and those of them whose deadline had passed."""
        release_s = outcome.tasks["release_s"]
        under_way = ~outcome.finished & ~self.lost & (release_s <= at_s)
        return under_way, under_way & (release_s + outcome.tasks["deadline_s"] < at_s)

    def outcome(self) -> Outcome:
        self._catch_up()
        plain = Outcome.of(self.world, self.number, self.episode, self.progress)
        return RecordedOutcome(**vars(plain), times=self._times[: len(plain.progress)])
