"""A task's life on its RV.

Tasks go by the highest priority, and then the oldest. In serial and parallel execution an RV finishes one before it
starts the next, and in concurrent it works on all that are released. It decides on the first ready, undecided subtask
in rank order: in serial execution when nothing is in flight, and else whenever its radio is free.
"""

import math

import numpy as np
from numpy.typing import NDArray

from offramp.model.cost import compute_energy_j
from offramp.model.data import near_and_far_bytes
from offramp.model.episode import NOBODY, Episode, Task
from offramp.model.jit import rule
from offramp.model.jobs import with_job, without_job
from offramp.model.kinds import KINDS, LOCAL
from offramp.model.places import list_places, locate_inputs
from offramp.model.radio import upload_energy_j
from offramp.model.ranking import rank_subtasks
from offramp.model.resource import await_job, end_computing, join_computer, stop_awaiting
from offramp.model.tables import Table
from offramp.model.view import LAST_CHOICES, View, measure_links, rate_links
from offramp.model.work import DONE, IN_FLIGHT, UNDECIDED, Progress, RvState, Work, is_ready

_CHOICE_CODES = tuple(kind.choice_code for kind in KINDS)


@rule
def decision_is_due(episode: Episode, work: Work, rv_state: RvState, now_s: float) -> bool:
    """Take in the results that are back and the tasks that are released. `wake_s` becomes the next time to do so."""
    constants = episode.constants
    _compute_until(work, rv_state, now_s)
    while rv_state.results != NOBODY and work.progress[rv_state.results].finish_s <= now_s:
        row = rv_state.results
        rv_state.results = without_job(work.progress, row, row)
        _take_result(episode, work, rv_state, row)
    release_s = release_tasks(episode, work, rv_state, now_s)
    _pick_task(episode, work, rv_state)
    rv_state.wake_s = work.computers[rv_state.vehicle].end_s
    if rv_state.results != NOBODY:
        rv_state.wake_s = min(rv_state.wake_s, work.progress[rv_state.results].finish_s)
    if rv_state.task == NOBODY or constants.concurrent:
        rv_state.wake_s = min(rv_state.wake_s, release_s)
    is_free = not rv_state.uploading and (constants.parallel or rv_state.in_flight == 0)
    return is_free and rv_state.task != NOBODY and work.tasks[rv_state.task].ready > 0


@rule
def _compute_until(work: Work, rv_state: RvState, now_s: float) -> None:
    """Drive the RV's own computer up to now."""
    own = work.computers[rv_state.vehicle]
    while own.jobs and own.end_s <= now_s:
        row = end_computing(own, work.progress)
        expect_result(work, rv_state, row, own.at_s)


@rule
def _take_result(episode: Episode, work: Work, rv_state: RvState, row: int) -> None:
    progress, subtask = work.progress[row], episode.subtasks[row]
    if progress.lost:
        progress.lost, progress.lost_results = False, progress.lost_results + 1
        withdraw_subtask(episode, work, rv_state, row)
        return
    task, task_state = episode.tasks[progress.task], work.tasks[progress.task]
    progress.state, task_state.done, rv_state.in_flight = DONE, task_state.done + 1, rv_state.in_flight - 1
    progress.left, rv_state.last_done = rv_state.last_done, row
    for edge in range(subtask.first_edge, subtask.first_edge + subtask.edge_count):
        successor = task.first_subtask + episode.edges[edge].successor
        work.progress[successor].results_in += 1
        task_state.ready += is_ready(episode, work, successor)
    _queue_task(episode, work, rv_state, progress.task)
    if task_state.done == task.subtask_count:
        if episode.constants.concurrent and task_state.is_queued:  # Live, its row may be used again.
            rv_state.waiting, task_state.is_queued = without_job(work.tasks, rv_state.waiting, progress.task), False
        rv_state.task, rv_state.tasks_done = NOBODY, rv_state.tasks_done + 1


@rule
def release_tasks(episode: Episode, work: Work, rv_state: RvState, now_s: float) -> float:
    """Return the time of the next release."""
    vehicle = episode.vehicles[rv_state.vehicle]
    for at in range(vehicle.first_task + rv_state.next_task, vehicle.first_task + vehicle.task_count):
        if episode.tasks[at].release_s > now_s:
            return episode.tasks[at].release_s
        rv_state.next_task += 1
        if not work.tasks[at].done:  # Live, after a restart, it may be on record already or given up.
            release_task(episode, work, rv_state, at)
    return math.inf


@rule
def release_task(episode: Episode, work: Work, rv_state: RvState, at: int) -> None:
    task = episode.tasks[at]
    work.tasks[at].age, rv_state.tasks_released = rv_state.tasks_released, rv_state.tasks_released + 1
    rv_state.undecided += task.subtask_count
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        work.tasks[at].ready += episode.subtasks[row].predecessor_count == 0
    _queue_task(episode, work, rv_state, at)


@rule
def _queue_task(episode: Episode, work: Work, rv_state: RvState, at: int) -> None:
    state = work.tasks[at]
    if state.ready and not state.is_queued:
        state.is_queued = True
        rv_state.waiting = with_job(work.tasks, rv_state.waiting, at, -episode.tasks[at].priority, state.age)


@rule
def _pick_task(episode: Episode, work: Work, rv_state: RvState) -> None:
    if episode.constants.concurrent:
        while rv_state.waiting != NOBODY and work.tasks[rv_state.waiting].ready == 0:
            first = rv_state.waiting
            rv_state.waiting, work.tasks[first].is_queued = without_job(work.tasks, first, first), False
        rv_state.task = rv_state.waiting
    elif rv_state.task == NOBODY and rv_state.waiting != NOBODY:
        rv_state.task, rv_state.waiting = rv_state.waiting, without_job(work.tasks, rv_state.waiting, rv_state.waiting)


