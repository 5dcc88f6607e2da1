"""What came of an episode, simulated or live."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.model.cost import has_missed, task_cost, task_figures
from offramp.model.episode import Episode, Task, released_tasks
from offramp.model.failures import NO_FAILURE
from offramp.model.jit import kernel_of_fixed_types
from offramp.model.legs import Hop
from offramp.model.tables import Table
from offramp.model.work import WITHDRAWN, Progress

if TYPE_CHECKING:
    from offramp.episodes import World

Row = dict[str, Any]

TASK_FIGURES = ("cost", "delay_s", "energy_j", "missed", "failed")
SUBTASK_FIGURES = (
    "decided_s",
    "upload_s",
    "compute_start_s",
    "finish_s",
    "energy_j",
    "lost_results",
    "fetch_s",
    "joined_s",
    "compute_end_s",
    "download_s",
)
SUBTASK_STATES = ("done", "withdrawn", "skipped")
"""The words for the states from `work.DONE` on."""
NEVER_ENDS = "never ends: a link's rate falls to zero as its vehicle drives away, or work stalls for an hour"


@kernel_of_fixed_types
def _fill_figures(
    episode: Episode,
    progress: Table[Progress],
    ended: NDArray[np.bool_],
    failures: NDArray[np.int8],
    figures: NDArray[np.float64],
) -> None:
    """Fill `ended`, `failures`, and a row of `figures` each with the delays, the energies and the costs."""
    for at in range(len(ended)):
        task = task_figures(progress, episode.tasks[at])
        ended[at] = task.ended
        failures[at] = task.failure
        figures[0, at] = task.delay_s
        figures[1, at] = task.energy_j
        if task.ended:
            figures[2, at] = task_cost(episode, at, task)


def last_attempts(progress: Table[Progress]) -> NDArray[np.int32]:
    """Return how many attempts at each subtask came before the one that its row describes."""
    return np.asarray(progress["lost_results"] - (progress["lost"] & (progress["state"] == WITHDRAWN)))


@dataclass(frozen=True)
class Outcome:
    """The arrays have an item for each of the episode's tasks, of which only those that have `ended` count.

    Such a task has `completed`, or has a `failure`, which is a position in `failures.FAILURES`.

    From the protocol engine, it has the RVs' task `records` too.
    """

    world: "World"
    number: int
    episode: Episode
    progress: Table[Progress]
    tasks: Table[Task]
    ended: NDArray[np.bool_]
    failure: NDArray[np.int8]
    delay_s: NDArray[np.float64]
    energy_j: NDArray[np.float64]
    cost: NDArray[np.float64]
    logged_hops: Table[Hop]
    records: Sequence[Any] | None = None

    @classmethod
    def of(
        cls, world: "World", number: int, episode: Episode, progress: Table[Progress], hops: Table[Hop]
    ) -> "Outcome":
        tasks = released_tasks(episode)
        progress = progress[: int(tasks["subtask_count"].sum())]
        ended = np.zeros(len(tasks), bool)
        figures = np.zeros((3, len(tasks)))
        failure = np.zeros(len(tasks), np.int8)
        _fill_figures(episode, progress, ended, failure, figures)
        delay_s, energy_j, cost = figures
        return cls(world, number, episode, progress, tasks, ended, failure, delay_s, energy_j, cost, hops)

    def hops(self) -> Table[Hop]:
        """Return the radio transfers of the subtasks' last attempts, by subtask and then in the order of time.

        The simulator gives none unless it was asked to log them.
        """
        logged = self.logged_hops
        last = np.flatnonzero(logged["attempt"] == last_attempts(self.progress)[logged["subtask"]])
        return logged[last[logged["subtask"][last].argsort(kind="stable")]]

    @property
    def completed(self) -> NDArray[np.bool_]:
        return np.asarray(self.ended & ~self.failed)

    @property
    def failed(self) -> NDArray[np.bool_]:
        return np.asarray(self.failure != NO_FAILURE)

    @property
    def stay_s(self) -> NDArray[np.float64]:
        """The time from each task's release to its end. A failed task's `delay_s` may be longer."""
        if not self.failure.any():
            return self.delay_s
        end_s = np.maximum.reduceat(self.progress["finish_s"], self.tasks["first_subtask"])
        return np.where(self.failed, end_s - self.tasks["release_s"], self.delay_s)

    @property
    def missed(self) -> NDArray[np.bool_]:
        return np.asarray(has_missed(self.failure, self.delay_s, self.tasks["deadline_s"]))

    @property
    def over_energy_limit(self) -> NDArray[np.bool_]:
        """Whether each task took more energy than its RV allows (constraint C4)."""
        limits_j: NDArray[np.float64] = self.episode.vehicles["energy_limit_j"][self.tasks["vehicle"]]
        return self.energy_j > limits_j

    def figures(self) -> NDArray[np.float64]:
        """Return a row of TASK_FIGURES for each task."""
        return np.column_stack([getattr(self, name) for name in TASK_FIGURES])

    def check_ended(self, policy: str) -> None:
        if not self.ended.all():
            raise InputError(f"under {policy}, episode {self.number} {NEVER_ENDS}")
