"""Where users' programs hand in tasks: the RequestVehicle service of a process of RVs."""

from __future__ import annotations

import asyncio
import functools
import itertools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import grpc

from offramp.defaults import DEFAULT_DEADLINE_S
from offramp.errors import InputError
from offramp.model.cost import is_late
from offramp.net.transport import Context, refusing_bad_messages
from offramp.pipelines import Tensors
from offramp.protocol.briefing import ANSWER_TIMEOUT_S, MOST_SUBMITTED_TASKS, ShardWorld
from offramp.protocol.checks import BadMessage, check_submission
from offramp.protocol.tensors import pack, unpack
from offramp.runtime.chunks import MAX_HELD_BYTES
from offramp.runtime.driver import MemberDriver
from offramp.runtime.process import Changes
from offramp.wire.v1.base_station_pb2 import Submission, TaskRecord
from offramp.wire.v1.vehicle_pb2 import Done, Job
from offramp_vehicle.pipeline_vehicle import PipelineJob
from offramp_vehicle.submissions import check_inputs, pipeline_for, stages_of, write_task

if TYPE_CHECKING:
    from offramp.pipelines.pipeline import Pipeline
    from offramp_vehicle.rv_shard import RvShard

_ANNOUNCE_AFTER_S = 0.05
"""The BS hears of a task that ends sooner only from its record."""


@dataclass
class _Open:
    world: ShardWorld
    submission: Submission
    slot: int
    done: asyncio.Future[TaskRecord | None]  # None if it is lost. An error that nobody awaits would end the process.
    announcing: asyncio.TimerHandle
    outputs: Tensors | Exception = field(default_factory=dict)


