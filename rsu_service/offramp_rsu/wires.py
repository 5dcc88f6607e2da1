"""The wire legs that leave a wired server, and the data that they bring to it.

What gets its turn on a wire is announced at once, with the time at which it is there. Its receiver holds it until then.
"""

import math
from collections.abc import Callable

from offramp.model.episode import UNLIMITED
from offramp.model.radio import alone_s
from offramp.model.resource import Resource
from offramp.model.wires import wire_latency_and_rate
from offramp.protocol.checks import check_transfer
from offramp.protocol.messages import Request
from offramp.runtime.server.agenda import Agenda, TimedJob, TimedResource
from offramp.runtime.server.member import Server
from offramp.runtime.server.orders import Order, OrderBook
from offramp.runtime.server.reminders import Reminders
from offramp.wire.v1.offloading_pb2 import Transfer, WireLoad
from offramp_rsu.gatherings import UPLOAD, Gatherings, Piece

OnTurn = Callable[[float], None]
"""Takes the time at which the bytes will be at the wire's other end."""


class Wires:
    """Times transfers on a server's wires. A wire with a limited number of channels has a queue."""

    def __init__(
        self, server: Server, agenda: Agenda, orders: OrderBook, reminders: Reminders, gatherings: Gatherings
    ) -> None:
        self._server = server
        self._agenda = agenda
        self._orders = orders
        self._reminders = reminders
        self._gatherings = gatherings
        self._queues: dict[str, TimedResource] = {}  # By destination, once they have been used.
        server.on(Transfer, self._take_transfer, lambda transfer: check_transfer(server.world, transfer))

    def send(self, request: Request, piece: Piece, destination: str, size_bytes: float) -> None:
        """Send on a request's piece, which is here at its `arrives_s`. The destination may be this server itself."""
        server = self._server
        if destination == server.name:
            self._gatherings.take(piece, piece.arrives_s if piece.source == UPLOAD else -math.inf)
            return

        def announce(arrives_s: float) -> None:
            route = {"episode": server.world.episode, "sender": server.name, "receiver": destination}
            fields = piece._replace(arrives_s=arrives_s)._asdict()
            server.outbox.append(Transfer(size_bytes=size_bytes, **route, **fields))  # type: ignore[arg-type]

        self.carry(request, destination, size_bytes, piece.arrives_s, announce)

    def carry(
        self, request: Request, destination: str, size_bytes: float, at_s: float, on_turn: OnTurn
    ) -> Order | None:
        """Have bytes join the wire to that server then. Return their order, if that wire has a queue."""
        server = self._server
        world = server.world
        ends = world.wired_rows[server.name], world.wired_rows[destination]
        if not size_bytes or world.wire_channels(server.name, destination) == UNLIMITED:
            on_turn(at_s + world.wire_s(*ends, size_bytes))
            return None
        order = self._orders.admit(request)
        if not order:
            return None
        latency_s, rate_bps = wire_latency_and_rate(world.plain_tables, *ends)
        wire = self._queue_to(destination)

        def start(job: TimedJob) -> None:
            order.word_s = math.inf
            on_turn(job.end_s + latency_s)

        def join() -> None:
            job = wire.new_job(order.precedence, lambda _: self._orders.close(order))
            job.on_start = start
            order.undo.append(lambda: wire.withdraw(job, server.now_s))
            wire.transfer(job, alone_s(size_bytes, rate_bps), at_s, 0.0, 0.0)
            if job.start_s == math.inf:
                self._reminders.reassure(order)

        self._agenda.call_at(at_s, order.precedence, order.unless_dropped(join))
        return order

    def loads(self) -> list[WireLoad]:
        """Return the loads of those of its wires that queue and are busy."""
        return [
            WireLoad(destination=destination, jobs=wire.resource.jobs, free_s=wire.resource.empty_s)
            for destination, wire in self._queues.items()
            if wire.jobs
        ]

    def _queue_to(self, destination: str) -> TimedResource:
        if destination not in self._queues:
            channels = self._server.world.wire_channels(self._server.name, destination)
            self._queues[destination] = self._agenda.add_link(Resource(units=channels))
        return self._queues[destination]

    def _take_transfer(self, transfer: Transfer) -> None:
        piece = Piece(
            vehicle=transfer.vehicle,
            task=transfer.task,
            number=transfer.number,
            source=transfer.source,
            arrives_s=transfer.arrives_s + transfer.passage.delay_s,
            upload_s=transfer.upload_s,
            hops=transfer.hops,
        )
        self._gatherings.take(piece)
