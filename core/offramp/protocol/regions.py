"""Which RSUs belong together. A process hosts one stretch of the road, and hears only what goes on near it."""

import functools

import numpy as np
from numpy.typing import NDArray

from offramp.model.episode import Rsu
from offramp.model.tables import Table

SHORT_ROAD_RSUS = 16
"""Up to so many, each RSU is near most of the fleet, and one snapshot serves them all."""

Rows = NDArray[np.int64]


def sites_m(rsus: Table[Rsu]) -> NDArray[np.float64]:
    return np.column_stack([rsus["x_m"], rsus["y_m"]])


def along_the_road(rsus: Table[Rsu]) -> Rows:
    """Return the RSUs' rows in an order that keeps neighbours together, on a road in any direction or over a city."""
    return _ordered(sites_m(rsus).tobytes())


@functools.lru_cache(1)  # Each shard's briefing asks again.
def _ordered(packed_sites: bytes) -> Rows:
    sites = np.frombuffer(packed_sites).reshape(-1, 2)

    def halved(rows: Rows) -> list[int]:
        if len(rows) < 2:
            return list(rows)
        longer_axis = np.ptp(sites[rows], axis=0).argmax()
        rows = rows[sites[rows, longer_axis].argsort(kind="stable")]
        return halved(rows[: len(rows) // 2]) + halved(rows[len(rows) // 2 :])

    return np.array(halved(np.arange(len(sites))), np.int64)


def stretch(rsus: Table[Rsu], shard: int, shards: int) -> Rows:
    """Return the rows of that shard's RSUs, in listed order."""
    order = along_the_road(rsus) if len(rsus) > SHORT_ROAD_RSUS else np.arange(len(rsus))
    each, longer = divmod(len(rsus), shards)
    first = shard * each + min(shard, longer)
    count = each + (shard < longer)
    return np.sort(order[first : first + count])


def region_count(rsu_count: int, shards: int) -> int:
    """Return how many snapshots the BS publishes each period."""
    return min(shards, rsu_count) if rsu_count > SHORT_ROAD_RSUS else 1
