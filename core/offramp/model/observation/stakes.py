"""What a task stands to pay for being late, and a guess at how likely that is."""

from typing import NamedTuple

from offramp.model.cost import failure_penalty
from offramp.model.episode import Episode, task_due_s
from offramp.model.in_time import still_needed_s
from offramp.model.jit import rule
from offramp.model.observation.common import at_half, share_of
from offramp.model.view import View
from offramp.model.work import Work

# The time that is still needed is that of the quickest places, so a task is held to need more.
_USABLE_SHARE = 0.85
_STEEPNESS = 6


class Stakes(NamedTuple):
    """What a task pays for being late, the time to its deadline, and what it needs after the subtask that is due."""

    penalty: float
    time_left_s: float
    needed_after_s: float


@rule
def stakes_of(episode: Episode, work: Work, view: View) -> Stakes:
    """Return the stakes of the task that is due. Only one that would pay is worth the look at its later subtasks."""
    task = episode.tasks[view.point.task]
    penalty = episode.constants.miss_penalty
    if task.drops:
        penalty += failure_penalty(episode, view.point.task)
    time_left_s = task_due_s(task) - view.point.now_s
    return Stakes(penalty, time_left_s, still_needed_s(episode, work, view) if penalty > 0.0 else 0.0)


@rule
def risk_of(stakes: Stakes, delay_s: float) -> float:
    """Return a guess at the chance of paying the penalty, if the subtask takes so long."""
    if not stakes.penalty > 0.0:
        return 0.0
    if not stakes.time_left_s > 0.0:
        return 1.0
    return at_half(((delay_s + stakes.needed_after_s) / (_USABLE_SHARE * stakes.time_left_s)) ** _STEEPNESS, 1.0)


@rule
def allowed_delay_s(stakes: Stakes, delay_s: float) -> float:
    """Return a safe delay for a subtask that needs so long, if the task's slack is shared among all that is left."""
    return _USABLE_SHARE**2 * stakes.time_left_s * share_of(delay_s, delay_s + stakes.needed_after_s)
