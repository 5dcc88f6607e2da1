"""An episode's sums, which add up over episodes."""

import numpy as np
from numpy.typing import NDArray

from offramp.model.episode import Task
from offramp.model.jit import kernel
from offramp.model.kinds import KINDS_BY_NAME, SV
from offramp.model.tables import Table
from offramp.model.work import Progress
from offramp.results import Outcome

MEANS = {
    "mean_cost": "cost",
    "mean_delay_s": "delay_s",
    "mean_energy_j": "energy_j",
    "deadline_miss_rate": "missed",
    "over_energy_limit_rate": "over_energy_limit",
}
SUMS = ("finished", *MEANS.values(), "lost_results", *KINDS_BY_NAME)
_LOST_RESULTS = SUMS.index("lost_results")
_FIRST_KIND = len(SUMS) - len(KINDS_BY_NAME)


def sums_by_class(outcome: Outcome, chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return a row of SUMS for each class, and a last one for the tasks that have no class."""
    figures = np.array([chosen, *(getattr(outcome, column) for column in MEANS.values())], np.float64)
    sums = np.zeros((len(outcome.world.class_names) + 1, len(SUMS)))
    _add_up(outcome.tasks, outcome.progress, figures, sums)
    return sums


@kernel
def _add_up(
    tasks: Table[Task], progress: Table[Progress], figures: NDArray[np.float64], sums: NDArray[np.float64]
) -> None:
    for at in range(len(tasks)):
        if not figures[0, at]:
            continue
        task = tasks[at]
        own = sums[tasks[at].task_class]
        for column in range(len(figures)):
            own[column] += figures[column, at]
        for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
            own[_FIRST_KIND + progress[row].kind] += 1
            own[_FIRST_KIND + SV] += progress[row].lost_results
            own[_LOST_RESULTS] += progress[row].lost_results
