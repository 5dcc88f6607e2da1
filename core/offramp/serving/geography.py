"""Where vehicles and servers are, which matters only for finding the nearest."""

import math

from offramp.errors import InputError

_M_A_DEGREE = 111_195.0


def check_position(lon: float | None, lat: float | None) -> None:
    """Raise InputError unless these are a position in degrees, or both None."""
    if lon is None and lat is None:
        return
    if lon is None or lat is None:
        raise InputError("give both `lon` and `lat`, or neither")
    if not (-180 <= lon <= 180 and -90 <= lat <= 90):
        raise InputError(f"`lon` is from -180 to 180 degrees and `lat` from -90 to 90, not {lon} and {lat}")


def offset_m(lon: float, lat: float, other_lon: float, other_lat: float) -> tuple[float, float]:
    """Return how far east and north the other point is, as if the Earth were flat between them."""
    east_degrees = math.remainder(other_lon - lon, 360)
    east_m = east_degrees * _M_A_DEGREE * math.cos(math.radians((lat + other_lat) / 2))
    return east_m, (other_lat - lat) * _M_A_DEGREE


def distance_m(lon: float, lat: float, other_lon: float, other_lat: float) -> float:
    return math.hypot(*offset_m(lon, lat, other_lon, other_lat))
