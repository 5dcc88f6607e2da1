"""What is read from an outlook besides its RSU's computer: the loads of links, wires and other servers."""

from collections.abc import Collection, Iterable

from offramp.model.nodes import downlink_resource, uplink_resource, wire_resource
from offramp.model.resource import RESERVED
from offramp.model.work import Work
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.shares import take_shares
from offramp.wire.v1.offloading_pb2 import Outlook, ServerLoad, Shares, WireLoad


def as_of_rsu(outlook: Outlook, rsu: str) -> Outlook:
    """Return an outlook as if it were from that RSU. One that the RV has not heard from is taken to be idle."""
    if outlook.sender == rsu:
        return outlook
    other = Outlook(sender=rsu, receiver=outlook.receiver, neighbour_choices=outlook.neighbour_choices)
    other.service_vehicles.extend(outlook.service_vehicles)
    other.servers.extend(outlook.servers)
    return other


class Loads:
    """Writes an outlook's loads into the model's resources, where they hold until the next outlook."""

    def __init__(self, world: ShardWorld, work: Work) -> None:
        self._world = world
        self._resources = work.resources
        self._is_reserved = (work.resources["discipline"] == RESERVED).tolist()
        self._jobs = work.resources["jobs"]
        self._empty_s = work.resources["empty_s"]
        self._first_wired = first = len(world.vehicles)
        self._computers = work.resources[first : first + len(world.rsus) + 1]
        self._busy_wires: list[int] = []

    def note_links(self, outlook: Outlook) -> None:
        """Take in when the links of the outlook's own RSU will be free."""
        tables = self._world.plain_tables
        rsu = self._world.rsu_rows[outlook.sender]
        self._empty_s[uplink_resource(tables, rsu)] = outlook.uplink_free_s
        self._empty_s[downlink_resource(tables, rsu)] = outlook.downlink_free_s
        self._note_shares(uplink_resource(tables, rsu), outlook.uplink_shares)

    def note_others(
        self, outlooks: Collection[Outlook], servers: Collection[ServerLoad], now_s: float, *, closes_silent: bool
    ) -> None:
        """Take in the loads of the wired servers that did not send the outlooks, and of all the wires."""
        world = self._world
        is_silent = self._computers["is_silent"]
        jobs = self._computers["jobs"]
        empty_s = self._computers["empty_s"]
        is_silent[:] = closes_silent
        self._computers["incoming"] = 0
        for load in servers:
            row = world.wired_rows[load.sender]
            is_silent[row] = False
            jobs[row] = load.jobs
            empty_s[row] = load.free_s
            self._note_shares(self._first_wired + row, load.shares)
            if world.constants.any_access and row < len(world.rsus):
                uplink = uplink_resource(world.plain_tables, row)
                self._note_transfers(uplink, load.uploads, load.uplink_free_s, now_s)
                self._note_shares(uplink, load.uplink_shares)
                downlink = downlink_resource(world.plain_tables, row)
                self._note_transfers(downlink, load.downloads, load.downlink_free_s, now_s)
        if world.wires_queue:
            self._jobs[self._busy_wires] = 0
            self._busy_wires = []
            senders: Iterable[Outlook | ServerLoad] = (*servers, *outlooks)
            for sender in senders:
                self._note_wires(sender.sender, sender.wires, now_s)

    def _note_shares(self, resource: int, shares: Shares) -> None:
        if self._is_reserved[resource]:
            take_shares(shares, self._resources[resource])

    def _note_wires(self, sender: str, wires: Iterable[WireLoad], now_s: float) -> None:
        rows = self._world.wired_rows
        for wire in wires:
            resource = wire_resource(self._world.plain_tables, rows[sender], rows[wire.destination])
            self._note_transfers(resource, wire.jobs, wire.free_s, now_s)
            self._busy_wires.append(resource)

    def _note_transfers(self, resource: int, jobs: int, free_s: float, now_s: float) -> None:
        """Take in a load that may be old news. Its transfers may all have ended since."""
        self._jobs[resource] = jobs if free_s > now_s else 0
        self._empty_s[resource] = free_s
