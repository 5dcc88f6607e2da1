"""The part of a server that really runs its subtasks' stages.

The other parts time each subtask by the model, as ever. This one submits a stage as soon as its tensors are there, and
tells the RV, which takes no result before both have happened. If the stage fails or hangs, it refuses the subtask.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from offramp.pipelines import Tensors
from offramp.protocol.checks import BadMessage, check_chunk, check_known, check_numbers
from offramp.protocol.messages import answer, refusal
from offramp.runtime.chunks import ChunkReceiver, ChunkSender, RequestKey
from offramp.runtime.executor import StageEnd, StageExecutor, StageRun
from offramp.runtime.server.member import Server
from offramp.runtime.server.orders import MAX_JOBS
from offramp.runtime.server.timer_executor import TimerExecutor
from offramp.wire.v1.offloading_pb2 import Accepted, Cancel, Chunk, Execute, Fetch, Free, Refused

_PATIENCES_KEPT = 120
"""What nobody has asked for in so long is dropped. If it is needed after all, its RV does the work again."""


@dataclass(slots=True)
class _Outputs:
    touched_s: float
    tensors: Tensors


class _Running(NamedTuple):
    execute: Execute
    run: StageRun


class RealWork:
    """Gathers each stage's tensors, submits it, and sends its outputs on.

    It sees each request after the other parts. A wired server keeps `outputs`, by vehicle and task.
    """

    def __init__(self, server: Server, executor: StageExecutor) -> None:
        self._server = server
        self._executor = executor
        self._is_wired = server.name in server.world.wired_rows
        self._sender = ChunkSender(server.world.episode, server.name)
        self.receiver = ChunkReceiver()
        self.outputs: dict[tuple[str, str], _Outputs] = {}
        self._awaited: dict[RequestKey, Execute] = {}
        self._running: dict[RequestKey, _Running] = {}
        self._ended = deque[tuple[RequestKey, StageEnd]]()
        self._cancelled_s: dict[tuple[str, str], float] = {}  # Their chunks may still be on their way.
        self._tidy_s = 0.0
        server.part(TimerExecutor).real = executor
        server.keep_time(self)
        server.on(Chunk, self._take_chunk, lambda chunk: check_chunk(server.world, chunk))
        server.on(Execute, self._take_execute, self._check)
        server.on(Cancel, self._cancel, None)
        if self._is_wired:
            server.on(Fetch, self._take_fetch, self._check)
            server.on(Free, self._forget, None)

    @property
    def due_s(self) -> float:
        return -math.inf if self._ended else min(self._sender.due_s, self._tidy_s)

    def wake(self) -> None:
        while self._ended:
            self._send_back(*self._ended.popleft())
        if self._tidy_s <= self._server.now_s:
            self._tidy()
        self._server.outbox += self._sender.take_due(self._server.now_s)

    def _check(self, request: Execute | Fetch) -> None:
        if not request.HasField("payload"):
            return
        payload = request.payload
        check_known(payload.pipeline, self._executor.pipelines, "pipeline")
        check_known(request.subtask, self._stage_inputs(payload.pipeline), "stage")
        check_numbers(payload, "rate_bps", least=1e-18, most=math.inf)
        hops = {request.sender, *(self._server.world.wired_rows if self._is_wired else ())}
        if not 1 <= len(payload.route) <= 2 or not hops.issuperset(payload.route):
            raise BadMessage("a route has one or two steps, through RSUs or the cloud, or to the RV")

    def _stage_inputs(self, fingerprint: str) -> dict[str, list[str]]:
        return {stage.id: list(stage.inputs) for stage in self._executor.pipelines[fingerprint].stages}

    def _take_chunk(self, chunk: Chunk) -> None:
        if (chunk.vehicle, chunk.task) in self._cancelled_s:
            return
        if not chunk.onward:
            self._submit_if_whole(self.receiver.receive(self._server.now_s, chunk))
        elif self._is_wired:
            self._server.outbox.append(self._sender.forwarded(chunk))

    def _take_execute(self, execute: Execute) -> None:
        if not execute.HasField("payload"):
            return
        key = RequestKey(execute.sender, execute.task, execute.number)
        is_given_up = self._server.now_s >= execute.expires_s and key not in self._awaited
        if is_given_up or self._was_refused(execute):
            self.receiver.pop(key)
        elif not execute.relay_to and not execute.is_claim and key not in self._running:
            self._awaited[key] = execute
            self._submit_if_whole(key)

    def _take_fetch(self, fetch: Fetch) -> None:
        """Send kept outputs on to where they are needed."""
        if not fetch.HasField("payload"):
            return
        key = RequestKey(fetch.sender, fetch.task, fetch.number)
        kept = self.outputs.get((fetch.sender, fetch.task))
        if self._was_refused(fetch):
            self.receiver.pop(key)
        elif kept and kept.tensors.keys() >= set(fetch.payload.tensors):
            kept.touched_s = self._server.now_s
            tensors = {name: kept.tensors[name] for name in fetch.payload.tensors}
            if list(fetch.payload.route) == [self._server.name]:
                self.receiver.add(self._server.now_s, key, tensors)
                self._submit_if_whole(key)
            else:
                self._send(key, tensors, fetch, has_run=False)

    def _was_refused(self, request: Execute | Fetch) -> bool:
        return any(isinstance(one, Refused) and one.number == request.number for one in self._server.outbox)

    def _cancel(self, cancel: Cancel) -> None:
        self._cancelled_s[cancel.sender, cancel.task] = self._server.now_s
        self._sender.cancel_task(cancel.sender, cancel.task)
        self._forget(cancel)

    def _forget(self, free: Free | Cancel) -> None:
        """Drop all of a task that has ended. Its RV may have run a stage itself that is still awaited here."""
        self.outputs.pop((free.sender, free.task), None)
        for key in {*self._awaited, *self._running, *self.receiver.buffers}:
            if (key.vehicle, key.task) == (free.sender, free.task):
                self._awaited.pop(key, None)
                self.receiver.pop(key)
                if key in self._running:
                    self._executor.cancel(self._running.pop(key).run)

    def _submit_if_whole(self, key: RequestKey) -> None:
        """Submit an awaited stage if all its tensors are here."""
        server = self._server
        execute = self._awaited.get(key)
        if not execute:
            return
        fingerprint = execute.payload.pipeline
        if not self.receiver.has(key, self._stage_inputs(fingerprint)[execute.subtask]):
            return
        del self._awaited[key]
        tensors = self.receiver.pop(key)
        if self._executor.load().jobs >= MAX_JOBS:
            server.outbox.append(refusal(execute, Refused.REASON_OVERLOADED))
            return
        until_deadline_s = (execute.due_s - server.now_s) * server.world.time_scale
        run = StageRun(server.name, key.task, fingerprint, execute.subtask, tensors, until_deadline_s)
        self._running[key] = _Running(execute, run)
        self._executor.submit(run, lambda outputs: self._ended.append((key, outputs)))

    def _send_back(self, key: RequestKey, outputs: StageEnd) -> None:
        """Keep a stage's outputs, and send those that its RV wants.

        After a failure the RV runs the stage itself, and so meets the cause unless that was this server's own.
        """
        if key not in self._running:
            return
        execute = self._running.pop(key).execute
        if isinstance(outputs, Exception):
            self._server.outbox.append(refusal(execute, Refused.REASON_STAGE_FAILED))
            return
        if execute.keeps_output and self._is_wired:
            kept = self.outputs.setdefault((key.vehicle, key.task), _Outputs(0.0, {}))
            kept.touched_s = self._server.now_s
            kept.tensors = kept.tensors | outputs
        wanted = {name: outputs[name] for name in execute.payload.tensors if name in outputs}
        self._send(key, wanted, execute, has_run=True)

    def _send(self, key: RequestKey, tensors: Tensors, request: Execute | Fetch, *, has_run: bool) -> None:
        route = [hop for hop in request.payload.route if hop != self._server.name] or [request.sender]
        self._sender.send(self._server.now_s, key, tensors, route, request.payload.rate_bps, has_run=has_run)

    def _tidy(self) -> None:
        """Drop what was left behind, and keep the RVs of long runs from taking them for silence."""
        server = self._server
        self._tidy_s = server.now_s + server.world.patience_s / 2
        since_s = server.now_s - _PATIENCES_KEPT * server.world.patience_s
        buffers = self.receiver.buffers
        for key in [key for key, buffer in buffers.items() if buffer.touched_s < since_s]:
            self.receiver.pop(key)
        self._awaited = {key: one for key, one in self._awaited.items() if one.motion.at_s >= since_s or key in buffers}
        self.outputs = {key: kept for key, kept in self.outputs.items() if kept.touched_s >= since_s}
        self._cancelled_s = {key: at_s for key, at_s in self._cancelled_s.items() if at_s >= since_s}
        server.outbox += [answer(one.execute, Accepted, next_word_s=self._tidy_s) for one in self._running.values()]