class JobService:
    """It takes tasks while the episode's slots last, and the BS waits for them. Later ones wait for the next."""

    def __init__(self, shard: RvShard) -> None:
        self._shard, self._changes, self._numbers = shard, Changes(), itertools.count()
        self._open, self._free_slots = dict[str, _Open](), list(range(MOST_SUBMITTED_TASKS))
        self._calls = self._held_bytes = 0
        self._agreed: MemberDriver | None = None

    def new_episode(self) -> None:
        for task in list(self._open):
            self._close(task).done.set_result(None)
        asyncio.get_running_loop().call_soon(self._changes.signal)

    def note_record(self, record: TaskRecord) -> None:
        if record.task in self._open:
            record.submission.CopyFrom(self._open[record.task].submission)
            self._close(record.task).done.set_result(record)

    def _close(self, task: str) -> _Open:
        closed = self._open.pop(task)
        closed.announcing.cancel()
        self._free_slots.append(closed.slot)
        return closed

    async def Run(self, job: Job, context: Context) -> Done:
        async with refusing_bad_messages(context):
            tensors = unpack(job.inputs)
            size_bytes = sum(one.nbytes for one in tensors.values())
            if self._calls >= MOST_SUBMITTED_TASKS or self._held_bytes + size_bytes > MAX_HELD_BYTES:
                limit = f"{MOST_SUBMITTED_TASKS} tasks or {MAX_HELD_BYTES // 10**6} MB"
                await context.abort(
                    grpc.StatusCode.RESOURCE_EXHAUSTED, f"this process has {limit} in hand; wait for some"
                )
            self._count(1, size_bytes)
            opened = None
            try:
                opened = await self._take(job, tensors, context)
                record = await asyncio.shield(opened.done)
            finally:  # A task whose caller has left runs on, and keeps its room.
                if opened and not opened.done.done():
                    opened.done.add_done_callback(lambda _: self._count(-1, -size_bytes))
                else:
                    self._count(-1, -size_bytes)
            if record is None:
                await context.abort(grpc.StatusCode.UNAVAILABLE, "the task was lost: its episode was ended before it")
            if isinstance(opened.outputs, Exception):
                raise BadMessage(f"the model fails on these inputs: {str(opened.outputs)[:500]}")
            done = _done(opened.world, record)
            pack(opened.outputs, done.outputs)
        return done

    def _count(self, calls: int, size_bytes: int) -> None:
        self._calls, self._held_bytes = self._calls + calls, self._held_bytes + size_bytes

    async def _take(self, job: Job, tensors: Tensors, context: Context) -> _Open:
        submission, pipeline = self._submission_of(job, tensors)
        while True:
            if driver := self._shard.driver:
                world, now_s = driver.world, driver.clock.now_s()
                if job.vehicle not in driver.members:
                    await context.abort(
                        grpc.StatusCode.NOT_FOUND, f"`{job.vehicle[:200]}` is no request vehicle of this process"
                    )
                submission.episode, submission.release_s = world.episode, max(now_s, 0.0)
                check_submission(world.directory, world.class_names, submission)
                if now_s < 0:
                    await asyncio.sleep(driver.clock.wait_s(0.0))
                    continue
                if now_s < world.slots_end_s and self._agreed is driver:
                    return self._start(driver, submission, pipeline, tensors)
                if now_s < world.slots_end_s and await self._agree(driver):
                    continue
            await self._changes.until(lambda: self._shard.driver is not driver, ANSWER_TIMEOUT_S)

    def _submission_of(self, job: Job, tensors: Tensors) -> tuple[Submission, Pipeline | None]:
        name = f"job{next(self._numbers)}-{job.vehicle[:100]}-{self._shard.join_request.incarnation:08x}"
        deadline_s = job.deadline_s if job.HasField("deadline_s") else DEFAULT_DEADLINE_S
        submission = Submission(sender=job.vehicle, task=name, deadline_s=deadline_s, priority=job.priority)
        if job.subtasks:
            if tensors or job.pipeline:
                raise BadMessage("give a pipeline's inputs, or a task's sizes, but not both")
            submission.task_class = job.task_class
            submission.subtasks.extend(job.subtasks)
            return submission, None
        submission.task_class, pipeline = pipeline_for(job, self._shard.pipelines)
        check_inputs(pipeline, tensors)
        submission.subtasks.extend(stages_of(pipeline, tensors))
        return submission, pipeline

    async def _agree(self, driver: MemberDriver) -> bool:
        """Before its first task: the BS must keep the episode open to the end of its slots, whatever else is done."""
        try:
            await self._shard.bs.Submit(Submission(episode=driver.world.episode), timeout=ANSWER_TIMEOUT_S)
        except grpc.aio.AioRpcError:
            return False
        self._agreed = driver
        return True

    def _start(
        self, driver: MemberDriver, submission: Submission, pipeline: Pipeline | None, tensors: Tensors
    ) -> _Open:
        loop, name, slot = asyncio.get_running_loop(), submission.sender, self._free_slots[-1]
        try:
            self._shard.vehicles[name].take_task(submission.release_s, write_task(driver.world, slot, submission))
        except InputError as error:
            raise BadMessage(str(error)) from None
        announcing = loop.call_later(_ANNOUNCE_AFTER_S, self._shard.announce, submission)
        opened = self._open[submission.task] = _Open(
            driver.world, submission, self._free_slots.pop(), loop.create_future(), announcing
        )
        if pipeline:
            keep_outputs = functools.partial(setattr, opened, "outputs")
            job = PipelineJob(pipeline, tensors, expected=None, finish=keep_outputs)
            self._shard.pipeline_vehicles[name].jobs[submission.task] = job
        driver.poke(name)
        return opened


def _done(world: ShardWorld, record: TaskRecord) -> Done:
    submission, subtasks = record.submission, record.subtasks
    delay_s = max(one.finish_s for one in subtasks) - submission.release_s
    done = Done(
        task=record.task, episode=record.episode, delay_s=delay_s, missed=is_late(delay_s, submission.deadline_s)
    )
    done.energy_j = sum(one.energy_j for one in subtasks)
    for one in subtasks:
        kind, server = world.directory.places[one.server]
        done.places.append(world.directory.place_name(kind, server, world.rsu_rows.get(one.via, server)))
    return done
