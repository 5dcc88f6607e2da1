"""An RV whose pipelines' tensors really travel and are computed, without any I/O.

The RV within plays the model, as ever. This adds to its requests what they are to carry, and holds each result back
until the real work behind it is here. So a server that dies in mid-work looks to it like one that never answered.
A task that fails loses its real work at once, and one that is dropped when late must have its real outputs in time.
"""

from __future__ import annotations

import functools
import math
from collections import deque
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from offramp.errors import RunError
from offramp.model.jit import as_compiled
from offramp.model.kinds import LOCAL
from offramp.model.legs import WIRE, Leg
from offramp.model.radio import alone_s, downlink_rate_bps
from offramp.pipelines import Tensors
from offramp.protocol.checks import check_chunk
from offramp.protocol.messages import Message
from offramp.runtime.chunks import ChunkReceiver, ChunkSender, RequestKey
from offramp.runtime.executor import StageEnd, StageExecutor, StageRun
from offramp.wire.v1.base_station_pb2 import TaskRecord
from offramp.wire.v1.offloading_pb2 import Cancel, Chunk, Downloaded, Execute, Fetch, Refused, Result
from offramp_vehicle.decider import Decider
from offramp_vehicle.recorder import withdraw_record
from offramp_vehicle.request_vehicle import RequestVehicle
from offramp_vehicle.route import LiveRoute

if TYPE_CHECKING:
    from offramp.pipelines.pipeline import Pipeline, Stage

TOLERANCE = 1e-4
"""Of an output, against the sample's: this much, and this share of it."""
_TASK_FAILED = RunError("the task has failed")  # Its record says why.


@dataclass
class PipelineJob:
    """A task with its tensors. Without `expected` outputs it is a user's, and `finish` takes what came of it."""

    pipeline: Pipeline
    tensors: Tensors
    expected: Tensors | None
    finish: Callable[[Tensors | Exception], None] = lambda _: None
    first_row: int = 0
    steps: list[_Step] = field(default_factory=list)
    runs: list[StageRun] = field(default_factory=list)
    gates: dict[int, _Gate] = field(default_factory=dict)
    failure: Exception | None = None
    record: TaskRecord | None = None
    payload_bytes: int = 0
    overrun_s: float = 0.0

    @property
    def rows(self) -> range:
        return range(self.first_row, self.first_row + len(self.pipeline.stages))

    def stage_at(self, row: int) -> Stage:
        """Return the stage that the subtask in that row is."""
        return self.pipeline.stages[row - self.first_row]


class _Step(NamedTuple):
    """What is to be done for the subtask in that row, once those tensors are on the RV."""

    row: int
    tensors: list[str]
    take: Callable[[float], None]


@dataclass
class _Gate:
    """What must have come before the RV hears of a fetch's end, and of a result, for the subtask in that row."""

    row: int
    fetched: list[str] = field(default_factory=list)
    returned: list[str] = field(default_factory=list)
    held: Downloaded | Result | None = None
    held_s: float = 0.0


