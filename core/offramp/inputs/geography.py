"""Positions in any unit, as metres."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError

FOOT_M = 0.3048
UNITS_M = {"m": 1.0, "km": 1000.0, "ft": FOOT_M}

WIDEST_GAP_M = 5_000
"""Sites, traffic, roads and buildings whose `gap_m` is wider cannot be of one place."""

_DEGREE_M = 111_200.0
# Twice round the Earth, and more: no map's coordinate. Programs write such numbers for "no position".
FARTHEST_M = 1e8

Floats = NDArray[np.float64]


def are_on_earth(xs: Floats, ys: Floats, units: str) -> NDArray[np.bool_]:
    most_x, most_y = (360, 90) if units == "degrees" else (FARTHEST_M / UNITS_M[units],) * 2
    return (np.abs(xs) <= most_x) & (np.abs(ys) <= most_y)


def distances_m(xs: Floats, ys: Floats, starts: Any, ends: Any, units: str) -> Floats:
    """Return the distances between the points at two indices. For degrees it is rough, but will do to judge a speed."""
    across = xs[ends] - xs[starts]
    up = ys[ends] - ys[starts]
    if units == "degrees":
        across = ((across + 180) % 360 - 180) * np.cos(np.radians(ys[starts]))
    np.hypot(across, up, out=up)
    up *= UNITS_M.get(units, _DEGREE_M)
    return np.asarray(up)


def gap_m(points_m: Floats, others_m: Floats) -> float:
    """Return how far the nearest of the points is from the rectangle around the others."""
    inside_m = np.clip(points_m, others_m.min(axis=0), others_m.max(axis=0))
    return float(np.linalg.norm(points_m - inside_m, axis=1).min())


@dataclass(frozen=True)
class Projection:
    """From longitude and latitude to metres: PROJ's `parameters`, and then a shift by `offset_m`."""

    parameters: str
    offset_m: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def around(cls, origin: tuple[float, float]) -> "Projection":
        """Return the one that gives metres east and north of a longitude and latitude."""
        return cls(f"+proj=aeqd +lon_0={origin[0]!r} +lat_0={origin[1]!r} +ellps=WGS84")

    def check(self) -> None:
        """Raise InputError if PROJ does not know it."""
        self._proj()

    def to_m(self, degrees: Floats) -> Floats:
        """Return a row of x and y for each of longitude and latitude."""
        return np.asarray(np.column_stack(self._proj()(*degrees.T)) + self.offset_m)

    def to_degrees(self, points_m: Floats) -> Floats:
        return np.column_stack(self._proj()(*(points_m - self.offset_m).T, inverse=True))

    def _proj(self) -> Any:
        from pyproj import Proj  # noqa: PLC0415
        from pyproj.exceptions import ProjError  # noqa: PLC0415

        try:
            return Proj(self.parameters)
        except ProjError:
            raise InputError(f"`{self.parameters[:200]}` is not a projection that PROJ knows") from None


def main_axis(points: Floats) -> Floats:
    """Return the direction in which the points spread most, eastward or northward."""
    axis = np.linalg.eigh(np.cov(points.T, bias=True))[1][:, -1]
    return np.asarray(axis * np.sign(axis[np.argmax(np.abs(axis))]))
