"""The model's rules, compiled for a live RV. From ordinary Python, a table's fields take microseconds each."""

from typing import NamedTuple

from offramp.model.action import Action
from offramp.model.episode import NOBODY, Episode
from offramp.model.inputs import locate_inputs
from offramp.model.jit import kernel, kernel_of_fixed_types
from offramp.model.subtasks import (
    charge_computing,
    compute_locally,
    compute_until,
    drop_rest,
    end_upload,
    expect_result,
    start_subtask,
)
from offramp.model.tasks import (
    decision_is_due,
    lose_output,
    release_task,
    release_tasks,
    withdraw_subtask,
)
from offramp.model.view import View
from offramp.model.work import RvState, Work, is_ready, rewind_task


@kernel_of_fixed_types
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
def withdraw(episode: Episode, work: Work, rv_state: RvState, row: int, now_s: float) -> None:
    """Have a subtask that was sent off decided again, as a whole. The rest of a split is paid for as far as it got."""
    if work.progress[row].rest != NOBODY:
        compute_until(work, rv_state, now_s)
        drop_rest(episode, work, row, now_s)
    withdraw_subtask(episode, work, rv_state, row)


@kernel
def submit(episode: Episode, work: Work, rv_state: RvState, task: int, now_s: float) -> None:
    """Release a user's task, after those of the RV's own that are older."""
    release_tasks(episode, work, rv_state, now_s)
    rewind_task(episode, work, task)
    release_task(episode, work, rv_state, task)


free_radio = kernel_of_fixed_types(end_upload)
take_inputs = kernel_of_fixed_types(compute_locally)
redo = kernel(lose_output)
