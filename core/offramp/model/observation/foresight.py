"""The wide layout's numbers that look beyond the subtask: at other RVs, at its successors, and back in time."""

import math

from offramp.model.action import CLOSED
from offramp.model.computing import local_delay_and_energy, run_s
from offramp.model.cost import weighted_cost
from offramp.model.episode import Episode
from offramp.model.hazards import is_passed_over
from offramp.model.jit import rule
from offramp.model.kinds import CLOUD, LOCAL, SV, is_wired
from offramp.model.loads import expected_transfer_s, expected_wait_and_slowdown
from offramp.model.nodes import downlink_resource, uplink_resource
from offramp.model.observation.common import (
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
    share_of,
)
from offramp.model.prices import link_price, priced_cost, queue_price
from offramp.model.radio import alone_s, upload_energy_j
from offramp.model.view import (
    LOCAL_PLACE,
    MEC_PLACE,
    NEAREST_RSU,
    Place,
    View,
    is_covered,
    rate_from_peer_bps,
    rate_to_peer_bps,
)
from offramp.model.wires import wire_s
from offramp.model.work import RvState, Work

PRICED_COST = 30
WITH_NEXT = 31
WITH_REST = 32
"""In a place's row. Like RELATIVE_COST, each is 1 for the place that is best by its measure, and 0 for one that is
passed over as full. So coop's own guard closes that one."""

_FAST = 0.3
_SLOW = 0.05


@rule
def observe_prices(
    episode: Episode, work: Work, view: View, measures: Measures, rows: Floats, place_of: PlaceOfAction
) -> None:
    """Write how good each place is by its priced cost, its two prices, and its link's fade."""
    held = held_and_taken_svs(view)[0]
    least = math.inf
    for action in range(len(place_of)):
        if place_of[action] != CLOSED:
            place = view.places[place_of[action]]
            priced = math.inf if is_passed_over(view, place) else priced_cost(episode, work, view, place, held)
            view.scratch[action].value = priced + TINY_COST
            least = min(least, view.scratch[action].value)
    for action in range(len(place_of)):
        if place_of[action] != CLOSED:
            place = view.places[place_of[action]]
            out = rows[action]
            out[PRICED_COST] = share_of(least, view.scratch[action].value)
            out[33] = at_half(link_price(episode, work, view, place), measures.cost)
            out[34] = at_half(queue_price(episode, view, place), measures.cost)
            if place.kind != LOCAL:
                out[35] = at_half(view.peers[place.peer].snr_per_w, view.peers[place.peer].mean_snr_per_w)


@rule
def observe_onward(
    episode: Episode, work: Work, view: View, measures: Measures, rows: Floats, place_of: PlaceOfAction
) -> None:
    """Write each place's cost with that of the best place for the successors, and for all the rest of the task."""
    for feature in range(WITH_NEXT, WITH_REST + 1):
        least = math.inf
        if measures.onward_bytes > 0.0:
            cycles = measures.onward_cycles if feature == WITH_NEXT else measures.cycles_left
            least = _with_onward_costs(episode, work, view, measures.onward_bytes, cycles, place_of)
        for action in range(len(place_of)):
            if place_of[action] != CLOSED and least < math.inf:
                best = measures.cost + TINY_COST
                rows[action, feature] = share_of(best, best + view.scratch[action].value - least)
            else:
                rows[action, feature] = rows[action, RELATIVE_COST]


@rule
def _computing_cost(episode: Episode, place: Place, cycles: float) -> float:
    """Return the cost of so many more cycles at a place, behind its present backlog."""
    energy_j = local_delay_and_energy(episode.constants, place.cpu_hz, cycles)[1] if place.kind == LOCAL else 0.0
    own: float = weighted_cost(episode.constants, place.backlog_s + run_s(cycles, place.cpu_hz), energy_j)
    return own


@rule
def _onward_transfers_s(episode: Episode, work: Work, view: View, size_bytes: float) -> tuple[float, float, float]:
    """Return an upload's wait for the nearest RSU's link, its seconds, and a download's whole time."""
    if not is_covered(view):
        return 0.0, math.inf, math.inf
    nearest = view.peers[NEAREST_RSU]
    now_s = view.point.now_s
    power_w = episode.vehicles[view.point.rv].tx_power_w
    up_bps = rate_to_peer_bps(episode, view, nearest, size_bytes, power_w, nearest.mean_snr_per_w)
    down_bps = rate_from_peer_bps(episode, view, nearest, size_bytes, nearest.mean_snr_per_w)
    uplink = work.resources[uplink_resource(episode, nearest.server)]
    downlink = work.resources[downlink_resource(episode, nearest.server)]
    wait_s, slowdown = expected_wait_and_slowdown(uplink, uplink.jobs, now_s)
    down_s = expected_transfer_s(downlink, alone_s(size_bytes, down_bps), now_s)
    return wait_s, alone_s(size_bytes, up_bps) * slowdown, down_s


