"""A task's life on its RV: its release, the choice of the subtask that is due, and the results that come back.

Tasks go by the highest priority, and then the oldest. In serial and parallel execution an RV finishes one before it
starts the next, and in concurrent it works on all that are released. It decides on the first ready, undecided subtask
in rank order: in serial execution when nothing is in flight, and else whenever its radio is free.
"""

import math

from offramp.model.episode import NOBODY, Episode, Task
from offramp.model.inputs import locate_inputs
from offramp.model.jit import rule
from offramp.model.places import list_places
from offramp.model.queues import pop, push, remove
from offramp.model.ranking import rank_subtasks
from offramp.model.subtasks import compute_until, drop_route
from offramp.model.tables import Table
from offramp.model.view import View, measure_links, rate_links
from offramp.model.work import DONE, UNDECIDED, Progress, RvState, Work, is_ready


@rule
def decision_is_due(episode: Episode, work: Work, rv_state: RvState, now_s: float) -> bool:
    """Take in the results that are back and the tasks that are released, and return whether a decision is due.

    `wake_s` becomes the next time to call this.
    """
    constants = episode.constants
    compute_until(work, rv_state, now_s)
    while rv_state.results != NOBODY and work.progress[rv_state.results].finish_s <= now_s:
        row = rv_state.results
        rv_state.results = pop(work.progress, row)
        _take_result(episode, work, rv_state, row)
    release_s = release_tasks(episode, work, rv_state, now_s)
    _pick_task(episode, work, rv_state)

    rv_state.wake_s = work.resources[rv_state.vehicle].end_s
    if rv_state.results != NOBODY:
        rv_state.wake_s = min(rv_state.wake_s, work.progress[rv_state.results].finish_s)
    if rv_state.task == NOBODY or constants.concurrent:
        rv_state.wake_s = min(rv_state.wake_s, release_s)

    is_free = not rv_state.uploading and (constants.parallel or rv_state.in_flight == 0)
    return is_free and rv_state.task != NOBODY and work.tasks[rv_state.task].ready > 0


@rule
def _take_result(episode: Episode, work: Work, rv_state: RvState, row: int) -> None:
    progress = work.progress[row]
    if progress.lost:
        progress.lost = False
        progress.lost_results += 1
        withdraw_subtask(episode, work, rv_state, row)
        return
    drop_route(work, row)
    subtask = episode.subtasks[row]
    task = episode.tasks[progress.task]
    task_state = work.tasks[progress.task]
    progress.state = DONE
    task_state.done += 1
    rv_state.in_flight -= 1
    progress.left = rv_state.last_done
    rv_state.last_done = row
    for edge in range(subtask.first_edge, subtask.first_edge + subtask.edge_count):
        successor = task.first_subtask + episode.edges[edge].successor
        work.progress[successor].results_in += 1
        task_state.ready += is_ready(episode, work, successor)
    _queue_task(episode, work, rv_state, progress.task)
    if task_state.done == task.subtask_count:
        if episode.constants.concurrent and task_state.is_queued:  # Live, its row may be used again.
            rv_state.waiting = remove(work.tasks, rv_state.waiting, progress.task)
            task_state.is_queued = False
        rv_state.task = NOBODY
        rv_state.tasks_done += 1


@rule
def release_tasks(episode: Episode, work: Work, rv_state: RvState, now_s: float) -> float:
    """Release the RV's tasks up to now, and return the time of the next release."""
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
    work.tasks[at].age = rv_state.tasks_released
    rv_state.tasks_released += 1
    rv_state.undecided += task.subtask_count
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        work.tasks[at].ready += episode.subtasks[row].predecessor_count == 0
    _queue_task(episode, work, rv_state, at)


@rule
def _queue_task(episode: Episode, work: Work, rv_state: RvState, at: int) -> None:
    """Have a task wait for the RV's attention, if it has a ready subtask."""
    state = work.tasks[at]
    if state.ready and not state.is_queued:
        state.is_queued = True
        rv_state.waiting = push(work.tasks, rv_state.waiting, at, -episode.tasks[at].priority, state.age)


@rule
def _pick_task(episode: Episode, work: Work, rv_state: RvState) -> None:
    """Set the task that the RV's next decision is on."""
    if episode.constants.concurrent:
        while rv_state.waiting != NOBODY and work.tasks[rv_state.waiting].ready == 0:
            work.tasks[rv_state.waiting].is_queued = False
            rv_state.waiting = pop(work.tasks, rv_state.waiting)
        rv_state.task = rv_state.waiting
    elif rv_state.task == NOBODY and rv_state.waiting != NOBODY:
        rv_state.task = rv_state.waiting
        rv_state.waiting = pop(work.tasks, rv_state.waiting)


@rule
def open_decision(episode: Episode, work: Work, rv_state: RvState, view: View, listed_order: bool) -> None:
    """Pick the subtask that is due, and list the places that the view leaves open to it."""
    point = view.point
    point.rv = rv_state.vehicle
    point.task = rv_state.task
    first = episode.tasks[point.task].first_subtask
    end = first + episode.tasks[point.task].subtask_count
    measure_links(episode, view)
    if not work.tasks[point.task].ranked:
        work.tasks[point.task].ranked = True
        if listed_order or episode.constants.listed_order:
            for at in range(first, end):
                work.order[at].index = at - first
        else:
            rank_subtasks(episode, work, view)
    for at in range(first, end):
        point.subtask = first + work.order[at].index
        if is_ready(episode, work, point.subtask):
            break
    rate_links(episode, view, faded=True)
    locate_inputs(episode, work, view, all_near=False)
    list_places(episode, work, view)


@rule
def withdraw_subtask(episode: Episode, work: Work, rv_state: RvState, row: int) -> None:
    """Have a subtask in flight decided again. None of its legs may be at a resource of `work`."""
    drop_route(work, row)
    rv_state.in_flight -= 1
    _undecide(episode, work, rv_state, row)


@rule
def lose_output(episode: Episode, work: Work, rv_state: RvState, row: int) -> None:
    """Have a subtask done again, and those that need it wait. Live, a server may die with its output."""
    task = work.progress[row].task
    subtask = episode.subtasks[row]
    for edge in range(subtask.first_edge, subtask.first_edge + subtask.edge_count):
        successor = episode.tasks[task].first_subtask + episode.edges[edge].successor
        work.tasks[task].ready -= is_ready(episode, work, successor)
        work.progress[successor].results_in -= 1
    work.tasks[task].done -= 1
    _undecide(episode, work, rv_state, row)


@rule
def _undecide(episode: Episode, work: Work, rv_state: RvState, row: int) -> None:
    progress = work.progress[row]
    progress.state = UNDECIDED
    rv_state.undecided += 1
    work.tasks[progress.task].ready += is_ready(episode, work, row)
    _queue_task(episode, work, rv_state, progress.task)


@rule
def task_figures(progress: Table[Progress], task: Task) -> tuple[bool, float, float]:
    """Return whether the task has finished, and then its delay and its energy."""
    finished = True
    finish_s = -math.inf
    energy_j = 0.0
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        finished = finished and progress[row].state == DONE
        finish_s = max(finish_s, progress[row].finish_s)
        energy_j += progress[row].energy_j
    return finished, finish_s - task.release_s, energy_j
