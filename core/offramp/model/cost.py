"""What a task has taken and costs, and whether it was in time."""

import math
from typing import Any, NamedTuple

from offramp.model.computing import computation, compute_energy_j, run_s
from offramp.model.episode import LOCAL_PENALTY, Constants, Episode, Task
from offramp.model.failures import NO_FAILURE
from offramp.model.jit import ask_rule, rule
from offramp.model.nodes import attributes_row
from offramp.model.tables import Table
from offramp.model.user_rules import EndedTask
from offramp.model.work import DONE, Progress


class TaskFigures(NamedTuple):
    """The other fields count only if the task has `ended`: it has finished, or has a `failure`."""

    ended: bool
    failure: int
    delay_s: float
    energy_j: float
    server_energy_j: float


@rule
def weighted_cost(constants: Constants, delay_s: Any, energy_j: Any) -> Any:
    """Return the weighted sum of a delay and an energy (eq. 23). Being linear, it serves for estimates and parts."""
    return constants.delay_weight * delay_s + (1.0 - constants.delay_weight) * energy_j


@rule
def is_late(delay_s: Any, deadline_s: Any) -> Any:
    """Return whether that delay is past that deadline (constraint C1)."""
    return delay_s > deadline_s


@rule
def has_missed(failure: Any, delay_s: Any, deadline_s: Any) -> Any:
    """Return whether a task that has ended has missed its deadline, as any that failed has."""
    return (failure != NO_FAILURE) | is_late(delay_s, deadline_s)


@rule
def task_figures(progress: Table[Progress], task: Task) -> TaskFigures:
    """Return what a task has taken. One that failed has at least its deadline as its delay."""
    ended = True
    failure = NO_FAILURE
    finish_s = -math.inf
    energy_j = 0.0
    server_energy_j = 0.0
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        ended = ended and progress[row].state >= DONE
        failure = max(failure, progress[row].failure)
        finish_s = max(finish_s, progress[row].finish_s)
        energy_j += progress[row].energy_j
        server_energy_j += progress[row].server_energy_j
    delay_s = finish_s - task.release_s
    if failure != NO_FAILURE:
        delay_s = max(delay_s, task.deadline_s)
    return TaskFigures(ended, failure, delay_s, energy_j, server_energy_j)


@rule
def task_cost(episode: Episode, at: int, figures: TaskFigures) -> float:
    """Return what the task in that row has cost, once it has ended. Nothing may take this to be linear."""
    constants = episode.constants
    task = episode.tasks[at]
    failed = figures.failure != NO_FAILURE
    missed = has_missed(figures.failure, figures.delay_s, task.deadline_s)
    default = weighted_cost(constants, figures.delay_s, figures.energy_j) + constants.miss_penalty * missed
    if failed:
        default += failure_penalty(episode, at)
    ended = EndedTask(
        figures.delay_s,
        figures.energy_j,
        task.deadline_s,
        missed,
        failed,
        task.priority,
        task.cycles,
        figures.server_energy_j,
        episode.attributes[attributes_row(episode, at)],
        episode.attributes[task.vehicle],
    )
    cost: float = ask_rule(constants.task_cost_rule, ended, default)
    return cost


@rule
def failure_penalty(episode: Episode, at: int) -> float:
    """Return the scenario's number, or else the cost of all the task's cycles on an idle core of its RV."""
    constants = episode.constants
    if constants.failure_penalty != LOCAL_PENALTY:
        return constants.failure_penalty
    task = episode.tasks[at]
    cpu_hz = episode.vehicles[task.vehicle].cpu_hz
    energy_j = 0.0
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        energy_j += compute_energy_j(constants, computation(episode, at, row, task.vehicle, cpu_hz))
    penalty: float = weighted_cost(constants, run_s(task.cycles, cpu_hz), energy_j)
    return penalty
