"""The wide layout: a row for places of every kind, and the situation that the rows share.

It holds only what a live RV knows. Every number lies in [0, 1], and none has a unit: times and costs are measured
against those of the place with the least expected cost, so one network can serve systems of any size.
"""

from offramp.model.channel import expected_slowdown
from offramp.model.cost import compute_energy_j, cost, local_delay_and_energy
from offramp.model.data import flow_into, is_wired, wire_s
from offramp.model.episode import Episode
from offramp.model.jit import rule
from offramp.model.kinds import CLOUD, LOCAL, MEC, SV
from offramp.model.observation.common import (
    ACTIONS,
    CLOSED,
    FIRST_SV_ACTION,
    LOCAL_ACTION,
    MEC_ACTION,
    RELATIVE_COST,
    TINY_COST,
    Actions,
    Floats,
    Measures,
    at_half,
    held_and_taken_svs,
    rest_of_task,
    share_of,
)
from offramp.model.observation.foresight import observe_contest, observe_memory, observe_onward, observe_prices
from offramp.model.ordering import insert_sorted
from offramp.model.places import gather_s
from offramp.model.radio import alone_s
from offramp.model.resource import DEADLINE, PRIORITY, SHARED, run_s
from offramp.model.view import LOCAL_PLACE, MEC_PLACE, NEAREST_SVS, View, down_rate_bps
from offramp.model.work import UNDECIDED, RvState, Work, node_of_place

OTHER_RSUS = 5
CLOUD_ACTION, FIRST_RSU_ACTION = ACTIONS, ACTIONS + 1
WIDE_ACTIONS = FIRST_RSU_ACTION + OTHER_RSUS
OPTION_FEATURES, SITUATION_FEATURES = 36, 48
SHAPES: dict[str, tuple[int, ...]] = {"options": (WIDE_ACTIONS, OPTION_FEATURES), "situation": (SITUATION_FEATURES,)}

_SUCCESSORS_SEEN = 8  # All of them would make a dense task's time cubic.
_FELLOW_SHARE = 22


@rule
def observe_wide(
    episode: Episode, work: Work, rv_state: RvState, view: View, rows: Floats, situation: Floats, place_of: Actions
) -> None:
    best = _assign_actions(episode, work, view, place_of)
    for action in range(WIDE_ACTIONS):
        for feature in range(OPTION_FEATURES):
            rows[action, feature] = 0.0
    task, (left, ready, cycles_left, rank_share) = episode.tasks[view.point.task], rest_of_task(episode, work, view)
    onward_bytes, fellow_bytes, onward_cycles = _look_ahead(episode, work, view, rows, place_of)
    time_left_s = task.release_s + task.deadline_s - view.point.now_s
    least, delay_s = view.places[best].expected_cost, view.places[best].expected_delay_s
    measures = Measures(least, delay_s, time_left_s, cycles_left, onward_bytes, fellow_bytes, onward_cycles)
    for action in range(WIDE_ACTIONS):
        if place_of[action] != CLOSED:
            _observe_option(episode, work, view, place_of[action], measures, rows[action])
    situation[10], situation[11], situation[12] = share_of(rank_share, 1.0), at_half(left, 4.0), at_half(ready, 2.0)
    situation[13] = at_half(task.subtask_count - 1 - left - work.tasks[view.point.task].done, 2.0)
    situation[23] = at_half(rv_state.undecided - 1 - left, 8.0)
    _observe_work(episode, view, measures, situation)
    _observe_surroundings(episode, rv_state, view, measures, situation)
    observe_prices(episode, view, measures, rows, place_of)
    observe_onward(episode, view, measures, rows, place_of)
    observe_contest(view, measures, rows, situation)
    observe_memory(rv_state, view, measures, situation)


@rule
def _stored_bytes(episode: Episode, work: Work, view: View, server: int) -> float:
    """How much of the subtask's input is on that wired server."""
    stored = 0.0
    for number in range(episode.subtasks[view.point.subtask].flow_count):
        _, size_bytes, holder = flow_into(episode, work, view.point.subtask, number)
        stored += size_bytes * (holder == server)
    return stored


