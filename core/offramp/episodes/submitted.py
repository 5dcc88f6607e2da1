"""Tasks that users' programs submitted to a live run, among an episode's own."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from offramp.episodes.batch import Episodes
from offramp.episodes.world import World
from offramp.model.episode import Task
from offramp.model.tables import first_rows, joined, table_of, take_children
from offramp.task_rows import SUBMITTED, TaskRows, attributes_of, rows_of


class WorldWithSubmissions(World):
    """A world of one episode, in which submitted tasks join their RVs' own, in order of release."""

    def __init__(self, world: World, number: int) -> None:
        vars(self).update(vars(world))
        self._own = world.draw([number])
        self._submissions: list[Any] = []
        self._rows: list[TaskRows] = []
        self._vehicle_rows = {name: row for row, name in enumerate(world.resolved.vehicle_ids)}

    def add(self, submission: Any) -> None:
        """Add the task of a `Submission` message."""
        vehicle = self._vehicle_rows[submission.sender]
        key = self._own.vehicles[0]["key"].item(vehicle)
        self._rows.append(rows_of(submission, vehicle, key, self.directory, self.class_names))
        self._rows[-1].task.label = len(self._submissions)
        self._submissions.append(submission)

    def draw(self, numbers: Sequence[int], seeds: Sequence[int] = ()) -> Episodes:
        """Return its one episode, whichever is asked for."""
        own = self._own

        # The episode's own tables and each submitted task's are laid end to end, so rows that point into them move.
        parts = [(own.subtasks[0], own.edges[0], own.flows[0]), *(rows[1:] for rows in self._rows)]
        subtasks, edges, flows = (joined([part[at] for part in parts]) for at in range(3))
        sizes = np.array([[len(table) for table in part] for part in parts])
        first_subtasks, first_edges, first_flows = first_rows(sizes).T
        subtask_counts = sizes[:, 0]
        subtasks["first_edge"] += np.repeat(first_edges, subtask_counts).astype(np.int32)
        subtasks["first_flow"] += np.repeat(first_flows, subtask_counts).astype(np.int32)
        added = table_of(Task, [rows.task for rows in self._rows])
        added["first_subtask"] = first_subtasks[1:]

        own_count = int(own.vehicles["task_count"].sum())
        tasks = joined([own.tasks[0][:own_count], added])
        order = np.lexsort((tasks["release_s"], tasks["vehicle"]))
        tasks = tasks[order]
        subtasks = take_children(subtasks, tasks, "first_subtask", "subtask_count")

        vehicles = copy.copy(own.vehicles)
        task_counts = np.bincount(tasks["vehicle"], minlength=len(self._vehicle_rows))
        vehicles["task_count"] = task_counts
        vehicles["first_task"] = first_rows(task_counts)
        of_nodes, of_tasks = np.split(own.attributes[0], [len(own.attributes[0]) - len(own.tasks[0])])
        of_added = [attributes_of(submission, self.attribute_names) for submission in self._submissions]
        attributes = np.vstack([of_nodes, np.vstack([of_tasks[:own_count], *of_added])[order]])
        tables = {"tasks": tasks, "subtasks": subtasks, "edges": edges, "flows": flows, "attributes": attributes}
        stacked: dict[str, Any] = {name: np.asarray(table)[None] for name, table in tables.items()}
        return own._replace(vehicles=vehicles, **stacked)

    def task_id(self, task: Task) -> str:
        return self._submissions[task.label].task if task.graph == SUBMITTED else super().task_id(task)

    def subtask_id(self, task: Task, position: int) -> str:
        if task.graph == SUBMITTED:
            return str(self._submissions[task.label].subtasks[position].id)
        return super().subtask_id(task, position)
