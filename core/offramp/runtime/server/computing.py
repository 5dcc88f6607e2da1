"""The computing leg at a server: from when a subtask's inputs are all there, until its result sets off."""

import math
from collections.abc import Callable

from offramp.model.action import or_default
from offramp.model.resource import Job
from offramp.model.user_rules import QueuedComputation
from offramp.protocol.messages import answer, refusal
from offramp.runtime.server.agenda import Agenda
from offramp.runtime.server.member import Server
from offramp.runtime.server.orders import Order, OrderBook
from offramp.runtime.server.reminders import Reminders
from offramp.runtime.server.timer_executor import TimedRun, TimerExecutor
from offramp.wire.v1.offloading_pb2 import Execute, Refused, Result

SendBack = Callable[[Order, Result], None]


class Computing:
    """Submits orders to the server's executor. `send_back` puts a result on its way."""

    def __init__(
        self,
        server: Server,
        agenda: Agenda,
        executor: TimerExecutor,
        orders: OrderBook,
        reminders: Reminders,
        send_back: SendBack,
    ) -> None:
        self._server = server
        self._agenda = agenda
        self._executor = executor
        self._orders = orders
        self._reminders = reminders
        self._send_back = send_back

    def speed_hz(self, execute: Execute) -> float:
        """Return the speed that an Execute's subtask runs at here."""
        most_hz = self._executor.load().cpu_hz
        return min(or_default(execute.cpu_hz, most_hz), most_hz)

    def start(self, order: Order, execute: Execute, at_s: float) -> None:
        """Have an order join the computer at that time, or else tell its RV that it is rejected."""
        is_sent_ahead = False

        def on_start(job: Job) -> None:
            nonlocal is_sent_ahead
            is_as_told = math.isclose(order.word_s, job.end_s, rel_tol=1e-12)
            if not is_as_told or job.joined_s == job.start_s:
                self._reminders.reassure(order)
            is_sent_ahead = job.end_s < math.inf
            if is_sent_ahead:  # In the model a result travels in no time, so it leaves a little before the end.
                order.word_s = math.inf
                leaves_s = job.end_s - self._server.world.result_lead_s
                self._agenda.call_at(leaves_s, order.precedence, order.unless_dropped(lambda: self._finish(order)))

        def on_end(_: Job) -> None:
            self._orders.close(order)
            if not is_sent_ahead:
                self._finish(order)

        what = self._server.world.computation(execute, self.speed_hz(execute))
        run = TimedRun(QueuedComputation(what, execute.priority, execute.due_s, at_s), order.precedence, on_start)
        order.run = run
        order.undo = [lambda: self._executor.cancel(run)]
        self._executor.submit(run, on_end)
        if not run.job:
            self._orders.close(order)
            self._server.outbox.append(refusal(execute, Refused.REASON_REJECTED, upload_s=order.upload_s))
        elif run.job.start_s == math.inf:
            self._reminders.reassure(order)

    def _finish(self, order: Order) -> None:
        timing = self._reminders.timing(order)
        timing.hops.extend(order.hops)
        result = answer(order.request, Result, timing=timing, task=order.request.task, back_s=timing.compute_end_s)
        self._send_back(order, result)
