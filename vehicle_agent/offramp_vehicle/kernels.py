"""The model's rules, compiled for a live RV. From ordinary Python, a table's fields take microseconds each."""

from typing import NamedTuple

from offramp.model.action import CLOSED, Action, Actions, write_action
from offramp.model.deciding import PolicySpec, choose_or_observe
from offramp.model.episode import NOBODY, Episode
from offramp.model.heft.plan import Plan
from offramp.model.inputs import locate_inputs
from offramp.model.jit import kernel, kernel_of_fixed_types
from offramp.model.kinds import LOCAL
from offramp.model.mobility import Motion, coast, motion_at
from offramp.model.nodes import downlink_resource, uplink_resource, wired_node
from offramp.model.observation import Observations
from offramp.model.ordering import Entry
from offramp.model.places import name_place
from offramp.model.rsu_peers import add_other_rsus, add_rsu
from offramp.model.subtasks import charge_computing, compute_locally, end_upload, expect_result, start_subtask
from offramp.model.tables import Table
from offramp.model.tasks import (
    decision_is_due,
    lose_output,
    open_decision,
    release_task,
    release_tasks,
    withdraw_subtask,
)
from offramp.model.view import LOCAL_PLACE, View, add_sv_peer, clear_view, measure_links, rate_links
from offramp.model.work import RvState, Work, is_ready, rewind_network, rewind_task, rewind_vehicle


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


@kernel
def look_at_tasks(
    episode: Episode, work: Work, rv_state: RvState, now_s: float
) -> tuple[bool, float, bool, float, int]:
    """Look at an RV's tasks, and return whether a decision is due.

    Also return when to look again, whether one may be due then, when a task will fail, and how many have ended.
    """
    is_due = decision_is_due(episode, work, rv_state, now_s)
    vehicle = episode.vehicles[rv_state.vehicle]
    may_be_due = rv_state.undecided > 0
    if not may_be_due and rv_state.next_task < vehicle.task_count:
        may_be_due = episode.tasks[vehicle.first_task + rv_state.next_task].release_s == rv_state.wake_s
    if rv_state.uploading and episode.constants.parallel:
        may_be_due = False
    return is_due, rv_state.wake_s, may_be_due, rv_state.fail_s, rv_state.tasks_done


@kernel_of_fixed_types
def open_view(
    episode: Episode,
    work: Work,
    rv_state: RvState,
    view: View,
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

    A plain policy's whole action is left in `chosen`. It has no places if its task is to fail as out of range.
    """
    rv = rv_state.vehicle
    here = motion_at(episode.constants, episode.vehicles[rv], episode.samples, now_s)
    clear_view(view, now_s, here)
    view.point.round_trip_s = rsu.round_trip_s
    view.point.radio_wait_s = rsu.radio_wait_s
    view.point.other_rvs = rsu.other_rvs
    view.point.others_subtasks = rsu.others_subtasks
    if rsu.row != NOBODY:
        load = work.resources[wired_node(episode, rsu.row)]
        load.empty_s = rsu.empty_s
        load.jobs = rsu.jobs
        load.incoming = rsu.incoming
        load.incoming_cycles = rsu.incoming_cycles
        load.is_silent = False
        work.resources[uplink_resource(episode, rsu.row)].jobs = rsu.uploads
        work.resources[downlink_resource(episode, rsu.row)].jobs = rsu.downloads
        add_rsu(episode, work, view, here, rsu.row)
        if episode.constants.any_access:
            add_other_rsus(episode, work, view, here, rsu.row, rsus_by_x, longest_range_m)
    for at in range(len(svs)):
        sv = svs[at]
        work.resources[sv.row].empty_s = sv.empty_s
        work.resources[sv.row].jobs = sv.jobs
        there = coast(Motion(sv.x_m, sv.y_m, sv.vx_mps, sv.vy_mps, sv.on_road), now_s - sv.at_s)
        peer = add_sv_peer(episode.constants, view, rv, here, sv.row, episode.vehicles[sv.row], there, sv)  # type: ignore[arg-type]
        if sv.refused and peer.usable:
            peer.usable = False
            peer.taken = True
    if not open_decision(episode, work, rv_state, view, specs[rv].listed_order):
        return view.point.subtask, 0, CLOSED
    place = CLOSED
    if rsu.row != NOBODY:
        action = choose_or_observe(specs[rv], episode, work, rv_state, view, plan, out, row)
        write_action(chosen, 0, action)
        place = action.place
    return view.point.subtask, view.point.place_count, place


@kernel
def open_local_view(episode: Episode, work: Work, view: View, row: int, rsu: int, now_s: float) -> None:
    """Fill a view in which that subtask has the local place alone, and that RSU is the nearest."""
    rv = work.progress[row].rv
    here = motion_at(episode.constants, episode.vehicles[rv], episode.samples, now_s)
    clear_view(view, now_s, here)
    add_rsu(episode, work, view, here, rsu)
    view.point.rv = rv
    view.point.task = work.progress[row].task
    view.point.subtask = row
    locate_inputs(episode, work, view, all_near=False)
    measure_links(episode, view)
    rate_links(episode, view, faded=True)
    name_place(episode, work, view, LOCAL_PLACE, LOCAL, NOBODY, NOBODY)


@kernel_of_fixed_types
def start(episode: Episode, work: Work, rv_state: RvState, view: View, action: Action, now_s: float) -> int:
    """Carry out an action, and return the number of its legs. That is 0 if the subtask is no longer ready."""
    row = view.point.subtask
    if not is_ready(episode, work, row):
        return 0
    locate_inputs(episode, work, view, all_near=False)  # One may have been lost and made again since.
    leg_count = start_subtask(episode, work, rv_state, view, action, now_s)
    if leg_count == 1:
        compute_locally(episode, work, rv_state, row, now_s)
    return leg_count


class Returned(NamedTuple):
    """A result of the subtask in that row, which the node `server` computed at `cpu_hz`."""

    row: int
    server: int
    cpu_hz: float
    joined_s: float
    compute_start_s: float
    compute_end_s: float
    download_s: float
    is_lost: bool
    finish_s: float


@kernel_of_fixed_types
def take_result(episode: Episode, work: Work, rv_state: RvState, result: Returned) -> None:
    progress = work.progress[result.row]
    progress.joined_s = result.joined_s
    progress.compute_start_s = result.compute_start_s
    progress.compute_end_s = result.compute_end_s
    progress.download_s = result.download_s
    progress.lost = result.is_lost
    charge_computing(episode, work, result.row, result.server, result.cpu_hz, 1.0)
    expect_result(work, rv_state, result.row, result.finish_s)


@kernel
def submit(episode: Episode, work: Work, rv_state: RvState, task: int, now_s: float) -> None:
    """Release a user's task, after those of the RV's own that are older."""
    release_tasks(episode, work, rv_state, now_s)
    rewind_task(episode, work, task)
    release_task(episode, work, rv_state, task)


@kernel
def rewind(episode: Episode, work: Work, rv_states: Table[RvState]) -> None:
    rewind_network(episode, work)
    for at in range(len(rv_states)):
        rewind_vehicle(episode, work, rv_states[at])


free_radio = kernel(end_upload)
take_inputs = kernel(compute_locally)
withdraw = kernel(withdraw_subtask)
redo = kernel(lose_output)
