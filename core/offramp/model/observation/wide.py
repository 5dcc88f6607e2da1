"""The wide layout: a row for places of every kind, and the situation that the rows share.

It holds only what a live RV knows. Every number lies in [0, 1], and none has a unit: times and costs are measured
against those of the place with the least expected cost, so one network can serve systems of any size.
"""

import numpy as np

from offramp.model.action import CLOSED
from offramp.model.computing import computation, compute_energy_j, local_delay_and_energy, run_s
from offramp.model.cost import weighted_cost
from offramp.model.episode import Episode, task_due_s
from offramp.model.hazards import has_room, is_passed_over
from offramp.model.inputs import flow_into, gather_s
from offramp.model.jit import rule
from offramp.model.kinds import CLOUD, LOCAL, MEC, SV, is_wired
from offramp.model.loads import expected_transfer_s
from offramp.model.nodes import downlink_resource, node_of_place, uplink_resource
from offramp.model.observation.common import (
    ACTIONS,
    FIRST_SV_ACTION,
    LOCAL_ACTION,
    MEC_ACTION,
    RELATIVE_COST,
    TINY_COST,
    Floats,
    Measures,
    PlaceOfAction,
    at_half,
    held_and_taken_svs,
    rest_of_task,
    share_of,
    sorting_cost,
)
from offramp.model.observation.foresight import observe_contest, observe_memory, observe_onward, observe_prices
from offramp.model.ordering import insert_sorted
from offramp.model.radio import alone_s
from offramp.model.resource import DEADLINE, PRIORITY, SHARED
from offramp.model.view import LOCAL_PLACE, MEC_PLACE, NEAREST_RSU, NEAREST_SVS, View, down_rate_bps, is_covered
from offramp.model.wires import wire_s
from offramp.model.work import UNDECIDED, RvState, Work

OTHER_RSUS = 5
CLOUD_ACTION = ACTIONS
FIRST_RSU_ACTION = ACTIONS + 1
WIDE_ACTIONS = FIRST_RSU_ACTION + OTHER_RSUS
OPTION_FEATURES = 36
SITUATION_FEATURES = 48
SHAPES: dict[str, tuple[int, ...]] = {"options": (WIDE_ACTIONS, OPTION_FEATURES), "situation": (SITUATION_FEATURES,)}

IS_LOCAL = 1
_SUCCESSORS_SEEN = 8  # All of them would make a dense task's time cubic.
_FELLOW_SHARE = 22


@rule
def observe_wide(
    episode: Episode,
    work: Work,
    rv_state: RvState,
    view: View,
    rows: Floats,
    situation: Floats,
    place_of: PlaceOfAction,
    best: int,
) -> Measures:
    """Write the layout for the actions that `assign_actions` gave, measured against that place. Return the measures."""
    for action in range(WIDE_ACTIONS):
        for feature in range(OPTION_FEATURES):
            rows[action, feature] = 0.0
    task = episode.tasks[view.point.task]
    left, ready, cycles_left, rank_share = rest_of_task(episode, work, view)
    onward_bytes, fellow_bytes, onward_cycles = _look_ahead(episode, work, view, rows, place_of)
    time_left_s = task_due_s(task) - view.point.now_s
    least = view.places[best].expected_cost
    delay_s = view.places[best].expected_delay_s
    measures = Measures(least, delay_s, time_left_s, cycles_left, onward_bytes, fellow_bytes, onward_cycles)
    for action in range(WIDE_ACTIONS):
        if place_of[action] != CLOSED:
            _observe_option(episode, work, view, place_of[action], measures, rows[action])
    situation[10] = share_of(rank_share, 1.0)
    situation[11] = at_half(left, 4.0)
    situation[12] = at_half(ready, 2.0)
    situation[13] = at_half(task.subtask_count - 1 - left - work.tasks[view.point.task].done, 2.0)
    situation[23] = at_half(rv_state.undecided - 1 - left, 8.0)
    _observe_work(episode, view, measures, situation)
    _observe_surroundings(episode, rv_state, view, measures, situation)
    _observe_nearest_rsu(episode, work, view, measures, situation)
    observe_prices(episode, work, view, measures, rows, place_of)
    observe_onward(episode, work, view, measures, rows, place_of)
    observe_contest(view, measures, rows, situation)
    observe_memory(rv_state, view, measures, situation)
    return measures


@rule
def _stored_bytes(episode: Episode, work: Work, view: View, server: int) -> float:
    """Return how much of the subtask's input is on that wired server."""
    stored = 0.0
    for number in range(episode.subtasks[view.point.subtask].flow_count):
        _, size_bytes, holder = flow_into(episode, work, view.point.subtask, number)
        stored += size_bytes * (holder == server)
    return stored


