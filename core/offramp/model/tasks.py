"""A task's life on its RV: its release, the choice of the subtask that is due, and the results that come back.

Tasks go by the highest priority, and then the oldest. In serial and parallel execution an RV finishes one before it
starts the next, and in concurrent it works on all that are released. It decides on the first ready, undecided subtask
in rank order: in serial execution when nothing is in flight, in immediate at once, and else whenever its radio is free.
"""

import math

from offramp.model.action import DEFAULT
from offramp.model.episode import NOBODY, Constants, Episode
from offramp.model.failures import MOST_LOST_RESULTS, OUT_OF_RANGE, RESULT_LOST, condemn, reprieve, watch_deadline
from offramp.model.inputs import locate_inputs
from offramp.model.jit import rule, rule_on_demand
from offramp.model.kinds import CLOUD, MEC
from offramp.model.places import list_places
from offramp.model.queues import pop, push, remove
from offramp.model.randomness import random_choice
from offramp.model.ranking import rank_subtasks
from offramp.model.route_store import STARTED
from offramp.model.subtasks import compute_until, drop_rest, drop_route, expect_result, stop_computing
from offramp.model.view import View, is_covered, measure_links, rate_links
from offramp.model.work import BACK, DONE, IN_FLIGHT, LOST, SKIPPED, UNDECIDED, WITHDRAWN, RvState, Work, is_ready

_ON_THE_GRID_S = 1e-9


@rule
def decision_is_due(episode: Episode, work: Work, rv_state: RvState, now_s: float) -> bool:
    """Take in the results that are back and the tasks that are released, and return whether a decision is due.

    `wake_s` becomes the next time to call this. None is due while `fail_s` has come: that task must fail first.
    """
    constants = episode.constants
    until_s = now_s
    if rv_state.failing != NOBODY:  # Live, a look comes late, and what ends after a deadline must not save its task.
        until_s = min(now_s, work.failing[rv_state.failing].failed_s)
    compute_until(work, rv_state, until_s)
    while rv_state.results != NOBODY and work.progress[rv_state.results].finish_s <= until_s:
        row = rv_state.results
        rv_state.results = pop(work.progress, row)
        _take_result(episode, work, rv_state, row)
    release_s = release_tasks(episode, work, rv_state, now_s)
    if rv_state.fail_s <= now_s:
        rv_state.wake_s = now_s
        return False

    _find_first_waiting(episode, work, rv_state)
    is_free = not rv_state.uploading and (constants.parallel or rv_state.in_flight == 0)
    has_ready = rv_state.waiting != NOBODY if rv_state.task == NOBODY else work.tasks[rv_state.task].ready > 0
    is_due = is_free and has_ready
    rv_state.wake_s = min(work.resources[rv_state.vehicle].end_s, rv_state.fail_s)
    if constants.decide_every_s:
        is_due = _waits_no_longer(constants, rv_state, is_due, now_s)
    if is_due and rv_state.task == NOBODY:
        _take_up_task(work, rv_state)

    if rv_state.results != NOBODY:
        rv_state.wake_s = min(rv_state.wake_s, work.progress[rv_state.results].finish_s)
    if rv_state.task == NOBODY or constants.concurrent:
        rv_state.wake_s = min(rv_state.wake_s, release_s)
    return is_due


@rule
def _waits_no_longer(constants: Constants, rv_state: RvState, is_due: bool, now_s: float) -> bool:
    """Return whether a due decision's multiple of `decide_every_s` has come. If not, the RV wakes then."""
    if not is_due:
        rv_state.grid_s = math.inf
        return False
    if rv_state.grid_s == math.inf:
        multiple = math.ceil((now_s - _ON_THE_GRID_S) / constants.decide_every_s)
        rv_state.grid_s = multiple * constants.decide_every_s
    if now_s < rv_state.grid_s:
        rv_state.wake_s = min(rv_state.wake_s, rv_state.grid_s)
    return now_s >= rv_state.grid_s


