"""Users' tasks in a process of RVs, from their arrival to their answer, without any I/O.

Tasks wait in one queue, in order. Before it takes an episode's first, the intake tells the BS, which then keeps the
episode open until the intake has closed. Each task is filed when it is taken, so that it counts as lost if the process
dies. It is answered when its record has a receipt. Its release is the time of its submission, however long it waited.
"""

from __future__ import annotations

import enum
import functools
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from offramp.errors import InputError, RunError, TaskFailed
from offramp.model.cost import is_late
from offramp.model.failures import FAILURES
from offramp.pipelines import Tensors
from offramp.protocol.briefing import MOST_SUBMITTED_TASKS, ShardWorld
from offramp.protocol.checks import BadMessage, check_submission
from offramp.protocol.receipts import add_receipt_wait
from offramp.protocol.tensors import pack
from offramp.runtime.views.user_tasks import write_task
from offramp.wire.v1.base_station_pb2 import Filing, IntakeClosed, Submission, TaskRecord
from offramp.wire.v1.vehicle_pb2 import Done
from offramp_vehicle.pipeline_vehicle import PipelineJob, PipelineVehicle
from offramp_vehicle.request_vehicle import RequestVehicle

if TYPE_CHECKING:
    from offramp.pipelines.pipeline import Pipeline
    from offramp_vehicle.record_stream import OnReceipt

_LOST = "the task was lost: its vehicle was cut off from the BS for too long"


class UnknownVehicle(LookupError):
    """The task's vehicle is no RV of this process in this episode."""


class IntakeEpisode(NamedTuple):
    """The episode's world, and this process's RVs by their ids."""

    world: ShardWorld
    vehicles: Mapping[str, RequestVehicle]
    pipeline_vehicles: Mapping[str, PipelineVehicle]


@dataclass(eq=False)
class UserTask:
    """`answer` is called once: with the task's `Done`, or with a BadMessage, an UnknownVehicle or a RunError."""

    submission: Submission
    submitted_unix_s: float
    answer: Callable[[Done | Exception], None]
    pipeline: Pipeline | None = None
    inputs: Tensors = field(default_factory=dict)
    outputs: Tensors | Exception = field(default_factory=dict)
    slot: int = 0  # Among the spare ones of the world's tables.


class _State(enum.Enum):
    """How far the intake is in an episode. It is OPEN once the BS has acknowledged its announcement."""

    UNANNOUNCED = enum.auto()
    ANNOUNCED = enum.auto()
    OPEN = enum.auto()
    CLOSING = enum.auto()  # It waits for the tasks that it has taken.
    CLOSED = enum.auto()


