"""A server that really runs its subtasks' stages, without any I/O.

The server within times each subtask by the model, as ever. This runs a stage as soon as its tensors are there, and
tells the RV, which takes no result before both have happened. If the stage fails or hangs, it refuses the subtask.
"""

import functools
import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from offramp.pipelines import Tensors
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.checks import BadMessage, check_chunk, check_known, check_numbers
from offramp.protocol.messages import Message, answer, refusal
from offramp.runtime.chunks import ChunkReceiver, ChunkSender, RequestKey
from offramp.runtime.member import Member
from offramp.runtime.stage_runner import Cancel, StageRun, StageRunner
from offramp.wire.v1.offloading_pb2 import Accepted, Chunk, Execute, Fetch, Free, Refused

_PATIENCES_KEPT = 120
"""What nobody has asked for in so long is dropped. If it is needed after all, its RV does the work again."""


@dataclass(slots=True)
class _Outputs:
    touched_s: float
    tensors: Tensors


class _Running(NamedTuple):
    execute: Execute
    cancel: Cancel


class PipelineServer:
    def __init__(self, world: ShardWorld, name: str, server: Member, runner: StageRunner) -> None:
        self._world, self._name, self._server, self._runner = world, name, server, runner
        self._sender, self._receiver = ChunkSender(world.episode, name), ChunkReceiver()
        self._is_wired = name in world.wired_rows
        self._awaited: dict[RequestKey, Execute] = {}
        self._running: dict[RequestKey, _Running] = {}
        self._ran = deque[tuple[RequestKey, Tensors | Exception]]()
        self.outputs, self._tidy_s = dict[tuple[str, str], _Outputs](), 0.0

    @property
    def due_s(self) -> float:
        return -math.inf if self._ran else min(self._server.due_s, self._sender.due_s, self._tidy_s)

    def wake(self, now_s: float) -> list[Message]:
        messages = list[Message]()
        while self._ran:
            messages += self._send_back(now_s, *self._ran.popleft())
        if self._tidy_s <= now_s:
            messages += self._tidy(now_s)
        messages += self._sender.take_due(now_s)
        return messages + (self._server.wake(now_s) if self._server.due_s <= now_s else [])

    def receive(self, now_s: float, message: Message) -> list[Message]:
        if isinstance(message, Chunk):
            check_chunk(self._world, message)
            if not message.onward:
                self._run_if_whole(now_s, self._receiver.receive(now_s, message))
            elif self._is_wired:
                return [self._sender.forwarded(message)]
            return []
        if isinstance(message, Execute | Fetch) and message.HasField("payload"):
            self._check(message)
        answers = self._server.receive(now_s, message)
        if isinstance(message, Free):
            self._forget(message.sender, message.task)
        elif isinstance(message, Execute | Fetch) and message.HasField("payload"):
            key = RequestKey(message.sender, message.task, message.number)
            is_refused = any(isinstance(one, Refused) and one.number == message.number for one in answers)
            has_expired = isinstance(message, Execute) and now_s >= message.expires_s  # Its RV has given up on it.
            if is_refused or (has_expired and key not in self._awaited):
                self._receiver.pop(key)
            elif isinstance(message, Fetch):
                self._send_on(now_s, key, message)
            elif not message.relay_to and not message.is_claim and key not in self._running:
                self._awaited[key] = message
                self._run_if_whole(now_s, key)
        return answers

    def _forget(self, vehicle: str, task: str) -> None:
        """Drop all of a task that has ended. Its RV may have run a stage itself that is still awaited here."""
        self.outputs.pop((vehicle, task), None)
        for key in {*self._awaited, *self._running, *self._receiver.buffers}:
            if (key.vehicle, key.task) == (vehicle, task):
                self._awaited.pop(key, None)
                self._receiver.pop(key)
                if running := self._running.pop(key, None):
                    running.cancel()

    def _check(self, request: Execute | Fetch) -> None:
        check_known(request.payload.pipeline, self._runner.pipelines, "pipeline")
        check_known(request.subtask, self._stage_inputs(request.payload.pipeline), "stage")
        check_numbers(request.payload, "rate_bps", least=1e-18, most=math.inf)
        route, hops = request.payload.route, {request.sender, *(self._world.wired_rows if self._is_wired else ())}
        if not 1 <= len(route) <= 2 or not hops.issuperset(route):
            raise BadMessage("a route has one or two steps, through RSUs or the cloud, or to the RV")

    def _stage_inputs(self, fingerprint: str) -> dict[str, list[str]]:
        return {stage.id: list(stage.inputs) for stage in self._runner.pipelines[fingerprint].stages}

    def _run_if_whole(self, now_s: float, key: RequestKey) -> None:
        if not (execute := self._awaited.get(key)):
            return
        fingerprint = execute.payload.pipeline
        if self._receiver.has(key, self._stage_inputs(fingerprint)[execute.subtask]):
            del self._awaited[key]
            until_deadline_s = (execute.due_s - now_s) * self._world.time_scale
            run = StageRun(
                self._name, key.task, fingerprint, execute.subtask, self._receiver.pop(key), until_deadline_s
            )
            self._running[key] = _Running(execute, self._runner.run(run, functools.partial(self._note_run, key)))

    def _note_run(self, key: RequestKey, outputs: Tensors | Exception) -> None:
        self._ran.append((key, outputs))

    def _send_back(self, now_s: float, key: RequestKey, outputs: Tensors | Exception) -> list[Message]:
        """After a failure the RV runs the stage itself, and so meets the cause unless that was this server's own."""
        if key not in self._running:
            return []
        execute = self._running.pop(key).execute
        if isinstance(outputs, Exception):
            return [refusal(execute, Refused.REASON_STAGE_FAILED)]
        if execute.keeps_output and self._is_wired:
            kept = self.outputs.setdefault(key[:2], _Outputs(now_s, {}))
            kept.touched_s, kept.tensors = now_s, kept.tensors | outputs
        wanted = {name: outputs[name] for name in execute.payload.tensors if name in outputs}
        self._send(now_s, key, wanted, execute, has_run=True)
        return []

    def _send_on(self, now_s: float, key: RequestKey, fetch: Fetch) -> None:
        if (kept := self.outputs.get(key[:2])) and kept.tensors.keys() >= set(fetch.payload.tensors):
            kept.touched_s, tensors = now_s, {name: kept.tensors[name] for name in fetch.payload.tensors}
            if list(fetch.payload.route) == [self._name]:
                self._receiver.add(now_s, key, tensors)
                self._run_if_whole(now_s, key)
            else:
                self._send(now_s, key, tensors, fetch)

    def _send(
        self, now_s: float, key: RequestKey, tensors: Tensors, request: Execute | Fetch, has_run: bool = False
    ) -> None:
        route = [hop for hop in request.payload.route if hop != self._name] or [request.sender]
        self._sender.send(now_s, key, tensors, route, request.payload.rate_bps, has_run=has_run)

    def _tidy(self, now_s: float) -> list[Message]:
        """Drop what was left behind, and keep the RVs of long runs from taking them for silence."""
        patience_s = self._world.patience_s
        self._tidy_s, since_s = now_s + patience_s / 2, now_s - _PATIENCES_KEPT * patience_s
        buffers = self._receiver.buffers
        for key in [key for key, buffer in buffers.items() if buffer.touched_s < since_s]:
            self._receiver.pop(key)
        self._awaited = {key: one for key, one in self._awaited.items() if one.motion.at_s >= since_s or key in buffers}
        self.outputs = {key: kept for key, kept in self.outputs.items() if kept.touched_s >= since_s}
        return [answer(one.execute, Accepted, next_word_s=self._tidy_s) for one in self._running.values()]
