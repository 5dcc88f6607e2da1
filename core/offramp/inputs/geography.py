"""Positions in any unit, as metres."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FOOT_M = 0.3048
UNITS_M = {"m": 1.0, "km": 1000.0, "ft": FOOT_M}

_DEGREE_M = 111_200.0
# Twice round the Earth, and more: no map's coordinate. Programs write such numbers for "no position".
_FARTHEST_M = 1e8

Floats = NDArray[np.float64]


def are_on_earth(xs: Floats, ys: Floats, units: str) -> NDArray[np.bool_]:
    most_x, most_y = (360, 90) if units == "degrees" else (_FARTHEST_M / UNITS_M[units],) * 2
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


def projected_m(longitudes: Any, latitudes: Any, origin: tuple[float, float]) -> tuple[Floats, Floats]:
    """Return the points as metres east and north of a longitude and latitude."""
    from pyproj import Proj  # noqa: PLC0415

    east_m, north_m = Proj(proj="aeqd", lon_0=origin[0], lat_0=origin[1], ellps="WGS84")(longitudes, latitudes)
    return east_m, north_m


def main_axis(points: Floats) -> Floats:
    """Return the direction in which the points spread most, eastward or northward."""
    axis = np.linalg.eigh(np.cov(points.T, bias=True))[1][:, -1]
    return np.asarray(axis * np.sign(axis[np.argmax(np.abs(axis))]))
