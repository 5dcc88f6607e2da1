"""What the layouts share: the first ten actions, the scales, and some counts."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.model.episode import Episode
from offramp.model.jit import rule
from offramp.model.view import NEAREST_SVS, Place, View
from offramp.model.work import UNDECIDED, Work, is_ready

MEC_ACTION = 0
LOCAL_ACTION = 1
FIRST_SV_ACTION = 2
ACTIONS = FIRST_SV_ACTION + NEAREST_SVS
RELATIVE_COST = 0
"""In a place's row, the expected cost of `greedy`'s place over this one's, or 0 if that passes over it as full."""
TINY_COST = 1e-30

Floats = NDArray[np.float32]
PlaceOfAction = NDArray[np.int64]


class Measures(NamedTuple):
    """What a decision's numbers are measured against. `cost` and `delay_s` are those of `greedy`'s place.

    The task has `time_left_s` to its deadline, and `cycles_left` in its other undecided subtasks. The subtask's
    successors have `onward_cycles`. They take `onward_bytes` from it, and `fellow_bytes` from elsewhere.
    """

    cost: float
    delay_s: float
    time_left_s: float
    cycles_left: float
    onward_bytes: float
    fellow_bytes: float
    onward_cycles: float


@rule
def at_half(value: float, halfway: float) -> float:
    """Return value / (value + halfway), where either may be zero or infinite."""
    if not value > 0.0:
        return 0.0
    return value / (value + halfway) if value < math.inf and halfway > 0.0 else 1.0


@rule
def share_of(part: float, whole: float) -> float:
    """Return part / whole, kept within [0, 1]."""
    if not part > 0.0:
        return 0.0
    return part / whole if part < whole else 1.0


@rule
def sorting_cost(place: Place) -> float:
    """Return what places are sorted by, where a layout cannot show them all. Full ones come last."""
    return math.inf if place.is_full else place.expected_cost


@dataclass(slots=True)
class Scales:
    """What each quantity is measured against, to come to about unit size. The defaults suit the paper's setting."""

    input_bytes: float = 5e5
    cycles: float = 2e8
    distance_m: float = 400.0
    speed_mps: float = 30.0
    cpu_hz: float = 4e9
    tx_power_w: float = 0.5


@rule
def rest_of_task(episode: Episode, work: Work, view: View) -> tuple[int, int, float, float]:
    """Return how many other subtasks are undecided, how many ready, their cycles, and this one's relative rank."""
    task = episode.tasks[view.point.task]
    first = task.first_subtask
    left = 0
    ready = 0
    cycles_left = 0.0
    rank = 0.0
    for at in range(first, first + task.subtask_count):
        row = first + work.order[at].index
        if row == view.point.subtask:
            rank = work.order[at].value
        elif work.progress[row].state == UNDECIDED:
            left = left + 1
            cycles_left = cycles_left + episode.subtasks[row].cycles
            ready += is_ready(episode, work, row)
    return left, ready, cycles_left, rank / work.order[first].value if work.order[first].value else 0.0


@rule
def held_and_taken_svs(view: View) -> tuple[int, int]:
    """Return how many SVs in range this RV has leased, and how many others have."""
    held = taken = 0
    for at in range(view.point.first_sv_peer, view.point.peer_count):
        peer = view.peers[at]
        held += peer.usable and peer.held
        taken += peer.taken
    return held, taken
