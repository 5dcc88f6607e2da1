"""What came of an episode, simulated or live, and the figures over many."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from offramp.model.compute import cost
from offramp.model.jit import kernel
from offramp.model.tables import Table, records_of
from offramp.model.tasks import Progress, task_figures
from offramp.model.world import PLACE_KINDS, SV, Episode, Task

if TYPE_CHECKING:
    from offramp.episodes import World

Row = dict[str, Any]

TASK_FIGURES = ("cost", "delay_s", "energy_j", "missed")
SUBTASK_FIGURES = ("decided_s", "upload_s", "compute_start_s", "finish_s", "energy_j", "lost_results")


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
    """The arrays have an item for each of the episode's tasks, of which only the `finished` count."""

    world: "World"
    number: int
    episode: Episode
    progress: Table[Progress]
    tasks: Table[Task]
    finished: NDArray[np.bool_]
    delay_s: NDArray[np.float64]
    energy_j: NDArray[np.float64]

    @classmethod
    def of(cls, world: "World", number: int, episode: Episode, progress: Table[Progress]) -> "Outcome":
        tasks = episode.tasks[: int(episode.vehicles["task_count"].sum())]
        progress = progress[: int(tasks["subtask_count"].sum())]
        finished, delay_s, energy_j = np.zeros(len(tasks), bool), np.zeros(len(tasks)), np.zeros(len(tasks))
        _fill_figures(tasks, progress, finished, delay_s, energy_j)
        return cls(world, number, episode, progress, tasks, finished, delay_s, energy_j)

    @property
    def cost(self) -> NDArray[np.float64]:
        return np.asarray(cost(self.episode.constants, self.delay_s, self.energy_j))

    @property
    def missed(self) -> NDArray[np.bool_]:
        """Constraint C1."""
        return self.delay_s > self.tasks["deadline_s"]

    @property
    def over_energy_limit(self) -> NDArray[np.bool_]:
        """Constraint C4."""
        limits_j: NDArray[np.float64] = self.episode.vehicles["energy_limit_j"][self.tasks["vehicle"]]
        return self.energy_j > limits_j

    def figures(self) -> NDArray[np.float64]:
        """A row of TASK_FIGURES for each task."""
        return np.column_stack([getattr(self, name) for name in TASK_FIGURES])

    def rows(self) -> Iterator[tuple[Row, list[Row]]]:
        """A row for each finished task, with one for each of its subtasks."""
        progress = records_of(Progress, self.progress)
        columns = ("delay_s", "energy_j", "cost", "missed", "over_energy_limit")
        figures = {name: getattr(self, name).tolist() for name in columns}
        for at, task in enumerate(records_of(Task, self.tasks)):
            if self.finished[at]:
                names = {"episode": self.number, "task": self.world.task_id(task)}
                row = names | {"vehicle": self.world.setting.vehicle_ids[task.vehicle]}
                row |= {"release_s": task.release_s, "deadline_s": task.deadline_s}
                row |= {name: values[at] for name, values in figures.items()}
                parts = enumerate(progress[task.first_subtask : task.first_subtask + task.subtask_count])
                yield row, [names | self._subtask_row(task, position, part) for position, part in parts]

    def _subtask_row(self, task: Task, position: int, progress: Progress) -> Row:
        subtask = self.episode.subtasks[task.first_subtask + position]
        server = self.world.server_id(progress.kind, progress.server)
        return {
            "subtask": self.world.subtask_id(task, position),
            "input_bytes": float(subtask.input_bytes),
            "cycles": float(subtask.cycles),
            "place": server if progress.kind == SV else PLACE_KINDS[progress.kind],
            "server": server,
        } | {name: getattr(progress, name) for name in SUBTASK_FIGURES}

    def by_task_id(self, *, name_episode: bool) -> dict[str, Row]:
        """The rows nested by id, as `--tasks` prints them."""
        nested = {}
        for task, subtasks in self.rows():
            task["subtasks"] = {
                row["subtask"]: {key: row[key] for key in row if key not in ("episode", "task", "subtask")}
                for row in subtasks
            }
            episode, task_id = task.pop("episode"), task.pop("task")
            nested[f"{episode}/{task_id}" if name_episode else task_id] = task
        return nested


MEANS = {
    "mean_cost": "cost",
    "mean_delay_s": "delay_s",
    "mean_energy_j": "energy_j",
    "deadline_miss_rate": "missed",
    "over_energy_limit_rate": "over_energy_limit",
}
SUMS = ("finished", *MEANS.values(), "lost_results", *PLACE_KINDS)


def sums_of(outcome: Outcome, only: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
    """The figures of SUMS, over the outcome's finished tasks or `only` those marked."""
    chosen = outcome.finished if only is None else only
    subtasks = np.repeat(chosen, outcome.tasks["subtask_count"])
    lost_results = outcome.progress["lost_results"][subtasks].sum()
    decisions = np.bincount(outcome.progress["kind"][subtasks], minlength=len(PLACE_KINDS))
    decisions[SV] += lost_results
    figures = (getattr(outcome, column)[chosen].sum() for column in MEANS.values())
    return np.array([chosen.sum(), *figures, lost_results, *decisions], np.float64)


def flat(summary: Row) -> Row:
    """A summary as a row of a table, with a column for each place's share."""
    shares = {f"{kind}_share": share for kind, share in summary["places"].items()}
    return {key: value for key, value in summary.items() if key != "places"} | shares


@dataclass
class Totals:
    """Running sums, so that memory does not grow with the number of episodes."""

    sums: NDArray[np.float64] = field(default_factory=lambda: np.zeros(len(SUMS)))

    def __getitem__(self, name: str) -> float:
        return float(self.sums[SUMS.index(name)])

    @property
    def finished(self) -> int:
        return int(self["finished"])

    def add(self, outcome: Outcome, only: NDArray[np.bool_] | None = None) -> None:
        self.sums += sums_of(outcome, only)

    def summary(self) -> dict[str, Any]:
        """Means over no task at all are None."""
        decisions = int(sum(self[kind] for kind in PLACE_KINDS))
        return {key: self[column] / self.finished if self.finished else None for key, column in MEANS.items()} | {
            "finished": self.finished,
            "decisions": decisions,
            "lost_results": int(self["lost_results"]),
            "places": {kind: self[kind] / max(decisions, 1) for kind in PLACE_KINDS},
        }
