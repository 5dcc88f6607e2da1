"""What a server says to keep an RV waiting. An RV that hears nothing in time runs the subtask itself."""

import math
from collections.abc import Callable

from offramp.model.resource import RESERVED
from offramp.protocol.messages import answer
from offramp.runtime.server.member import Server
from offramp.runtime.server.orders import Order, OrderBook
from offramp.runtime.server.timer_executor import TimerExecutor
from offramp.wire.v1.offloading_pb2 import Accepted, SvStatus, Timing, Uploaded


class Reminders:
    """Tells each open order's RV when it will hear again.

    `status` gives what an SV says of itself in each `Uploaded`.
    """

    def __init__(
        self, server: Server, orders: OrderBook, executor: TimerExecutor, status: Callable[[], SvStatus | None]
    ) -> None:
        self._server = server
        self._orders = orders
        self._executor = executor
        self._status = status
        self.due_s = math.inf
        server.keep_time(self)

    def reassure(self, order: Order) -> None:
        """Tell an order's RV how long to wait."""
        server = self._server
        self.due_s = min(self.due_s, server.now_s + server.world.patience_s / 2)
        if order.run:
            timing = self.timing(order)
            order.word_s = timing.compute_end_s
            server.outbox.append(answer(order.request, Uploaded, timing=timing, status=self._status()))
        else:
            order.word_s = server.now_s
            server.outbox.append(answer(order.request, Accepted, next_word_s=self.due_s))

    def free_radio(self, order: Order) -> None:
        """Tell an order's RV that its upload has ended, unless its offer to the computer has told it."""
        if not order.run:
            self._server.outbox.append(answer(order.request, Uploaded, timing=Timing(upload_s=order.upload_s)))

    def timing(self, order: Order) -> Timing:
        """Return the times of an order that has joined the computer. With no end known, it is taken to be last."""
        assert order.run and order.run.job
        job = order.run.job
        end_s = self._last_end_s() if job.end_s == math.inf else job.end_s
        start_s = max(end_s - job.seconds, job.joined_s) if job.start_s == math.inf else job.start_s
        return Timing(upload_s=order.upload_s, joined_s=job.joined_s, compute_start_s=start_s, compute_end_s=end_s)

    def _last_end_s(self) -> float:
        """Return when the computer's jobs would all have ended. Small shares now say little of the pace to come."""
        load = self._executor.load()
        if load.discipline == RESERVED:
            return min(load.empty_s, load.at_s + load.work_s)
        return load.empty_s

    def wake(self) -> None:
        """Speak to those RVs that would otherwise take a long transfer or wait for silence."""
        now_s = self._server.now_s
        if now_s < self.due_s:
            return
        self.due_s = now_s + self._server.world.patience_s / 2 if self._orders.open else math.inf
        for order in self._orders.open:
            if order.word_s < now_s:
                self.reassure(order)
