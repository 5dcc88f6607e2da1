"""Turns a subtask's route into messages, and has its task's outputs freed at the end.

| legs                                   | message                                                        |
|----------------------------------------|----------------------------------------------------------------|
| a radio leg of the upload              | an Execute to its receiver; a later one is the first's `onward` |
| the upload's wire                      | that Execute's `relay_to`, and a copy to the wire's other end   |
| the computing, and the result's legs   | fields of those Executes                                       |
| a far input's wire                     | a Fetch to its holder                                          |
| the far inputs' way down to the RV     | a Download to that RSU                                         |

An upload that cannot begin at the decision is announced to the server that will compute it, and follows later.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from offramp.model.legs import Leg
from offramp.model.nodes import attributes_row
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.messages import Message, motion_message
from offramp.wire.v1.offloading_pb2 import Download, Execute, Fetch, Free, Holding
from offramp_vehicle.route import LiveRoute


class Request(NamedTuple):
    """A subtask's row and its task's, with its route, and the number that all messages about it carry."""

    row: int
    task: int
    number: int
    route: LiveRoute


class Dispatcher:
    """Writes an RV's messages to servers.

    `holders` are the wired servers that may have something of one of the RV's unfinished tasks.
    """

    def __init__(self, world: ShardWorld, name: str) -> None:
        self._world = world
        self._name = name
        self._row = world.rv_rows[name]
        self.holders = Counter[str]()
        self._holders_by_task: dict[int, set[str]] = {}

    def messages(self, request: Request, now_s: float, expires_s: float, *, uploads_later: bool) -> list[Message]:
        """Return the messages for a subtask that has just been started. The RV waits for answers until `expires_s`."""
        route = request.route
        messages: list[Message] = []
        if uploads_later or route.upload_wire:
            messages.append(self._announcement(request, now_s, expires_s))
        if route.uploads and not uploads_later:
            messages.append(self.upload(request, now_s, expires_s, is_announced=route.upload_wire is not None))
        if route.fetch:
            messages.append(self._download(request, route.fetch, expires_s))
        messages += [self._fetch(request, wire, now_s) for wire in route.far_wires]
        if route.far_wires:
            self._note_holder(request.task, route.far_wires[0].target)
        elif route.upload_wire or (route.is_wired and (uploads_later or self._has_flows(request.task))):
            self._note_holder(request.task, route.computing.target)
        return messages

    def upload(self, request: Request, now_s: float, expires_s: float, *, is_announced: bool) -> Execute:
        """Return the Execute for an upload that begins now. It goes to the receiver of the RV's own radio."""
        route = request.route
        execute = self._execute(request, route.radio_uploads[-1], now_s, expires_s)
        if is_announced and route.is_wired:
            execute.relay_to = self._world.node_ids[route.computing.target]
        for leg in reversed(route.radio_uploads[:-1]):
            onward = execute
            execute = self._execute(request, leg, now_s, expires_s)
            execute.onward.CopyFrom(onward)
        return execute

    def answer_holder(self, holding: Holding) -> list[Message]:
        """Return a Free for a server that holds something of a task which is over."""
        if any(self._world.task_ids[task] == holding.task for task in self._holders_by_task):
            return []
        return [Free(episode=holding.episode, sender=self._name, receiver=holding.sender, task=holding.task)]

    def frees(self, task: int) -> Iterator[Free]:
        """Yield a Free for each server that may hold something of a task that has ended."""
        world = self._world
        holders = self._holders_by_task.pop(task, set())
        self.holders -= Counter(holders)
        for holder in sorted(holders):
            yield Free(episode=world.episode, sender=self._name, receiver=holder, task=world.task_ids[task])

    def _announcement(self, request: Request, now_s: float, expires_s: float) -> Execute:
        """Return the Execute that has a wired server expect an upload, or that takes an SV's lease."""
        route = request.route
        execute = self._execute(request, route.radio_uploads[-1], now_s, expires_s)
        if route.is_wired:
            execute.is_relayed = True
            execute.way = execute.receiver
            execute.receiver = self._world.node_ids[route.computing.target]
        else:
            execute.is_claim = True
        return execute

    def _execute(self, request: Request, upload: Leg, now_s: float, expires_s: float) -> Execute:
        world = self._world
        route = request.route
        tasks = world.tables.tasks
        subtasks = world.tables.subtasks
        execute = Execute(
            episode=world.episode,
            sender=self._name,
            receiver=world.node_ids[upload.target],
            number=request.number,
            task=world.task_ids[request.task],
            subtask=world.subtask_ids[request.row],
            input_bytes=upload.amount,
            full_rate_bps=upload.rate,
            cycles=route.computing.amount,
            cpu_hz=route.computing.rate,
            motion=motion_message(world.where(self._row, now_s), now_s),
            expires_s=expires_s,
            priority=tasks["priority"].item(request.task),
            due_s=world.task_due_s(request.task),
            key=subtasks["key"].item(request.row),
        )
        if upload.share < 1.0:
            execute.link_share = upload.share
        if world.attribute_names:
            execute.attributes.extend(
                world.tables.attributes[attributes_row(world.plain_tables, request.task)].tolist()
            )
        if route.is_wired:
            execute.far_inputs = len(route.far_wires)
            is_needed = self._has_flows(request.task) and subtasks["edge_count"].item(request.row) > 0
            execute.keeps_output = is_needed and not route.is_split
            execute.returned_bytes = route.results[0].amount
        return execute

    def _download(self, request: Request, fetch: Leg, expires_s: float) -> Download:
        world = self._world
        return Download(
            episode=world.episode,
            sender=self._name,
            receiver=world.node_ids[fetch.source],
            number=request.number,
            task=world.task_ids[request.task],
            far_inputs=len(request.route.far_wires),
            size_bytes=fetch.amount,
            key=world.tables.subtasks["key"].item(request.row),
            expires_s=expires_s,
            priority=world.tables.tasks["priority"].item(request.task),
            due_s=world.task_due_s(request.task),
        )

    def _fetch(self, request: Request, wire: Leg, now_s: float) -> Fetch:
        world = self._world
        return Fetch(
            episode=world.episode,
            sender=self._name,
            receiver=world.node_ids[wire.source],
            number=request.number,
            task=world.task_ids[request.task],
            subtask=world.subtask_ids[wire.origin],
            size_bytes=wire.amount,
            destination=world.node_ids[wire.target],
            at_s=now_s,
        )

    def _note_holder(self, task: int, node: int) -> None:
        holder = self._world.node_ids[node]
        holders = self._holders_by_task.setdefault(task, set())
        if holder not in holders:
            holders.add(holder)
            self.holders[holder] += 1

    def _has_flows(self, task: int) -> bool:
        return self._world.has_flows or task >= self._world.briefed_tasks