class Intake:
    """Hands users' tasks to their RVs, and answers each once.

    `file` sends something to the BS, and `poke` is told which RV has become due. The caller must never have more than
    MOST_SUBMITTED_TASKS unanswered.
    """

    def __init__(
        self,
        shard: int,
        file: Callable[[Filing, OnReceipt | None], None],
        unix_s: Callable[[], float],
        poke: Callable[[str], None],
    ) -> None:
        self._shard = shard
        self._file = file
        self._unix_s = unix_s
        self._poke = poke
        self._waiting = deque[UserTask]()
        self._taken = dict[str, UserTask]()
        self._free_slots = list(range(MOST_SUBMITTED_TASKS))
        self._state = _State.CLOSED
        self._episode: IntakeEpisode

    def add(self, task: UserTask) -> None:
        self._waiting.append(task)
        self._take_waiting()

    def withdraw(self, task: UserTask) -> None:
        """Drop a task whose caller has left, unless it has been taken."""
        if task in self._waiting:
            self._waiting.remove(task)
            task.answer(RunError("the task was withdrawn"))

    def begin_episode(self, episode: IntakeEpisode) -> None:
        for task in list(self._taken.values()):
            self._answer(task, RunError(_LOST))
        self._episode = episode
        self._state = _State.UNANNOUNCED
        self._take_waiting()

    def close(self) -> None:
        """Take no more tasks in this episode. A restarted BS asks again, and is told again."""
        self._state = _State.CLOSING
        self._say_if_closed()

    def take_record(self, record: TaskRecord) -> bool:
        """File the record if it is of a user's task, and return whether it is."""
        if task := self._taken.get(record.task):
            record.submission.CopyFrom(task.submission)
            self._file(Filing(task=record), functools.partial(self._take_receipt, record))
        return task is not None

    def _take_waiting(self) -> None:
        if self._waiting and self._state is _State.UNANNOUNCED:
            self._state = _State.ANNOUNCED
            announcement = Submission(episode=self._episode.world.episode, shard=self._shard)
            self._file(Filing(submitted=announcement), functools.partial(self._open, self._episode))
        while self._waiting and self._state is _State.OPEN:
            task = self._waiting.popleft()
            try:
                self._take(task)
            except (BadMessage, UnknownVehicle) as error:
                task.answer(error)
            except InputError as error:
                task.answer(BadMessage(str(error)))

    def _open(self, episode: IntakeEpisode, answer_s: float | None) -> None:
        if episode is self._episode and self._state is _State.ANNOUNCED:
            self._state = _State.CLOSED if answer_s is None else _State.OPEN
            self._take_waiting()

    def _take(self, task: UserTask) -> None:
        world, vehicles, pipeline_vehicles = self._episode
        submission = task.submission
        name = submission.sender
        if name not in vehicles:
            raise UnknownVehicle(f"`{name[:200]}` is no request vehicle of this process")
        now_s = (self._unix_s() - world.origin_s) / world.time_scale
        submission.episode = world.episode
        submission.release_s = min((task.submitted_unix_s - world.origin_s) / world.time_scale, now_s)
        check_submission(world.directory, world.class_names, world.attribute_names, submission)
        vehicles[name].take_task(now_s, write_task(world, self._free_slots[-1], submission))
        task.slot = self._free_slots.pop()
        self._taken[submission.task] = task
        if task.pipeline:
            keep_outputs = functools.partial(setattr, task, "outputs")
            job = PipelineJob(task.pipeline, dict(task.inputs), expected=None, finish=keep_outputs)
            pipeline_vehicles[name].jobs[submission.task] = job
        self._poke(name)
        self._file(Filing(submitted=submission), None)

    def _take_receipt(self, record: TaskRecord, answer_s: float | None) -> None:
        if not (task := self._taken.get(record.task)):
            return
        if answer_s is None:
            self._answer(task, RunError(_LOST))
        elif record.failed_by:
            self._answer(task, TaskFailed(FAILURES[record.failed_by]))
        elif isinstance(task.outputs, RunError):
            self._answer(task, task.outputs)
        elif isinstance(task.outputs, Exception):
            self._answer(task, BadMessage(f"the model fails on these inputs: {task.outputs}"))
        else:
            add_receipt_wait(record, answer_s)
            self._answer(task, _done(self._episode.world, record, task.outputs))
        self._say_if_closed()

    def _answer(self, task: UserTask, answer: Done | Exception) -> None:
        del self._taken[task.submission.task]
        self._free_slots.append(task.slot)
        task.answer(answer)

    def _say_if_closed(self) -> None:
        if self._state is _State.CLOSING and not self._taken:
            self._state = _State.CLOSED
            closed = IntakeClosed(episode=self._episode.world.episode, shard=self._shard)
            self._file(Filing(closed=closed), None)


def _done(world: ShardWorld, record: TaskRecord, outputs: Tensors) -> Done | BadMessage:
    submission = record.submission
    done = Done(task=record.task, episode=record.episode)
    done.delay_s = max(one.finish_s for one in record.subtasks) - submission.release_s
    done.missed = is_late(done.delay_s, submission.deadline_s)
    done.energy_j = sum(one.energy_j for one in record.subtasks)
    for one in record.subtasks:
        kind, server = world.directory.places[one.server]
        done.places.append(world.directory.place_name(kind, server, world.rsu_rows.get(one.via, server)))
    try:
        pack(outputs, done.outputs)
    except BadMessage as error:
        return error
    return done
