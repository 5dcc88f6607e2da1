"""Hides the wait for memory where many episodes take turns, as in a vector environment. It changes no result.

Such an episode finds its rows gone from the CPU's cache at each turn, and would wait for them one by one. So it asks
at once for those that an event will need. Without this, 256 environments are about a quarter slower.
"""

from typing import Any

from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import prefetch, rule
from offramp.model.route_store import RouteStore
from offramp.simulator.state import State

_MOST_SUBTASKS = 16


@rule
def prefetch_event(episode: Episode, state: State, is_look: bool, entry: int) -> None:
    """Ask for the rows of an RV's look at its tasks, or of the next end at a resource."""
    work = state.work
    if not is_look:
        resource = work.resources[entry]
        _prefetch_leg(work.routes, resource.running)
        _prefetch_leg(work.routes, resource.waiting)
        job = work.routes.jobs[resource.running]
        _prefetch_leg(work.routes, job.following)
        _prefetch_row(work.progress, job.subtask)
        _prefetch_row(episode.vehicles, job.precedence >> 32)
        _prefetch_row(state.rv_states, job.precedence >> 32)
        return
    _prefetch_row(state.told, entry)
    _prefetch_row(state.policy_specs, entry)
    _prefetch_row(work.resources, entry)
    vehicle = episode.vehicles[entry]
    own = state.rv_states[entry]
    if own.task == NOBODY and own.tasks_released >= vehicle.task_count:
        return
    task = own.task if own.task != NOBODY else vehicle.first_task + own.tasks_released
    _prefetch_row(work.tasks, task)
    first = episode.tasks[task].first_subtask
    end = first + min(episode.tasks[task].subtask_count, _MOST_SUBTASKS)
    prefetch(episode.subtasks[first:end])
    prefetch(work.progress[first:end])
    prefetch(work.order[first:end])


@rule
def _prefetch_leg(routes: RouteStore, row: int) -> None:
    _prefetch_row(routes.jobs, row)
    _prefetch_row(routes.legs, row)


@rule
def _prefetch_row(table: Any, row: int) -> None:
    prefetch(table[row : row + 1])
