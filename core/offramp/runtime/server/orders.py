"""The requests that a server has on its hands."""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from offramp.model.subtasks import precedence_of
from offramp.protocol.messages import Request, refusal
from offramp.runtime.server.agenda import TimedJob
from offramp.runtime.server.member import Server
from offramp.runtime.server.timer_executor import TimedRun
from offramp.wire.v1.offloading_pb2 import Download, Execute, Hop, Refused, Timing

MAX_JOBS = 10_000
"""A server with this many subtasks on its hands refuses more."""


@dataclass(eq=False, slots=True)
class Order:
    """What an RV waits for. It expects to hear again by `word_s`, unless another server owes it that.

    It has a `transfer` while a radio leg of it is at a link here, and a `run` from when it joins the computer. One that
    carries a result has its `timing`. `hops` are its radio legs so far, and `upload_s` is how long the RV's own took.
    `undo` is called if it is dropped.
    """

    request: Request
    rv: int
    precedence: int
    word_s: float = math.inf
    transfer: TimedJob | None = None
    upload_s: float = 0.0
    hops: list[Hop] = field(default_factory=list)
    run: TimedRun | None = None
    timing: Timing | None = None
    undo: list[Callable[[], None]] = field(default_factory=list)
    is_dropped: bool = False

    def unless_dropped(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Return a timer's callback, which does nothing if the order has been dropped by then."""
        return lambda: None if self.is_dropped else callback()


def hop_of(job: TimedJob, sender: str, receiver: str) -> Hop:
    """Return the radio leg that a job was."""
    waited_s = job.start_s - job.joined_s
    return Hop(sender=sender, receiver=receiver, start_s=job.start_s, end_s=job.end_s, waited_s=waited_s)


def effective_s(execute: Execute) -> float:
    """Return when an Execute takes effect here: at its RV's decision, plus any delay of the network."""
    return execute.motion.at_s + execute.passage.delay_s


class OrderBook:
    """Admits requests as orders. `open` has those that have not ended, oldest first."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.open: dict[Order, None] = {}
        self._expiries_s = OrderedDict[tuple[str, int, bool | None], float]()
        self._failed_tasks = OrderedDict[tuple[str, str], None]()

    def is_fresh(self, request: Execute | Download) -> bool:
        """Return whether a request is not expired, a repeat or a failed task's. It is remembered until it expires."""
        now_s = self._server.now_s
        seen = self._expiries_s
        while seen and (len(seen) > 2 * MAX_JOBS or next(iter(seen.values())) <= now_s):
            seen.popitem(last=False)
        # An announcement, its upload and a Download share one number, and none is a repeat of another.
        is_announcement = (request.is_claim or request.is_relayed) if isinstance(request, Execute) else None
        key = request.sender, request.number, is_announcement
        if now_s >= request.expires_s or key in seen or self.has_failed(request.sender, request.task):
            return False
        seen[key] = request.expires_s
        return True

    def has_failed(self, vehicle: str, task: str) -> bool:
        return (vehicle, task) in self._failed_tasks

    def note_failure(self, vehicle: str, task: str) -> None:
        """Take no more requests of a task. Its Cancel may have overtaken one."""
        self._failed_tasks[vehicle, task] = None
        if len(self._failed_tasks) > MAX_JOBS:
            self._failed_tasks.popitem(last=False)

    def admit(self, request: Request) -> Order | None:
        """Return a new order. If there are too many, refuse the request and return None."""
        if len(self.open) >= MAX_JOBS:
            self._server.outbox.append(refusal(request, Refused.REASON_OVERLOADED))
            return None
        rv = self._server.world.rv_rows[request.sender]
        order = Order(request, rv, precedence_of(rv, request.number))
        self.open[order] = None
        return order

    def of_task(self, vehicle: str, task: str) -> list[Order]:
        rv = self._server.world.rv_rows[vehicle]
        return [order for order in self.open if order.rv == rv and order.request.task == task]

    def close(self, order: Order) -> None:
        """Forget an order whose legs here have all ended."""
        del self.open[order]

    def drop(self, order: Order) -> None:
        """Forget an order that will not go on."""
        self.close(order)
        order.is_dropped = True
        for undo in order.undo:
            undo()
