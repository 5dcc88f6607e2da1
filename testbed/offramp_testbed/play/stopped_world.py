"""The episode of a run that was stopped, without the tasks that it never reached. It may have a tiny share of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.episodes import Episodes, World
from offramp.episodes.batch import episode_at
from offramp.model.episode import Task, released_tasks
from offramp.model.tables import first_rows, take_children


class StoppedWorld(World):
    """One episode of a world, with only the tasks that are marked as `kept`. They keep their order and ids."""

    def __init__(self, world: World, number: int, kept: NDArray[np.bool_]) -> None:
        vars(self).update(vars(world))
        self._whole = world
        episodes = world.draw([number])
        episode = episode_at(episodes, 0)
        tasks = released_tasks(episode)[np.flatnonzero(kept)]
        subtasks = take_children(episode.subtasks, tasks, "first_subtask", "subtask_count")
        edges = take_children(episode.edges, subtasks, "first_edge", "edge_count")
        flows = take_children(episode.flows, subtasks, "first_flow", "flow_count")
        vehicles = episode.vehicles[np.arange(len(episode.vehicles))]
        vehicles["task_count"] = np.bincount(tasks["vehicle"], minlength=len(vehicles))
        vehicles["first_task"] = first_rows(vehicles["task_count"])
        tables = {"vehicles": vehicles, "tasks": tasks, "subtasks": subtasks, "edges": edges, "flows": flows}
        stacked: dict[str, Any] = {name: np.asarray(table)[None] for name, table in tables.items()}
        self._episodes = episodes._replace(**stacked)

    def draw(self, numbers: Sequence[int], seeds: Sequence[int] = ()) -> Episodes:
        return self._episodes

    def task_id(self, task: Task) -> str:
        return self._whole.task_id(task)

    def subtask_id(self, task: Task, position: int) -> str:
        return self._whole.subtask_id(task, position)
