"""What all servers have in common: they drive the model's channels and computer, and tell RVs what happens.

Whenever a server is called it first catches up, so transfers and computing end at the model's times, however late the
call came.
"""

import heapq
import itertools
import math
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from offramp.model.channel import Channel, abort_transfer, end_transfer, start_transfer, transfer_end_s
from offramp.model.episode import NOBODY
from offramp.model.jobs import Job, arrival_tie
from offramp.model.radio import alone_s
from offramp.model.resource import SHARED, Computer, end_computing, join_computer, run_s
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.messages import Message, answer, refusal
from offramp.runtime.member import Member
from offramp.wire.v1.offloading_pb2 import Accepted, Download, Execute, Refused, Result, Timing, Uploaded

MAX_JOBS = 10_000
"""A server with this many subtasks on its hands refuses more."""


@dataclass(slots=True)
class Order(Job):
    """What an RV waits for. It expects to hear again by `word_s`, unless another server owes it that."""

    request: Execute | Download = field(default_factory=Execute)
    row: int = NOBODY
    upload_s: float = 0.0
    word_s: float = math.inf
    sent: Callable[["Order", float], None] | None = None


def effective_s(execute: Execute) -> float:
    """When the RV decided, or with a network when that could be known here."""
    return execute.motion.at_s + execute.passage.delay_s


