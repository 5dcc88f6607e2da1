"""What the page draws an episode on: its members, its roads, and where the vehicles are."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.inputs.geography import Floats
from offramp.inputs.maps.buildings import Buildings
from offramp.inputs.trace import Trace
from offramp.model.episode import Episode
from offramp.model.jit import kernel
from offramp.model.kinds import KINDS
from offramp.model.mobility import motion_at
from offramp.model.tables import first_rows
from offramp.summary import place_kinds
from offramp_testbed.analysis.computers import Cores, cores_by_id
from offramp_testbed.play.live_episode import LiveEpisode

_MOST_ROAD_PIECES = 6000
_MOST_MAP_PIECES = 40_000
_MOST_BUILDINGS = 15_000
_MAP_MARGIN_M = 500.0
_SAMPLED_TIMES = 50


@kernel
def _locate(episode: Episode, times_s: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    for at in range(len(times_s)):
        for row in range(len(episode.vehicles)):
            motion = motion_at(episode.constants, episode.vehicles[row], episode.samples, times_s[at])
            if motion.on_road:
                out[at, row, 0] = motion.x_m
                out[at, row, 1] = motion.y_m


def _positions_m(episode: Episode, times_s: NDArray[Any]) -> NDArray[np.float64]:
    positions_m = np.full((len(times_s), len(episode.vehicles), 2), np.nan)
    _locate(episode, times_s.astype(np.float64), positions_m)
    return positions_m


def frames(episode: Episode, numbers: range, frame_s: float) -> dict[int, list[Any]]:
    """Return each frame by its number: every vehicle's [x, y], or None if it is not on the road."""
    positions_m = _positions_m(episode, np.array(numbers) * frame_s).round(1).tolist()
    return {
        number: [None if math.isnan(position[0]) else position for position in frame]
        for number, frame in zip(numbers, positions_m, strict=True)
    }


def scenery(live: LiveEpisode, frame_s: float) -> dict[str, Any]:
    """Return what stays the same through an episode: its members, its roads and their bounds."""
    episode = live.episode
    resolved = live.world.resolved
    rsus_m = np.column_stack([episode.rsus["x_m"], episode.rsus["y_m"]])
    last_s = max((task.release_s for task in live.tasks), default=0.0) + resolved.scenario.slot_s
    seen_m = np.vstack([_positions_m(episode, np.linspace(0, last_s, _SAMPLED_TIMES)).reshape(-1, 2), rsus_m])
    low_m = np.nanmin(seen_m, axis=0)
    high_m = np.nanmax(seen_m, axis=0)
    city_map = resolved.city_map
    around_m = low_m - _MAP_MARGIN_M, high_m + _MAP_MARGIN_M
    if city_map and city_map.roads:
        roads = _mapped_roads(city_map.roads.pieces_m, *around_m)
    elif resolved.trace:
        roads = _traced_roads(resolved.trace)
    else:
        roads = np.array([[low_m[0], y_m, high_m[0], y_m] for y_m in np.unique(episode.vehicles["y_m"])])
    return {
        "slot_s": resolved.scenario.slot_s,
        "range_m": resolved.scenario.radio.v2v_range_m,
        "frame_s": frame_s,
        "kinds": {name: KINDS[kind].name for name, (kind, _) in live.world.directory.places.items()},
        "place_kinds": place_kinds(resolved),
        "cores": {name: cores for name, cores in cores_by_id(live.world, episode).items() if cores != Cores(1, "fifo")},
        "bounds": [*low_m.tolist(), *high_m.tolist()],
        "roads": roads.round(1).tolist(),
        "buildings": _outlines(city_map.buildings, *around_m) if city_map and city_map.buildings else [],
        "has_map": city_map is not None,
        "rsus": [
            {"id": name, "at": at, "range_m": range_m if math.isfinite(range_m) else None}
            for name, at, range_m in zip(
                resolved.rsu_ids, rsus_m.tolist(), episode.rsus["range_m"].tolist(), strict=True
            )
        ],
        "vehicles": [
            {"id": name, "serves": serves}
            for name, serves in zip(resolved.vehicle_ids, episode.vehicles["serves"].tolist(), strict=True)
        ],
    }


def _traced_roads(trace: Trace) -> Floats:
    """Return pieces of a trace's tracks, as rows of x, y, x, y. They stand for the map that it lacks."""
    starts = np.flatnonzero(trace.driven_steps)
    starts = starts[:: len(starts) // _MOST_ROAD_PIECES + 1]
    return np.column_stack([trace.samples[axis][rows] for rows in (starts, starts + 1) for axis in ("x_m", "y_m")])


def _overlapping(lows_m: Floats, highs_m: Floats, low_m: Floats, high_m: Floats, most: int) -> NDArray[np.intp]:
    """Return which of some rectangles overlap that one. Of too many, the largest are kept."""
    found = np.flatnonzero(((lows_m <= high_m) & (highs_m >= low_m)).all(axis=1))
    return found[np.argsort((lows_m - highs_m)[found].sum(axis=1), kind="stable")[:most]]


def _mapped_roads(pieces_m: Floats, low_m: Floats, high_m: Floats) -> Floats:
    ends_m = pieces_m.reshape(-1, 2, 2)
    return pieces_m[_overlapping(ends_m.min(axis=1), ends_m.max(axis=1), low_m, high_m, _MOST_MAP_PIECES)]


def _outlines(buildings: Buildings, low_m: Floats, high_m: Floats) -> list[list[list[float]]]:
    """Return the corners of each building in that rectangle."""
    firsts = first_rows(buildings.corner_counts)
    lows_m = np.minimum.reduceat(buildings.corners, firsts)
    highs_m = np.maximum.reduceat(buildings.corners, firsts)
    shown = _overlapping(lows_m, highs_m, low_m, high_m, _MOST_BUILDINGS)
    outlines = buildings.outlines()
    return [outlines[at].round(1).tolist() for at in shown]
