"""One RSU, without any I/O: a wired server with a radio, which also answers requests and reports what it hears."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from offramp.model.channel import Channel, start_transfer
from offramp.model.demand import Demand, Told, demand_of_others, hear_demand
from offramp.model.jit import as_compiled
from offramp.model.radio import alone_s, downlink_rate_bps
from offramp.model.resource import Computer
from offramp.model.tables import Key
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.checks import check_download, check_handover, check_rv_status, check_sv_status
from offramp.protocol.messages import Message, answer, motion_message
from offramp.runtime.server import Order
from offramp.wire.v1.base_station_pb2 import RsuReport, RvStatus, Snapshot
from offramp.wire.v1.offloading_pb2 import (
    Download,
    Downloaded,
    Execute,
    Handover,
    OffloadingRequest,
    Outlook,
    Result,
    SvStatus,
    Timing,
    Uploaded,
)
from offramp_rsu.neighbourhood import Neighbourhood
from offramp_rsu.wired import WiredServer

_MOST_SUBTASKS_TOLD = 100_000  # So that the sum over all RVs fits its field.


def new_rsus(world: ShardWorld) -> dict[str, "Rsu"]:
    """A process's RSUs, which arrange each snapshot once for all."""
    latest: dict[int, Neighbourhood] = {}

    def arranged(snapshot: Snapshot, now_s: float) -> Neighbourhood:
        region = min(snapshot.region, len(world.rsus))
        if region not in latest or latest[region].snapshot is not snapshot:
            latest[region] = Neighbourhood(world, snapshot, now_s)
        return latest[region]

    return {name: Rsu(world, name, arranged) for name in world.members}