@rule
def assign_actions(episode: Episode, work: Work, view: View, place_of: PlaceOfAction) -> int:
    """Give each action its place, and return greedy's place.

    SVs and other RSUs go by expected cost, but the RSU with the most input always has an action.
    """
    svs = view.scratch[:NEAREST_SVS]
    rsus = view.scratch[NEAREST_SVS : NEAREST_SVS + OTHER_RSUS]
    passes_over_full = has_room(view)
    best = LOCAL_PLACE
    sv_count = 0
    rsu_count = 0
    keeper = CLOSED  # The other RSU that holds the most input.
    most_bytes = 0.0
    place_of[MEC_ACTION] = MEC_PLACE if is_covered(view) else CLOSED
    place_of[LOCAL_ACTION] = LOCAL_PLACE
    place_of[CLOUD_ACTION] = CLOSED
    for at in range(MEC_PLACE, view.point.place_count):
        place = view.places[at]
        if passes_over_full and place.is_full != view.places[best].is_full:
            best = best if place.is_full else at
        elif place.expected_cost < view.places[best].expected_cost:
            best = at
        if place.kind == SV:
            sv_count = insert_sorted(svs, sv_count, sorting_cost(place), at)
        elif place.kind == CLOUD:
            place_of[CLOUD_ACTION] = at
        elif at != MEC_PLACE:
            rsu_count = insert_sorted(rsus, rsu_count, sorting_cost(place), at)
            stored = _stored_bytes(episode, work, view, place.server)
            if stored > most_bytes:
                keeper = at
                most_bytes = stored
    for rank in range(NEAREST_SVS):
        place_of[FIRST_SV_ACTION + rank] = svs[rank].index if rank < sv_count else CLOSED
    for rank in range(OTHER_RSUS):
        place_of[FIRST_RSU_ACTION + rank] = rsus[rank].index if rank < rsu_count else CLOSED
        keeper = CLOSED if place_of[FIRST_RSU_ACTION + rank] == keeper else keeper
    if keeper != CLOSED:
        place_of[WIDE_ACTIONS - 1] = keeper
    return best


@rule
def _look_ahead(
    episode: Episode, work: Work, view: View, rows: Floats, place_of: PlaceOfAction
) -> tuple[float, float, float]:
    """Return the successors' bytes from this subtask and from elsewhere, and their cycles.

    The bytes from elsewhere that are at a place, or will be, are added up in its row.
    """
    subtask = episode.subtasks[view.point.subtask]
    first = episode.tasks[view.point.task].first_subtask
    seen = min(subtask.edge_count, _SUCCESSORS_SEEN)
    onward_bytes = 0.0
    fellow_bytes = 0.0
    cycles = 0.0
    weight = subtask.edge_count / max(seen, 1)
    for edge in range(subtask.first_edge, subtask.first_edge + seen):
        row = first + episode.edges[edge].successor
        own_bytes = weight * episode.subtasks[row].input_bytes
        cycles = cycles + weight * episode.subtasks[row].cycles
        fellow_bytes = fellow_bytes + own_bytes
        rows[LOCAL_ACTION, _FELLOW_SHARE] += own_bytes
        for number in range(episode.subtasks[row].flow_count):
            source, size_bytes, holder = flow_into(episode, work, row, number)
            if source == view.point.subtask:
                onward_bytes += weight * size_bytes
                continue
            fellow_bytes += weight * size_bytes
            if work.progress[source].state == UNDECIDED:
                continue
            for action in range(WIDE_ACTIONS):
                if place_of[action] == CLOSED:
                    continue
                place = view.places[place_of[action]]
                if place.kind != SV and place.server == holder:  # For near bytes and the local place, both are NOBODY.
                    rows[action, _FELLOW_SHARE] += weight * size_bytes
    return onward_bytes, fellow_bytes, cycles


@rule
def _observe_option(episode: Episode, work: Work, view: View, at: int, measures: Measures, out: Floats) -> None:
    constants = episode.constants
    point = view.point
    place = view.places[at]
    time_s = measures.delay_s
    input_bytes = point.near_bytes + point.far_bytes
    nearest = view.peers[NEAREST_RSU]
    if not is_passed_over(view, place):
        out[RELATIVE_COST] = share_of(measures.cost + TINY_COST, place.expected_cost + TINY_COST)
    out[IS_LOCAL] = place.kind == LOCAL
    out[2] = place.kind == MEC and at == MEC_PLACE
    out[3] = place.kind == MEC and at != MEC_PLACE
    out[4] = place.kind == CLOUD
    out[5] = place.kind == SV
    out[6] = at_half(place.expected_delay_s, time_s)
    out[7] = at_half(weighted_cost(constants, 0.0, place.expected_energy_j), measures.cost)
    out[8] = at_half(place.backlog_s, time_s)
    out[9] = at_half(place.run_s, time_s)
    out[10] = at_half(place.inputs_s, time_s)
    out[11] = at_half(place.return_s, time_s)
    out[15] = at_half(place.cpu_hz, episode.vehicles[point.rv].cpu_hz)
    out[16] = at_half(place.cores - 1, 3.0)
    out[17] = share_of(place.load, place.cores)
    out[18] = at_half(place.load - place.cores, place.cores)
    node = node_of_place(episode, point.rv, place.kind, place.server)
    out[19] = work.resources[node].discipline == PRIORITY
    out[20] = work.resources[node].discipline == DEADLINE
    out[21] = work.resources[node].discipline == SHARED
    out[_FELLOW_SHARE] = share_of(np.float64(out[_FELLOW_SHARE]), measures.fellow_bytes)
    out[24] = at_half(run_s(measures.onward_cycles, place.cpu_hz), time_s)
    out[25] = at_half(place.expected_delay_s, measures.time_left_s)
    out[26] = at_half(place.expected_delay_s + run_s(measures.cycles_left, place.cpu_hz), measures.time_left_s)
    if is_wired(place.kind):
        there_s = wire_s(episode, view.peers[place.peer].server, place.server, point.near_bytes)
        out[12] = at_half(alone_s(point.near_bytes, place.rate_bps), time_s)
        out[13] = at_half(max(there_s, gather_s(episode, view, place.server)), time_s)
        out[14] = at_half(wire_s(episode, place.server, nearest.server, measures.onward_bytes), time_s)
        out[23] = share_of(_stored_bytes(episode, work, view, place.server), input_bytes)
        return
    out[13] = at_half(gather_s(episode, view, nearest.server), time_s)
    if place.kind == LOCAL:
        out[23] = share_of(point.near_bytes, input_bytes)
        return
    peer = view.peers[place.peer]
    what = computation(episode, point.task, point.subtask, place.server, place.cpu_hz)
    out[12] = at_half(alone_s(input_bytes, place.rate_bps), time_s)
    out[27] = peer.held
    out[28] = at_half(peer.contact_s, 10 * place.expected_delay_s)
    out[29] = share_of(compute_energy_j(constants, what), peer.budget_left_j)


