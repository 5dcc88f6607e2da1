"""Tasks that a scenario lists. They are the same in every episode, but for their fades."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.attributes import listed_attributes
from offramp.episodes.batch import TaskTables
from offramp.garbage import collector_paused
from offramp.inputs.graphs.graph import predecessors_first
from offramp.model.action import DEFAULT
from offramp.model.episode import NOBODY, Edge, Flow, Sample, Subtask, Task, Vehicle
from offramp.model.kinds import Directory
from offramp.model.randomness import fold
from offramp.model.tables import Table, first_rows, new_tables, table_of
from offramp.scenario import ResolvedScenario
from offramp.scenario.identities import identities
from offramp.scenario.schema import ListedTask
from offramp.task_rows import append_flows, append_graph


class ListedTaskSource:
    """Builds the listed tasks' tables once, in order of vehicle and release, and copies them for each episode."""

    @collector_paused()
    def __init__(self, resolved: ResolvedScenario, listed: list[ListedTask], directory: Directory) -> None:
        self._listed = listed
        self._directory = directory
        self._vehicle_index = {name: index for index, name in enumerate(resolved.vehicle_ids)}
        classes = {name: at for at, name in enumerate(resolved.class_names)}
        tasks: list[Task] = []
        subtasks: list[Subtask] = []
        edges: list[Edge] = []
        flows: list[Flow] = []
        for label, task in sorted(enumerate(listed), key=self._vehicle_then_age):
            tasks.append(
                Task(
                    label=label,
                    graph=0,
                    vehicle=self._vehicle_index[task.vehicle],
                    release_s=task.release_s,
                    deadline_s=task.deadline_s,
                    cycles=sum(subtask.cycles for subtask in task.subtasks),
                    first_subtask=len(subtasks),
                    subtask_count=len(task.subtasks),
                    priority=task.priority,
                    task_class=classes.get(task.class_name or "", NOBODY),
                    drops=task.on_deadline == "drop",
                )
            )
            self._append_graph(task, resolved.scenario.edge_overhead_s, subtasks, edges)
            if task.gives_bytes:
                append_flows(subtasks[-len(task.subtasks) :], task.edge_bytes(), flows)
        self._tasks = table_of(Task, tasks)
        self._subtasks = table_of(Subtask, subtasks)
        self._edges = table_of(Edge, edges)
        self._flows = table_of(Flow, flows)
        self._task_counts = np.bincount(self._tasks["vehicle"], minlength=len(resolved.vehicle_ids))
        task_identities = identities([listed[task.label].id for task in tasks])
        self._task_identities = np.repeat(task_identities, self._tasks["subtask_count"])
        self._subtask_identities = identities([part.id for task in tasks for part in listed[task.label].subtasks])
        self._attributes = listed_attributes([listed[task.label] for task in tasks], resolved.attribute_names)
        self.most_edges = len(edges)

    def _vehicle_then_age(self, item: tuple[int, ListedTask]) -> tuple[int, float]:
        return self._vehicle_index[item[1].vehicle], item[1].release_s

    def _append_graph(self, task: ListedTask, overhead_s: float, subtasks: list[Subtask], edges: list[Edge]) -> None:
        before = {subtask.id: list(subtask.after) for subtask in task.subtasks}
        rows = append_graph(before, predecessors_first(before, task.id), overhead_s, subtasks, edges)
        for row, subtask in zip(rows, task.subtasks, strict=True):
            row.input_bytes = subtask.input_bytes
            row.cycles = subtask.cycles
            row.output_bytes = subtask.output_bytes
            if place := subtask.place:
                row.scripted_kind, row.scripted_server = self._directory.scripted_place(place)
            row.scripted_tx_power_w = subtask.tx_power_w or DEFAULT
            row.scripted_cpu_hz = subtask.cpu_hz or DEFAULT
            row.scripted_link_share = subtask.link_share or DEFAULT
            row.scripted_fraction = subtask.fraction or DEFAULT
            row.scripted_local_cpu_hz = subtask.local_cpu_hz or DEFAULT

    def draw(self, keys: NDArray[np.uint64], vehicles: Table[Table[Vehicle]], samples: Table[Sample]) -> TaskTables:
        """Return the tasks, subtasks, edges and flows of the episodes with these keys. Give the vehicles their rows."""
        vehicles["task_count"] = self._task_counts
        vehicles["first_task"] = first_rows(self._task_counts)
        subtasks = _repeated(Subtask, self._subtasks, len(keys))
        subtasks["key"] = fold(fold(keys[:, None], self._task_identities), self._subtask_identities)
        return (
            _repeated(Task, self._tasks, len(keys)),
            subtasks,
            _repeated(Edge, self._edges, len(keys)),
            _repeated(Flow, self._flows, len(keys)),
        )

    def fill_attributes(
        self, rows: NDArray[np.float64], vehicles: Table[Table[Vehicle]], tasks: Table[Table[Task]]
    ) -> None:
        rows[:] = self._attributes

    def task_id(self, task: Task) -> str:
        return self._listed[task.label].id

    def subtask_id(self, task: Task, position: int) -> str:
        return self._listed[task.label].subtasks[position].id


def _repeated(record: type[Any], table: Table[Any], times: int) -> Table[Table[Any]]:
    tables = new_tables(record, times, len(table))
    tables[:] = table
    return tables
