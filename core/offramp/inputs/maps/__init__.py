"""A city's roads and buildings, from SUMO's files, in one frame of metres."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from offramp.errors import InputError
from offramp.inputs.geography import WIDEST_GAP_M, Floats, Projection, gap_m
from offramp.inputs.maps.buildings import Buildings, read_buildings
from offramp.inputs.maps.roads import Roads, read_roads
from offramp.inputs.maps.source import MapSource
from offramp.inputs.opening import errors_in
from offramp.inputs.wall_grid import NO_WALLS, WallGrid, wall_grid

__all__ = ["CityMap", "MapSource", "read_map"]


@dataclass(frozen=True)
class CityMap:
    """Either part may be absent. It has a `projection` if a file says where on Earth it is."""

    roads: Roads | None = None
    buildings: Buildings | None = None
    projection: Projection | None = None

    @functools.cached_property
    def wall_grid(self) -> WallGrid:
        return wall_grid(self.buildings.walls_m()) if self.buildings else NO_WALLS

    @property
    def points_m(self) -> Floats:
        """x and y of all that it has."""
        roads_m = [self.roads.pieces_m.reshape(-1, 2)] if self.roads else []
        buildings_m = [self.buildings.corners] if self.buildings else []
        return np.vstack([*roads_m, *buildings_m])

    @property
    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {}
        assumed = []
        for part in (self.roads, self.buildings):
            if part:
                facts |= part.facts
                assumed += part.assumed
        points_m = self.points_m
        facts["bounds_m"] = [*points_m.min(axis=0).tolist(), *points_m.max(axis=0).tolist()]
        facts["projection"] = self.projection and self.projection.parameters
        return facts | {"assumed": assumed}


def read_map(source: MapSource, origin: tuple[float, float] | None = None) -> CityMap:
    """Return the map, in the frame of its roads. `origin` is the scenario's `mobility.origin`."""
    roads = None
    buildings = None
    if source.roads:
        with errors_in("`map.roads`"), errors_in(source.roads):
            roads = read_roads(source.roads)
    if source.buildings:
        with errors_in("`map.buildings`"), errors_in(source.buildings):
            buildings = read_buildings(source.buildings, source.building_types)
    leading = roads or buildings
    projection = leading.projection if leading else None
    if projection and origin:
        raise InputError("`mobility.origin` has no effect, since the map has a projection of its own; remove it")
    if buildings:
        buildings = _in_frame(buildings, projection or (origin and Projection.around(origin)))
    if roads and buildings:
        away_m = gap_m(buildings.corners, roads.pieces_m.reshape(-1, 2))
        if away_m > WIDEST_GAP_M:
            raise InputError(
                f"`map.buildings` are {away_m / 1000:,.0f} km from `map.roads`; "
                "give polyconvert that network, with --net-file"
            )
    return CityMap(roads, buildings, projection)


def _in_frame(buildings: Buildings, frame: Projection | None) -> Buildings:
    """Return the buildings in that frame's metres. Those in metres that name no projection are taken to be in it."""
    corners = buildings.corners.copy()
    in_degrees = np.repeat(buildings.in_degrees, buildings.corner_counts)
    if frame and buildings.projection and buildings.projection != frame:
        corners[~in_degrees] = buildings.projection.to_degrees(corners[~in_degrees])
        in_degrees[:] = True
    if in_degrees.any():
        if not frame:
            raise InputError(
                "`map.buildings` are in degrees, so they need `map.roads` with a projection, or `mobility.origin`"
            )
        corners[in_degrees] = frame.to_m(corners[in_degrees])
        if not np.isfinite(corners).all():
            raise InputError("`map.buildings` has a corner in degrees that is nowhere near the map")
    return dataclasses.replace(buildings, corners=corners, in_degrees=np.zeros_like(buildings.in_degrees))
