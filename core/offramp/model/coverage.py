"""Which RSUs cover a vehicle, and by which of them a result returns."""

import math

from offramp.model.episode import NOBODY, Constants, Rsu
from offramp.model.jit import rule
from offramp.model.mobility import Motion, distance_m, time_within_s
from offramp.model.ordering import Entry, first_at_least
from offramp.model.tables import Rows


@rule
def covers(rsu: Rsu, here: Motion) -> bool:
    return rsu.range_m == math.inf or distance_m(here, rsu.x_m, rsu.y_m) <= rsu.range_m


@rule
def covered_s(rsu: Rsu, here: Motion) -> float:
    """Return the time until a vehicle leaves an RSU's range, at its present velocity."""
    if rsu.range_m == math.inf:
        return math.inf
    if not covers(rsu, here):
        return 0.0
    return time_within_s(rsu.range_m, here.x_m - rsu.x_m, here.y_m - rsu.y_m, here.vx_mps, here.vy_mps)


@rule
def rsus_around(by_x: Rows[Entry], longest_range_m: float, here: Motion) -> tuple[int, int]:
    """Return the first and the end of those entries whose RSUs may cover a vehicle."""
    reach_m = longest_range_m + 1.0  # For rounding.
    return first_at_least(by_x, here.x_m - reach_m), first_at_least(by_x, here.x_m + reach_m)


@rule
def nearest_covering(rsus: Rows[Rsu], by_x: Rows[Entry], longest_range_m: float, nearest: int, here: Motion) -> int:
    """Return the nearest RSU that covers a vehicle, or NOBODY. `nearest` is the nearest of all."""
    if covers(rsus[nearest], here):
        return nearest
    found = NOBODY
    found_m = math.inf
    first, end = rsus_around(by_x, longest_range_m, here)
    for at in range(first, end):
        row = by_x[at].index
        away_m = distance_m(here, rsus[row].x_m, rsus[row].y_m)
        is_nearer = away_m < found_m or (away_m == found_m and row < found)
        if is_nearer and covers(rsus[row], here):
            found = row
            found_m = away_m
    return found


@rule
def way_back(constants: Constants, rsus: Rows[Rsu], way: int, covering: int, here: Motion) -> int:
    """Return the RSU that hands a wired server's result to its RV, or NOBODY if it is lost.

    The RSU `way` took the upload, and `covering` is the nearest that covers the RV as the computing ends.
    """
    if way == covering or (constants.any_access and covers(rsus[way], here)):
        return way
    return covering if constants.handover else NOBODY
