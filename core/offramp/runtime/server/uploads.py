"""The radio legs that end at a server."""

import math
from collections.abc import Callable

from offramp.model.action import or_default
from offramp.model.radio import alone_s
from offramp.runtime.server.agenda import Agenda, TimedJob, TimedResource
from offramp.runtime.server.member import Server
from offramp.runtime.server.orders import Order, OrderBook, effective_s, hop_of
from offramp.runtime.server.reminders import Reminders
from offramp.wire.v1.offloading_pb2 import Execute


class Uploads:
    """Times uploads on the server's `link`.

    An RV has one radio, so one that sends again has given up its earlier upload.
    """

    def __init__(
        self, server: Server, agenda: Agenda, link: TimedResource, orders: OrderBook, reminders: Reminders
    ) -> None:
        self._server = server
        self._agenda = agenda
        self.link = link
        self._orders = orders
        self._reminders = reminders
        self._by_rv: dict[int, Order] = {}

    def start(self, order: Order, execute: Execute, on_end: Callable[[float], None]) -> None:
        """Time the radio leg that an Execute describes, and call `on_end` with the time at which it has ended."""
        start_s = effective_s(execute)
        seconds = alone_s(execute.input_bytes, execute.full_rate_bps)

        def end(job: TimedJob) -> None:
            self._forget(order)
            order.hops = [*execute.hops, hop_of(job, execute.sent_by or execute.sender, execute.receiver)]
            order.transfer = None
            order.upload_s = order.hops[0].end_s - order.hops[0].start_s
            order.word_s = math.inf
            on_end(job.end_s)
            self._reminders.free_radio(order)

        def undo() -> None:
            self._forget(order)
            if order.transfer:
                self.link.withdraw(order.transfer, self._server.now_s)

        if not execute.sent_by and (seconds or not self._server.world.constants.immediate):
            self._abort_earlier(order.rv, start_s)
            self._by_rv[order.rv] = order
        if seconds:
            job = order.transfer = self.link.new_job(order.precedence, end)
            job.share = or_default(execute.link_share, 1.0)
            job.bits = 8.0 * execute.input_bytes
            job.vehicle = order.rv
            self.link.transfer(job, seconds, start_s, execute.priority, execute.due_s)
        else:  # It skips any queue.
            instant = TimedJob(joined_s=start_s, start_s=start_s, end_s=start_s)
            order.transfer = instant
            self._agenda.call_at(start_s, order.precedence, order.unless_dropped(lambda: end(instant)))
        order.undo.append(undo)
        self._reminders.reassure(order)

    def of_rv(self, rv: int) -> Order | None:
        """Return the order whose upload holds that RV's radio, if it is here."""
        return self._by_rv.get(rv)

    def _forget(self, order: Order) -> None:
        if self._by_rv.get(order.rv) is order:
            del self._by_rv[order.rv]

    def _abort_earlier(self, rv: int, at_s: float) -> None:
        earlier = self._by_rv.get(rv)
        if earlier and earlier.transfer:
            self.link.withdraw(earlier.transfer, at_s)
            self._orders.drop(earlier)
