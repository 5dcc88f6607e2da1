"""The model's rules, compiled for a live RV. From ordinary Python, a table's fields take microseconds each."""

import functools
from typing import Any, NamedTuple, cast

from offramp.model.data import flow_into, near_and_far_bytes
from offramp.model.deciding import PolicySpec, offer
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import Function, compile_kernel, kernel
from offramp.model.kinds import MEC, SV
from offramp.model.mobility import Motion, coast, motion_at
from offramp.model.observation import CLOSED, Observations
from offramp.model.tables import Table
from offramp.model.tasks import (
    compute_locally,
    decision_is_due,
    end_upload,
    expect_result,
    lose_output,
    open_decision,
    release_task,
    release_tasks,
    start_subtask,
    withdraw_subtask,
)
from offramp.model.view import View, add_rsu_peer, add_sv_peer, clear_view
from offramp.model.work import RvState, Work, is_ready, node_of, rewind_task, rewind_vehicle, rewind_wired


class RsuReading(NamedTuple):
    """An outlook's figures, under the model's names."""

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


class Inputs(NamedTuple):
    """A subtask's. Each of those that are `far` is its source's row, its bytes, and the wired server that holds it."""

    near_bytes: float
    far_bytes: float
    far: list[tuple[int, float, int]]

    def uploaded_bytes(self, kind: int) -> float:
        return self.near_bytes + self.far_bytes * (kind == SV)


def kernel_of_fixed_types(function: Function) -> Function:
    """Every call must have the types of the first. Numba's look at them would be half of a call with many tables."""
    entry: Any = None

    def call(*arguments: object) -> Any:
        nonlocal entry
        if not entry:
            result = (compiled := compile_kernel(function))(*arguments)
            entry = function if compiled is function else compiled.get_overload(compiled.signatures[0])
            return result
        return entry(*arguments)

    return cast(Function, functools.wraps(function)(call))


@kernel
def look_at_tasks(episode: Episode, work: Work, rv_state: RvState, now_s: float) -> tuple[bool, float, int, bool]:
    """Whether a decision is due, when to look again, how many tasks are done, and whether one may be due then."""
    is_due, vehicle = decision_is_due(episode, work, rv_state, now_s), episode.vehicles[rv_state.vehicle]
    may_be_due = rv_state.undecided > 0 or (
        rv_state.next_task < vehicle.task_count
        and episode.tasks[vehicle.first_task + rv_state.next_task].release_s == rv_state.wake_s
    )
    may_be_due = may_be_due and not (rv_state.uploading and episode.constants.parallel)
    return is_due, rv_state.wake_s, rv_state.tasks_done, may_be_due


@kernel
def start(
    episode: Episode, work: Work, rv_state: RvState, row: int, kind: int, server: int, via: int, now_s: float
) -> tuple[bool, float, float]:
    """Whether it is still ready, and then its near and far bytes."""
    if not is_ready(episode, work, row):
        return False, 0.0, 0.0
    start_subtask(episode, work, rv_state, row, kind, server, via, now_s)
    near_bytes, far_bytes = near_and_far_bytes(episode, work, row)
    return True, near_bytes, far_bytes


@kernel
def take_result(
    work: Work, rv_state: RvState, row: int, times_s: tuple[float, float, float, float], lost: bool, finish_s: float
) -> None:
    progress = work.progress[row]
    progress.joined_s, progress.compute_start_s, progress.compute_end_s, progress.download_s = times_s
    progress.lost = lost
    expect_result(work, rv_state, row, finish_s)


@kernel
def submit(episode: Episode, work: Work, rv_state: RvState, task: int, now_s: float) -> None:
    """After those of the RV's own that are older."""
    release_tasks(episode, work, rv_state, now_s)
    rewind_task(episode, work, task)
    release_task(episode, work, rv_state, task)


@kernel
def rewind(episode: Episode, work: Work, rv_states: Table[RvState]) -> None:
    rewind_wired(episode, work)
    for at in range(len(rv_states)):
        rewind_vehicle(episode, work, rv_states[at])


free_radio, take_inputs, flow = kernel(end_upload), kernel(compute_locally), kernel(flow_into)
withdraw, redo = kernel(withdraw_subtask), kernel(lose_output)


@kernel_of_fixed_types
def open_view(
    episode: Episode,
    work: Work,
    rv_state: RvState,
    view: View,
    now_s: float,
    rsu: RsuReading,
    svs: Table[SvReading],
    policy_specs: Table[PolicySpec],
    out: Observations,
    row: int,
) -> tuple[int, int, int]:
    """Open the decision, and offer it to the policy. Return its subtask, its number of places, and any choice."""
    rv = rv_state.vehicle
    here = motion_at(episode.constants, episode.vehicles[rv], episode.samples, now_s)
    clear_view(view, now_s, here)
    point = view.point
    point.round_trip_s, point.other_rvs, point.others_subtasks = rsu.round_trip_s, rsu.other_rvs, rsu.others_subtasks
    if rsu.row != NOBODY:
        load = work.computers[node_of(episode, MEC, rsu.row)]
        load.empty_s, load.jobs, load.is_silent = rsu.empty_s, rsu.jobs, False
        load.incoming, load.incoming_cycles = rsu.incoming, rsu.incoming_cycles
        add_rsu_peer(view, here, rsu.row, episode.rsus[rsu.row], rsu.uploads, rsu.downloads)
    for at in range(len(svs)):
        sv, load = svs[at], work.computers[svs[at].row]
        load.empty_s, load.jobs = sv.empty_s, sv.jobs
        there = coast(Motion(sv.x_m, sv.y_m, sv.vx_mps, sv.vy_mps, sv.on_road), now_s - sv.at_s)
        seen = add_sv_peer(episode.constants, view, rv, here, sv.row, episode.vehicles[sv.row], there, load, sv)  # type: ignore[arg-type]
        if sv.refused and seen.usable:
            seen.usable, seen.taken = False, True
    open_decision(episode, work, rv_state, view, policy_specs[rv].listed_order)
    choice = CLOSED if rsu.row == NOBODY else offer(policy_specs[rv], episode, work, rv_state, view, out, row)
    return view.point.subtask, view.point.place_count, choice
