"""Where a vehicle is at any time, and for how long two stay in range."""

import math
from typing import NamedTuple

from offramp.model.arithmetic import squared
from offramp.model.episode import Constants, Sample, Vehicle
from offramp.model.jit import rule
from offramp.model.tables import Rows


class Motion(NamedTuple):
    x_m: float
    y_m: float
    vx_mps: float
    vy_mps: float
    on_road: bool


@rule
def period_at(time_s: float, period_s: float) -> int:
    """Return the number of the slot or broadcast period, also where k × period rounds to just below k periods."""
    return int(max(time_s, 0.0) / period_s + 1e-9)


@rule
def motion_at(constants: Constants, vehicle: Vehicle, samples: Rows[Sample], time_s: float) -> Motion:
    """Return where a vehicle is at that time, and how it moves."""
    return motion_in_slot(constants, vehicle, samples, time_s, period_at(time_s, constants.slot_s))


@rule
def motion_in_slot(constants: Constants, vehicle: Vehicle, samples: Rows[Sample], time_s: float, slot: int) -> Motion:
    """Return `motion_at` a time in that slot. A vehicle that wraps round does so at a slot's start."""
    if vehicle.sample_count > 0:
        # Before time 0, while a live run leads in, it is on its way to where it starts.
        return coast(_along_samples(vehicle, samples, max(time_s, 0.0) + vehicle.trace_start_s), min(time_s, 0.0))
    x_m = vehicle.x_m + vehicle.vx_mps * time_s
    if vehicle.wraps:
        boundary_s = slot * constants.slot_s
        laps = int((vehicle.x_m + vehicle.vx_mps * boundary_s) / constants.road_length_m)
        x_m -= laps * constants.road_length_m
    return Motion(x_m, vehicle.y_m + vehicle.vy_mps * time_s, vehicle.vx_mps, vehicle.vy_mps, True)


@rule
def _latest_sample(vehicle: Vehicle, samples: Rows[Sample], time_s: float) -> int:
    """Return the row of a vehicle's last sample up to that time on their clock, or else of its first."""
    low = vehicle.first_sample
    high = vehicle.first_sample + vehicle.sample_count
    while high - low > 1:
        middle = (low + high) // 2
        if samples[middle].t_s <= time_s:
            low = middle
        else:
            high = middle
    return low


@rule
def _along_samples(vehicle: Vehicle, samples: Rows[Sample], time_s: float) -> Motion:
    row = _latest_sample(vehicle, samples, time_s)
    start = samples[row]
    if time_s < start.t_s or start.leaves or row == vehicle.first_sample + vehicle.sample_count - 1:
        return Motion(start.x_m, start.y_m, 0.0, 0.0, time_s == start.t_s)
    end = samples[row + 1]
    vx_mps = (end.x_m - start.x_m) / (end.t_s - start.t_s)
    vy_mps = (end.y_m - start.y_m) / (end.t_s - start.t_s)
    return coast(Motion(start.x_m, start.y_m, vx_mps, vy_mps, True), time_s - start.t_s)


@rule
def coast(motion: Motion, elapsed_s: float) -> Motion:
    """Return the motion a while later, if the velocity holds."""
    x_m = motion.x_m + motion.vx_mps * elapsed_s
    y_m = motion.y_m + motion.vy_mps * elapsed_s
    return Motion(x_m, y_m, motion.vx_mps, motion.vy_mps, motion.on_road)


@rule
def lifetime_s(vehicle: Vehicle, samples: Rows[Sample]) -> tuple[float, float]:
    """Return when a vehicle first enters the road, and when it last leaves it."""
    if vehicle.sample_count == 0:
        return -math.inf, math.inf
    first = samples[vehicle.first_sample]
    last = samples[vehicle.first_sample + vehicle.sample_count - 1]
    return first.t_s - vehicle.trace_start_s, last.t_s - vehicle.trace_start_s


@rule
def on_road_during(vehicle: Vehicle, samples: Rows[Sample], from_s: float, until_s: float) -> bool:
    """Return whether a vehicle exists at some time of the interval. A traced one does not in its gaps."""
    if vehicle.sample_count == 0:
        return True
    from_s = from_s + vehicle.trace_start_s
    until_s = until_s + vehicle.trace_start_s
    row = _latest_sample(vehicle, samples, until_s)
    has_left = samples[row].leaves or row == vehicle.first_sample + vehicle.sample_count - 1
    return samples[row].t_s <= until_s and (from_s <= samples[row].t_s or not has_left)


@rule
def distance_m(motion: Motion, x_m: float, y_m: float) -> float:
    """Return the distance to that point (eq. 18)."""
    return math.sqrt(squared(x_m - motion.x_m) + squared(y_m - motion.y_m))


@rule
def in_range(constants: Constants, rv: Motion, sv: Motion) -> bool:
    """Return whether an RV reaches an SV that is on the road. An RV that has left finishes its tasks where it left."""
    return sv.on_road and distance_m(rv, sv.x_m, sv.y_m) <= constants.v2v_range_m


@rule
def contact_s(constants: Constants, rv: Motion, sv: Motion) -> float:
    """Return the time until the two leave range at their present velocities (eq. 19, for any two headings)."""
    if not in_range(constants, rv, sv):
        return 0.0
    dx_m = sv.x_m - rv.x_m
    dy_m = sv.y_m - rv.y_m
    return time_within_s(constants.v2v_range_m, dx_m, dy_m, sv.vx_mps - rv.vx_mps, sv.vy_mps - rv.vy_mps)


@rule
def time_within_s(range_m: float, dx_m: float, dy_m: float, dvx_mps: float, dvy_mps: float) -> float:
    """Return the time until a point that is within that range of the origin leaves it, at that velocity."""
    speed_squared = squared(dvx_mps) + squared(dvy_mps)
    if speed_squared == 0.0:
        return math.inf
    receding = dx_m * dvx_mps + dy_m * dvy_mps
    slack_m2 = max(squared(range_m) - squared(dx_m) - squared(dy_m), 0.0)
    return (math.sqrt(squared(receding) + speed_squared * slack_m2) - receding) / speed_squared
