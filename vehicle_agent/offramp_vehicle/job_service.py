"""Where users' programs hand in tasks: gRPC around the intake of a process of RVs."""

from __future__ import annotations

import asyncio
import itertools
import secrets
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import grpc
from google.protobuf.empty_pb2 import Empty

from offramp.defaults import DEFAULT_DEADLINE_S
from offramp.errors import TaskFailed
from offramp.net.transport import Context, refusing_bad_messages
from offramp.pipelines import Tensors
from offramp.protocol.briefing import MOST_SUBMITTED_TASKS
from offramp.protocol.checks import BadMessage, check_numbers
from offramp.protocol.tensors import unpack
from offramp.runtime.chunks import MAX_HELD_BYTES
from offramp.runtime.clock import SharedClock
from offramp.runtime.process import Changes
from offramp.wire.v1.base_station_pb2 import Submission, Time
from offramp.wire.v1.vehicle_pb2 import Done, Job, Turn
from offramp_vehicle.intake import Intake, UnknownVehicle, UserTask
from offramp_vehicle.submissions import check_inputs, pipeline_for, stages_of

if TYPE_CHECKING:
    from offramp.pipelines.pipeline import Pipeline

_LONGEST_TURN_WAIT_S = 2.0
_CALLERS_KEPT = 10_000
_LONGEST_CAUSE = 1000  # gRPC drops a call whose status is too long.
_CODES = {BadMessage: grpc.StatusCode.INVALID_ARGUMENT, UnknownVehicle: grpc.StatusCode.NOT_FOUND}


class JobService:
    """Serves the calls of users' programs, in each caller's order.

    `pipelines` returns the run's pipelines, by their classes' names.
    """

    def __init__(self, intake: Intake, clock: SharedClock, pipelines: Callable[[], Mapping[str, Pipeline]]) -> None:
        self._intake = intake
        self._clock = clock
        self._pipelines = pipelines
        self._numbers = itertools.count()
        self._suffix = secrets.token_hex(4)  # Tells its tasks from those of the process before a restart.
        self._held_tasks = 0
        self._held_bytes = 0
        self._last_turns: dict[int, int] = {}  # By caller, with the latest caller last.
        self._turns = Changes()

    async def GetTime(self, _: Empty, context: Context) -> Time:
        return Time(unix_s=self._clock.unix_s())

    async def Run(self, job: Job, context: Context) -> Done:
        if not job.HasField("submitted_unix_s"):
            job.submitted_unix_s = self._clock.unix_s()
        await self._take_turn(job.turn)
        async with refusing_bad_messages(context):
            check_numbers(job, "submitted_unix_s")
            inputs = unpack(job.inputs)
            size_bytes = sum(one.nbytes for one in inputs.values())
            if self._held_tasks >= MOST_SUBMITTED_TASKS or self._held_bytes + size_bytes > MAX_HELD_BYTES:
                limit = f"{MOST_SUBMITTED_TASKS} tasks or {MAX_HELD_BYTES // 10**6} MB"
                cause = f"this process has {limit} in hand; wait for some"
                await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, cause)
            answer = await self._await_answer(job, inputs, size_bytes)
        if isinstance(answer, TaskFailed):
            await context.abort(grpc.StatusCode.ABORTED, str(answer), ((TaskFailed.METADATA_KEY, answer.reason),))
        if isinstance(answer, Exception):
            await context.abort(_CODES.get(type(answer), grpc.StatusCode.ABORTED), str(answer)[:_LONGEST_CAUSE])
        return answer

    async def _take_turn(self, turn: Turn) -> None:
        """Wait until the job that its caller submitted before has arrived."""

        def is_next() -> bool:
            return self._last_turns.get(turn.caller, 0) >= turn.after

        try:
            if not is_next():
                await self._turns.until(is_next, _LONGEST_TURN_WAIT_S)
        finally:
            self._last_turns[turn.caller] = max(self._last_turns.pop(turn.caller, 0), turn.number)
            if len(self._last_turns) > _CALLERS_KEPT:
                del self._last_turns[next(iter(self._last_turns))]
            self._turns.signal()

    async def _await_answer(self, job: Job, inputs: Tensors, size_bytes: int) -> Done | Exception:
        """Wait for a task's end. Once taken, it runs on if its caller leaves, and keeps its rows until then."""
        answered: asyncio.Future[Done | Exception] = asyncio.get_running_loop().create_future()

        def answer(result: Done | Exception) -> None:
            self._held_tasks -= 1
            self._held_bytes -= size_bytes
            if not answered.cancelled():
                answered.set_result(result)

        submission, pipeline = self._submission_of(job, inputs)
        task = UserTask(submission, job.submitted_unix_s, answer, pipeline, inputs)
        self._held_tasks += 1
        self._held_bytes += size_bytes
        self._intake.add(task)
        try:
            return await answered
        except asyncio.CancelledError:
            self._intake.withdraw(task)
            raise

    def _submission_of(self, job: Job, inputs: Tensors) -> tuple[Submission, Pipeline | None]:
        name = f"job{next(self._numbers)}-{job.vehicle[:100]}-{self._suffix}"
        deadline_s = job.deadline_s if job.HasField("deadline_s") else DEFAULT_DEADLINE_S
        submission = Submission(sender=job.vehicle, task=name, deadline_s=deadline_s, priority=job.priority)
        submission.drops = job.drops
        submission.attributes.update(job.attributes)
        if job.subtasks:
            if inputs or job.pipeline:
                raise BadMessage("give a pipeline's inputs, or a task's sizes, but not both")
            submission.task_class = job.task_class
            submission.subtasks.extend(job.subtasks)
            return submission, None
        submission.task_class, pipeline = pipeline_for(job, self._pipelines())
        check_inputs(pipeline, inputs)
        submission.subtasks.extend(stages_of(pipeline, inputs))
        return submission, pipeline
