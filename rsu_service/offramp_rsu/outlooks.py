"""What an RSU tells an RV that is about to decide, and what it hears from the vehicles around it."""

from collections import defaultdict
from collections.abc import Sequence

from offramp.model.demand import Demand, Told, demand_of_others, hear_demand
from offramp.model.loads import expected_free_s
from offramp.model.resource import Load, expected_seconds_left
from offramp.protocol.checks import check_rv_status, check_sv_status
from offramp.protocol.messages import answer, motion_message
from offramp.protocol.shares import tell_shares
from offramp.runtime.server.agenda import Agenda
from offramp.runtime.server.member import Server
from offramp.runtime.server.timer_executor import TimerExecutor
from offramp.runtime.server.uploads import Uploads
from offramp.wire.v1.base_station_pb2 import RsuReport, RvStatus, Snapshot
from offramp.wire.v1.offloading_pb2 import OffloadingRequest, Outlook, ServerLoad, SvStatus
from offramp_rsu.neighbourhood import Neighbourhood, Neighbourhoods
from offramp_rsu.wires import Wires

_MOST_SUBTASKS_TOLD = 100_000  # So that the sum over all RVs fits its field.


class Outlooks:
    """Answers each OffloadingRequest from the RSU's own loads and the latest snapshot."""

    def __init__(
        self,
        server: Server,
        agenda: Agenda,
        executor: TimerExecutor,
        uploads: Uploads,
        downlink: Load,
        wires: Wires,
        neighbourhoods: Neighbourhoods,
    ) -> None:
        self._server = server
        self._row = server.world.rsu_rows[server.name]
        self._agenda = agenda
        self._executor = executor
        self._uploads = uploads
        self._uplink = uploads.link.resource
        self._wires = wires
        self._downlink = downlink
        self._neighbourhoods = neighbourhoods
        self._neighbourhood: Neighbourhood | None = None
        self._listings: dict[tuple[int, ...], bytes] = {}  # Of that neighbourhood's statuses.
        self._heard_svs: dict[str, SvStatus] = {}
        self._heard_rvs: dict[str, OffloadingRequest] = {}
        self._holders: dict[str, Sequence[str]] = {}
        self._demand = Demand()
        self._told = defaultdict[str, Told](Told)
        server.on(OffloadingRequest, self._answer, lambda request: check_rv_status(server.world, request, server.now_s))
        server.on(SvStatus, self._hear_sv, lambda status: check_sv_status(server.world, status, server.now_s))
        server.on(Snapshot, self._take_snapshot, None)

    def asked(self, request: OffloadingRequest) -> Outlook:
        """Take in what a request says of its RV, and return the answer."""
        now_s = self._server.now_s
        rv = request.sender
        if not request.dry_run:
            self._heard_rvs[rv] = request
            self._holders[rv] = request.holders
            subtasks = min(request.subtasks_left, _MOST_SUBTASKS_TOLD)
            hear_demand(self._demand, self._row, self._told[rv], subtasks, now_s)
        self._agenda.catch_up(now_s)
        return self._outlook(request)

    def unasked(self, rv: str, holder: str) -> Outlook:
        """Return the outlook that an RV would get if it asked now, with that server among its holders."""
        server = self._server
        here = server.world.where(server.world.rv_rows[rv], server.now_s)
        holders = [*self._holders.get(rv, ()), holder]
        motion = motion_message(here, server.now_s)
        return self._outlook(OffloadingRequest(sender=rv, receiver=server.name, motion=motion, holders=holders))

    def report_heard(self, report: RsuReport) -> None:
        """Put into a report the vehicles that have been heard since the last."""
        for request in self._heard_rvs.values():
            status = RvStatus(sender=request.sender, motion=request.motion, last_choices=request.last_choices)
            report.request_vehicles.append(status)
        report.service_vehicles.extend(self._heard_svs.values())
        if self._neighbourhood:
            report.snapshot_age_s = max(self._server.now_s - self._neighbourhood.received_s, 0.0)
        self._heard_svs = {}
        self._heard_rvs = {}

    def tell_links(self, load: Outlook | ServerLoad) -> None:
        """Put the loads of its radio links into a message."""
        load.uploads = self._uplink.jobs
        load.downloads = self._downlink.jobs
        load.uplink_free_s = expected_free_s(self._uplink, self._server.now_s)
        load.downlink_free_s = expected_free_s(self._downlink, self._server.now_s)
        tell_shares(self._uplink, load.uplink_shares)

    def _hear_sv(self, status: SvStatus) -> None:
        self._heard_svs[status.sender] = status

    def _take_snapshot(self, snapshot: Snapshot) -> None:
        self._neighbourhood = self._neighbourhoods.arrange(snapshot, self._server.now_s)
        self._listings = {}

    def _answer(self, request: OffloadingRequest) -> None:
        self._server.outbox.append(self.asked(request))

    def _outlook(self, request: OffloadingRequest) -> Outlook:
        now_s = self._server.now_s
        world = self._server.world
        load = self._executor.load()
        outlook = answer(request, Outlook, incoming=load.incoming, uploading_cycles=load.incoming_cycles)
        self._executor.tell_jobs(outlook)
        if world.links_queue:
            self.tell_links(outlook)
        else:
            outlook.uploads = self._uplink.jobs
            outlook.downloads = self._downlink.jobs
        if world.wires_queue:
            outlook.wires.extend(self._wires.loads())
        if world.constants.immediate:
            self._tell_own_upload(outlook)
        told = self._told[request.sender]
        outlook.others_subtasks, outlook.other_rvs = demand_of_others(self._demand, self._row, told, now_s)
        around = self._neighbourhood
        if around and now_s < around.expires_s:
            position = complex(request.motion.x_m, request.motion.y_m)
            outlook.MergeFromString(self._listing(around.service_vehicles(position, now_s)))
            outlook.neighbour_choices = around.neighbour_choices(request.sender, position, now_s)
            if world.shares_loads:
                outlook.servers.extend(around.other_servers(self._row, request))
        return outlook

    def _tell_own_upload(self, outlook: Outlook) -> None:
        """Tell an RV how much is left of its upload here, which its later ones wait for."""
        now_s = self._server.now_s
        order = self._uploads.of_rv(self._server.world.rv_rows[outlook.receiver])
        if order and order.transfer:
            outlook.upload_number = order.request.number
            outlook.upload_end_s = now_s + expected_seconds_left(self._uplink, order.transfer, now_s)

    def _listing(self, svs: list[SvStatus]) -> bytes:
        """Return those SVs as an outlook's bytes. RVs near each other get the same, and bytes are quicker to copy."""
        key = tuple(map(id, svs))
        if key not in self._listings:
            self._listings[key] = Outlook(service_vehicles=svs).SerializeToString()
        return self._listings[key]