@rule
def _take_result(episode: Episode, work: Work, rv_state: RvState, row: int) -> None:
    """Take in a subtask's result, which makes it done and its successors ready. If it was lost, it is decided again."""
    progress = work.progress[row]
    is_lost = progress.lost or progress.away == LOST
    if progress.lost:
        _count_loss(episode, work, rv_state, row)
    if episode.constants.allows_fraction and progress.fraction != DEFAULT:
        progress.away = LOST if is_lost else BACK
        if progress.rest != NOBODY or progress.rest_end_s > progress.finish_s:
            _await_rest(work, rv_state, row)
            return
    if is_lost:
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
        _end_task(work, rv_state, progress.task)


@rule
def _count_loss(episode: Episode, work: Work, rv_state: RvState, row: int) -> None:
    """Count a subtask's lost result, and condemn its task if it is not to be decided again."""
    progress = work.progress[row]
    progress.lost = False
    progress.lost_results += 1
    progress.lost_at_rsus += progress.kind == MEC
    progress.lost_at_cloud += progress.kind == CLOUD
    if episode.constants.fails_on_lost or progress.lost_results >= MOST_LOST_RESULTS:
        condemn(work, rv_state, progress.task, RESULT_LOST, progress.finish_s)


@rule
def _await_rest(work: Work, rv_state: RvState, row: int) -> None:
    """Have a split whose other part is over come back when its rest ends. After a late look, it has ended already."""
    progress = work.progress[row]
    progress.finish_s = math.inf
    if progress.rest == NOBODY:
        expect_result(work, rv_state, row, progress.rest_end_s)


@rule
def _end_task(work: Work, rv_state: RvState, at: int) -> None:
    """Take a task that has finished or failed out of its RV's queues. Live, its row may be used again."""
    state = work.tasks[at]
    reprieve(work, rv_state, at)
    if state.is_queued:
        rv_state.waiting = remove(work.tasks, rv_state.waiting, at)
        state.is_queued = False
    if rv_state.task == at:
        rv_state.task = NOBODY
    rv_state.tasks_done += 1


@rule
def fail_task(episode: Episode, work: Work, rv_state: RvState) -> None:
    """End the first task of the queue `failing`, after a look that found its time come.

    The engine has taken its legs off all resources but the RV's own computer, and has ended its upload.
    """
    at = rv_state.failing
    task = episode.tasks[at]
    failed_s = work.failing[at].failed_s
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        progress = work.progress[row]
        if progress.state == DONE:
            continue
        progress.lost = (progress.state == UNDECIDED and progress.lost_results > 0) or progress.away == LOST
        if progress.state == IN_FLIGHT:
            _abandon_subtask(episode, work, rv_state, row, failed_s)
            progress.state = WITHDRAWN
        else:
            rv_state.undecided -= 1
            progress.state = WITHDRAWN if progress.lost_results or progress.withdrawals else SKIPPED
        progress.failure = work.tasks[at].failure
        progress.finish_s = failed_s
        progress.left = rv_state.last_done
        rv_state.last_done = row
    work.tasks[at].ready = 0
    work.tasks[at].done = task.subtask_count
    _end_task(work, rv_state, at)


@rule
def _abandon_subtask(episode: Episode, work: Work, rv_state: RvState, row: int, now_s: float) -> None:
    """Take a failed task's subtask in flight off the RV's computer, and out of its results and routes."""
    progress = work.progress[row]
    if progress.finish_s < math.inf:  # Live, a result is heard of a little before it is back.
        rv_state.results = remove(work.progress, rv_state.results, row)
    stored = progress.next_leg
    while stored != NOBODY:
        if work.routes.legs[stored].resource == progress.rv and work.routes.jobs[stored].state == STARTED:
            stop_computing(episode, work, stored, now_s)
        stored = work.routes.jobs[stored].following
    drop_rest(episode, work, row, now_s)
    drop_route(work, row)
    rv_state.in_flight -= 1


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
    """Make a task's first subtasks ready, and have it wait for its RV's attention."""
    task = episode.tasks[at]
    work.tasks[at].age = rv_state.tasks_released
    rv_state.tasks_released += 1
    rv_state.undecided += task.subtask_count
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        work.tasks[at].ready += episode.subtasks[row].predecessor_count == 0
    if task.drops:
        watch_deadline(episode, work, rv_state, at)
    _queue_task(episode, work, rv_state, at)


