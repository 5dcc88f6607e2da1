"""The compiled rules that fill a view from an outlook's figures, and list its places."""

from typing import NamedTuple

from offramp.model.action import CLOSED, Actions, write_action
from offramp.model.deciding import PolicySpec, choose_or_observe
from offramp.model.episode import NOBODY, Episode
from offramp.model.fallback import open_fallback
from offramp.model.heft.plan import Plan
from offramp.model.jit import kernel, kernel_of_fixed_types, rule
from offramp.model.mobility import Motion, coast, motion_at
from offramp.model.nodes import downlink_resource, uplink_resource, wired_node
from offramp.model.observation import Observations
from offramp.model.ordering import Entry
from offramp.model.rsu_peers import add_other_rsus, add_rsu
from offramp.model.tables import Table
from offramp.model.tasks import open_decision
from offramp.model.view import View, add_sv_peer, clear_view
from offramp.model.work import RvState, Work, rewind_network, rewind_vehicle


class RsuReading(NamedTuple):
    """An outlook's figures, under the model's names, with the RV's own round trip and wait for its radio."""

    row: int = NOBODY
    empty_s: float = 0.0
    jobs: int = 0
    incoming: int = 0
    incoming_cycles: float = 0.0
    uploads: int = 0
    downloads: int = 0
    round_trip_s: float = 0.0
    other_rvs: int = 0
    others_subtasks: int = 0
    radio_wait_s: float = 0.0
    held_shares: float = 0.0
    waiting_shares: float = 0.0
    incoming_spare: float = 0.0


class SvReading(NamedTuple):
    """An SV's status, with the fields that the model asks of a lease."""

    row: int
    refused: bool
    empty_s: float
    jobs: int
    holder: int
    slot: int
    spent_j: float
    at_s: float
    x_m: float
    y_m: float
    vx_mps: float
    vy_mps: float
    on_road: bool
    held_shares: float
    waiting_shares: float


@rule
def write_rsu(episode: Episode, work: Work, rsu: RsuReading) -> None:
    """Write an RSU's own figures into its computer and its links."""
    load = work.resources[wired_node(episode, rsu.row)]
    load.empty_s = rsu.empty_s
    load.jobs = rsu.jobs
    load.incoming = rsu.incoming
    load.incoming_cycles = rsu.incoming_cycles
    load.held_shares = rsu.held_shares
    load.waiting_shares = rsu.waiting_shares
    load.incoming_spare = rsu.incoming_spare
    load.is_silent = False
    work.resources[uplink_resource(episode, rsu.row)].jobs = rsu.uploads
    work.resources[downlink_resource(episode, rsu.row)].jobs = rsu.downloads


@kernel_of_fixed_types
def open_view(
    episode: Episode,
    work: Work,
    rv_state: RvState,
    view: View,
    subtask: int,
    now_s: float,
    rsu: RsuReading,
    rsus_by_x: Table[Entry],
    longest_range_m: float,
    svs: Table[SvReading],
    specs: Table[PolicySpec],
    plan: Plan,
    out: Observations,
    row: int,
    chosen: Actions,
) -> tuple[int, int, int]:
    """Open the decision, and offer it to the policy. Return its subtask, its number of places, and any chosen one.

    Without a `subtask`, it is on the one that is due. It has no places if its task is to fail as out of range.
    A plain policy's whole action is left in `chosen`.
    """
    rv = rv_state.vehicle
    here = motion_at(episode.constants, episode.vehicles[rv], episode.samples, now_s)
    clear_view(view, now_s, here)
    view.point.round_trip_s = rsu.round_trip_s
    view.point.radio_wait_s = rsu.radio_wait_s
    view.point.other_rvs = rsu.other_rvs
    view.point.others_subtasks = rsu.others_subtasks
    if rsu.row != NOBODY:
        write_rsu(episode, work, rsu)
        add_rsu(episode, work, view, here, rsu.row)
        if episode.constants.any_access:
            add_other_rsus(episode, work, view, here, rsu.row, rsus_by_x, longest_range_m)
    for at in range(len(svs)):
        sv = svs[at]
        load = work.resources[sv.row]
        load.empty_s = sv.empty_s
        load.jobs = sv.jobs
        load.held_shares = sv.held_shares
        load.waiting_shares = sv.waiting_shares
        there = coast(Motion(sv.x_m, sv.y_m, sv.vx_mps, sv.vy_mps, sv.on_road), now_s - sv.at_s)
        peer = add_sv_peer(episode.constants, view, rv, here, sv.row, episode.vehicles[sv.row], there, sv)  # type: ignore[arg-type]
        if sv.refused and peer.usable:
            peer.usable = False
            peer.taken = True
    if not open_decision(episode, work, rv_state, view, subtask, specs[rv].listed_order):
        return view.point.subtask, 0, CLOSED
    place = CLOSED
    if rsu.row != NOBODY:
        action = choose_or_observe(specs[rv], episode, work, rv_state, view, plan, out, row)
        write_action(chosen, 0, action)
        place = action.place
    return view.point.subtask, view.point.place_count, place


open_local_view = kernel(open_fallback)


@kernel
def rewind(episode: Episode, work: Work, rv_states: Table[RvState]) -> None:
    rewind_network(episode, work)
    for at in range(len(rv_states)):
        rewind_vehicle(episode, work, rv_states[at])