@rule
def _observe_work(episode: Episode, view: View, measures: Measures, out: Floats) -> None:
    task = episode.tasks[view.point.task]
    subtask = episode.subtasks[view.point.subtask]
    input_bytes = view.point.near_bytes + view.point.far_bytes
    time_s = measures.delay_s
    out[0] = share_of(view.point.far_bytes, input_bytes)
    out[1] = at_half(subtask.output_bytes, input_bytes)
    out[2] = subtask.predecessor_count == 0
    out[3] = subtask.edge_count == 0
    out[4] = at_half(subtask.edge_count, 2.0)
    out[5] = at_half(measures.onward_cycles, subtask.cycles)
    out[6] = at_half(measures.fellow_bytes, measures.onward_bytes)
    out[7] = at_half(measures.onward_bytes, input_bytes)
    out[14] = at_half(measures.cycles_left, 4 * subtask.cycles)
    out[15] = at_half(view.point.now_s - task.release_s, task.deadline_s)
    out[16] = at_half(measures.time_left_s, 10 * time_s)
    out[17] = 0.5 + 0.5 * (at_half(task.priority, 1.0) - at_half(-task.priority, 1.0))
    out[18] = at_half(episode.constants.miss_penalty, task.subtask_count * measures.cost)


@rule
def _observe_nearest_rsu(episode: Episode, work: Work, view: View, measures: Measures, out: Floats) -> None:
    """Write how its links stand. Out of coverage, onward bytes take for ever, and the RV knows of no transfers."""
    if not is_covered(view):
        out[8] = out[9] = measures.onward_bytes > 0.0
        out[25] = out[26] = 0.0
        return
    nearest = view.peers[NEAREST_RSU]
    size_bytes = measures.onward_bytes
    uplink = work.resources[uplink_resource(episode, nearest.server)]
    downlink = work.resources[downlink_resource(episode, nearest.server)]
    down_bps = down_rate_bps(episode, view, nearest, size_bytes)
    up_s = expected_transfer_s(uplink, alone_s(size_bytes, nearest.rate_bps), view.point.now_s)
    down_s = expected_transfer_s(downlink, alone_s(size_bytes, down_bps), view.point.now_s)
    out[8] = at_half(up_s, measures.delay_s)
    out[9] = at_half(down_s, measures.delay_s)
    out[25] = at_half(nearest.uploads, 2.0)
    out[26] = at_half(nearest.downloads, 2.0)


@rule
def _observe_surroundings(episode: Episode, rv_state: RvState, view: View, measures: Measures, out: Floats) -> None:
    constants = episode.constants
    point = view.point
    held, taken = held_and_taken_svs(view)
    out[19] = constants.delay_weight
    out[20] = constants.parallel
    out[21] = constants.concurrent
    out[22] = at_half(rv_state.tasks_released - rv_state.tasks_done - 1, 2.0)
    out[24] = at_half(rv_state.in_flight, 2.0)
    out[27] = at_half(point.first_sv_place - MEC_PLACE - 1, 2.0)
    out[28] = at_half(point.place_count - point.first_sv_place, 2.0)
    out[29] = at_half(held, 1.0)
    out[30] = at_half(taken, 2.0)
    cpu_hz = episode.vehicles[point.rv].cpu_hz
    cycles = episode.subtasks[point.subtask].cycles
    idle_s, idle_j = local_delay_and_energy(constants, cpu_hz, cycles)
    out[31] = at_half(measures.cost, weighted_cost(constants, idle_s, idle_j))
    out[32] = at_half(10 * measures.delay_s, constants.slot_s)
