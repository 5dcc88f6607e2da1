"""The requests that a server has on its hands."""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from offramp.model.episode import NOBODY
from offramp.model.subtasks import precedence_of
from offramp.protocol.messages import refusal
from offramp.runtime.server.agenda import TimedJob
from offramp.runtime.server.member import Server
from offramp.runtime.server.timer_executor import TimedRun
from offramp.wire.v1.offloading_pb2 import Download, Execute, Hop, Refused

MAX_JOBS = 10_000
"""A server with this many subtasks on its hands refuses more."""


@dataclass(eq=False, slots=True)
class Order:
    """What an RV waits for. It expects to hear again by `word_s`, unless another server owes it that.

    It has an `upload` while that is on the air here, and a `run` from when it joins the computer. `hops` are its
    radio legs so far, and `upload_s` is how long the RV's own took. `undo` is called if it is dropped.
    """

    request: Execute | Download
    rv: int
    precedence: int
    word_s: float = math.inf
    upload: TimedJob | None = None
    upload_s: float = 0.0
    hops: list[Hop] = field(default_factory=list)
    run: TimedRun | None = None
    undo: list[Callable[[], None]] = field(default_factory=list)


def effective_s(execute: Execute) -> float:
    """Return when the RV decided, or with a network when that could be known here."""
    return execute.motion.at_s + execute.passage.delay_s


class OrderBook:
    """`open` has the orders, oldest first."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.open: dict[Order, None] = {}
        self._expiries_s = OrderedDict[tuple[str, int, int], float]()

    def is_fresh(self, request: Execute | Download) -> bool:
        """Return whether a request is neither expired nor a repeat. It is remembered until it has expired."""
        now_s = self._server.now_s
        seen = self._expiries_s
        while seen and (len(seen) > 2 * MAX_JOBS or next(iter(seen.values())) <= now_s):
            seen.popitem(last=False)
        step = request.is_claim if isinstance(request, Execute) else NOBODY
        key = request.sender, request.number, step
        if now_s >= request.expires_s or key in seen:
            return False
        seen[key] = request.expires_s
        return True

    def admit(self, request: Execute | Download) -> Order | None:
        """Return a new order. If there are too many, refuse the request and return None."""
        if len(self.open) >= MAX_JOBS:
            self._server.outbox.append(refusal(request, Refused.REASON_OVERLOADED))
            return None
        rv = self._server.world.rv_rows[request.sender]
        order = Order(request, rv, precedence_of(rv, request.number))
        self.open[order] = None
        return order

    def close(self, order: Order) -> None:
        """Forget an order whose legs here have all ended."""
        del self.open[order]

    def drop(self, order: Order) -> None:
        """Forget an order that will not go on."""
        self.close(order)
        for undo in order.undo:
            undo()
