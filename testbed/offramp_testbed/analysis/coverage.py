"""When no RSU covers a vehicle, for the pictures that show it."""

import numpy as np
from numpy.typing import NDArray

from offramp.model.coverage import covers
from offramp.model.episode import Episode
from offramp.model.jit import kernel
from offramp.model.mobility import motion_at

_SAMPLES = 1500  # More than a chart has pixels across.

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
