"""When and where no RSU covers a vehicle, for the pictures that show it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.fleet import constants_of
from offramp.inputs.geography import Floats
from offramp.inputs.maps import CityMap
from offramp.model.coverage import covers
from offramp.model.episode import Constants, Episode, Wall
from offramp.model.jit import kernel
from offramp.model.mobility import motion_at
from offramp.model.tables import Table
from offramp.model.walls import meets_wall
from offramp.scenario import Scenario
from offramp.scenario.rsus import ranges_m

_SAMPLES = 1500  # More than a chart has pixels across.
_POSITIONS = 3000

Span = tuple[float, float]


def uncovered_spans(episode: Episode, vehicle: int, from_s: float, to_s: float) -> list[Span]:
    """Return the parts of that time in which no RSU covers the vehicle in that row."""
    if np.isinf(episode.rsus["range_m"]).any():
        return []
    edges_s = np.linspace(from_s, to_s, _SAMPLES + 1)
    is_uncovered = np.zeros(_SAMPLES, bool)
    _fill_uncovered(episode, vehicle, (edges_s[:-1] + edges_s[1:]) / 2, is_uncovered)
    changes_s = edges_s[np.flatnonzero(np.diff(is_uncovered, prepend=False, append=False))].tolist()
    return list(zip(changes_s[::2], changes_s[1::2], strict=True))


@kernel
def _fill_uncovered(episode: Episode, vehicle: int, times_s: NDArray[np.float64], out: NDArray[np.bool_]) -> None:
    rsus = episode.rsus
    row = 0
    for at in range(len(times_s)):
        here = motion_at(episode.constants, episode.vehicles[vehicle], episode.samples, times_s[at])
        out[at] = True
        for _ in range(len(rsus)):  # The one that covered it last comes first.
            if covers(rsus[row], here):
                out[at] = False
                break
            row = (row + 1) % len(rsus)


class Reach(NamedTuple):
    """Some positions, whether an RSU covers each, and whether a building hides the nearest that does."""

    points_m: Floats
    is_covered: NDArray[np.bool_]
    is_hidden: NDArray[np.bool_]

    @property
    def facts(self) -> dict[str, float]:
        in_sight = self.is_covered & ~self.is_hidden
        return {"in_range": float(self.is_covered.mean()), "in_sight": float(in_sight.mean())}


def reach_of(scenario: Scenario, city_map: CityMap | None, sites_m: Floats, points_m: Floats) -> Reach:
    """Return how RSUs at those sites reach a random sample of the points, which is always the same."""
    points_m = points_m[np.random.default_rng(0).permutation(len(points_m))[:_POSITIONS]]
    distances_m = np.linalg.norm(points_m[:, None] - sites_m, axis=2)
    distances_m[distances_m > [np.inf if range_m is None else range_m for range_m in ranges_m(scenario)]] = np.inf
    is_covered = np.isfinite(distances_m).any(axis=1)
    is_hidden = np.zeros(len(points_m), bool)
    if city_map and city_map.buildings:
        grid = city_map.wall_grid
        links_m = np.hstack([points_m, sites_m[distances_m.argmin(axis=1)] - points_m])
        _fill_hidden(constants_of(scenario, grid), grid.walls, grid.first_walls, links_m, is_hidden)
    return Reach(points_m, is_covered, is_covered & is_hidden)


@kernel
def _fill_hidden(
    constants: Constants, walls: Table[Wall], first_walls: NDArray[np.int32], links_m: Floats, out: NDArray[np.bool_]
) -> None:
    for at in range(len(links_m)):
        out[at] = meets_wall(
            constants, walls, first_walls, links_m[at, 0], links_m[at, 1], links_m[at, 2], links_m[at, 3]
        )
