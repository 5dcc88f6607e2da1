"""What satellite receivers and phones write when they have no new position: a marker, or the last fix again."""

import numpy as np
from numpy.typing import NDArray

from offramp.inputs.geography import Floats, are_on_earth, distances_m
from offramp.inputs.traces.source import FASTEST_MPS

_MARKERS = (0.0, -1.0)
_TOP_ACCELERATION_MPS2 = 10.0
_SHORTEST_LEAP_M = 1.0
_LONGEST_USUAL_HOLD_S = 60.0
_PACE_TOLERANCE = 1.5

Mask = NDArray[np.bool_]


def are_no_fix(xs: Floats, ys: Floats) -> Mask:
    """Return which of these longitudes and latitudes are a marker such as 0,0, far from where the others are."""
    is_marker = (xs == ys) & np.isin(xs, _MARKERS)
    if not is_marker.any():
        return np.asarray(is_marker)
    others = ~is_marker & are_on_earth(xs, ys, "degrees")
    is_far = others.any() and max(np.median(np.abs(xs[others])), np.median(np.abs(ys[others]))) > 2
    return np.asarray(is_marker & is_far)


def spread_held_fixes(rows: Floats, speeds: Floats, units: str) -> Mask:
    """Move each row that repeats a moving vehicle's last fix onto the way to its next, and return which those are.

    Rows are (vehicle, t_s, x, y), by vehicle and then by time. `speeds` are as written, or not numbers.
    """
    vehicles, times_s, xs, ys = rows.T
    is_repeat = np.zeros(len(rows), bool)
    is_repeat[1:] = (np.diff(vehicles) == 0) & (np.diff(xs) == 0) & (np.diff(ys) == 0)
    fixes = np.flatnonzero(~is_repeat)
    is_moved = np.zeros(len(rows), bool)
    if len(fixes) in (1, len(rows)):
        return is_moved
    driven_s = np.append(_driven_s(rows, speeds, fixes, units), 0.0)

    repeats = np.flatnonzero(is_repeat)
    legs = np.searchsorted(fixes, repeats) - 1
    repeats = repeats[driven_s[legs] > 0]
    legs = legs[driven_s[legs] > 0]
    ends = fixes[legs + 1]
    shares = np.maximum(1 - (times_s[ends] - times_s[repeats]) / driven_s[legs], 0)
    across = xs[ends] - xs[repeats]
    if units == "degrees":
        across = (across + 180) % 360 - 180
    xs[repeats] += shares * across
    ys[repeats] += shares * (ys[ends] - ys[repeats])
    is_moved[repeats[shares > 0]] = True
    return is_moved


def _driven_s(rows: Floats, speeds: Floats, fixes: NDArray[np.intp], units: str) -> Floats:
    """Return how long the vehicle drove on each leg from one fix to the next, or 0 where its rows are right.

    A repeated position is a stop unless the speeds say otherwise, or the vehicle then leaps further than it could from
    a standstill, and the legs beside it show that to be a late fix. A leap with no such sign is left as a jump.
    """
    vehicles, times_s, xs, ys = rows.T
    starts = fixes[:-1]
    ends = fixes[1:]
    lengths_m = distances_m(xs, ys, starts, ends, units)
    spans_s = times_s[ends] - times_s[starts]
    last_steps_s = times_s[ends] - times_s[ends - 1]
    is_leg = (vehicles[starts] == vehicles[ends]) & (spans_s > 0) & (lengths_m <= FASTEST_MPS * spans_s)
    paces_mps = np.divide(lengths_m, spans_s, out=np.full(len(starts), np.nan), where=is_leg)
    is_held = is_leg & (last_steps_s < spans_s)
    is_leap = is_held & (lengths_m > np.maximum(_TOP_ACCELERATION_MPS2 * last_steps_s**2 / 2, _SHORTEST_LEAP_M))

    says_moving = np.minimum.reduceat(speeds, fixes)[:-1] > 1
    is_brief = spans_s <= _LONGEST_USUAL_HOLD_S
    keeps_pace = is_brief & _is_like_a_neighbour(paces_mps)
    recurs = _is_like_a_neighbour(np.where(is_leap, paces_mps, np.nan))
    is_driven = (is_held & says_moving) | (is_leap & (keeps_pace | recurs))

    # A logger that holds every fix does so at a stop too. The vehicle then left at most one hold before its next fix.
    hold_s = np.fmax(*_either_side(np.where(is_leap & is_brief, spans_s, np.nan)))
    after_stop_s = np.where(is_leap, np.minimum(np.nan_to_num(hold_s), spans_s), 0.0)
    return np.where(is_driven, spans_s, after_stop_s)


def _is_like_a_neighbour(paces_mps: Floats) -> Mask:
    others_mps = np.array(_either_side(paces_mps))
    is_alike = (others_mps < _PACE_TOLERANCE * paces_mps) & (paces_mps < _PACE_TOLERANCE * others_mps)
    return np.asarray(is_alike.any(axis=0))


def _either_side(values: Floats) -> tuple[Floats, Floats]:
    """Return the value before each, and the one after it."""
    return np.append(np.nan, values[:-1]), np.append(values[1:], np.nan)