class PipelineVehicle:
    """`pipelines` are those of the scenario's classes, by their positions. `samples` are by their fingerprints."""

    def __init__(
        self,
        decider: Decider,
        rv: RequestVehicle,
        executor: StageExecutor,
        pipelines: Mapping[int, Pipeline],
        samples: Mapping[str, tuple[Tensors, Tensors]],
    ) -> None:
        self._world = decider.world
        self._progress = decider.work.progress
        self._rv = rv
        self._name = rv.name
        self._executor = executor
        self._pipelines = pipelines
        self._samples = samples
        self._sender = ChunkSender(self._world.episode, rv.name)
        self._receiver = ChunkReceiver()
        self.jobs = dict[str, PipelineJob]()
        self._ran = deque[tuple[str, StageEnd]]()
        self._gated = dict[int, str]()
        self._drop_s = dict[str, float]()  # Of the tasks that are over in the model, but not for real.
        self._started: list[int] = []
        rv.started = self._started

    @property
    def due_s(self) -> float:
        return -math.inf if self._ran else min(self._rv.due_s, self._sender.due_s, *self._drop_s.values())

    def wake(self, now_s: float) -> list[Message]:
        messages = self._drop_overrun(now_s)
        while self._ran:
            task, outputs = self._ran.popleft()
            job = self.jobs.get(task)
            if not job or job.failure:
                continue
            if isinstance(outputs, Exception):
                messages += self._fail(now_s, task, job, outputs)
            else:
                job.tensors |= outputs
                messages += self._go_on(now_s, task, job)
        if self._rv.due_s <= now_s:
            self._excuse_servers(now_s)
        if self._rv.due_s <= now_s:
            messages += self._follow_up(now_s, self._rv.wake(now_s))
        return messages + self._sender.take_due(now_s)

    def receive(self, now_s: float, message: Message) -> list[Message]:
        if isinstance(message, Chunk):
            check_chunk(self._world, message)
            if self._gated.get(message.number) != message.task:
                return []
            self.jobs[message.task].payload_bytes += len(message.data)
            return self._open_gate(now_s, self._receiver.receive(now_s, message))
        is_lost = isinstance(message, Result) and message.is_lost
        if isinstance(message, Downloaded | Result) and not is_lost and (task := self._gated.get(message.number)):
            gate = self.jobs[task].gates[message.number]
            gate.held = message
            gate.held_s = now_s
            return self._open_gate(now_s, RequestKey(self._name, task, message.number))
        if isinstance(message, Refused):
            self._sender.cancel(message.number)
        return self._follow_up(now_s, self._rv.receive(now_s, message))

    def _excuse_servers(self, now_s: float) -> None:
        """Give more time to each server that waits for a tensor which a slow stage on the RV has not given yet."""
        for number, task in self._gated.items():
            job = self.jobs[task]
            if any(step.row == job.gates[number].row for step in job.steps):
                self._rv.expect_no_word_before(number, now_s)

    def _open_gate(self, now_s: float, key: RequestKey) -> list[Message]:
        """Pass a held answer on to the RV, if all its tensors have come."""
        job = self.jobs[key.task]
        gate = job.gates[key.number]
        held = gate.held
        is_result = isinstance(held, Result)
        if held is None or not self._receiver.has(key, gate.returned if is_result else gate.fetched):
            return []
        if is_result and not self._receiver.has_run(key):
            return []
        job.tensors |= self._receiver.pop(key)
        gate.held = None
        if not is_result:
            job.overrun_s += now_s - gate.held_s
        messages = self._go_on(now_s, key.task, job)
        return messages + self._follow_up(now_s, self._rv.receive(now_s, held))

    def _fail(self, now_s: float, task: str, job: PipelineJob, failure: Exception) -> list[Message]:
        """Stop the task's real work. The RV plays the rest of it by its sizes alone, so that it ends."""
        held = [gate.held for gate in job.gates.values() if gate.held]
        self._stop(task, job, failure)
        messages = self._go_on(now_s, task, job)
        for message in held:
            messages += self._follow_up(now_s, self._rv.receive(now_s, message))
        return messages

    def _stop(self, task: str, job: PipelineJob, failure: Exception) -> None:
        job.failure = job.failure or failure
        for run in job.runs:
            self._executor.cancel(run)
        self._abandon(task, job, job.rows)

    def _watch_deadline(self, task: str, job: PipelineJob) -> None:
        """Have a task that is over in the model dropped after all, if it may be and its real outputs are late."""
        row = self._progress["task"].item(job.first_row)
        if self._world.tables.tasks["drops"][row]:
            self._drop_s[task] = self._world.task_due_s(row)

    def _drop_overrun(self, now_s: float) -> list[Message]:
        """Return the records of the tasks whose real outputs have not come by their deadlines."""
        messages = list[Message]()
        for task in [task for task, drop_s in self._drop_s.items() if drop_s <= now_s]:
            job = self.jobs[task]
            assert job.record
            job.record.failed_by = TaskRecord.FAILURE_DEADLINE
            withdraw_record(max(job.record.subtasks, key=lambda one: one.finish_s), self._drop_s[task])
            self._stop(task, job, _TASK_FAILED)
            messages += self._go_on(now_s, task, job)
        return messages

    def _abandon(self, task: str, job: PipelineJob, rows: Container[int]) -> None:
        """Send and await nothing more for the attempts so far at those subtasks."""
        job.steps = [step for step in job.steps if step.row not in rows]
        for number in [number for number, gate in job.gates.items() if gate.row in rows]:
            del job.gates[number]
            del self._gated[number]
            self._sender.cancel(number)
            self._receiver.pop(RequestKey(self._name, task, number))

    def _job_of(self, row: int) -> tuple[str, PipelineJob | None]:
        """Return the id of a subtask's task, and any job of that. A drawn task's input is its pipeline's sample."""
        task = self._progress["task"].item(row)
        name = self._world.task_ids[task]
        tasks = self._world.tables.tasks
        is_drawn = task < self._world.briefed_tasks
        if name not in self.jobs and is_drawn and (pipeline := self._pipelines.get(tasks["task_class"].item(task))):
            inputs, expected = self._samples[pipeline.fingerprint]
            self.jobs[name] = PipelineJob(pipeline, dict(inputs), expected)
        if job := self.jobs.get(name):
            job.first_row = tasks["first_subtask"].item(task)
        return name, job

    def _follow_up(self, now_s: float, messages: list[Message]) -> list[Message]:
        """See to the real side of all that the RV has just done."""
        touched = set[str]()
        kept = list[Message]()
        for row in self._started:
            task, job = self._job_of(row)
            if not job or job.failure:
                continue
            self._abandon(task, job, [row])
            if self._progress["kind"][row] == LOCAL:
                inputs = list(job.stage_at(row).inputs)
                job.steps.append(_Step(row, inputs, functools.partial(self._run, task, job, row)))
                touched.add(task)
        self._started.clear()
        for task in _failed_tasks(messages) & self.jobs.keys():
            self._stop(task, self.jobs[task], _TASK_FAILED)
        for message in messages:
            if isinstance(message, Execute | Fetch | TaskRecord) and (job := self.jobs.get(message.task)):
                touched.add(message.task)
                if isinstance(message, TaskRecord):
                    job.record = message
                    continue
                if not job.failure:
                    self._fill_in(job, message)
            kept.append(message)
        return kept + [record for task in sorted(touched) for record in self._go_on(now_s, task, self.jobs[task])]

    def _fill_in(self, job: PipelineJob, message: Execute | Fetch) -> None:
        """Add to a message the tensors that its legs are to carry, and have its answer wait for them."""
        request = self._rv.offloads.open[message.number].request
        self._gated[message.number] = message.task
        gate = job.gates.setdefault(message.number, _Gate(request.row))
        message.payload.pipeline = job.pipeline.fingerprint
        if isinstance(message, Execute):
            self._fill_in_execute(job, gate, message, request.route)
        else:
            self._fill_in_fetch(job, gate, message, request.route)

    def _run(self, task: str, job: PipelineJob, row: int, now_s: float) -> None:
        """Submit a stage to the RV's own executor."""
        stage = job.stage_at(row)
        tensors = {name: job.tensors[name] for name in stage.inputs}
        due_s = self._world.task_due_s(self._progress["task"].item(row))
        until_deadline_s = (due_s - now_s) * self._world.time_scale
        run = StageRun(self._name, task, job.pipeline.fingerprint, stage.id, tensors, until_deadline_s)
        job.runs.append(run)
        self._executor.submit(run, lambda outputs: self._ran.append((task, outputs)))

    def _path_and_rate(self, legs: list[Leg]) -> tuple[list[str], float]:
        """Return the members that tensors reach along those legs, and the rate of the slowest."""
        path = [self._world.node_ids[leg.target] for leg in legs]
        rate_bps = min((leg.rate for leg in legs if leg.rate), default=math.inf)
        return path, rate_bps

    def _downlink_bps(self, row: int, now_s: float) -> float:
        """Return the full rate from the RSU that took a subtask's upload, at its fade."""
        world = self._world
        rv = world.rv_rows[self._name]
        rsu = self._progress["way"].item(row)
        key = world.tables.subtasks["key"].item(row)
        size_bytes = world.tables.subtasks["output_bytes"].item(row)
        here = world.where(rv, now_s)
        with as_compiled():
            return float(downlink_rate_bps(world.plain_tables, rsu, rv, here, key, size_bytes, now_s))

    def _fill_in_execute(self, job: PipelineJob, gate: _Gate, execute: Execute, route: LiveRoute) -> None:
        stage = job.stage_at(gate.row)
        gate.returned = [name for name in stage.outputs if name in job.pipeline.outputs or not route.is_wired]
        path, execute.payload.rate_bps = self._path_and_rate(route.results if gate.returned else [])
        if gate.returned and route.results[-1].medium == WIRE:
            # In the model only an exit's output comes down, so a stage with successors has no such leg.
            execute.payload.rate_bps = min(execute.payload.rate_bps, self._downlink_bps(gate.row, execute.motion.at_s))
        execute.payload.tensors.extend(gate.returned)
        execute.payload.route.extend([*(member for member in path if member != self._name), self._name])
        if not execute.is_claim and not execute.is_relayed:
            sent_by_others = [] if route.fetch else [job.stage_at(wire.origin).id for wire in route.far_wires]
            names = [name for name in stage.inputs if job.pipeline.producer.get(name) not in sent_by_others]
            job.steps.append(_Step(gate.row, names, functools.partial(self._upload, job, names, execute, route)))

    def _upload(self, job: PipelineJob, names: Iterable[str], execute: Execute, route: LiveRoute, now_s: float) -> None:
        tensors = {name: job.tensors[name] for name in names}
        size_bytes = sum(tensor.nbytes for tensor in tensors.values())
        path, rate_bps = self._path_and_rate(route.uploads)
        job.payload_bytes += size_bytes
        key = RequestKey(self._name, execute.task, execute.number)
        self._sender.send(now_s, key, tensors, path, rate_bps)
        self._rv.expect_no_word_before(execute.number, now_s + alone_s(size_bytes, rate_bps))

    def _fill_in_fetch(self, job: PipelineJob, gate: _Gate, fetch: Fetch, route: LiveRoute) -> None:
        wire = next(wire for wire in route.far_wires if job.stage_at(wire.origin).id == fetch.subtask)
        names = [name for name in job.stage_at(gate.row).inputs if job.pipeline.producer.get(name) == fetch.subtask]
        path, fetch.payload.rate_bps = self._path_and_rate([wire, route.fetch] if route.fetch else [wire])
        fetch.payload.tensors.extend(names)
        fetch.payload.route.extend(path)
        if route.fetch:
            gate.fetched += names
        elif wire.source != wire.target:
            job.payload_bytes += round(wire.amount)

    def _go_on(self, now_s: float, task: str, job: PipelineJob) -> list[Message]:
        """Take the steps whose tensors are here. Return the task's record if it is over, in the model and for real."""
        ready = [step for step in job.steps if job.tensors.keys() >= set(step.tensors)]
        job.steps = [step for step in job.steps if step not in ready]
        for step in ready:
            step.take(now_s)
        if not job.record:
            return []
        if not job.failure and not job.tensors.keys() >= set(job.pipeline.outputs):
            self._watch_deadline(task, job)
            return []
        del self.jobs[task]
        self._drop_s.pop(task, None)
        self._abandon(task, job, job.rows)
        job.finish(job.failure or {name: job.tensors[name] for name in job.pipeline.outputs})
        return [_completed(now_s, job, job.record)]


def _failed_tasks(messages: list[Message]) -> set[str]:
    cancelled = {message.task for message in messages if isinstance(message, Cancel)}
    return cancelled | {message.task for message in messages if isinstance(message, TaskRecord) and message.failed_by}


def _completed(now_s: float, job: PipelineJob, record: TaskRecord) -> TaskRecord:
    """Return a task's record with its real side. The task ends when its outputs are really there."""
    record.payload_bytes = job.payload_bytes
    if record.failed_by:
        return record
    last = max(record.subtasks, key=lambda one: one.finish_s)
    record.overrun_s += job.overrun_s + max(now_s - last.finish_s, 0.0)
    last.finish_s = max(now_s, last.finish_s)
    if job.failure:
        record.failure = str(job.failure)
    if job.expected is not None:
        slack = max(TOLERANCE, 2 * job.pipeline.max_abs_difference)
        pairs = ((job.tensors[name], expected) for name, expected in job.expected.items())
        is_right = not job.failure and all(
            one.shape == other.shape and np.allclose(one, other, TOLERANCE, slack, equal_nan=True)
            for one, other in pairs
        )
        record.output = TaskRecord.OUTPUT_RIGHT if is_right else TaskRecord.OUTPUT_WRONG
    return record