@rule
def _assign_actions(episode: Episode, work: Work, view: View, place_of: Actions) -> int:
    """SVs and other RSUs go by expected cost, but the RSU with the most input always has one. Return greedy's place."""
    svs, rsus = view.scratch[:NEAREST_SVS], view.scratch[NEAREST_SVS : NEAREST_SVS + OTHER_RSUS]
    best, sv_count, rsu_count, keeper, most_bytes = LOCAL_PLACE, 0, 0, CLOSED, 0.0
    place_of[MEC_ACTION], place_of[LOCAL_ACTION], place_of[CLOUD_ACTION] = MEC_PLACE, LOCAL_PLACE, CLOSED
    for at in range(MEC_PLACE, view.point.place_count):
        place = view.places[at]
        best = at if place.expected_cost < view.places[best].expected_cost else best
        if place.kind == SV:
            sv_count = insert_sorted(svs, sv_count, place.expected_cost, at)
        elif place.kind == CLOUD:
            place_of[CLOUD_ACTION] = at
        elif at != MEC_PLACE:
            rsu_count = insert_sorted(rsus, rsu_count, place.expected_cost, at)
            stored = _stored_bytes(episode, work, view, place.server)
            if stored > most_bytes:
                keeper, most_bytes = at, stored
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
    episode: Episode, work: Work, view: View, rows: Floats, place_of: Actions
) -> tuple[float, float, float]:
    """The successors' bytes from this subtask and from elsewhere, and their cycles.

    The bytes from elsewhere that are at a place, or will be, are added up in its row.
    """
    subtask, first = episode.subtasks[view.point.subtask], episode.tasks[view.point.task].first_subtask
    seen, onward_bytes, fellow_bytes, cycles = min(subtask.edge_count, _SUCCESSORS_SEEN), 0.0, 0.0, 0.0
    weight = subtask.edge_count / max(seen, 1)
    for edge in range(subtask.first_edge, subtask.first_edge + seen):
        row = first + episode.edges[edge].successor
        own_bytes = weight * episode.subtasks[row].input_bytes
        cycles, fellow_bytes = cycles + weight * episode.subtasks[row].cycles, fellow_bytes + own_bytes
        rows[LOCAL_ACTION, _FELLOW_SHARE] += own_bytes
        for number in range(episode.subtasks[row].flow_count):
            source, size_bytes, holder = flow_into(episode, work, row, number)
            if source == view.point.subtask:
                onward_bytes += weight * size_bytes
                continue
            fellow_bytes += weight * size_bytes
            for action in range(WIDE_ACTIONS if work.progress[source].state != UNDECIDED else 0):
                place = view.places[max(place_of[action], 0)]
                if place_of[action] != CLOSED and place.kind != SV and place.server == holder:
                    rows[action, _FELLOW_SHARE] += weight * size_bytes
    return onward_bytes, fellow_bytes, cycles


@rule
def _observe_option(episode: Episode, work: Work, view: View, at: int, measures: Measures, out: Floats) -> None:
    constants, point, place, time_s = episode.constants, view.point, view.places[at], measures.delay_s
    input_bytes, nearest = point.near_bytes + point.far_bytes, view.peers[0]
    out[RELATIVE_COST] = share_of(measures.cost + TINY_COST, place.expected_cost + TINY_COST)
    out[1], out[2], out[3] = place.kind == LOCAL, at == MEC_PLACE, place.kind == MEC and at != MEC_PLACE
    out[4], out[5] = place.kind == CLOUD, place.kind == SV
    out[6] = at_half(place.expected_delay_s, time_s)
    out[7] = at_half(cost(constants, 0.0, place.expected_energy_j), measures.cost)
    out[8], out[9] = at_half(place.backlog_s, time_s), at_half(place.run_s, time_s)
    out[10], out[11] = at_half(place.inputs_s, time_s), at_half(place.return_s, time_s)
    out[15], out[16] = at_half(place.cpu_hz, episode.vehicles[point.rv].cpu_hz), at_half(place.cores - 1, 3.0)
    out[17], out[18] = share_of(place.load, place.cores), at_half(place.load - place.cores, place.cores)
    node = node_of_place(episode, point.rv, place.kind, place.server)
    out[19], out[20] = work.computers[node].discipline == PRIORITY, work.computers[node].discipline == DEADLINE
    out[21] = work.computers[node].discipline == SHARED
    out[_FELLOW_SHARE] = share_of(out[_FELLOW_SHARE], measures.fellow_bytes)
    out[24] = at_half(run_s(measures.onward_cycles, place.cpu_hz), time_s)
    out[25] = at_half(place.expected_delay_s, measures.time_left_s)
    out[26] = at_half(place.expected_delay_s + run_s(measures.cycles_left, place.cpu_hz), measures.time_left_s)
    if is_wired(place.kind):
        there_s = wire_s(episode, nearest.server, place.server, point.near_bytes)
        out[12] = at_half(alone_s(point.near_bytes, place.rate_bps), time_s)
        out[13] = at_half(max(there_s, gather_s(episode, view, place.server)), time_s)
        out[14] = at_half(wire_s(episode, place.server, nearest.server, measures.onward_bytes), time_s)
        out[23] = share_of(_stored_bytes(episode, work, view, place.server), input_bytes)
        return
    out[13] = at_half(gather_s(episode, view, nearest.server), time_s)
    if place.kind == LOCAL:
        out[23] = share_of(point.near_bytes, input_bytes)
        return
    seen, cycles = view.peers[place.peer], episode.subtasks[point.subtask].cycles
    out[12] = at_half(alone_s(input_bytes, place.rate_bps), time_s)
    out[27], out[28] = seen.held, at_half(seen.contact_s, 10 * place.expected_delay_s)
    out[29] = share_of(compute_energy_j(constants, place.cpu_hz, cycles), seen.budget_left_j)


