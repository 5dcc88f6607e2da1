"""The buildings among SUMO's polygons."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.inputs.geography import Floats, Projection
from offramp.inputs.maps.source import Attributes, add_shape, projection_of, read_elements
from offramp.model.tables import first_rows

_TYPES_NAMED = 5
_TRUE = ("1", "true", "yes", "on", "x")


@dataclass(frozen=True)
class Buildings:
    """Each one's `corners` are consecutive rows of x and y. They are in metres, unless it is `in_degrees`."""

    corners: Floats
    corner_counts: NDArray[np.int64]
    in_degrees: NDArray[np.bool_]
    projection: Projection | None
    facts: dict[str, Any]
    assumed: list[str]

    def outlines(self) -> list[Floats]:
        return np.split(self.corners, first_rows(self.corner_counts)[1:])

    def walls_m(self) -> Floats:
        """Return a row of x, y, x, y for each wall. An outline that does not end where it began is closed."""
        following = np.arange(1, len(self.corners) + 1)
        firsts = first_rows(self.corner_counts)
        following[firsts + self.corner_counts - 1] = firsts
        walls_m = np.hstack([self.corners, self.corners[following]])
        has_length = (self.corners != self.corners[following]).any(axis=1)
        return np.asarray(walls_m[has_length] if has_length.any() else walls_m)


def read_buildings(path: Path, types: Sequence[str]) -> Buildings:
    """Return the shapes whose type begins with one of those, in any letter case, and those that have no type."""
    wanted = tuple(kind.strip().lower() for kind in types)
    points = array("d")
    corner_counts = []
    in_degrees = []
    others = Counter[str]()
    projection = None

    def location(attributes: Attributes) -> None:
        nonlocal projection
        projection = projection_of(attributes)

    def poly(attributes: Attributes) -> None:
        kind = attributes.get("type", "").strip().lower()
        if kind and not kind.startswith(wanted):
            others[kind.partition(".")[0][:40]] += 1
        elif count := add_shape(points, attributes["shape"]):
            corner_counts.append(count)
            in_degrees.append(attributes.get("geo", "").lower() in _TRUE)

    read_elements(path, "sumo-shapes", {"location": location, "poly": poly})
    commonest = ", ".join(f"`{kind}` ({count:,})" for kind, count in others.most_common(_TYPES_NAMED))
    if not corner_counts:
        remedy = f"; it has {commonest}, so set `map.building_types`" if others else ""
        raise InputError(f"it has no <poly> whose type is {' or '.join(wanted)}{remedy}")
    assumed = []
    if others:
        assumed.append(
            f"Passed over: shapes that are not of `map.building_types`, {others.total():,}, such as {commonest}."
        )
    corners = np.frombuffer(points).reshape(-1, 2)
    facts = {"buildings": len(corner_counts)}
    return Buildings(corners, np.array(corner_counts), np.array(in_degrees), projection, facts, assumed)