class Rsu(WiredServer):
    def __init__(self, world: ShardWorld, name: str, arranged: Callable[[Snapshot, float], Neighbourhood]) -> None:
        self._site, self._arranged = world.rsus[world.rsu_rows[name]], arranged
        super().__init__(world, name, Computer(self._site.cpu_hz, self._site.cores, self._site.discipline))
        self._uplink, self._downlink = Channel(), Channel()
        self._channels = dict(enumerate((self._uplink, self._downlink)))
        self._neighbourhood: Neighbourhood | None = None
        self._listings: dict[tuple[int, ...], bytes] = {}  # Of that neighbourhood's statuses.
        self._heard_svs: dict[str, SvStatus] = {}
        self._heard_rvs: dict[str, OffloadingRequest] = {}
        self._holders: dict[str, Sequence[str]] = {}
        self._demand, self._told = Demand(), defaultdict[str, Told](Told)

    def _take(self, message: Message) -> None:
        world, now_s = self._world, self._now_s
        match message:
            case OffloadingRequest():
                check_rv_status(world, message, now_s)
                if not message.dry_run:
                    self._heard_rvs[message.sender], self._holders[message.sender] = message, message.holders
                    subtasks = min(message.subtasks_left, _MOST_SUBTASKS_TOLD)
                    hear_demand(self._demand, self._row, self._told[message.sender], subtasks, now_s)
                self._catch_up(now_s)
                self._said.append(self._outlook(message))
            case SvStatus():
                check_sv_status(world, message, now_s)
                self._heard_svs[message.sender] = message
            case Download():
                check_download(world, message)
                if self._is_fresh(message) and (order := self._admit(message)):
                    self._gather(order, message.far_inputs, message.passage.sent_s + message.passage.delay_s)
            case Handover():
                check_handover(world, message, now_s)
                message.result.back_s += message.passage.delay_s
                self._bring_down(message)
            case Snapshot():
                self._neighbourhood, self._listings = self._arranged(message, now_s), {}
            case _:
                super()._take(message)

    def _outlook(self, request: OffloadingRequest) -> Outlook:
        computer, now_s = self._computer, self._now_s
        outlook = answer(request, Outlook, free_s=computer.empty_s, jobs=computer.jobs, incoming=computer.incoming)
        outlook.uploading_cycles = computer.incoming_cycles
        outlook.uploads, outlook.downloads = self._uplink.transfers, self._downlink.transfers
        told = self._told[request.sender]
        outlook.others_subtasks, outlook.other_rvs = demand_of_others(self._demand, self._row, told, now_s)
        if (around := self._neighbourhood) and now_s < around.expires_s:
            position = complex(request.motion.x_m, request.motion.y_m)
            outlook.MergeFromString(self._listing(around.service_vehicles(position, now_s)))
            outlook.neighbour_choices = around.neighbour_choices(request.sender, position, now_s)
            if self._world.shares_loads:
                outlook.servers.extend(around.other_servers(self._row, request.holders))
        return outlook

    def _listing(self, svs: list[SvStatus]) -> bytes:
        """RVs near each other are told of the same SVs, whose bytes are far quicker to copy than their messages."""
        if (key := tuple(map(id, svs))) not in self._listings:
            self._listings[key] = Outlook(service_vehicles=svs).SerializeToString()
        return self._listings[key]

    def _execute(self, execute: Execute) -> None:
        if order := self._admit(execute):
            if not execute.relay_to:
                self._await(order, execute)
            if not execute.is_relayed and order.row in self._orders:
                self._upload(order, execute, self._uplink)

    def _uploaded(self, order: Order, at_s: float) -> None:
        execute, upload_s, order.word_s = order.request, order.upload_s, math.inf
        assert isinstance(execute, Execute)
        if execute.relay_to:
            self._drop(order)
        self._send_part(execute, at_s, upload_s)
        if order.joined_s == math.inf:  # Otherwise joining has told the RV that its radio is free.
            self._said.append(answer(execute, Uploaded, timing=Timing(upload_s=upload_s)))

    def _gathered(self, order: Order, at_s: float) -> None:
        if isinstance(order.request, Download):
            self._start_download(order, order.request, at_s, self._fetched)
        else:
            super()._gathered(order, at_s)

    def _fetched(self, order: Order, at_s: float) -> None:
        self._drop(order)
        self._said.append(answer(order.request, Downloaded, download_s=at_s - order.sent_s))

    def _start_download(self, order: Order, what: Download, at_s: float, then: Callable[[Order, float], None]) -> None:
        world, order.sent = self._world, then
        rv, here = world.vehicles[order.rv].key, world.where(order.rv, at_s)
        with as_compiled():
            rate_bps = downlink_rate_bps(world.constants, self._site, rv, here, Key(what.key), at_s)
        start_transfer(self._downlink, self._orders, order.row, at_s, alone_s(what.size_bytes, float(rate_bps)))

    def _hand_over(self, handover: Handover) -> None:
        if handover.destination == self._name:
            self._bring_down(handover)
        else:
            self._said.append(handover)

    def _bring_down(self, handover: Handover) -> None:
        result = handover.result
        if not handover.size_bytes:
            self._send_down(result)
            return

        def deliver(order: Order, at_s: float) -> None:
            self._drop(order)
            result.back_s, result.timing.download_s = at_s, at_s - order.sent_s
            self._send_down(result)

        download = Download(episode=result.episode, sender=result.receiver, receiver=self._name, number=result.number)
        download.size_bytes, download.key = handover.size_bytes, handover.key
        if order := self._admit(download):
            self._at(result.back_s, order, lambda: self._start_download(order, download, result.back_s, deliver))
            self._reassure(order)

    def _send_down(self, result: Result) -> None:
        world, rv = self._world, result.receiver
        if world.network and not world.network.ask_first:
            here = motion_message(world.where(world.rv_rows[rv], self._now_s), self._now_s)
            holders = [*self._holders.get(rv, ()), result.sender]
            request = OffloadingRequest(sender=rv, receiver=self._name, motion=here, holders=holders)
            result.outlook.CopyFrom(self._outlook(request))
        result.sender = self._name
        self._said.append(result)

    def _new_report(self) -> RsuReport:
        report = super()._new_report()
        report.request_vehicles.extend(
            RvStatus(sender=request.sender, motion=request.motion, last_choices=request.last_choices)
            for request in self._heard_rvs.values()
        )
        report.service_vehicles.extend(self._heard_svs.values())
        if self._neighbourhood:
            report.snapshot_age_s = max(self._now_s - self._neighbourhood.received_s, 0.0)
        self._heard_svs, self._heard_rvs = {}, {}
        return report
