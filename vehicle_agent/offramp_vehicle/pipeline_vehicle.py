"""An RV whose pipelines' tensors really travel and are computed, without any I/O.

The RV within plays the model, as ever. This adds to its requests what they are to carry, and holds each result back
until the real work behind it is here. So a server that dies in mid-work looks to it like one that never answered.
"""

from __future__ import annotations

import functools
import math
from collections import deque
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from offramp.model.data import is_wired
from offramp.model.jit import as_compiled
from offramp.model.kinds import LOCAL
from offramp.model.radio import alone_s, downlink_rate_bps
from offramp.pipelines import Tensors
from offramp.protocol.checks import check_chunk
from offramp.protocol.messages import Message
from offramp.runtime.chunks import ChunkReceiver, ChunkSender, RequestKey
from offramp.runtime.stage_runner import Cancel, StageRun, StageRunner
from offramp.wire.v1.base_station_pb2 import TaskRecord
from offramp.wire.v1.offloading_pb2 import Chunk, Download, Downloaded, Execute, Fetch, Refused, Result
from offramp_vehicle.decider import Decider
from offramp_vehicle.request_vehicle import RequestVehicle

if TYPE_CHECKING:
    from offramp.pipelines.pipeline import Pipeline, Stage

TOLERANCE = 1e-4
"""Of an output, against the sample's: this much, and this share of it."""


