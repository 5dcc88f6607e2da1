"""Merges the RSUs' reports into snapshots, without any I/O."""

import math
from typing import TYPE_CHECKING, Any

from offramp.model.broadcasts import BS_LEAD, SILENT_PERIODS, next_broadcast_s
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.checks import BadMessage, check_fleet, check_known, check_load
from offramp.protocol.messages import Message
from offramp.wire.v1.base_station_pb2 import RsuReport, Snapshot
from offramp.wire.v1.offloading_pb2 import ServerLoad

if TYPE_CHECKING:
    from offramp_bs.regions import Regions

# An RV is heard only when it decides, which may be once a slot.
_SILENT_SLOTS = 2

Heard = dict[int, tuple[float, Any]]
"""By a vehicle's row, when its latest status came. A slow link makes a status old, but not its sender silent."""


def load_regions() -> type["Regions"]:
    """Import and return `Regions`."""
    from offramp_bs.regions import Regions  # noqa: PLC0415  SciPy is slow to load, and a short road needs none.

    return Regions


class Aggregator:
    """The BS as a member. It keeps the latest word of each server and vehicle, and broadcasts what has not expired."""

    def __init__(self, world: ShardWorld, regions: int = 1) -> None:
        self._world = world
        self._regions = load_regions()(world, regions) if regions > 1 else None
        self._svs: Heard = {}
        self._rvs: Heard = {}
        self._loads: dict[int, tuple[float, ServerLoad]] = {}
        self.due_s = -math.inf

    def receive(self, now_s: float, message: Message) -> list[Message]:
        """Take in an RSU's or the cloud's report."""
        if not isinstance(message, RsuReport):
            raise BadMessage(f"the BS takes no {type(message).__name__}")
        world = self._world
        check_known(message.sender, world.wired_rows, "RSU or cloud")
        check_fleet(world, message, now_s)
        if message.HasField("load"):
            check_load(world, message.load)
            self._loads[world.wired_rows[message.sender]] = now_s, message.load
        _keep_newest(self._svs, message.service_vehicles, world.sv_rows, now_s)
        _keep_newest(self._rvs, message.request_vehicles, world.rv_rows, now_s)
        if self._regions and message.sender in world.rsu_rows:
            heard = *message.service_vehicles, *message.request_vehicles
            self._regions.note_heard(world.rsu_rows[message.sender], heard)
        return []

    def wake(self, now_s: float) -> list[Message]:
        """Return this period's snapshot, or one for each region."""
        constants = self._world.constants
        self.due_s = next_broadcast_s(now_s, constants.broadcast_s, BS_LEAD)
        heard_since_s = now_s - SILENT_PERIODS * constants.broadcast_s
        svs = _unexpired(self._svs, heard_since_s)
        rvs = _unexpired(self._rvs, heard_since_s - _SILENT_SLOTS * constants.slot_s)
        loads = {row: load for row, (heard_s, load) in self._loads.items() if heard_s >= heard_since_s}
        if self._regions:
            snapshots = self._regions.snapshots(svs, rvs, loads, now_s)
        else:
            snapshots = [Snapshot(service_vehicles=svs, request_vehicles=rvs, servers=loads.values())]
        for snapshot in snapshots:
            snapshot.episode = self._world.episode
            snapshot.origin_s = self._world.origin_s
            snapshot.number = round(self.due_s / constants.broadcast_s) - 1
        return [*snapshots]


def _keep_newest(known: Heard, statuses: Any, rows: dict[str, int], now_s: float) -> None:
    """Note each status, unless a later one is known.

    A vehicle that has just changed RSU is in two reports, which may come in either order.
    """
    for status in statuses:
        row = rows[status.sender]
        if row not in known or known[row][1].motion.at_s <= status.motion.at_s:
            known[row] = now_s, status


def _unexpired(known: Heard, since_s: float) -> list[Any]:
    """Forget the vehicles that have not been heard since then, and return the others' statuses in order."""
    for row in [row for row, (heard_s, _) in known.items() if heard_s < since_s]:
        del known[row]
    return [known[row][1] for row in sorted(known)]
