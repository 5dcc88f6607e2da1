"""Tasks that users' programs submitted to a live run, among an episode's own."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from offramp.episodes import Episodes, World
from offramp.model.episode import Task
from offramp.model.tables import first_rows, joined, table_of, take_children
from offramp.task_rows import SUBMITTED, TaskRows, rows_of


class WorldWithSubmissions(World):
    """Of one episode. Submitted tasks join their RVs' own, in order of release."""

    def __init__(self, world: World, number: int) -> None:
        vars(self).update(vars(world))
        self._own, self._submissions, self._rows = world.draw([number]), list[Any](), list[TaskRows]()
        self._vehicle_rows = {name: row for row, name in enumerate(world.resolved.vehicle_ids)}

    def add(self, submission: Any) -> None:
        vehicle = self._vehicle_rows[submission.sender]
        key = self._own.vehicles[0]["key"].item(vehicle)
        self._rows.append(rows_of(submission, vehicle, key, self.directory, self.class_names))
        self._rows[-1].task.label = len(self._submissions)
        self._submissions.append(submission)

    def draw(self, numbers: Sequence[int], seeds: Sequence[int] = ()) -> Episodes:
        own, vehicles = self._own, copy.copy(self._own.vehicles)
        count, added = int(vehicles["task_count"].sum()), table_of(Task, [rows.task for rows in self._rows])
        parts = [(own.subtasks[0], own.edges[0], own.flows[0]), *(rows[1:] for rows in self._rows)]
        subtasks, edges, flows = (joined([part[at] for part in parts]) for at in range(3))
        sizes = np.array([[len(table) for table in part] for part in parts])
        firsts = first_rows(sizes)
        added["first_subtask"] = firsts[1:, 0]
        for column, at in (("first_edge", 1), ("first_flow", 2)):
            subtasks[column] += np.repeat(firsts[:, at], sizes[:, 0]).astype(np.int32)
        tasks = joined([own.tasks[0][:count], added])
        tasks = tasks[np.lexsort((tasks["release_s"], tasks["vehicle"]))]
        subtasks = take_children(subtasks, tasks, "first_subtask", "subtask_count")
        vehicles["task_count"] = counts = np.bincount(tasks["vehicle"], minlength=len(self._vehicle_rows))
        vehicles["first_task"] = first_rows(counts)
        tables = {"tasks": tasks, "subtasks": subtasks, "edges": edges, "flows": flows}
        stacked: dict[str, Any] = {name: np.asarray(table)[None] for name, table in tables.items()}
        return own._replace(vehicles=vehicles, **stacked)

    def task_id(self, task: Task) -> str:
        return self._submissions[task.label].task if task.graph == SUBMITTED else super().task_id(task)

    def subtask_id(self, task: Task, position: int) -> str:
        if task.graph == SUBMITTED:
            return str(self._submissions[task.label].subtasks[position].id)
        return super().subtask_id(task, position)
