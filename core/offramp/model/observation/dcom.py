"""DCOM's state (eq. 27-29), and the place that each of its actions stands for."""

import numpy as np
from numpy.typing import NDArray

from offramp.model.action import CLOSED
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import rule
from offramp.model.kinds import LOCAL, MEC
from offramp.model.observation.common import FIRST_SV_ACTION, LOCAL_ACTION, MEC_ACTION, Scales
from offramp.model.ordering import insert_sorted
from offramp.model.view import LAST_CHOICES, MEC_PLACE, NEAREST_RSU, NEAREST_RVS, NEAREST_SVS, View
from offramp.model.work import Work

TASK_ROWS = 10

_FIRST_PREDECESSOR = 2
_FIRST_SUCCESSOR = 2 + TASK_ROWS - 1
_FIRST_SV = 5
_PER_SV = 4

SHAPES: dict[str, tuple[int, ...]] = {
    "task": (TASK_ROWS, 2 * TASK_ROWS),
    "system": (_FIRST_SV + _PER_SV * NEAREST_SVS,),
    "history": (1 + NEAREST_RVS, LAST_CHOICES),
}


@rule
def observe_dcom(
    episode: Episode,
    work: Work,
    view: View,
    scales: Scales,
    task: NDArray[np.float32],
    system: NDArray[np.float32],
    history: NDArray[np.float32],
    place_of_action: NDArray[np.int64],
) -> None:
    _observe_task(episode, work, view, scales, task)
    _observe_system(episode, view, scales, system, place_of_action)
    for rv in range(1 + NEAREST_RVS):
        for choice in range(LAST_CHOICES):
            history[rv, choice] = view.history[rv, choice]


@rule
def _observe_task(episode: Episode, work: Work, view: View, scales: Scales, out: NDArray[np.float32]) -> None:
    """Write the task's state (eq. 27). A row's marks stand for the nine other rows, in order."""
    task = episode.tasks[view.point.task]
    shown = view.scratch
    first = task.first_subtask
    count = task.subtask_count
    current = 0
    while first + work.order[first + current].index != view.point.subtask:
        current += 1
    out[:] = 0.0
    rows = min(count, TASK_ROWS)
    for row in range(rows):
        shown[row].index = work.order[first + (current + row) % count].index
    for row in range(rows):
        subtask = episode.subtasks[first + shown[row].index]
        out[row, 0] = subtask.input_bytes / scales.input_bytes
        out[row, 1] = subtask.cycles / scales.cycles
        for edge in range(subtask.first_edge, subtask.first_edge + subtask.edge_count):
            other = NOBODY
            for at in range(rows):
                other = at if shown[at].index == episode.edges[edge].successor else other
            if other != NOBODY:
                out[row, _FIRST_SUCCESSOR + other - (other > row)] = 1.0
                out[other, _FIRST_PREDECESSOR + row - (row > other)] = 1.0


@rule
def _observe_system(
    episode: Episode,
    view: View,
    scales: Scales,
    out: NDArray[np.float32],
    place_of_action: NDArray[np.int64],
) -> None:
    """Write the system's state (eq. 28), with positions relative to the RV."""
    rv = episode.vehicles[view.point.rv]
    rsu = view.peers[NEAREST_RSU]
    out[:] = 0.0
    out[0] = view.point.speed_mps / scales.speed_mps
    out[1] = rv.cpu_hz / scales.cpu_hz
    out[2] = rv.tx_power_w / scales.tx_power_w
    out[3] = rsu.dx_m / scales.distance_m
    out[4] = rsu.dy_m / scales.distance_m
    place_of_action[:] = CLOSED
    nearest = view.scratch[:NEAREST_SVS]
    count = 0
    for peer in range(view.point.first_sv_peer, view.point.peer_count):
        count = insert_sorted(nearest, count, view.peers[peer].distance_m, peer)
    for at in range(view.point.place_count):
        place = view.places[at]
        if place.kind == LOCAL:
            place_of_action[LOCAL_ACTION] = at
        elif at == MEC_PLACE and place.kind == MEC:
            place_of_action[MEC_ACTION] = at
        for near in range(count):
            if nearest[near].index == place.peer:
                place_of_action[FIRST_SV_ACTION + near] = at
    for near in range(count):
        sv = view.peers[nearest[near].index]
        column = _FIRST_SV + _PER_SV * near
        out[column] = sv.dx_m / scales.distance_m
        out[column + 1] = sv.dy_m / scales.distance_m
        out[column + 2] = sv.cpu_hz / scales.cpu_hz
        out[column + 3] = place_of_action[FIRST_SV_ACTION + near] != CLOSED
