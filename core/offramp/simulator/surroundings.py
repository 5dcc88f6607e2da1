"""Fills an RV's view from the simulator's true state or, over a network, from what the RV has heard of the loads.

Vehicles are sorted by x once a slot, and none drifts further than `slot_drift_m` within it. So a
search looks at an RV's neighbourhood only, and its cost does not grow with the road.
"""

import math
import sys

from offramp.model.coverage import nearest_covering
from offramp.model.demand import demand_of_others, hear_demand
from offramp.model.episode import NOBODY, Episode
from offramp.model.history import remember_choice
from offramp.model.jit import rule, rule_on_demand
from offramp.model.lease import held_by_another
from offramp.model.legs import MESSAGE
from offramp.model.mobility import (
    Motion,
    distance_m,
    in_range,
    lifetime_s,
    motion_at,
    motion_in_slot,
    on_road_during,
    period_at,
)
from offramp.model.ordering import Entry, first_at_least, insert_sorted, nearest_rsu, sort_entries, step_outward
from offramp.model.resource import expected_seconds_left
from offramp.model.rsu_peers import add_other_rsus, add_rsu
from offramp.model.tables import Table
from offramp.model.view import LAST_CHOICES, NEAREST_RVS, NEAREST_SVS, add_sv_peer, clear_view
from offramp.simulator.readings import recall_outlook, recall_sv
from offramp.simulator.state import MARKS_PER_WORD, State

_LEAST_X_M = -sys.float_info.max


@rule
def where(episode: Episode, vehicle: int, time_s: float) -> Motion:
    return motion_at(episode.constants, episode.vehicles[vehicle], episode.samples, time_s)


@rule
def nearest_and_covering(episode: Episode, state: State, here: Motion) -> tuple[int, int]:
    """Return the nearest of all RSUs, and the nearest that covers that point or else NOBODY."""
    nearest = nearest_rsu(episode.rsus, state.rsus_by_x, here)
    return nearest, nearest_covering(episode.rsus, state.rsus_by_x, state.cursor.longest_range_m, nearest, here)


@rule
def _rsu_for(episode: Episode, state: State, here: Motion) -> int:
    """Return the nearest RSU that covers that point, or else the nearest of all."""
    nearest, covering = nearest_and_covering(episode, state, here)
    return nearest if covering == NOBODY else covering


@rule
def rsu_to_ask(episode: Episode, state: State, rv: int) -> int:
    """Return the RSU that an RV's requests go to now."""
    return _rsu_for(episode, state, where(episode, rv, state.cursor.now_s))


@rule
def look_around(episode: Episode, state: State, rv: int) -> None:
    """Begin the RV's view, with the RSUs that its radio may use and the SVs in range."""
    constants = episode.constants
    now_s = state.cursor.now_s
    slot = period_at(now_s, constants.slot_s)
    if slot != state.cursor.sorted_slot:
        _begin_slot(episode, state, slot)
    here = motion_in_slot(constants, episode.vehicles[rv], episode.samples, now_s, slot)
    clear_view(state.rv_view, now_s, here)
    rsu = _rsu_for(episode, state, here)
    point = state.rv_view.point
    if state.cursor.has_network:
        recall_outlook(episode, state, rv, rsu)
    else:
        demand = state.demands[rsu]
        hear_demand(demand, rsu, state.told[rv], state.rv_states[rv].undecided - 1, now_s)
        point.others_subtasks, point.other_rvs = demand_of_others(demand, rsu, state.told[rv], now_s)
    add_rsu(episode, state.seen, state.rv_view, here, rsu)
    if constants.any_access:
        add_other_rsus(episode, state.seen, state.rv_view, here, rsu, state.rsus_by_x, state.cursor.longest_range_m)
    if constants.immediate:
        point.radio_wait_s = _radio_wait_s(state, rv)
    _add_svs_in_range(episode, state, rv, here, slot)


