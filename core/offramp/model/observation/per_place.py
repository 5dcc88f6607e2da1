"""The per-place layout: a row for each open place, and the context that the rows share.

It holds only what a live RV knows. Every number lies in [0, 1], so a network meets nothing new in kind when the
road is far busier than it was in training.
"""

import math

import numpy as np
from numpy.typing import NDArray

from offramp.model.action import CLOSED
from offramp.model.episode import Episode, task_due_s
from offramp.model.jit import rule
from offramp.model.kinds import LOCAL, MEC, SV
from offramp.model.mobility import period_at
from offramp.model.observation.common import (
    ACTIONS,
    FIRST_SV_ACTION,
    LOCAL_ACTION,
    MEC_ACTION,
    RELATIVE_COST,
    TINY_COST,
    Scales,
    held_and_taken_svs,
    rest_of_task,
    sorting_cost,
)
from offramp.model.ordering import insert_sorted
from offramp.model.radio import alone_s
from offramp.model.view import LOCAL_PLACE, MEC_PLACE, NEAREST_RSU, NEAREST_SVS, Place, View, is_covered, upload_bytes
from offramp.model.work import RvState, Work

PLACE_FEATURES = 13
CONTEXT_FEATURES = 21
SHAPES: dict[str, tuple[int, ...]] = {"places": (ACTIONS, PLACE_FEATURES), "context": (CONTEXT_FEATURES,)}


@rule
def _squash(value: float, halfway: float) -> float:
    """Return what `at_half` does, but for its last digits, which stored networks of this layout were trained on."""
    return 1.0 - halfway / (value + halfway)


@rule
def _time_scale_s(scales: Scales) -> float:
    return scales.cycles / scales.cpu_hz


@rule
def observe_places(
    episode: Episode,
    work: Work,
    rv_state: RvState,
    view: View,
    scales: Scales,
    rows: NDArray[np.float32],
    context: NDArray[np.float32],
    place_of_action: NDArray[np.int64],
) -> None:
    """Write the layout. The SVs' rows are those of the eight open ones with the least expected cost, in order."""
    best_svs = view.scratch[:NEAREST_SVS]
    count = 0
    for at in range(view.point.first_sv_place, view.point.place_count):
        count = insert_sorted(best_svs, count, sorting_cost(view.places[at]) + TINY_COST, at)
    place_of_action[MEC_ACTION] = MEC_PLACE if is_covered(view) else CLOSED
    place_of_action[LOCAL_ACTION] = LOCAL_PLACE
    for rank in range(NEAREST_SVS):
        place_of_action[FIRST_SV_ACTION + rank] = best_svs[rank].index if rank < count else CLOSED
    least, has_room = _least_cost(view, place_of_action)
    for action in range(ACTIONS):
        if place_of_action[action] == CLOSED:
            for feature in range(PLACE_FEATURES):
                rows[action, feature] = 0.0
        else:
            place = view.places[place_of_action[action]]
            _observe_place(episode, view, scales, place, 0.0 if place.is_full and has_room else least, rows[action])
    _observe_task(episode, work, rv_state, view, scales, context)
    _observe_surroundings(episode, view, scales, least, context)


@rule
def _least_cost(view: View, place_of_action: NDArray[np.int64]) -> tuple[float, bool]:
    """Return the least expected cost of an action, and whether any has room. Full ones count only if none has."""
    of_all = math.inf
    with_room = math.inf
    for action in range(ACTIONS):
        if place_of_action[action] != CLOSED:
            place = view.places[place_of_action[action]]
            of_all = min(of_all, place.expected_cost + TINY_COST)
            with_room = min(with_room, sorting_cost(place) + TINY_COST)
    has_room = with_room < math.inf
    return with_room if has_room else of_all, has_room


@rule
def _observe_place(
    episode: Episode,
    view: View,
    scales: Scales,
    place: Place,
    least: float,
    out: NDArray[np.float32],
) -> None:
    time_s = _time_scale_s(scales)
    out[RELATIVE_COST] = least / (place.expected_cost + TINY_COST)
    out[1] = place.kind == MEC
    out[2] = place.kind == SV
    out[3] = _squash(place.expected_delay_s, 2 * time_s)
    out[4] = _squash(place.expected_energy_j, time_s * scales.tx_power_w)
    out[5] = _squash(place.backlog_s, time_s)
    out[6] = _squash(place.run_s, time_s)
    out[7] = _squash(place.cpu_hz, scales.cpu_hz)
    if place.kind == LOCAL:
        out[8] = out[9] = out[10] = out[11] = out[12] = 0.0
        return
    peer = view.peers[place.peer]
    out[8] = _squash(alone_s(upload_bytes(view, peer), place.rate_bps), time_s / 2)
    out[9] = _squash(peer.uploads, 2.0)
    out[10] = _squash(peer.distance_m, scales.distance_m / 4)
    out[11] = peer.held
    out[12] = _squash(peer.contact_s, episode.constants.slot_s) if place.kind == SV else 0.0


@rule
def _observe_task(
    episode: Episode, work: Work, rv_state: RvState, view: View, scales: Scales, out: NDArray[np.float32]
) -> None:
    task = episode.tasks[view.point.task]
    subtask = episode.subtasks[view.point.subtask]
    time_s = _time_scale_s(scales)
    now_s = view.point.now_s
    left, ready, cycles_left, rank_share = rest_of_task(episode, work, view)
    out[0] = _squash(view.point.near_bytes + view.point.far_bytes, scales.input_bytes / 2)
    out[1] = _squash(subtask.cycles, scales.cycles / 2)
    out[2] = rank_share
    out[3] = _squash(left, 4.0)
    out[4] = _squash(ready, 2.0)
    out[5] = _squash(rv_state.in_flight, 2.0)
    out[6] = _squash(cycles_left, 2 * scales.cycles)
    out[7] = _squash(max(now_s - task.release_s, 0.0), 4 * time_s)
    out[8] = _squash(max(task_due_s(task) - now_s, 0.0), 10 * time_s)
    out[9] = rv_state.tasks_released - rv_state.tasks_done > 1


@rule
def _observe_surroundings(episode: Episode, view: View, scales: Scales, least: float, out: NDArray[np.float32]) -> None:
    constants = episode.constants
    rv = episode.vehicles[view.point.rv]
    now_s = view.point.now_s
    held, taken = held_and_taken_svs(view)
    out[10] = constants.delay_weight
    out[11] = constants.parallel
    out[12] = _squash(rv.cpu_hz, scales.cpu_hz / 4)
    out[13] = _squash(rv.tx_power_w, scales.tx_power_w / 2)
    out[14] = min(period_at(now_s, constants.slot_s) + 1 - now_s / constants.slot_s, 1.0)
    out[15] = _squash(view.point.place_count - view.point.first_sv_place, 2.0)
    out[16] = _squash(held, 1.0)
    out[17] = _squash(taken, 2.0)
    out[18] = _squash(view.peers[NEAREST_RSU].uploads, 2.0) if is_covered(view) else 0.0
    out[19] = _squash(view.places[MEC_PLACE].backlog_s, _time_scale_s(scales)) if is_covered(view) else 0.0
    out[20] = _squash(least, _time_scale_s(scales))
