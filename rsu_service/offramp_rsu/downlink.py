"""The radio legs from an RSU down to RVs: far inputs that they fetch, and results."""

from collections.abc import Callable

from offramp.model.jit import as_compiled
from offramp.model.radio import alone_s, downlink_rate_bps
from offramp.model.tables import Key
from offramp.protocol.checks import check_download, check_handover
from offramp.protocol.messages import answer
from offramp.runtime.server.agenda import Agenda, TimedJob, TimedResource
from offramp.runtime.server.member import Server
from offramp.runtime.server.orders import Order, OrderBook, hop_of
from offramp.runtime.server.reminders import Reminders
from offramp.wire.v1.offloading_pb2 import Download, Downloaded, Execute, Handover, Hop, Result
from offramp_rsu.gatherings import Gatherings
from offramp_rsu.outlooks import Outlooks


class Downlink:
    def __init__(
        self,
        server: Server,
        agenda: Agenda,
        link: TimedResource,
        orders: OrderBook,
        reminders: Reminders,
        gatherings: Gatherings,
        outlooks: Outlooks,
    ) -> None:
        self._server = server
        self._agenda = agenda
        self._link = link
        self._orders = orders
        self._reminders = reminders
        self._gatherings = gatherings
        self._outlooks = outlooks
        server.on(Download, self._take_download, lambda download: check_download(server.world, download))
        server.on(Handover, self._take_handover, lambda handover: check_handover(server.world, handover, server.now_s))

    def bring_down(self, result: Result, size_bytes: float, origin: Execute | Handover) -> None:
        """Send down a result that is here at its `back_s`. Its `origin` has its key, priority and due time."""
        if not size_bytes:
            self._send_result(result)
            return
        download = Download(episode=result.episode, sender=result.receiver, receiver=self._server.name)
        download.number = result.number
        download.task = result.task
        download.size_bytes = size_bytes
        download.key = origin.key
        download.priority = origin.priority
        download.due_s = origin.due_s
        order = self._orders.admit(download)
        if not order:
            return

        def deliver(hop: Hop) -> None:
            result.back_s = hop.end_s
            result.timing.download_s = hop.end_s - hop.start_s
            result.timing.hops.append(hop)
            self._send_result(result)

        here_s = result.back_s
        order.timing = result.timing
        start = order.unless_dropped(lambda: self._start(order, download, here_s, deliver))
        self._agenda.call_at(here_s, order.precedence, start)
        self._reminders.reassure(order)

    def _take_handover(self, handover: Handover) -> None:
        handover.result.back_s += handover.passage.delay_s
        self.bring_down(handover.result, handover.size_bytes, handover)

    def _take_download(self, download: Download) -> None:
        """Gather an RV's far inputs, and send them down."""
        order = self._orders.admit(download) if self._orders.is_fresh(download) else None
        if not order:
            return

        def deliver(hop: Hop) -> None:
            self._server.outbox.append(answer(download, Downloaded, download_s=hop.end_s - hop.start_s, hop=hop))

        asked_s = download.passage.sent_s + download.passage.delay_s
        self._gatherings.gather(
            order, download.far_inputs, asked_s, lambda at_s: self._start(order, download, at_s, deliver)
        )

    def _start(self, order: Order, download: Download, at_s: float, deliver: Callable[[Hop], None]) -> None:
        """Time a download, at the rate of where its RV is when it starts."""
        world = self._server.world
        name = self._server.name

        def end(job: TimedJob) -> None:
            self._orders.close(order)
            deliver(hop_of(job, name, download.sender))

        rsu = world.rsu_rows[name]
        here = world.where(order.rv, at_s)
        key = Key(download.key)
        with as_compiled():
            rate_bps = float(downlink_rate_bps(world.plain_tables, rsu, order.rv, here, key, download.size_bytes, at_s))
        job = self._link.new_job(order.precedence, end)
        order.transfer = job
        order.undo = [lambda: self._link.withdraw(job, self._server.now_s)]
        job.bits = 8.0 * download.size_bytes
        job.vehicle = order.rv
        self._link.transfer(job, alone_s(download.size_bytes, rate_bps), at_s, download.priority, download.due_s)

    def _send_result(self, result: Result) -> None:
        network = self._server.world.network
        if network and not network.ask_first:
            result.outlook.CopyFrom(self._outlooks.unasked(result.receiver, result.sender))
        result.sender = self._server.name
        self._server.outbox.append(result)
