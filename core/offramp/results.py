"""What came of an episode, simulated or live."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.model.cost import is_late, task_cost
from offramp.model.episode import Episode, Task, released_tasks
from offramp.model.jit import kernel
from offramp.model.tables import Table
from offramp.model.tasks import task_figures
from offramp.model.work import Progress

if TYPE_CHECKING:
    from offramp.episodes import World

Row = dict[str, Any]

TASK_FIGURES = ("cost", "delay_s", "energy_j", "missed")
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
NEVER_ENDS = "never ends: a link's rate falls to zero as its vehicle drives away"


@kernel
def _fill_figures(
    tasks: Table[Task],
    progress: Table[Progress],
    finished: NDArray[np.bool_],
    delay_s: NDArray[np.float64],
    energy_j: NDArray[np.float64],
) -> None:
    for at in range(len(tasks)):
        finished[at], delay_s[at], energy_j[at] = task_figures(progress, tasks[at])


@dataclass(frozen=True)
class Outcome:
    """The arrays have an item for each of the episode's tasks, of which only the `finished` count.

    From the protocol engine, it has the RVs' task `records` too.
    """

    world: "World"
    number: int
    episode: Episode
    progress: Table[Progress]
    tasks: Table[Task]
    finished: NDArray[np.bool_]
    delay_s: NDArray[np.float64]
    energy_j: NDArray[np.float64]
    records: Sequence[Any] | None = None

    @classmethod
    def of(cls, world: "World", number: int, episode: Episode, progress: Table[Progress]) -> "Outcome":
        tasks = released_tasks(episode)
        progress = progress[: int(tasks["subtask_count"].sum())]
        finished, delay_s, energy_j = np.zeros(len(tasks), bool), np.zeros(len(tasks)), np.zeros(len(tasks))
        _fill_figures(tasks, progress, finished, delay_s, energy_j)
        return cls(world, number, episode, progress, tasks, finished, delay_s, energy_j)

    @property
    def cost(self) -> NDArray[np.float64]:
        return np.asarray(task_cost(self.world.plain_constants, self.delay_s, self.energy_j, self.tasks["deadline_s"]))

    @property
    def missed(self) -> NDArray[np.bool_]:
        return np.asarray(is_late(self.delay_s, self.tasks["deadline_s"]))

    @property
    def over_energy_limit(self) -> NDArray[np.bool_]:
        """Constraint C4."""
        limits_j: NDArray[np.float64] = self.episode.vehicles["energy_limit_j"][self.tasks["vehicle"]]
        return self.energy_j > limits_j

    def figures(self) -> NDArray[np.float64]:
        """A row of TASK_FIGURES for each task."""
        return np.column_stack([getattr(self, name) for name in TASK_FIGURES])

    def check_ended(self, policy: str) -> None:
        if not self.finished.all():
            raise InputError(f"under {policy}, episode {self.number} {NEVER_ENDS}")
