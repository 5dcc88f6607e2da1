"""Hides the wait for memory where many vehicles take turns, as in a vector environment. It changes no result.

An episode then finds its rows gone from the CPU's cache at each turn, and would wait for them one by one. So it asks
at once for those that an event will need. Without this, 256 environments are about a quarter slower.
"""

from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import prefetch, rule
from offramp.model.subtasks import rv_of_precedence
from offramp.simulator.state import State

_MOST_SUBTASKS = 16
_MOST_SVS = 16


@rule
def prefetch_event(episode: Episode, state: State, is_look: bool, entry: int) -> None:
    """Ask for the rows of an RV's look at its tasks, or of the next end at a resource."""
    work = state.work
    if not is_look:
        resource = work.resources[entry]
        prefetch(work.routes.jobs, resource.running, 1)
        prefetch(work.routes.legs, resource.running, 1)
        prefetch(work.routes.jobs, resource.waiting, 1)
        prefetch(work.routes.legs, resource.waiting, 1)
        job = work.routes.jobs[resource.running]
        prefetch(work.routes.jobs, job.following, 1)
        prefetch(work.routes.legs, job.following, 1)
        prefetch(work.progress, job.subtask, 1)
        prefetch(episode.vehicles, rv_of_precedence(job.precedence), 1)
        prefetch(state.rv_states, rv_of_precedence(job.precedence), 1)
        return
    prefetch(state.told, entry, 1)
    prefetch(state.policy_specs, entry, 1)
    prefetch(work.resources, entry, 1)
    prefetch(state.choices[entry], 0, 1)
    prefetch(state.choice_periods, entry, 1)
    first_sv = state.cursor.rv_count  # Where SVs are listed after the RVs, and are few.
    svs = len(episode.vehicles) - first_sv
    if svs <= _MOST_SVS:
        prefetch(episode.vehicles, first_sv, svs)
        prefetch(work.resources, first_sv, svs)
        prefetch(state.leases, first_sv, svs)
        prefetch(state.by_x, first_sv, svs)
    vehicle = episode.vehicles[entry]
    own = state.rv_states[entry]
    if own.task == NOBODY and own.tasks_released >= vehicle.task_count:
        return
    task = own.task if own.task != NOBODY else vehicle.first_task + own.tasks_released
    prefetch(work.tasks, task, 1)
    first = episode.tasks[task].first_subtask
    count = min(episode.tasks[task].subtask_count, _MOST_SUBTASKS)
    prefetch(episode.subtasks, first, count)
    prefetch(work.progress, first, count)
    prefetch(work.order, first, count)