@rule
def _add_svs_in_range(episode: Episode, state: State, rv: int, here: Motion, slot: int) -> None:
    """Add the SVs that an RV's radio reaches to its view, in their listed order."""
    constants = episode.constants
    now_s = state.cursor.now_s
    # Only an observation has a use for SVs that others hold. Over a network, the RV may not know that they do.
    skips_taken = state.policy_specs[rv].layout == NOBODY and not state.cursor.has_network

    # SVs are found by x and added as listed. Marks put them in that order with no sorting.
    svs = state.by_x[state.cursor.rv_count :]
    marks = state.marks
    reach_m = constants.v2v_range_m + state.cursor.slot_drift_m
    first_word = len(marks)
    last_word = 0
    for at in range(first_at_least(svs, here.x_m - reach_m), len(svs)):
        if svs[at].value > here.x_m + reach_m:
            break
        if not (skips_taken and held_by_another(constants, state.leases[svs[at].index], rv, now_s)):
            word, bit = divmod(svs[at].index, MARKS_PER_WORD)
            marks[word] |= 1 << bit
            first_word = min(first_word, word)
            last_word = max(last_word, word)
    for word in range(first_word, last_word + 1):
        while marks[word]:
            lowest_mark = marks[word] & -marks[word]
            marks[word] ^= lowest_mark
            sv = word * MARKS_PER_WORD + int(math.log2(lowest_mark))
            there = motion_in_slot(constants, episode.vehicles[sv], episode.samples, now_s, slot)
            if in_range(constants, here, there):
                _add_sv(episode, state, rv, here, sv, there)


@rule_on_demand(None)
def look_further(episode: Episode, state: State, rv: int) -> None:
    """Add what only DCOM's state holds: the nearest SVs out of range, and the nearest RVs' choices."""
    view = state.rv_view
    now_s = state.cursor.now_s
    here = where(episode, rv, now_s)
    svs = state.by_x[state.cursor.rv_count :]
    count = _find_nearest(episode, state, rv, here, svs, view.scratch[:NEAREST_SVS])
    for at in range(view.point.peer_count - view.point.first_sv_peer, count):
        sv = view.scratch[at].index
        _add_sv(episode, state, rv, here, sv, where(episode, sv, now_s))

    rvs = state.by_x[: state.cursor.rv_count]
    count = _find_nearest(episode, state, rv, here, rvs, view.scratch[:NEAREST_RVS])
    period = period_at(now_s, episode.constants.broadcast_s)
    view.history[:] = 0
    for row in range(1 + count):
        other = rv if row == 0 else view.scratch[row - 1].index
        all_known = row == 0 or state.choice_periods[other] < period
        for choice in range(LAST_CHOICES):
            known = state.choices[other, choice] if all_known else state.earlier_choices[other, choice]
            view.history[row, choice] = known


@rule
def note_choice(episode: Episode, state: State, rv: int, kind: int) -> None:
    """Remember an RV's choice. Others learn of it at the next broadcast, and until then see `earlier_choices`."""
    period = period_at(state.cursor.now_s, episode.constants.broadcast_s)
    if period > state.choice_periods[rv]:
        state.choice_periods[rv] = period
        for choice in range(LAST_CHOICES):
            state.earlier_choices[rv, choice] = state.choices[rv, choice]
    remember_choice(state.choices[rv], kind)


@rule
def _radio_wait_s(state: State, rv: int) -> float:
    """Return the seconds that are left of the uploads that hold or await an RV's radio."""
    work = state.work
    rv_state = state.rv_states[rv]
    if rv_state.radio_holder == NOBODY:
        return 0.0
    stored = work.progress[rv_state.radio_holder].next_leg
    if state.cursor.has_network and state.network.endpoints[rv].uploaded != NOBODY:  # It is over, unknown to the RV.
        return rv_state.radio_queue_s
    if work.routes.legs[stored].medium == MESSAGE:  # It is yet to begin.
        return rv_state.radio_queue_s + work.routes.jobs[stored].seconds
    link = work.resources[work.routes.legs[stored].resource]
    return rv_state.radio_queue_s + expected_seconds_left(link, work.routes.jobs[stored], state.cursor.now_s)


