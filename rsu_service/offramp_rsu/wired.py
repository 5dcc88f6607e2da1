"""A wired server, without any I/O: it keeps outputs, sends them on when asked, and gathers its subtasks' inputs.

The cloud is just this. An RSU has a radio too. Data is announced as it sets off, with the time at which the wire has
it there, and its receiver holds it until then.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from offramp.model.resource import Computer, await_job, present_jobs, stop_awaiting, work_left_s
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.checks import BadMessage, check_execute, check_fetch, check_transfer
from offramp.protocol.messages import Message, refusal
from offramp.runtime.member import RSU_LEAD, next_broadcast_s
from offramp.runtime.server import MAX_JOBS, Order, Server, effective_s
from offramp.wire.v1.base_station_pb2 import RsuReport
from offramp.wire.v1.offloading_pb2 import Execute, Fetch, Free, Handover, Holding, Refused, Result, Transfer

_UPLOAD = ""
_PATIENCES_TO_ASK = 4


@dataclass(slots=True)
class _Gathering:
    """The parts of one order's inputs, by their sources. They come from several senders, and some may be here first."""

    task: str
    order: Order | None = None
    parts_wanted: int = 0
    parts: set[str] = field(default_factory=set)
    arrives_s: float = -math.inf
    upload_s: float = 0.0


class Part(NamedTuple):
    vehicle: str
    task: str
    number: int
    source: str
    arrives_s: float
    upload_s: float


