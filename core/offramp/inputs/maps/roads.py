"""The roads and junctions of a SUMO network."""

from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.inputs.geography import Floats, Projection
from offramp.inputs.maps.source import MAX_POINTS, Attributes, add_shape, point_of, projection_of, read_elements
from offramp.inputs.opening import check_limit

_OFF_ROAD = {"pedestrian", "bicycle", "wheelchair", "scooter", "ship", "tram", "subway", "cable_car"}
_SPREAD_POINTS = 20_000
_NO_JUNCTIONS = ("internal", "dead_end", "rail_signal", "rail_crossing")


@dataclass(frozen=True)
class Roads:
    """`pieces_m` are straight stretches of road, as rows of x, y, x, y. `junctions_m` leaves out dead ends."""

    pieces_m: Floats
    junctions_m: Floats
    has_lights: NDArray[np.bool_]
    projection: Projection | None
    facts: dict[str, Any]
    assumed: list[str]

    def points_m(self) -> Floats:
        """Return x and y of points that are evenly spread along all the roads."""
        steps_m = self.pieces_m[:, 2:] - self.pieces_m[:, :2]
        lengths_m = np.hypot(*steps_m.T)
        ends_m = lengths_m.cumsum()
        along_m = np.linspace(0, ends_m[-1], _SPREAD_POINTS, endpoint=False)
        pieces = np.searchsorted(ends_m, along_m)
        shares = (ends_m[pieces] - along_m) / np.maximum(lengths_m[pieces], 1e-9)
        return np.asarray(self.pieces_m[pieces, 2:] - shares[:, None] * steps_m[pieces])


def read_roads(path: Path) -> Roads:
    reader = _Reader()
    handlers = {"location": reader.location, "edge": reader.edge, "lane": reader.lane, "junction": reader.junction}
    read_elements(path, "sumo-net", handlers)
    return reader.roads()


def _is_for_motor_vehicles(lane: Attributes) -> bool:
    if "allow" not in lane:
        return lane.get("disallow") != "all"
    return any(kind not in _OFF_ROAD and not kind.startswith("rail") for kind in lane["allow"].split())


class _Junction(NamedTuple):
    point_m: tuple[float, float]
    kind: str


class _Reader:
    """An edge is drawn along its first lane for motor vehicles, and on to the middle of its two junctions."""

    def __init__(self) -> None:
        self._projection: Projection | None = None
        self._points = array("d")
        self._point_counts: list[int] = []
        self._ends: list[tuple[str, str]] = []
        self._edges = 0
        self._open_edge: Attributes | None = None
        self._junctions: dict[str, _Junction] = {}

    def location(self, attributes: Attributes) -> None:
        self._projection = projection_of(attributes)

    def edge(self, attributes: Attributes) -> None:
        is_road = attributes.get("function", "normal") == "normal"
        self._open_edge = attributes if is_road else None
        self._edges += is_road

    def lane(self, attributes: Attributes) -> None:
        edge = self._open_edge
        if edge is None or not _is_for_motor_vehicles(attributes):
            return
        self._open_edge = None
        if count := add_shape(self._points, attributes["shape"]):
            self._point_counts.append(count)
            self._ends.append((edge.get("from", ""), edge.get("to", "")))

    def junction(self, attributes: Attributes) -> None:
        kind = attributes.get("type", "").lower()
        if kind != "internal":
            check_limit(len(self._junctions) + 1, MAX_POINTS, "junctions")
            self._junctions[attributes["id"]] = _Junction(point_of(f"{attributes['x']},{attributes['y']}"), kind)

    def roads(self) -> Roads:
        if not self._ends:
            raise InputError("it has no <edge> with a <lane> for motor vehicles")
        used = {name for ends in self._ends for name in ends}
        junctions = [one for name, one in self._junctions.items() if name in used and one.kind not in _NO_JUNCTIONS]
        junctions_m = np.array([one.point_m for one in junctions]).reshape(-1, 2)
        has_lights = np.array([one.kind.startswith("traffic_light") for one in junctions], bool)
        facts = {"roads": len(self._ends), "junctions": len(junctions), "traffic_lights": int(has_lights.sum())}
        assumed = []
        if others := self._edges - len(self._ends):
            assumed.append(f"Passed over: edges that no motor vehicle may use, {others:,}.")
        return Roads(self._pieces_m(), junctions_m, has_lights, self._projection, facts, assumed)

    def _pieces_m(self) -> Floats:
        points_m = np.frombuffer(self._points).reshape(-1, 2)
        lasts = np.cumsum(self._point_counts) - 1
        firsts = lasts + 1 - self._point_counts
        starts = np.delete(np.arange(len(points_m)), lasts)
        to_junctions = [
            (*points_m[point], *self._junctions[name].point_m)
            for first, last, (source, target) in zip(firsts, lasts, self._ends, strict=True)
            for point, name in ((first, source), (last, target))
            if name in self._junctions
        ]
        along = np.hstack([points_m[starts], points_m[starts + 1]])
        pieces_m = np.vstack([along, np.reshape(to_junctions, (-1, 4))])
        if not len(pieces_m):
            raise InputError("no lane's `shape` has two points")
        return pieces_m