class Server(Member):
    """What it has to say gathers in `_said` until the call returns."""

    def __init__(self, world: ShardWorld, computer: Computer) -> None:
        self._world, self._computer = world, computer
        self._rows, self._orders = itertools.count(), dict[int, Order]()
        self._channels, self._uploads = dict[int, Channel](), dict[int, tuple[Channel, Order]]()
        self._timers: list[tuple[float, int, int, Callable[[], None]]] = []
        self._said, self._now_s = list[Message](), -math.inf
        self._remind_s = self._report_s = math.inf
        self._seen = OrderedDict[tuple[str, int, int], float]()

    @abstractmethod
    def _take(self, message: Message) -> None:
        """Check the message, and act on it."""

    @abstractmethod
    def _report(self) -> None:
        """Say how it is, and set the time of the next report."""

    @abstractmethod
    def _send_back(self, order: Order, result: Result) -> None: ...

    @property
    def due_s(self) -> float:
        computer = self._computer
        # Otherwise the results have left ahead, and an end matters to nobody.
        end_matters = computer.waiting != NOBODY or computer.discipline == SHARED
        return min(computer.end_s if end_matters else math.inf, self._next_event()[0], self._remind_s, self._report_s)

    def wake(self, now_s: float) -> list[Message]:
        self._now_s = now_s
        self._catch_up(now_s)
        if self._remind_s <= now_s:
            self._remind()
        if self._report_s <= now_s:
            self._report()
        said, self._said = self._said, []
        return said

    def receive(self, now_s: float, message: Message) -> list[Message]:
        self._now_s = now_s
        self._take(message)
        said, self._said = self._said, []
        return said

    def _next_event(self) -> tuple[float, int, Channel | None]:
        """Its time and tie, and the channel unless it is a timer."""
        event: tuple[float, int, Channel | None] = (*self._timers[0][:2], None) if self._timers else (math.inf, 0, None)
        for channel in self._channels.values():
            if channel.transfers:
                end = transfer_end_s(channel, self._orders), self._orders[channel.first].tie
                event = (*end, channel) if end < event[:2] else event
        return event

    def _catch_up(self, until_s: float) -> None:
        computer = self._computer
        while True:
            event_s, _, channel = self._next_event()
            if computer.end_s <= min(event_s, until_s):
                self._end_computing()
            elif event_s > until_s:
                return
            elif channel:
                order = self._orders[end_transfer(channel, self._orders)]
                assert order.sent
                order.sent(order, event_s)
            else:
                heapq.heappop(self._timers)[-1]()

    def _at(self, time_s: float, order: Order, happening: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (time_s, arrival_tie(order), next(self._rows), happening))

    def _is_fresh(self, request: Execute | Download) -> bool:
        """Neither expired nor a repeat. A request is remembered until it has expired."""
        seen, step = self._seen, request.is_claim if isinstance(request, Execute) else NOBODY
        while seen and (len(seen) > 2 * MAX_JOBS or next(iter(seen.values())) <= self._now_s):
            seen.popitem(last=False)
        if self._now_s >= request.expires_s or (key := (request.sender, request.number, step)) in seen:
            return False
        seen[key] = request.expires_s
        return True

    def _admit(self, request: Execute | Download) -> Order | None:
        if len(self._orders) >= MAX_JOBS:
            self._said.append(refusal(request, Refused.REASON_OVERLOADED))
            return None
        order = Order(request=request, row=next(self._rows), rv=self._world.rv_rows[request.sender])
        order.number, self._orders[order.row] = request.number % 2**32, order
        if isinstance(request, Execute):
            order.cycles, order.priority, order.due_s = request.cycles, request.priority, request.due_s
        return order

    def _drop(self, order: Order) -> None:
        del self._orders[order.row]

    def _upload(self, order: Order, execute: Execute, channel: Channel) -> None:
        """It starts when the Execute takes effect, unless the channel has already been accounted for beyond that."""
        if earlier := self._uploads.get(order.rv):  # An RV that sends again has given that up.
            abort_transfer(earlier[0], self._orders, earlier[1].row, effective_s(execute))
            self._drop(earlier[1])
        self._uploads[order.rv], order.sent = (channel, order), self._end_upload
        upload_s = alone_s(execute.input_bytes, execute.full_rate_bps)
        start_transfer(channel, self._orders, order.row, effective_s(execute), upload_s)
        self._reassure(order)

    def _end_upload(self, order: Order, at_s: float) -> None:
        del self._uploads[order.rv]
        order.upload_s = at_s - order.sent_s
        self._uploaded(order, at_s)

    def _uploaded(self, order: Order, at_s: float) -> None:
        self._join(order, at_s)

    def _join(self, order: Order, at_s: float) -> None:
        join_computer(self._computer, self._orders, order.row, at_s)
        if self._computer.started == order.row:
            self._note_start(order)
        else:
            self._reassure(order)

    def _end_computing(self) -> None:
        computer, following = self._computer, self._computer.waiting
        order = self._orders.pop(end_computing(computer, self._orders))
        if computer.discipline == SHARED:
            self._finish(order)
        if following != NOBODY:
            self._note_start(self._orders[following])

    def _note_start(self, order: Order) -> None:
        """Where its end is known now, its result leaves a little ahead."""
        if (
            not math.isclose(order.word_s, order.compute_end_s, rel_tol=1e-12)
            or order.joined_s == order.compute_start_s
        ):
            self._reassure(order)
        if order.compute_end_s < math.inf:
            order.word_s = math.inf
            self._at(order.compute_end_s - self._world.result_lead_s, order, lambda: self._finish(order))

    def _finish(self, order: Order) -> None:
        result = answer(order.request, Result, timing=self._timing(order), task=order.request.task)
        result.back_s = order.compute_end_s
        self._send_back(order, result)

    def _timing(self, order: Order) -> Timing:
        """One whose end is not known yet is taken to be the last."""
        end_s = self._computer.empty_s if order.compute_end_s == math.inf else order.compute_end_s
        last_start_s = max(end_s - run_s(order.cycles, self._computer.cpu_hz), order.joined_s)
        start_s = last_start_s if order.compute_start_s == math.inf else order.compute_start_s
        return Timing(upload_s=order.upload_s, joined_s=order.joined_s, compute_start_s=start_s, compute_end_s=end_s)

    def _queued(self, order: Order, timing: Timing) -> Uploaded:
        return answer(order.request, Uploaded, timing=timing)

    def _reassure(self, order: Order) -> None:
        """Tell its RV how long to wait."""
        self._remind_s = min(self._remind_s, self._now_s + self._world.patience_s / 2)
        if order.joined_s == math.inf:
            order.word_s = self._now_s
            self._said.append(answer(order.request, Accepted, next_word_s=self._remind_s))
        else:
            self._said.append(self._queued(order, timing := self._timing(order)))
            order.word_s = timing.compute_end_s

    def _remind(self) -> None:
        """Speak to those RVs that would otherwise take a long transfer or wait for silence."""
        self._remind_s = self._now_s + self._world.patience_s / 2 if self._orders else math.inf
        for order in self._orders.values():
            if order.word_s < self._now_s:
                self._reassure(order)