class WiredServer(Server):
    def __init__(self, world: ShardWorld, name: str, computer: Computer) -> None:
        super().__init__(world, computer)
        self._name, self._row, self._report_s = name, world.wired_rows[name], -math.inf
        self.outputs: dict[tuple[str, str], set[str]] = {}
        self._gatherings: dict[tuple[str, int], _Gathering] = {}
        self._held, self._ask_s = set[tuple[str, str]](), 0.0

    def _take(self, message: Message) -> None:
        world, now_s = self._world, self._now_s
        match message:
            case Execute():
                check_execute(world, message, now_s)
                if self._is_fresh(message):
                    self._catch_up(effective_s(message))
                    self._execute(message)
            case Fetch():
                check_fetch(world, message, now_s)
                self._fetch(message)
            case Transfer():
                check_transfer(world, message)
                part = Part(*(getattr(message, name) for name in Part._fields))
                self._take_part(part._replace(arrives_s=part.arrives_s + message.passage.delay_s))
            case Free():
                self._free(message)
            case _:
                raise BadMessage(f"{self._name} takes no {type(message).__name__}")

    def _execute(self, execute: Execute) -> None:
        if not execute.is_relayed or execute.relay_to:
            raise BadMessage("the cloud has no radio; an RSU must relay the upload")
        if order := self._admit(execute):
            self._await(order, execute)

    def _await(self, order: Order, execute: Execute) -> None:
        await_job(self._computer, order.cycles)
        self._gather(order, execute.far_inputs + 1, effective_s(execute))

    def _gather(self, order: Order, parts: int, from_s: float) -> None:
        key = order.request.sender, order.request.number
        gathering = self._gatherings.setdefault(key, _Gathering(order.request.task))
        if gathering.order:  # A repeat that says another expiry.
            self._drop(order)
            return
        gathering.order, gathering.parts_wanted, gathering.arrives_s = order, parts, max(gathering.arrives_s, from_s)
        self._go_on_if_whole(key, gathering, -math.inf)

    def _take_part(self, part: Part, at_s: float = -math.inf) -> None:
        """With `at_s`, it happens while the server catches up."""
        if (key := (part.vehicle, part.number)) in self._gatherings or len(self._gatherings) < 2 * MAX_JOBS:
            gathering = self._gatherings.setdefault(key, _Gathering(part.task))
            gathering.arrives_s = max(gathering.arrives_s, part.arrives_s)
            gathering.upload_s = max(gathering.upload_s, part.upload_s)
            gathering.parts.add(part.source)
            self._go_on_if_whole(key, gathering, at_s)

    def _go_on_if_whole(self, key: tuple[str, int], gathering: _Gathering, at_s: float) -> None:
        if (order := gathering.order) and len(gathering.parts) >= gathering.parts_wanted:
            del self._gatherings[key]
            order.upload_s = gathering.upload_s
            if gathering.arrives_s <= at_s:
                self._gathered(order, at_s)
            else:
                self._at(gathering.arrives_s, order, lambda: self._gathered(order, gathering.arrives_s))
                self._reassure(order)

    def _gathered(self, order: Order, at_s: float) -> None:
        stop_awaiting(self._computer, order.cycles)
        self._join(order, at_s)

    def _drop(self, order: Order) -> None:
        super()._drop(order)
        if isinstance(request := order.request, Execute) and not request.relay_to:
            stop_awaiting(self._computer, order.cycles)
        if (gathering := self._gatherings.get((request.sender, request.number))) and gathering.order is order:
            del self._gatherings[request.sender, request.number]

    def _wire_s(self, destination: int, size_bytes: float) -> float:
        return self._world.wire_s(self._row, destination, size_bytes)

    def _send_part(self, request: Execute | Fetch, at_s: float, upload_s: float = 0.0) -> None:
        if isinstance(request, Fetch):
            source, destination, size_bytes = request.subtask, request.destination, request.size_bytes
        else:
            source, destination, size_bytes = _UPLOAD, request.relay_to or self._name, request.input_bytes
        arrives_s = at_s + self._wire_s(self._world.wired_rows[destination], size_bytes)
        part = Part(request.sender, request.task, request.number, source, arrives_s, upload_s)
        if destination == self._name:
            self._take_part(part, at_s if source == _UPLOAD else -math.inf)
        else:
            route: dict[str, Any] = {"sender": self._name, "receiver": destination}
            self._said.append(Transfer(episode=request.episode, size_bytes=size_bytes, **route, **part._asdict()))

    def _fetch(self, fetch: Fetch) -> None:
        if fetch.subtask in self.outputs.get((fetch.sender, fetch.task), ()):
            self._send_part(fetch, fetch.at_s + fetch.passage.delay_s)
        else:
            self._said.append(refusal(fetch, Refused.REASON_OUTPUT_LOST))

    def _stalled(self) -> dict[tuple[str, int], _Gathering]:
        """The gatherings that wait for others. An upload that is on the air here ends by itself."""
        on_air = {order.row for _, order in self._uploads.values()}
        return {key: one for key, one in self._gatherings.items() if not one.order or one.order.row not in on_air}

    def _free(self, free: Free) -> None:
        """Also of what the RV gave up on."""
        self.outputs.pop((free.sender, free.task), None)
        for key, gathering in self._stalled().items():
            if (key[0], gathering.task) == (free.sender, free.task):
                del self._gatherings[key]
                if gathering.order:
                    self._drop(gathering.order)

    def _ask_owners(self) -> None:
        """About what was here at the last look too, since a Free may be lost, or an RV started again."""
        held = {*self.outputs, *((key[0], one.task) for key, one in self._stalled().items())}
        for vehicle, task in sorted(held & self._held):
            self._said.append(Holding(episode=self._world.episode, sender=self._name, receiver=vehicle, task=task))
        self._held, self._ask_s = held, self._now_s + _PATIENCES_TO_ASK * self._world.patience_s

    def _send_back(self, order: Order, result: Result) -> None:
        world, execute = self._world, order.request
        assert isinstance(execute, Execute)
        if execute.keeps_output:
            self.outputs.setdefault((execute.sender, execute.task), set()).add(execute.subtask)
        nearest = world.nearest_rsu(world.where(order.rv, result.back_s))
        result.timing.wire_s = self._wire_s(nearest, execute.returned_bytes)
        result.back_s += result.timing.wire_s
        rsu = world.rsu_ids[nearest]
        handover = Handover(episode=world.episode, sender=self._name, receiver=rsu, destination=rsu, result=result)
        handover.size_bytes, handover.key = execute.returned_bytes, execute.key
        self._hand_over(handover)

    def _hand_over(self, handover: Handover) -> None:
        self._said.append(handover)

    def _report(self) -> None:
        self._said.append(self._new_report())
        if self._ask_s <= self._now_s:
            self._ask_owners()

    def _new_report(self) -> RsuReport:
        world, computer, now_s = self._world, self._computer, self._now_s
        self._report_s = next_broadcast_s(now_s, world.constants.broadcast_s, RSU_LEAD)
        report = RsuReport(episode=world.episode, sender=self._name, receiver="bs")
        report.backlog_s = max(computer.empty_s - max(now_s, 0.0), 0.0)
        if world.shares_loads:
            # By the time that it is read, those on their way will have joined.
            jobs, left_s = present_jobs(computer, max(now_s, 0.0)) + computer.incoming, work_left_s(computer, now_s)
            report.load.sender, report.load.jobs = self._name, jobs
            report.load.free_s = now_s + left_s / min(jobs, computer.cores) if jobs else 0.0
        return report


def new_cloud(world: ShardWorld) -> dict[str, WiredServer]:
    constants = world.constants
    computer = Computer(constants.cloud_cpu_hz, constants.cloud_cores, constants.cloud_discipline)
    return {name: WiredServer(world, name, computer) for name in world.members}
