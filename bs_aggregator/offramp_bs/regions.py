"""What each region must hear, so that its RSUs answer as they would with the whole fleet before them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from offramp.model.broadcasts import SILENT_PERIODS
from offramp.model.view import NEAREST_RVS, NEAREST_SVS
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.regions import along_the_road, sites_m, stretch
from offramp.wire.v1.base_station_pb2 import RvStatus, Snapshot
from offramp.wire.v1.offloading_pb2 import ServerLoad, SvStatus

_LONGEST_JOURNEY_S = 1.0  # Of a snapshot, from the BS to an RSU.
_NEAREST_RSUS = 33  # A task may have left data on any of them.


class Regions:
    """Cuts what the BS knows into a snapshot for each stretch of the road."""

    def __init__(self, world: ShardWorld, count: int) -> None:
        rsus = world.tables.rsus
        self._world = world
        self._sites_m = sites_m(rsus)
        self._stretches = [stretch(rsus, region, count) for region in range(count)]
        # From how far an RV may ask each RSU: as far as the next one, which on a road is twice enough.
        order = along_the_road(rsus)
        gaps_m = np.linalg.norm(np.diff(self._sites_m[order], axis=0), axis=1)
        self._cells_m = np.empty(len(rsus))
        self._cells_m[order] = np.maximum(np.append(gaps_m, 0), np.append(0, gaps_m))
        self._wired_rows = self._wired_rows_near() if world.shares_loads else [[]] * count

    def note_heard(self, rsu: int, statuses: Iterable[Any]) -> None:
        """Widen an RSU's cell to take in any vehicle that it has heard."""
        site = complex(*self._sites_m[rsu])
        distances_m = (abs(complex(one.motion.x_m, one.motion.y_m) - site) for one in statuses)
        self._cells_m[rsu] = max(self._cells_m[rsu], max(distances_m, default=0.0))

    def snapshots(
        self, svs: Sequence[SvStatus], rvs: Sequence[RvStatus], loads: Mapping[int, ServerLoad], now_s: float
    ) -> list[Snapshot]:
        """Return a snapshot for each region."""
        near_svs = self._near(svs, now_s, NEAREST_SVS, self._world.constants.v2v_range_m)
        near_rvs = self._near(rvs, now_s, NEAREST_RVS + 1, 0.0)
        return [
            Snapshot(
                region=region,
                regions=len(self._stretches),
                service_vehicles=near_svs[region],
                request_vehicles=near_rvs[region],
                servers=[loads[row] for row in self._wired_rows[region] if row in loads],
            )
            for region in range(len(self._stretches))
        ]

    def _near(self, statuses: Sequence[Any], now_s: float, nearest: int, range_m: float) -> list[Sequence[Any]]:
        """Return, by region, all who may be in range of an RV there, or among its nearest, while the snapshot lasts."""
        if len(statuses) <= nearest:
            return [statuses] * len(self._stretches)
        motions = (status.motion for status in statuses)
        columns = np.array([(one.x_m, one.y_m, one.vx_mps, one.vy_mps, one.at_s) for one in motions])
        positions_m = columns[:, :2]
        velocities_mps = columns[:, 2:4]
        ages_s = now_s - columns[:, 4:]
        tree = KDTree(positions_m + velocities_mps * ages_s)

        life_s = SILENT_PERIODS * self._world.constants.broadcast_s + _LONGEST_JOURNEY_S
        slack_m = self._cells_m + life_s * np.linalg.norm(velocities_mps, axis=1).max()
        distances_m, _ = tree.query(self._sites_m, [nearest])
        # An RV is within the slack of its RSU, so its nearest are at most that much farther off than the RSU's own.
        radii_m = slack_m + np.maximum(range_m, distances_m[:, 0] + slack_m)
        near_rsu = tree.query_ball_point(self._sites_m, radii_m)
        near_region = [set().union(*near_rsu[rows]) for rows in self._stretches]
        return [[statuses[at] for at in sorted(near)] for near in near_region]

    def _wired_rows_near(self) -> list[list[int]]:
        """Return, by region, the RSUs that an RV may have passed in a task, those in their reach, and the cloud."""
        rsu_count = len(self._sites_m)
        _, nearest = KDTree(self._sites_m).query(self._sites_m, min(_NEAREST_RSUS, rsu_count))
        passed = [np.unique(nearest[rows]) for rows in self._stretches]
        if self._world.tables.vehicles["wraps"].any():  # From the road's end to its start.
            first, last = along_the_road(self._world.tables.rsus)[[0, -1]]
            passed = [np.union1d(rows, nearest[last]) if first in rows else rows for rows in passed]
        in_reach = (set().union(*map(self._world.rsus_in_reach, rows.tolist())) for rows in passed)
        return [[*sorted(rows), rsu_count] for rows in in_reach]
