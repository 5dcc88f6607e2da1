"""A server's side of one vehicle's link. Each run or fetch gets one answer, unless the vehicle cancels it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from offramp.errors import InputError
from offramp.pipelines import Tensors
from offramp.protocol.checks import BadMessage
from offramp.runtime.stage_queue import Run, StageEnd, StageQueue, TooLate
from offramp.runtime.stage_times import StageKey
from offramp.serving.link import FIRST_PROBE_BYTES, Arrival, Link, Transfer, urgency
from offramp.serving.offers import MAX_MODELS
from offramp.serving.specs import ModelSpec, StageSpec
from offramp.serving.tensors import MAX_TRANSFER_BYTES, sizes_of
from offramp.wire.v1.serving_pb2 import Head, LinkFrame, RunStage, StageDone, StageRefused
from offramp_rsu.serving.server import Server

MAX_SESSION_JOBS = 256
_MOST_SIZE_CLASS = 64
_MOST_WAITING_ANSWERS = 4 * MAX_SESSION_JOBS


@dataclass(slots=True)
class _Job:
    """A transfer from the vehicle, from its first piece until its answer has left. It holds so many bytes."""

    held_bytes: int
    queued: tuple[StageQueue, Run] | None = None


class Session:
    """Queues one vehicle's stages, and keeps the tensors between them.

    `wanted` has the names of the models that the vehicle serves.
    """

    def __init__(self, server: Server, poke: Callable[[], object], on_hello: Callable[[], None]) -> None:
        self._server = server
        self._clock = server.clock
        self._on_hello = on_hello
        self._link = Link(server.clock, poke, self._admit)
        self.wanted: list[str] = []
        self._jobs: dict[int, _Job] = {}
        self._answering: dict[int, Transfer] = {}
        self._kept: dict[int, Tensors] = {}
        self._told_s: dict[StageKey, float] = {}

    def close(self) -> None:
        self._server.on_new_offer.pop(self, None)
        for number in list(self._jobs):
            self._forget(number)
        for request in list(self._kept):
            self._free(request)

    def next_frame(self) -> LinkFrame | None:
        frame = self._link.next_frame()
        if frame is None:
            return None
        for number in [number for number, answer in self._answering.items() if not answer.left_bytes]:
            self._forget(number)
        frame.load.CopyFrom(self._server.queue_load())
        meter = self._link.meter
        if meter.is_measured:
            frame.load.downlink_bps = meter.rate_bps
            frame.load.downlink_age_s = self._clock.now_s() - meter.measured_s
        return frame

    def receive(self, frame: LinkFrame) -> None:
        arrivals = self._link.receive(frame)
        if frame.HasField("hello"):
            self._greet(frame.hello.models[:MAX_MODELS])
        for number in frame.cancels:
            self._forget(number)
        for request in frame.frees:
            self._free(request)
        for number in frame.replaced:
            self._replace(number)
        for arrival in arrivals:
            self._take(arrival)
        if frame.is_active:
            for queue in self._server.queues:
                queue.refresh_times()
        if frame.wants_times:
            self._tell_times()
        if self._link.transfers > _MOST_WAITING_ANSWERS:
            raise BadMessage("it sends requests, and takes no answers")

    def _greet(self, wanted: list[str]) -> None:
        self.wanted = [name[:200] for name in wanted]
        self._server.on_new_offer[self] = self._send_offer
        self._send_offer()
        self._link.draft.wants_ack = True  # For this end's first round trip.
        self._link.probe(FIRST_PROBE_BYTES)
        self._on_hello()

    def _send_offer(self) -> None:
        self._link.draft.offer.CopyFrom(self._server.offer())
        for number, job in list(self._jobs.items()):  # A frozen backend would keep them.
            if job.queued and job.queued[1].key.model not in self._server.specs:
                self._refuse(number, StageRefused.REASON_UNAVAILABLE, "its backend no longer answers for that model")

    def _tell_times(self) -> None:
        """Send the stages' times that have changed, or been forgotten."""
        times_s = {key: runs.usual_s for queue in self._server.queues for key, runs in queue.times.runs.items()}
        for key in times_s.keys() | self._told_s.keys():
            if times_s.get(key) != self._told_s.get(key):
                self._link.draft.times.add(**key._asdict(), usual_s=times_s.get(key))
        self._told_s = times_s

    def _admit(self, number: int, head: Head, size_bytes: int) -> bool:
        if number in self._jobs:
            raise BadMessage("two of its transfers have one number")
        if not head.WhichOneof("purpose"):  # It has measured the link by coming.
            return False
        has_room = len(self._jobs) + len(self._kept) < MAX_SESSION_JOBS and self._server.has_room(size_bytes)
        if size_bytes > MAX_TRANSFER_BYTES or not has_room:
            self._refuse(number, StageRefused.REASON_FULL, "its queue is full")
            return False
        self._jobs[number] = _Job(size_bytes)
        self._server.jobs += 1
        self._server.held_bytes += size_bytes
        return True

    def _forget(self, number: int) -> None:
        job = self._jobs.pop(number, None)
        if not job:
            return
        self._answering.pop(number, None)
        self._server.jobs -= 1
        self._server.held_bytes -= job.held_bytes
        if job.queued:
            queue, run = job.queued
            queue.cancel(run)

    def _keep(self, request: int, tensors: Tensors) -> None:
        kept = self._kept.get(request, {}) | tensors
        self._free(request)
        self._kept[request] = kept
        self._server.held_bytes += sum(sizes_of(kept).values())

    def _free(self, request: int) -> None:
        if request in self._kept:
            self._server.held_bytes -= sum(sizes_of(self._kept.pop(request)).values())

    def _replace(self, number: int) -> None:
        job = self._jobs.get(number)
        if job and job.queued and job.queued[1].start_s == math.inf:
            self._refuse(number, StageRefused.REASON_REPLACED)

    def _take(self, arrival: Arrival) -> None:
        if arrival.head.HasField("run"):
            self._start(arrival, arrival.head.run)
            return
        fetch = arrival.head.fetch
        kept = self._kept.get(fetch.request, {})
        if kept.keys() >= set(fetch.tensors):
            due_s = self._clock.now_s() + arrival.left_s
            self._answer(arrival.number, StageDone(), {name: kept[name] for name in fetch.tensors}, 0.0, due_s)
        else:
            self._refuse(arrival.number, StageRefused.REASON_UNAVAILABLE, "it does not have those tensors")

    def _start(self, arrival: Arrival, order: RunStage) -> None:
        spec = self._server.specs.get(order.model)
        stage = next((one for one in spec.stages if one.id == order.stage), None) if spec else None
        if not spec or not stage or spec.fingerprint != order.fingerprint:
            self._refuse(arrival.number, StageRefused.REASON_UNAVAILABLE, "it does not have that model")
            return
        kept = self._kept.get(order.request, {})
        tensors = {name: kept[name] for name in stage.inputs if name in kept} | arrival.tensors
        if spec.fingerprint and not tensors.keys() >= set(stage.inputs):
            self._refuse(arrival.number, StageRefused.REASON_UNAVAILABLE, "it does not have the stage's inputs")
            return
        key = StageKey(spec.name, stage.id, min(order.size_class, _MOST_SIZE_CLASS))
        run = Run(key, tensors, self._clock.now_s() + arrival.left_s, drops=True, priority=urgency(order.priority))
        queue = self._server.queue_of(spec)
        self._jobs[arrival.number].queued = queue, run
        number = arrival.number
        request = order.request
        queue.submit(run, lambda end: self._end(number, request, spec, stage, run, end))

    def _end(self, number: int, request: int, spec: ModelSpec, stage: StageSpec, run: Run, end: StageEnd) -> None:
        if isinstance(end, TooLate):
            self._refuse(number, StageRefused.REASON_TOO_LATE)
            return
        if isinstance(end, Exception):
            reason = StageRefused.REASON_INVALID if isinstance(end, InputError) else StageRefused.REASON_UNAVAILABLE
            self._refuse(number, reason, str(end))
            return
        if self._server.keeps_samples(spec):
            self._server.queue_of(spec).keep_sample(run.key, run.tensors)
        done = StageDone(waited_s=run.start_s - run.joined_s, run_s=run.end_s - run.start_s)
        if len(spec.stages) > 1:
            # Only the model's outputs go back. The next stage may well run here too.
            outputs = {one.name for one in spec.outputs}
            kept = {name: tensor for name, tensor in end.items() if name not in outputs}
            end = {name: tensor for name, tensor in end.items() if name in outputs}
            done.kept_bytes.update(sizes_of(kept))
            self._keep(request, kept)
        if stage is spec.stages[-1]:
            self._free(request)
        self._answer(number, done, end, run.priority, run.due_s)

    def _answer(self, number: int, done: StageDone, tensors: Tensors, priority: float, due_s: float) -> None:
        answer = Transfer(number, Head(done=done), priority, due_s)
        answer.add(tensors)
        if answer.size_bytes > MAX_TRANSFER_BYTES:
            self._refuse(number, StageRefused.REASON_UNAVAILABLE, "the outputs are too large to send")
            return
        job = self._jobs[number]
        job.queued = None
        self._server.held_bytes += answer.size_bytes - job.held_bytes
        job.held_bytes = answer.size_bytes
        self._answering[number] = answer
        self._link.send(answer)

    def _refuse(self, number: int, reason: "StageRefused.Reason.ValueType", cause: str = "") -> None:
        self._forget(number)
        self._link.send(Transfer(number, Head(refused=StageRefused(reason=reason, cause=cause[:1000]))))