@dataclass
class PipelineJob:
    """A task with its tensors. Without `expected` outputs it is a user's, and `finish` takes what came of it."""

    pipeline: Pipeline
    tensors: Tensors
    expected: Tensors | None
    finish: Callable[[Tensors | Exception], None] = lambda _: None
    first_row: int = 0
    steps: list[_Step] = field(default_factory=list)
    runs: list[Cancel] = field(default_factory=list)
    gates: dict[int, _Gate] = field(default_factory=dict)
    failure: Exception | None = None
    record: TaskRecord | None = None
    payload_bytes: int = 0
    overrun_s: float = 0.0

    @property
    def rows(self) -> range:
        return range(self.first_row, self.first_row + len(self.pipeline.stages))

    def stage(self, name: str) -> tuple[int, Stage]:
        """With its row."""
        return next((row, one) for row, one in enumerate(self.pipeline.stages, self.first_row) if one.id == name)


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
        runner: StageRunner,
        pipelines: Mapping[int, Pipeline],
        samples: Mapping[str, tuple[Tensors, Tensors]],
    ) -> None:
        self._world, self._progress, self._rv, self._name = decider.world, decider.work.progress, rv, rv.name
        self._runner, self._pipelines, self._samples = runner, pipelines, samples
        self._sender, self._receiver = ChunkSender(self._world.episode, rv.name), ChunkReceiver()
        self.jobs = dict[str, PipelineJob]()
        self._ran, self._gated = deque[tuple[str, Tensors | Exception]](), dict[int, str]()
        self._started = rv.started = list[int]()

    @property
    def due_s(self) -> float:
        return -math.inf if self._ran else min(self._rv.due_s, self._sender.due_s)

    def wake(self, now_s: float) -> list[Message]:
        messages = list[Message]()
        while self._ran:
            task, outputs = self._ran.popleft()
            if not (job := self.jobs.get(task)) or job.failure:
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
        if isinstance(message, Downloaded | Result) and (task := self._gated.get(message.number)):
            gate = self.jobs[task].gates[message.number]
            gate.held, gate.held_s = message, now_s
            return self._open_gate(now_s, RequestKey(self._name, task, message.number))
        if isinstance(message, Refused):
            self._sender.cancel(message.number)
        return self._follow_up(now_s, self._rv.receive(now_s, message))

    def _excuse_servers(self, now_s: float) -> None:
        """A server is not late while it waits for a tensor that a slow stage on the RV has not given yet."""
        for number, task in self._gated.items():
            job = self.jobs[task]
            if any(step.row == job.gates[number].row for step in job.steps):
                self._rv.expect_no_word_before(number, now_s)

    def _open_gate(self, now_s: float, key: RequestKey) -> list[Message]:
        job = self.jobs[key.task]
        gate = job.gates[key.number]
        is_result = isinstance(held := gate.held, Result)
        if held is None or not self._receiver.has(key, gate.returned if is_result else gate.fetched):
            return []
        if is_result and not self._receiver.has_run(key):
            return []
        job.tensors |= self._receiver.pop(key)
        job.overrun_s, gate.held = job.overrun_s + (0.0 if is_result else now_s - gate.held_s), None
        messages = self._go_on(now_s, key.task, job)
        return messages + self._follow_up(now_s, self._rv.receive(now_s, held))

    def _fail(self, now_s: float, task: str, job: PipelineJob, failure: Exception) -> list[Message]:
        """Stop the task's real work. The RV plays the rest of it by its sizes alone, so that it ends."""
        job.failure = failure
        held = [gate.held for gate in job.gates.values() if gate.held]
        for cancel in job.runs:
            cancel()
        self._abandon(task, job, job.rows)
        messages = self._go_on(now_s, task, job)
        for message in held:
            messages += self._follow_up(now_s, self._rv.receive(now_s, message))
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
        """A drawn task's input is its pipeline's sample."""
        task = self._progress["task"].item(row)
        name, tasks = self._world.task_ids[task], self._world.tables.tasks
        is_drawn = task < self._world.briefed_tasks
        if name not in self.jobs and is_drawn and (pipeline := self._pipelines.get(tasks["task_class"].item(task))):
            inputs, expected = self._samples[pipeline.fingerprint]
            self.jobs[name] = PipelineJob(pipeline, dict(inputs), expected)
        if job := self.jobs.get(name):
            job.first_row = tasks["first_subtask"].item(task)
        return name, job

    def _follow_up(self, now_s: float, messages: list[Message]) -> list[Message]:
        """See to the real side of all that the RV has just done."""
        touched, kept = set[str](), list[Message]()
        for row in self._started:
            task, job = self._job_of(row)
            if not job or job.failure:
                continue
            self._abandon(task, job, [row])
            if self._progress["kind"][row] == LOCAL:
                stage = job.pipeline.stages[row - job.first_row]
                job.steps.append(_Step(row, list(stage.inputs), functools.partial(self._run, task, job, stage)))
                touched.add(task)
        self._started.clear()
        downloads = {one.number: one for one in messages if isinstance(one, Download)}
        for message in messages:
            if isinstance(message, Execute | Fetch | TaskRecord) and (job := self.jobs.get(message.task)):
                touched.add(message.task)
                if isinstance(message, TaskRecord):
                    job.record = message
                    continue
                if not job.failure:
                    self._fill_in(now_s, job, message, downloads.get(message.number))
            kept.append(message)
        return kept + [record for task in sorted(touched) for record in self._go_on(now_s, task, self.jobs[task])]

    def _fill_in(self, now_s: float, job: PipelineJob, request: Execute | Fetch, download: Download | None) -> None:
        """Add to a request what it is to carry, and have its answer wait for that."""
        self._gated[request.number] = request.task
        gate = job.gates.setdefault(request.number, _Gate(self._rv.subtask_of(request.number)))
        if isinstance(request, Execute):
            self._fill_in_execute(now_s, job, gate, request)
        else:
            self._fill_in_fetch(now_s, job, gate, request, download)

    def _run(self, task: str, job: PipelineJob, stage: Stage, now_s: float) -> None:
        tensors = {name: job.tensors[name] for name in stage.inputs}
        due_s = self._progress["due_s"].item(job.stage(stage.id)[0])
        until_deadline_s = (due_s - now_s) * self._world.time_scale
        run = StageRun(self._name, task, job.pipeline.fingerprint, stage.id, tensors, until_deadline_s)
        job.runs.append(self._runner.run(run, lambda outputs: self._ran.append((task, outputs))))

    def _is_far(self, job: PipelineJob, tensor: str) -> bool:
        producer = job.pipeline.producer.get(tensor)
        return producer is not None and is_wired(self._progress["kind"].item(job.stage(producer)[0]))

    def _downlink_bps(self, now_s: float, row: int) -> float:
        world, rv = self._world, self._world.rv_rows[self._name]
        rsu, key = world.rsus[self._progress["via"].item(row)], world.tables.subtasks["key"].item(row)
        with as_compiled():
            return float(
                downlink_rate_bps(world.constants, rsu, world.vehicles[rv].key, world.where(rv, now_s), key, now_s)
            )

    def _wire_bps(self, *ends: str) -> float:
        constants, rsus = self._world.constants, self._world.rsu_rows
        if len(set(ends)) == 1:
            return math.inf
        return constants.backhaul_bps if all(end in rsus for end in ends) else constants.cloud_bps

    def _fill_in_execute(self, now_s: float, job: PipelineJob, gate: _Gate, execute: Execute) -> None:
        (row, stage), payload, to_sv = (
            job.stage(execute.subtask),
            execute.payload,
            execute.receiver in self._world.sv_rows,
        )
        gate.returned = [name for name in stage.outputs if to_sv or name in job.pipeline.outputs]
        payload.pipeline, payload.rate_bps = job.pipeline.fingerprint, execute.full_rate_bps
        payload.tensors.extend(gate.returned)
        if gate.returned and not to_sv:
            via = self._world.rsu_ids[self._progress["via"].item(row)]
            payload.route.append(via)
            payload.rate_bps = min(
                self._downlink_bps(now_s, row), self._wire_bps(via, execute.relay_to or execute.receiver)
            )
        payload.route.append(self._name)
        if not execute.is_claim and not execute.is_relayed:
            names = [name for name in stage.inputs if to_sv or not self._is_far(job, name)]
            job.steps.append(_Step(row, names, functools.partial(self._upload, job, names, execute)))

    def _upload(self, job: PipelineJob, names: Iterable[str], execute: Execute, now_s: float) -> None:
        tensors = {name: job.tensors[name] for name in names}
        route = [execute.receiver, *filter(None, [execute.relay_to])]
        size_bytes = sum(tensor.nbytes for tensor in tensors.values())
        rate_bps = min(execute.full_rate_bps, self._wire_bps(*route))
        job.payload_bytes += size_bytes
        key = RequestKey(self._name, execute.task, execute.number)
        self._sender.send(now_s, key, tensors, route, rate_bps)
        self._rv.expect_no_word_before(execute.number, now_s + alone_s(size_bytes, rate_bps))

    def _fill_in_fetch(
        self, now_s: float, job: PipelineJob, gate: _Gate, fetch: Fetch, download: Download | None
    ) -> None:
        row, payload = gate.row, fetch.payload
        stage, producers = job.pipeline.stages[row - job.first_row], job.pipeline.producer
        payload.pipeline, payload.rate_bps = job.pipeline.fingerprint, self._wire_bps(fetch.receiver, fetch.destination)
        payload.tensors.extend(name for name in stage.inputs if producers.get(name) == fetch.subtask)
        payload.route.append(fetch.destination)
        if download:
            gate.fetched += payload.tensors
            payload.rate_bps = min(payload.rate_bps, self._downlink_bps(now_s, row))
            payload.route.append(self._name)
        elif fetch.receiver != fetch.destination:
            job.payload_bytes += round(fetch.size_bytes)

    def _go_on(self, now_s: float, task: str, job: PipelineJob) -> list[Message]:
        """Take the steps whose tensors are here. Return the task's record if it is over, in the model and for real."""
        ready = [step for step in job.steps if job.tensors.keys() >= set(step.tensors)]
        job.steps = [step for step in job.steps if step not in ready]
        for step in ready:
            step.take(now_s)
        if not job.record or not (job.failure or job.tensors.keys() >= set(job.pipeline.outputs)):
            return []
        del self.jobs[task]
        self._abandon(task, job, job.rows)
        job.finish(job.failure or {name: job.tensors[name] for name in job.pipeline.outputs})
        return [_completed(now_s, job, job.record)]


def _completed(now_s: float, job: PipelineJob, record: TaskRecord) -> TaskRecord:
    """The task ends when its outputs are really there."""
    last = max(record.subtasks, key=lambda one: one.finish_s)
    record.overrun_s += job.overrun_s + max(now_s - last.finish_s, 0.0)
    record.payload_bytes, last.finish_s = job.payload_bytes, max(now_s, last.finish_s)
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
