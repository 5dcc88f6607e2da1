"""Holds an order until all its data has come. That comes from several senders, and some may be here first."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from offramp.runtime.server.agenda import Agenda
from offramp.runtime.server.orders import MAX_JOBS, Order, OrderBook
from offramp.runtime.server.reminders import Reminders
from offramp.wire.v1.offloading_pb2 import Hop

UPLOAD = ""
"""The source of the piece that is a subtask's upload. Any other's is the subtask whose output it is."""

Key = tuple[str, int]
"""An RV, and the number of its request."""


class Piece(NamedTuple):
    """Some of an order's data, which the model has here at `arrives_s`. Its fields are those of a `Transfer`."""

    vehicle: str
    task: str
    number: int
    source: str
    arrives_s: float
    upload_s: float = 0.0
    hops: Sequence[Hop] = ()


@dataclass(slots=True)
class _Gathering:
    task: str
    order: Order | None = None
    on_whole: Callable[[float], None] = lambda _: None
    pieces_wanted: int = 0
    sources: set[str] = field(default_factory=set)
    arrives_s: float = -math.inf
    upload: Piece | None = None


class Gatherings:
    """Counts each request's pieces, whether they or their order come first."""

    def __init__(self, agenda: Agenda, orders: OrderBook, reminders: Reminders) -> None:
        self._agenda = agenda
        self._orders = orders
        self._reminders = reminders
        self.open: dict[Key, _Gathering] = {}

    def gather(self, order: Order, pieces: int, from_s: float, on_whole: Callable[[float], None]) -> None:
        """Call `on_whole` with the time at which so many pieces have arrived, which is `from_s` at the earliest."""
        key = order.request.sender, order.request.number
        gathering = self.open.setdefault(key, _Gathering(order.request.task))
        if gathering.order:  # A repeat that says another expiry.
            self._orders.drop(order)
            return
        gathering.order = order
        gathering.on_whole = on_whole
        gathering.pieces_wanted = pieces
        gathering.arrives_s = max(gathering.arrives_s, from_s)
        order.undo.append(lambda: self._forget(key))
        self._go_on_if_whole(key, gathering, -math.inf)

    def take(self, piece: Piece, caught_up_s: float = -math.inf) -> None:
        """Count a piece in. One that comes while the server catches up, at that time, may go on at once."""
        key = piece.vehicle, piece.number
        is_full = key not in self.open and len(self.open) >= 2 * MAX_JOBS
        if is_full or self._orders.has_failed(piece.vehicle, piece.task):
            return
        gathering = self.open.setdefault(key, _Gathering(piece.task))
        gathering.arrives_s = max(gathering.arrives_s, piece.arrives_s)
        gathering.sources.add(piece.source)
        if piece.source == UPLOAD:
            gathering.upload = piece
        self._go_on_if_whole(key, gathering, caught_up_s)

    def stalled_tasks(self) -> set[tuple[str, str]]:
        """Return each vehicle and task that something here waits for others for."""
        return {(vehicle, gathering.task) for (vehicle, _), gathering in self._stalled()}

    def drop_stalled(self, vehicle: str, task: str) -> None:
        """Stop waiting for the data of a task that has ended."""
        for key, gathering in self._stalled():
            if (key[0], gathering.task) == (vehicle, task):
                self._forget(key)
                if gathering.order:
                    self._orders.drop(gathering.order)

    def _stalled(self) -> list[tuple[Key, _Gathering]]:
        """Return the gatherings that wait for others. An upload that is on the air here ends by itself."""
        return [(key, one) for key, one in self.open.items() if not (one.order and one.order.transfer)]

    def _forget(self, key: Key) -> None:
        self.open.pop(key, None)

    def _go_on_if_whole(self, key: Key, gathering: _Gathering, caught_up_s: float) -> None:
        order = gathering.order
        if not order or len(gathering.sources) < gathering.pieces_wanted:
            return
        self._forget(key)
        if gathering.upload:
            order.upload_s = gathering.upload.upload_s
            order.hops = list(gathering.upload.hops)
        if gathering.arrives_s <= caught_up_s:
            gathering.on_whole(caught_up_s)
        else:
            go_on = order.unless_dropped(lambda: gathering.on_whole(gathering.arrives_s))
            self._agenda.call_at(gathering.arrives_s, order.precedence, go_on)
            self._reminders.reassure(order)
