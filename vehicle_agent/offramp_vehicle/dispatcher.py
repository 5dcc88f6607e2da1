"""What an RV says to have a subtask run, its far inputs moved, and its task's outputs freed."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from offramp.model.data import returned_bytes
from offramp.model.episode import Subtask
from offramp.model.kinds import LOCAL, SV
from offramp.model.tables import record_at
from offramp.model.work import Progress
from offramp.protocol.messages import Message, motion_message
from offramp.wire.v1.offloading_pb2 import Download, Execute, Fetch, Free, Holding
from offramp_vehicle.decider import Decider
from offramp_vehicle.kernels import Inputs


class Dispatcher:
    """`holders` are the wired servers that may have something of one of the RV's unfinished tasks."""

    def __init__(self, decider: Decider, name: str) -> None:
        self._world, self._progress, self._name = decider.world, decider.work.progress, name
        self.holders, self._holders_of = Counter[str](), dict[int, set[str]]()

    def messages(
        self, row: int, number: int, inputs: Inputs, rate_bps: float, span_s: tuple[float, float]
    ) -> list[Message]:
        """For a subtask that has just been started. Its span runs from now until the RV gives up on an answer."""
        world, progress = self._world, record_at(Progress, self._progress, row)
        via, server = world.rsu_ids[progress.via], world.directory.server_id(progress.kind, progress.server)
        messages, gatherer = list[Message](), via if progress.kind in (LOCAL, SV) else server
        if progress.kind != LOCAL:
            messages.append(execute := self.execute(row, number, inputs, rate_bps, span_s))
        if progress.kind == SV:
            execute.is_claim = bool(inputs.far)
        elif progress.kind != LOCAL and server != via:
            relay = Execute()
            relay.CopyFrom(execute)
            execute.is_relayed, relay.receiver, relay.relay_to = True, via, server
            messages.append(relay)
        about: dict[str, Any] = {
            "episode": world.episode,
            "sender": self._name,
            "number": number,
            "task": world.task_ids[progress.task],
        }
        if inputs.far and progress.kind in (LOCAL, SV):
            size: dict[str, Any] = {
                "far_inputs": len(inputs.far),
                "size_bytes": inputs.far_bytes,
                "expires_s": span_s[1],
            }
            messages.append(Download(receiver=via, key=world.tables.subtasks["key"].item(row), **about, **size))
        for source, size_bytes, holder in inputs.far:
            fetch = Fetch(receiver=world.directory.wired_ids[holder], destination=gatherer, at_s=span_s[0], **about)
            fetch.subtask, fetch.size_bytes = world.subtask_ids[source], size_bytes
            messages.append(fetch)
        if inputs.far or (progress.kind not in (LOCAL, SV) and (self._has_flows(progress.task) or server != via)):
            holders = self._holders_of.setdefault(progress.task, set())
            self.holders.update({gatherer} - holders)
            holders.add(gatherer)
        return messages

    def execute(self, row: int, number: int, inputs: Inputs, rate_bps: float, span_s: tuple[float, float]) -> Execute:
        world, progress, (now_s, expires_s) = self._world, record_at(Progress, self._progress, row), span_s
        subtask = record_at(Subtask, world.tables.subtasks, row)
        execute = Execute(
            episode=world.episode,
            sender=self._name,
            receiver=world.directory.server_id(progress.kind, progress.server),
            number=number,
            task=world.task_ids[progress.task],
            subtask=world.subtask_ids[row],
            input_bytes=inputs.uploaded_bytes(progress.kind),
            cycles=subtask.cycles,
            full_rate_bps=rate_bps,
            motion=motion_message(world.where(progress.rv, now_s), now_s),
            expires_s=expires_s,
            priority=progress.priority,
            due_s=progress.due_s,
        )
        if progress.kind != SV:
            execute.far_inputs = len(inputs.far)
            execute.keeps_output = self._has_flows(progress.task) and subtask.edge_count > 0
            execute.returned_bytes, execute.key = returned_bytes(subtask), subtask.key
        return execute

    def _has_flows(self, task: int) -> bool:
        return self._world.has_flows or task >= self._world.briefed_tasks

    def answer_holder(self, holding: Holding) -> list[Message]:
        if any(self._world.task_ids[task] == holding.task for task in self._holders_of):
            return []
        return [Free(episode=holding.episode, sender=self._name, receiver=holding.sender, task=holding.task)]

    def frees(self, task: int) -> Iterator[Free]:
        world, holders = self._world, self._holders_of.pop(task, set())
        self.holders -= Counter(holders)
        for holder in sorted(holders):
            yield Free(episode=world.episode, sender=self._name, receiver=holder, task=world.task_ids[task])
