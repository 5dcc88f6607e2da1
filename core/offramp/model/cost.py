"""What a task costs, and whether it was in time."""

from typing import Any

from offramp.model.episode import Constants, Task
from offramp.model.jit import ask_rule, rule
from offramp.model.user_rules import EndedTask


@rule
def weighted_cost(constants: Constants, delay_s: Any, energy_j: Any) -> Any:
    """Return the weighted sum of a delay and an energy (eq. 23). Being linear, it serves for estimates and parts."""
    return constants.delay_weight * delay_s + (1.0 - constants.delay_weight) * energy_j


@rule
def is_late(delay_s: Any, deadline_s: Any) -> Any:
    """Return whether a task with that delay has missed its deadline (constraint C1)."""
    return delay_s > deadline_s


@rule
def task_cost(constants: Constants, task: Task, delay_s: float, energy_j: float) -> float:
    """Return what a task has cost, once it has ended. Nothing may take this to be linear."""
    missed = is_late(delay_s, task.deadline_s)
    default = weighted_cost(constants, delay_s, energy_j) + constants.miss_penalty * missed
    ended = EndedTask(delay_s, energy_j, task.deadline_s, missed, task.priority, task.cycles)
    cost: float = ask_rule(constants.task_cost_rule, ended, default)
    return cost