@rule
def _add_sv(episode: Episode, state: State, rv: int, here: Motion, sv: int, there: Motion) -> None:
    """Add an SV to an RV's view, with its true lease or, over a network, the one that the RV has heard of."""
    # An RV has no lease of its own, so its row can hold what it believes of this one.
    lease = state.leases[rv if state.cursor.has_network else sv]
    if state.cursor.has_network:
        recall_sv(episode.constants, state.network, state.seen.resources, rv, sv, lease, state.cursor.now_s)
    add_sv_peer(episode.constants, state.rv_view, rv, here, sv, episode.vehicles[sv], there, lease)


@rule
def _begin_slot(episode: Episode, state: State, slot: int) -> None:
    """Sort the RVs and the SVs by where they are at a slot's start."""
    cursor = state.cursor
    start_s = slot * episode.constants.slot_s
    rvs = state.by_x[: cursor.rv_count]
    svs = state.by_x[cursor.rv_count :]
    if not NOBODY < cursor.sorted_slot < slot:  # It begins, or a search plays it again.
        _line_up(episode, rvs)
        _line_up(episode, svs)
        cursor.rvs_entered = 0
        cursor.svs_entered = 0
    cursor.rvs_entered = _sort_by_x(episode, rvs, cursor.rvs_entered, start_s)
    cursor.svs_entered = _sort_by_x(episode, svs, cursor.svs_entered, start_s)
    cursor.sorted_slot = slot


@rule
def _line_up(episode: Episode, by_x: Table[Entry]) -> None:
    """Put the vehicles beyond the road's end, in the order in which they enter it."""
    for at in range(len(by_x)):
        by_x[at].value = lifetime_s(episode.vehicles[by_x[at].index], episode.samples)[0]
    sort_entries(by_x)
    for at in range(len(by_x)):
        by_x[at].value = math.inf


@rule
def _sort_by_x(episode: Episode, by_x: Table[Entry], entered: int, start_s: float) -> int:
    """Sort the vehicles that have entered the road, and return how many have.

    Those that have left for good go first, and the other absent ones last. So a slot's work is with the vehicles of
    its own time, however many more the trace has.
    """
    vehicles = episode.vehicles
    samples = episode.samples
    end_s = start_s + episode.constants.slot_s
    while entered < len(by_x) and lifetime_s(vehicles[by_x[entered].index], samples)[0] <= end_s:
        entered += 1
    current = by_x[first_at_least(by_x, _LEAST_X_M) : entered]
    for at in range(len(current)):
        index = current[at].index
        if on_road_during(vehicles[index], samples, start_s, end_s):
            current[at].value = where(episode, index, start_s).x_m
        else:
            current[at].value = -math.inf if lifetime_s(vehicles[index], samples)[1] < start_s else math.inf
    sort_entries(current)
    return entered


@rule
def _find_nearest(
    episode: Episode, state: State, rv: int, here: Motion, by_x: Table[Entry], nearest: Table[Entry]
) -> int:
    """Fill `nearest` with the other vehicles of `by_x` that are nearest to an RV, and return their number."""
    count = 0
    right = first_at_least(by_x, here.x_m)
    left = right - 1
    while True:
        index, gap_m, left, right = step_outward(by_x, here.x_m, left, right)
        if index == NOBODY or (count == len(nearest) and gap_m - state.cursor.slot_drift_m > nearest[count - 1].value):
            return count
        there = where(episode, index, state.cursor.now_s)
        if index != rv and there.on_road:
            count = insert_sorted(nearest, count, distance_m(here, there.x_m, there.y_m), index)
