"""The radio legs that end at a server."""

import math
from collections.abc import Callable

from offramp.model.radio import alone_s
from offramp.runtime.server.agenda import TimedJob, TimedResource
from offramp.runtime.server.orders import Order, OrderBook, effective_s
from offramp.runtime.server.reminders import Reminders
from offramp.wire.v1.offloading_pb2 import Execute, Hop


class Uploads:
    """An RV has one radio, so one that sends again has given up its earlier upload."""

    def __init__(self, link: TimedResource, orders: OrderBook, reminders: Reminders) -> None:
        self._link = link
        self._orders = orders
        self._reminders = reminders
        self._by_rv: dict[int, Order] = {}

    def start(self, order: Order, execute: Execute, on_end: Callable[[float], None]) -> None:
        """Time the radio leg that an Execute describes, and call `on_end` with the time at which it has ended."""
        start_s = effective_s(execute)
        is_from_rv = not execute.sent_by

        def end(job: TimedJob) -> None:
            if is_from_rv:
                del self._by_rv[order.rv]
            sender = execute.sent_by or execute.sender
            hop = Hop(sender=sender, receiver=execute.receiver, start_s=job.start_s, end_s=job.end_s)
            order.hops = [*execute.hops, hop]
            order.upload = None
            order.upload_s = order.hops[0].end_s - order.hops[0].start_s
            order.word_s = math.inf
            on_end(job.end_s)
            self._reminders.free_radio(order)

        if is_from_rv:
            self._abort_earlier(order.rv, start_s)
            self._by_rv[order.rv] = order
        seconds = alone_s(execute.input_bytes, execute.full_rate_bps)
        order.upload = self._link.transfer(seconds, start_s, order.precedence, end)
        self._reminders.reassure(order)

    def _abort_earlier(self, rv: int, at_s: float) -> None:
        earlier = self._by_rv.get(rv)
        if earlier and earlier.upload:
            self._link.withdraw(earlier.upload, at_s)
            self._orders.drop(earlier)
