"""A process of RSUs, or of the cloud: gRPC and Redis around their state objects."""

import asyncio
import contextlib
import logging

import grpc
from google.protobuf.empty_pb2 import Empty

from offramp.model.polling import ANSWER_TIMEOUT_S
from offramp.net.bus import Bus
from offramp.net.joining import ShardOptions
from offramp.net.links import Downlinks, Uplinks
from offramp.net.shard import Shard
from offramp.net.transport import NEWS_TIMEOUT_S, Context, ignoring_failure, in_parts, refusing_bad_messages
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.messages import Addressed, Message
from offramp.runtime.clock import ScenarioClock
from offramp.runtime.member import Member
from offramp.runtime.process import in_background
from offramp.wire.v1.base_station_pb2 import RsuReport, RsuReports, Snapshot
from offramp.wire.v1.base_station_pb2_grpc import BaseStationStub
from offramp.wire.v1.offloading_pb2 import Chunk, DueDecision, Handover, Transfer
from offramp.wire.v1.offloading_pb2_grpc import RsuStub, add_RsuServicer_to_server
from offramp_rsu.servers import new_cloud, new_rsus

_CALLS = {Handover: "HandOver", Transfer: "Carry", Chunk: "Deliver"}
_SNAPSHOTS_MISSED = 2

log = logging.getLogger(__name__)


def are_overdue(world: ShardWorld, last_s: float, now_s: float) -> bool:
    """Return whether snapshots should have come since the last. None is due while the scenario silences the BS."""
    silences_end_s = [fault.until_s for fault in world.faults if fault.member == "bs" and fault.from_s <= now_s]
    since_s = max([last_s, *silences_end_s])
    return now_s > since_s + _SNAPSHOTS_MISSED * world.constants.broadcast_s + world.patience_s


class WiredShard(Shard):
    """The cloud's process. That of RSUs adds the snapshots to it."""

    def __init__(self, options: ShardOptions, kind: str = "cloud") -> None:
        super().__init__(kind, options)
        self._downlinks = Downlinks(self.deliver)
        self._unsent: dict[str, RsuReport] = {}  # The latest of each server.
        self._has_reports = asyncio.Event()
        self.Attach = self._downlinks.Attach

    async def run(self) -> None:
        async with in_background(self._send_reports()):
            await super().run()

    def register(self, server: grpc.aio.Server) -> list[str]:
        add_RsuServicer_to_server(self, server)  # type: ignore[arg-type]
        return ["Rsu"]

    def new_members(self, world: ShardWorld) -> dict[str, Member]:
        return self.with_real_work(new_cloud(world))

    def send(self, message: Message) -> None:
        if isinstance(message, RsuReport):
            self._unsent[message.sender] = message
            self._has_reports.set()
        elif isinstance(message, Handover | Transfer | Chunk) and message.receiver in self.addresses:
            other = self.channels.stub(RsuStub, self.addresses[message.receiver])
            call = getattr(other, _CALLS[type(message)])
            self.channels.post(call(message, timeout=ANSWER_TIMEOUT_S, wait_for_ready=True))
        elif self.driver and isinstance(message, Addressed):
            self._downlinks.send(message, parallel=self.driver.world.constants.parallel)

    async def _send_reports(self) -> None:
        """Send the servers' reports together, and no more of them until the BS has taken those."""
        while True:
            await self._has_reports.wait()
            self._has_reports.clear()
            reports = RsuReports()
            for report in self._unsent.values():
                reports.reports.extend(in_parts(report, "service_vehicles", "request_vehicles"))
            self._unsent = {}
            for part in in_parts(reports, "reports"):
                await ignoring_failure(self.bs.ReportAll(part, timeout=NEWS_TIMEOUT_S))

    async def HandOver(self, message: Handover | Transfer | Chunk, context: Context) -> Empty:
        async with refusing_bad_messages(context):
            self.deliver(message)
        return Empty()

    Carry = Deliver = HandOver


class RsuShard(WiredShard):
    """A process of RSUs. It also hears the BS's snapshots, and relays decisions under a joint policy."""

    def __init__(self, options: ShardOptions, bus: Bus) -> None:
        super().__init__(options, "rsu")
        self._bus = bus
        self._to_bs = Uplinks(self.channels, self.deliver)  # Only a joint policy opens it.
        self._snapshot_s = 0.0  # When the last one came, or else when the episode's briefing did, in scenario time.
        self._lacks_snapshots = False

    async def run(self) -> None:
        listening = self._bus.subscribe(self._take_snapshot, self.options.shard)
        async with contextlib.aclosing(self._bus), in_background(listening):
            await super().run()

    def new_members(self, world: ShardWorld) -> dict[str, Member]:
        members = self.with_real_work(new_rsus(world))
        self._snapshot_s = ScenarioClock(self.clock, world.origin_s, world.time_scale).now_s()
        return members

    def send(self, message: Message) -> None:
        if isinstance(message, RsuReport):
            self._check_snapshots(message)
        if self.driver and isinstance(message, DueDecision):
            self._to_bs.keep_open({self.options.bs: BaseStationStub}, self.driver.world.members)
            self._to_bs.send(self.options.bs, message)
        else:
            super().send(message)

    def stop_playing(self) -> None:
        super().stop_playing()
        self._to_bs.close()

    def _check_snapshots(self, report: RsuReport) -> None:
        """Put into the report why snapshots do not come, if they do not. The BS cannot see that for itself."""
        if self.driver and are_overdue(self.driver.world, self._snapshot_s, self.driver.clock.now_s()):
            report.why_no_snapshots = self._bus.why_no_snapshots
            if not self._lacks_snapshots:
                log.warning("no snapshot comes from the BS: %s", report.why_no_snapshots)
            self._lacks_snapshots = True

    def _take_snapshot(self, snapshot: Snapshot) -> None:
        if self.driver and snapshot.origin_s == self.driver.world.origin_s:
            for name in self.driver.members:
                self.driver.deliver_to(name, snapshot)
            self._snapshot_s = self.driver.clock.now_s()
            if self._lacks_snapshots:
                log.info("snapshots come again")
            self._lacks_snapshots = False