@rule
def _queue_task(episode: Episode, work: Work, rv_state: RvState, at: int) -> None:
    """Have a task wait for the RV's attention, if it has a ready subtask."""
    state = work.tasks[at]
    is_taken_up = at == rv_state.task and not episode.constants.concurrent
    if state.ready and not state.is_queued and not is_taken_up:
        state.is_queued = True
        rv_state.waiting = push(work.tasks, rv_state.waiting, at, -episode.tasks[at].priority, state.age)


@rule
def _find_first_waiting(episode: Episode, work: Work, rv_state: RvState) -> None:
    """Set the task that the next decision is on, if the RV works on all its tasks at once."""
    if episode.constants.concurrent:
        while rv_state.waiting != NOBODY and work.tasks[rv_state.waiting].ready == 0:
            work.tasks[rv_state.waiting].is_queued = False
            rv_state.waiting = pop(work.tasks, rv_state.waiting)
        rv_state.task = rv_state.waiting


@rule
def _take_up_task(work: Work, rv_state: RvState) -> None:
    """Have the RV work on its first waiting task, until that ends."""
    rv_state.task = rv_state.waiting
    rv_state.waiting = pop(work.tasks, rv_state.waiting)
    work.tasks[rv_state.task].is_queued = False


@rule_on_demand(False)
def open_decision(
    episode: Episode, work: Work, rv_state: RvState, view: View, subtask: int, listed_order: bool
) -> bool:
    """List the places that the view leaves open to the RV's subtask in that row, or with NOBODY to the one that is due.

    If it has far inputs and no RSU covers the RV, condemn its task and return False.
    """
    point = view.point
    point.rv = rv_state.vehicle
    point.task = rv_state.task if subtask == NOBODY else work.progress[subtask].task
    measure_links(episode, view)
    point.subtask = _due_subtask(episode, work, view, listed_order) if subtask == NOBODY else subtask
    point.random = random_choice(episode.subtasks[point.subtask].key, work.progress[point.subtask].lost_results)
    locate_inputs(episode, work, view, all_near=False)
    if point.far_count and point.first_sv_peer and not is_covered(view):
        condemn(work, rv_state, point.task, OUT_OF_RANGE, point.now_s)
        return False
    rate_links(episode, view, faded=True)
    list_places(episode, work, view)
    return True


@rule
def _due_subtask(episode: Episode, work: Work, view: View, listed_order: bool) -> int:
    """Return the first ready subtask of the view's task, in rank order. A task is ranked at its first decision."""
    point = view.point
    first = episode.tasks[point.task].first_subtask
    end = first + episode.tasks[point.task].subtask_count
    if not work.tasks[point.task].ranked:
        work.tasks[point.task].ranked = True
        if listed_order or episode.constants.listed_order:
            for at in range(first, end):
                work.order[at].index = at - first
        else:
            rank_subtasks(episode, work, view)
    at = first
    while at < end - 1 and not is_ready(episode, work, first + work.order[at].index):
        at += 1
    return first + work.order[at].index


@rule
def withdraw_subtask(episode: Episode, work: Work, rv_state: RvState, row: int) -> None:
    """Have a subtask in flight decided again. None of its legs, nor a rest, may be at a resource of `work`."""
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
    """Make a subtask undecided again, and its task wait for the RV's attention if that is ready."""
    progress = work.progress[row]
    progress.state = UNDECIDED
    rv_state.undecided += 1
    work.tasks[progress.task].ready += is_ready(episode, work, row)
    _queue_task(episode, work, rv_state, progress.task)