@rule
def _observe_work(episode: Episode, view: View, measures: Measures, out: Floats) -> None:
    task, subtask, nearest = episode.tasks[view.point.task], episode.subtasks[view.point.subtask], view.peers[0]
    input_bytes, time_s = view.point.near_bytes + view.point.far_bytes, measures.delay_s
    out[0], out[1] = share_of(view.point.far_bytes, input_bytes), at_half(subtask.output_bytes, input_bytes)
    out[2], out[3], out[4] = subtask.predecessor_count == 0, subtask.edge_count == 0, at_half(subtask.edge_count, 2.0)
    out[5] = at_half(measures.onward_cycles, subtask.cycles)
    out[6] = at_half(measures.fellow_bytes, measures.onward_bytes)
    out[7] = at_half(measures.onward_bytes, input_bytes)
    up_s = alone_s(measures.onward_bytes, nearest.rate_bps) * expected_slowdown(nearest.uploads)
    down_s = alone_s(measures.onward_bytes, down_rate_bps(nearest)) * expected_slowdown(nearest.downloads)
    out[8], out[9] = at_half(up_s, time_s), at_half(down_s, time_s)
    out[14] = at_half(measures.cycles_left, 4 * subtask.cycles)
    out[15] = at_half(view.point.now_s - task.release_s, task.deadline_s)
    out[16] = at_half(measures.time_left_s, 10 * time_s)
    out[17] = 0.5 + 0.5 * (at_half(task.priority, 1.0) - at_half(-task.priority, 1.0))
    out[18] = at_half(episode.constants.miss_penalty, task.subtask_count * measures.cost)


@rule
def _observe_surroundings(episode: Episode, rv_state: RvState, view: View, measures: Measures, out: Floats) -> None:
    constants, point, (held, taken) = episode.constants, view.point, held_and_taken_svs(view)
    out[19], out[20], out[21] = constants.delay_weight, constants.parallel, constants.concurrent
    out[22], out[24] = at_half(rv_state.tasks_released - rv_state.tasks_done - 1, 2.0), at_half(rv_state.in_flight, 2.0)
    out[25], out[26] = at_half(view.peers[0].uploads, 2.0), at_half(view.peers[0].downloads, 2.0)
    out[27] = at_half(point.first_sv_place - MEC_PLACE - 1, 2.0)
    out[28] = at_half(point.place_count - point.first_sv_place, 2.0)
    out[29] = at_half(held, 1.0)
    out[30] = at_half(taken, 2.0)
    cpu_hz, cycles = episode.vehicles[point.rv].cpu_hz, episode.subtasks[point.subtask].cycles
    idle_s, idle_j = local_delay_and_energy(constants, cpu_hz, cycles)
    out[31] = at_half(measures.cost, cost(constants, idle_s, idle_j))
    out[32] = at_half(10 * measures.delay_s, constants.slot_s)
