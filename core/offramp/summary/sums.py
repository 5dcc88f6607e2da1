"""An episode's sums, which add up over episodes."""

import numpy as np
from numpy.typing import NDArray

from offramp.model.episode import Task
from offramp.model.failures import FAILURES
from offramp.model.jit import kernel
from offramp.model.kinds import CLOUD, KINDS_BY_NAME, MEC, SV
from offramp.model.tables import Table
from offramp.model.work import DONE, WITHDRAWN, Progress
from offramp.results import Outcome

MEANS = {
    "mean_cost": "cost",
    "mean_delay_s": "delay_s",
    "mean_energy_j": "energy_j",
    "deadline_miss_rate": "missed",
    "over_energy_limit_rate": "over_energy_limit",
    "completion_rate": "completed",
}
REASONS = FAILURES[1:]
SUMS = ("ended", *MEANS.values(), "lost_results", "fallbacks", *REASONS, *KINDS_BY_NAME)
"""The tasks that failed are counted under their REASONS, and the decisions under their kinds of place."""
_LOST_RESULTS = SUMS.index("lost_results")
_FALLBACKS = SUMS.index("fallbacks")
_FIRST_REASON = SUMS.index(REASONS[0])
_FIRST_KIND = len(SUMS) - len(KINDS_BY_NAME)


def sums_by_class(outcome: Outcome, chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return a row of SUMS for each class, and a last one for the tasks that have no class."""
    figures = np.array([chosen, *(getattr(outcome, column) for column in MEANS.values())], np.float64)
    sums = np.zeros((len(outcome.world.class_names) + 1, len(SUMS)))
    _add_up(outcome.tasks, outcome.progress, outcome.failure, figures, sums)
    return sums


@kernel
def _add_up(
    tasks: Table[Task],
    progress: Table[Progress],
    failure: NDArray[np.int8],
    figures: NDArray[np.float64],
    sums: NDArray[np.float64],
) -> None:
    for at in range(len(tasks)):
        if not figures[0, at]:
            continue
        task = tasks[at]
        own = sums[tasks[at].task_class]
        for column in range(len(figures)):
            own[column] += figures[column, at]
        if failure[at]:
            own[_FIRST_REASON + failure[at] - 1] += 1
        for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
            one = progress[row]
            if one.state == DONE or (one.state == WITHDRAWN and not one.lost):
                own[_FIRST_KIND + one.kind] += 1
                own[_FALLBACKS] += one.fell_back
            if one.lost_results:
                own[_LOST_RESULTS] += one.lost_results
                own[_FIRST_KIND + MEC] += one.lost_at_rsus
                own[_FIRST_KIND + CLOUD] += one.lost_at_cloud
                own[_FIRST_KIND + SV] += one.lost_results - one.lost_at_rsus - one.lost_at_cloud
