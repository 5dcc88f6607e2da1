"""Takes a failed task's orders off a server's links, wires and cores."""

import math
from collections.abc import Callable

from offramp.model.resource import seconds_left
from offramp.protocol.checks import check_known
from offramp.runtime.server.agenda import Agenda, TimedJob
from offramp.runtime.server.member import Server
from offramp.runtime.server.orders import Order, OrderBook
from offramp.wire.v1.offloading_pb2 import Cancel, Cancelled, Execute, Hop, Withdrawal


class Cancels:
    """Answers each Cancel with how far the task's orders had got. Until that message comes, the server works on."""

    def __init__(self, server: Server, agenda: Agenda, orders: OrderBook, forget: Callable[[Cancel], None]) -> None:
        """`forget` drops what the server has of the task besides its orders."""
        self._server = server
        self._agenda = agenda
        self._orders = orders
        self._forget = forget
        server.on(
            Cancel, self._take, lambda cancel: check_known(cancel.sender, server.world.rv_rows, "request vehicle")
        )

    def _take(self, cancel: Cancel) -> None:
        server = self._server
        self._agenda.catch_up(server.now_s)
        orders = self._orders.of_task(cancel.sender, cancel.task)
        cancelled = Cancelled(episode=cancel.episode, sender=server.name, receiver=cancel.sender, task=cancel.task)
        cancelled.withdrawals.extend(map(self._withdrawal, orders))
        for order in orders:
            self._orders.drop(order)
        self._orders.note_failure(cancel.sender, cancel.task)
        self._forget(cancel)
        self._agenda.catch_up(server.now_s)
        server.outbox.append(cancelled)

    def _withdrawal(self, order: Order) -> Withdrawal:
        now_s = self._server.now_s
        withdrawal = Withdrawal(number=order.request.number, timing=order.timing)
        if order.transfer:
            withdrawal.hop.CopyFrom(self._hop_so_far(order, order.transfer))
        if order.run and (job := order.run.job):
            timing = withdrawal.timing
            timing.upload_s = order.upload_s
            timing.joined_s = job.joined_s
            timing.compute_start_s = job.start_s
            timing.compute_end_s = math.inf if job.start_s == math.inf else now_s
            left_s = seconds_left(self._agenda.computer.resource, job, now_s)
            withdrawal.part_left = min(left_s / job.seconds, 1.0) if job.seconds else 1.0
        return withdrawal

    def _hop_so_far(self, order: Order, job: TimedJob) -> Hop:
        now_s = self._server.now_s
        request = order.request
        start_s = min(job.start_s, now_s)
        hop = Hop(start_s=start_s, end_s=now_s, waited_s=max(start_s - job.joined_s, 0.0))
        if isinstance(request, Execute):
            hop.sender = request.sent_by or request.sender
            hop.receiver = request.receiver
        else:
            hop.sender = request.receiver
            hop.receiver = request.sender
        return hop