@rule
def open_decision(episode: Episode, work: Work, rv_state: RvState, view: View, listed_order: bool) -> None:
    """Pick the subtask that is due, and list the places that the view leaves open to it."""
    constants, rv, point = episode.constants, episode.vehicles[rv_state.vehicle], view.point
    point.rv, point.task = rv_state.vehicle, rv_state.task
    first = episode.tasks[point.task].first_subtask
    end = first + episode.tasks[point.task].subtask_count
    measure_links(constants, view, rv)
    if not work.tasks[point.task].ranked and (listed_order or constants.listed_order):
        for at in range(first, end):
            work.order[at].index = at - first
    elif not work.tasks[point.task].ranked:
        rank_subtasks(episode, work, view)
    work.tasks[point.task].ranked = True
    for at in range(first, end):
        point.subtask = first + work.order[at].index
        if is_ready(episode, work, point.subtask):
            break
    rate_links(constants, view, rv, episode.subtasks[point.subtask], faded=True)
    locate_inputs(episode, work, view, all_near=False)
    list_places(episode, work, view)


@rule
def start_subtask(
    episode: Episode, work: Work, rv_state: RvState, row: int, kind: int, server: int, via: int, now_s: float
) -> None:
    """A local subtask joins the RV's own queue at once, unless it has inputs to fetch. Any other takes the radio."""
    progress = work.progress[row]
    task = episode.tasks[progress.task]
    progress.state, progress.kind, progress.server, progress.via = IN_FLIGHT, kind, server, via
    progress.cycles, progress.priority = episode.subtasks[row].cycles, task.priority
    progress.due_s, progress.decided_s = task.release_s + task.deadline_s, now_s
    progress.first_decided_s = progress.first_decided_s if progress.lost_results else now_s
    progress.upload_s = progress.fetch_s = progress.download_s = 0.0
    progress.joined_s = progress.compute_start_s = progress.compute_end_s = progress.finish_s = math.inf
    work.tasks[progress.task].ready -= 1
    rv_state.undecided, rv_state.in_flight = rv_state.undecided - 1, rv_state.in_flight + 1
    rv_state.decisions += 1
    progress.number = rv_state.decisions
    if kind != LOCAL:
        rv_state.uploading = True
        return
    await_job(work.computers[progress.rv], progress.cycles)
    if near_and_far_bytes(episode, work, row)[1] == 0.0:
        compute_locally(episode, work, rv_state, row, now_s)


@rule
def compute_locally(episode: Episode, work: Work, rv_state: RvState, row: int, now_s: float) -> None:
    """When all its inputs are on the RV."""
    own, progress = work.computers[rv_state.vehicle], work.progress[row]
    _compute_until(work, rv_state, now_s)
    stop_awaiting(own, progress.cycles)
    join_computer(own, work.progress, row, now_s)
    progress.energy_j += compute_energy_j(episode.constants, own.cpu_hz, progress.cycles)


@rule
def end_upload(episode: Episode, work: Work, rv_state: RvState, row: int, upload_s: float) -> None:
    work.progress[row].upload_s, rv_state.uploading = upload_s, False
    work.progress[row].energy_j += upload_energy_j(episode.vehicles[rv_state.vehicle].tx_power_w, upload_s)


@rule
def expect_result(work: Work, rv_state: RvState, row: int, finish_s: float) -> None:
    work.progress[row].finish_s = finish_s
    rv_state.results = with_job(work.progress, rv_state.results, row, finish_s, row)


@rule
def withdraw_subtask(episode: Episode, work: Work, rv_state: RvState, row: int) -> None:
    """One that was in flight, and is in no queue, is to be decided again."""
    if work.progress[row].kind == LOCAL:
        stop_awaiting(work.computers[rv_state.vehicle], work.progress[row].cycles)
    rv_state.in_flight -= 1
    _undecide(episode, work, rv_state, row)


@rule
def lose_output(episode: Episode, work: Work, rv_state: RvState, row: int) -> None:
    """Live, a server may die with it. The subtask is to be done again, and those that need it wait."""
    task, subtask = work.progress[row].task, episode.subtasks[row]
    for edge in range(subtask.first_edge, subtask.first_edge + subtask.edge_count):
        successor = episode.tasks[task].first_subtask + episode.edges[edge].successor
        work.tasks[task].ready -= is_ready(episode, work, successor)
        work.progress[successor].results_in -= 1
    work.tasks[task].done -= 1
    _undecide(episode, work, rv_state, row)


@rule
def _undecide(episode: Episode, work: Work, rv_state: RvState, row: int) -> None:
    progress = work.progress[row]
    progress.state, rv_state.undecided = UNDECIDED, rv_state.undecided + 1
    work.tasks[progress.task].ready += is_ready(episode, work, row)
    _queue_task(episode, work, rv_state, progress.task)


@rule
def task_figures(progress: Table[Progress], task: Task) -> tuple[bool, float, float]:
    """Whether the task has finished, and then its delay and its energy."""
    finished, finish_s, energy_j = True, -math.inf, 0.0
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        finished = finished and progress[row].state == DONE
        finish_s, energy_j = max(finish_s, progress[row].finish_s), energy_j + progress[row].energy_j
    return finished, finish_s - task.release_s, energy_j


@rule
def remember_choice(last_choices: NDArray[np.int8], kind: int) -> None:
    """A row of eq. 29, newest first."""
    for at in range(LAST_CHOICES - 1, 0, -1):
        last_choices[at] = last_choices[at - 1]
    last_choices[0] = _CHOICE_CODES[kind]
