"""A snapshot, arranged so that an RSU can quickly pick out what is near an RV."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.model.broadcasts import SILENT_PERIODS
from offramp.model.view import NEAREST_RVS, NEAREST_SVS
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.checks import check_fleet, check_load
from offramp.protocol.messages import motion_of
from offramp.wire.v1.base_station_pb2 import Snapshot
from offramp.wire.v1.offloading_pb2 import OffloadingRequest, ServerLoad, SvStatus

_SMALL_CROWD = 40  # Up to here, plain Python is quicker than NumPy's calls.


class _Crowd:
    """Vehicles' positions as complex numbers, taken back to time 0 along their velocities."""

    def __init__(self, statuses: Sequence[Any]) -> None:
        motions = [status.motion for status in statuses]
        self._velocities = np.array([complex(motion.vx_mps, motion.vy_mps) for motion in motions])
        positions = np.array([complex(motion.x_m, motion.y_m) for motion in motions])
        self._origins = positions - self._velocities * [motion.at_s for motion in motions]
        is_small = len(motions) <= _SMALL_CROWD
        self._few = list(zip(self._velocities.tolist(), self._origins.tolist(), strict=True)) if is_small else []

    def nearest(self, position: complex, now_s: float, count: int) -> list[int]:
        """Return the indices of the `count` nearest vehicles, the nearest first, and among equals as listed."""
        if self._few:
            distances_m = [abs(velocity * now_s + origin - position) for velocity, origin in self._few]
            return sorted(range(len(distances_m)), key=distances_m.__getitem__)[:count]
        nearest: list[int] = self.distances_m(position, now_s).argsort(kind="stable")[:count].tolist()
        return nearest

    def distances_m(self, position: complex, now_s: float) -> NDArray[np.float64]:
        distances_m: NDArray[np.float64] = np.abs(self._velocities * now_s + self._origins - position)
        return distances_m


class Neighbourhood:
    """A checked snapshot, which holds until `expires_s`."""

    def __init__(self, world: ShardWorld, snapshot: Snapshot, now_s: float) -> None:
        check_fleet(world, snapshot, now_s)
        for load in snapshot.servers:
            check_load(world, load)
        self._world = world
        self._loads = {world.wired_rows[load.sender]: load for load in snapshot.servers}
        self.snapshot = snapshot
        self.received_s = now_s
        self.expires_s = now_s + SILENT_PERIODS * world.constants.broadcast_s
        self._range_m = world.constants.v2v_range_m
        self._svs = list(snapshot.service_vehicles)
        self._sv_crowd = _Crowd(snapshot.service_vehicles)
        self._rvs = [(rv.sender, rv.last_choices) for rv in snapshot.request_vehicles]
        self._rv_crowd = _Crowd(snapshot.request_vehicles)

    def service_vehicles(self, position: complex, now_s: float) -> list[SvStatus]:
        """Return those in range and the nearest few, in the snapshot's order."""
        if len(self._svs) <= NEAREST_SVS:
            return self._svs
        distances_m = self._sv_crowd.distances_m(position, now_s)
        radius_m = max(self._range_m, np.sort(distances_m)[NEAREST_SVS - 1])
        return [self._svs[at] for at in (distances_m <= radius_m).nonzero()[0].tolist()]

    def other_servers(self, rsu: int, request: OffloadingRequest) -> list[ServerLoad]:
        """Return the loads of the wired servers that are open to an RV which has asked that RSU."""
        world = self._world
        rows = {*world.rsus_in_reach(rsu), len(world.rsus)}
        rows.update(world.wired_rows.get(holder, rsu) for holder in request.holders)
        if world.constants.any_access:
            rows.update(world.covering_rsus(motion_of(request.motion)))
        return [self._loads[row] for row in sorted(rows - {rsu}) if row in self._loads]

    def neighbour_choices(self, asking: str, position: complex, now_s: float) -> bytes:
        nearest = self._rv_crowd.nearest(position, now_s, NEAREST_RVS + 1)
        others = [self._rvs[at][1] for at in nearest if self._rvs[at][0] != asking]
        return b"".join(others[:NEAREST_RVS])


class Neighbourhoods:
    """Arranges each snapshot once for all the RSUs of a process."""

    def __init__(self, world: ShardWorld) -> None:
        self._world = world
        self._latest: dict[int, Neighbourhood] = {}

    def arrange(self, snapshot: Snapshot, now_s: float) -> Neighbourhood:
        region = min(snapshot.region, len(self._world.rsus))
        if region not in self._latest or self._latest[region].snapshot is not snapshot:
            self._latest[region] = Neighbourhood(self._world, snapshot, now_s)
        return self._latest[region]