@rule
def _with_onward_costs(
    episode: Episode, work: Work, view: View, size_bytes: float, cycles: float, place_of: PlaceOfAction
) -> float:
    """Write each action's cost into the view's scratch, with the cheapest way to go on. Return the least.

    To go on is to move so many bytes to a place, and compute so many cycles there. Fades to come are taken as 1.
    """
    constants = episode.constants
    nearest = view.peers[NEAREST_RSU]
    cloud = len(episode.rsus)
    power_w = episode.vehicles[view.point.rv].tx_power_w
    last_wired = view.places[view.point.first_sv_place - 1]
    up_wait_s, up_s, down_s = _onward_transfers_s(episode, work, view, size_bytes)
    from_rv = math.inf  # The cheapest way to go on, if the output is on the RV.
    for action in range(len(place_of)):
        if place_of[action] != CLOSED:
            place = view.places[place_of[action]]
            sent_s = 0.0
            relay_s = 0.0
            if place.kind == SV:
                sent_s = alone_s(size_bytes, place.rate_bps)
            elif is_wired(place.kind):
                sent_s = up_s
                relay_s = up_wait_s + wire_s(episode, nearest.server, place.server, size_bytes)
            moving = weighted_cost(constants, sent_s + relay_s, upload_energy_j(power_w, sent_s))
            from_rv = min(from_rv, moving + _computing_cost(episode, place, cycles))
    least = math.inf
    for action in range(len(place_of)):
        if place_of[action] != CLOSED:
            place = view.places[place_of[action]]
            onward = from_rv
            if is_wired(place.kind):
                back = weighted_cost(constants, wire_s(episode, place.server, nearest.server, size_bytes), 0.0)
                at_nearest_rsu = _computing_cost(episode, view.places[MEC_PLACE], cycles)
                by_way_of_rv = weighted_cost(constants, down_s, 0.0) + from_rv
                onward = min(_computing_cost(episode, place, cycles), back + min(at_nearest_rsu, by_way_of_rv))
                if last_wired.kind == CLOUD:
                    moving = weighted_cost(constants, wire_s(episode, place.server, cloud, size_bytes), 0.0)
                    onward = min(onward, moving + _computing_cost(episode, last_wired, cycles))
            view.scratch[action].value = math.inf if is_passed_over(view, place) else place.expected_cost + onward
            least = min(least, view.scratch[action].value)
    return least


@rule
def observe_contest(view: View, measures: Measures, rows: Floats, out: Floats) -> None:
    """Write what other RVs still have to decide, and how the usual places stand."""
    point = view.point
    time_s = measures.delay_s
    if is_covered(view):
        rsu = view.places[MEC_PLACE]
        out[33] = at_half(point.others_subtasks, 15.0)
        out[34] = at_half(point.other_rvs, 3.0)
        out[35] = at_half(point.others_subtasks * rsu.run_s / rsu.cores, 5 * time_s)
        out[36] = at_half(point.others_subtasks * alone_s(point.near_bytes, rsu.rate_bps), 5 * time_s)
        out[37] = at_half(rsu.backlog_s, time_s)
    else:
        out[33] = out[34] = out[35] = out[36] = out[37] = 0.0
    out[38] = at_half(view.places[LOCAL_PLACE].backlog_s, time_s)
    held_s = 0.0
    for at in range(point.first_sv_place, point.place_count):
        held_s = max(held_s, view.places[at].backlog_s * view.peers[view.places[at].peer].held)
    out[39] = at_half(held_s, time_s)
    out[40] = rows[FIRST_SV_ACTION, RELATIVE_COST]
    out[41] = rows[LOCAL_ACTION, RELATIVE_COST]
    out[42] = rows[MEC_ACTION, RELATIVE_COST]


@rule
def observe_memory(rv_state: RvState, view: View, measures: Measures, out: Floats) -> None:
    """Update and write the moving averages over this RV's decisions. Each begins as a plain mean."""
    rv_state.looks += 1
    fast = max(_FAST, 1 / rv_state.looks)
    slow = max(_SLOW, 1 / rv_state.looks)
    uploads = view.peers[NEAREST_RSU].uploads if is_covered(view) else 0
    queue = view.places[MEC_PLACE].load / view.places[MEC_PLACE].cores if is_covered(view) else 0.0
    rv_state.recent_uploads += fast * (uploads - rv_state.recent_uploads)
    rv_state.usual_uploads += slow * (uploads - rv_state.usual_uploads)
    rv_state.recent_queue += fast * (queue - rv_state.recent_queue)
    rv_state.usual_queue += slow * (queue - rv_state.usual_queue)
    rv_state.usual_cost += slow * (measures.cost - rv_state.usual_cost)
    out[43] = at_half(rv_state.recent_uploads, 1.0)
    out[44] = at_half(rv_state.usual_uploads, 1.0)
    out[45] = at_half(rv_state.recent_queue, 1.0)
    out[46] = at_half(rv_state.usual_queue, 1.0)
    out[47] = at_half(measures.cost, rv_state.usual_cost)
