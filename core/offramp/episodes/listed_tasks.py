"""Tasks that a scenario lists. They are the same in every episode, but for their fades."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.batch import TaskTables
from offramp.episodes.fleet import identities
from offramp.model.chance import fold
from offramp.model.tables import Key, Table, new_tables, table_of
from offramp.model.world import NOBODY, PLACE_KINDS, SV, Edge, Sample, Subtask, Task, Vehicle
from offramp.scenario import Setting
from offramp.scenario.schema import ListedTask
from offramp.scenario.setting import topological_order


class ListedTaskSource:
    def __init__(self, setting: Setting, listed: list[ListedTask]) -> None:
        self._listed = listed
        self._vehicle_index = {name: index for index, name in enumerate(setting.vehicle_ids)}
        tasks: list[Task] = []
        subtasks: list[Subtask] = []
        edges: list[Edge] = []
        for label, task in sorted(enumerate(listed), key=self._vehicle_then_age):
            cycles = sum(subtask.cycles for subtask in task.subtasks)
            vehicle = self._vehicle_index[task.vehicle]
            tasks.append(
                Task(label, vehicle, task.release_s, task.deadline_s, cycles, len(subtasks), len(task.subtasks))
            )
            self._append_graph(task, setting.scenario.edge_overhead_s, subtasks, edges)
        self._tasks, self._subtasks = table_of(Task, tasks), table_of(Subtask, subtasks)
        self._edges = table_of(Edge, edges)
        self._task_counts = np.bincount(self._tasks["vehicle"], minlength=len(setting.vehicle_ids))
        task_identities = identities([listed[task.label].id for task in tasks])
        self._task_identities = np.repeat(task_identities, self._tasks["subtask_count"])
        self._subtask_identities = identities([part.id for task in tasks for part in listed[task.label].subtasks])
        self.most_subtasks = len(subtasks)

    def _vehicle_then_age(self, item: tuple[int, ListedTask]) -> tuple[int, float]:
        return self._vehicle_index[item[1].vehicle], item[1].release_s

    def _append_graph(self, task: ListedTask, overhead_s: float, subtasks: list[Subtask], edges: list[Edge]) -> None:
        positions = {subtask.id: position for position, subtask in enumerate(task.subtasks)}
        successors: dict[str, list[Edge]] = {name: [] for name in positions}
        for subtask in task.subtasks:
            for name in set(subtask.after):
                successors[name].append(Edge(positions[subtask.id], overhead_s))
        for subtask, in_order in zip(task.subtasks, topological_order(task), strict=True):
            place = subtask.place or "local"
            subtasks.append(
                Subtask(
                    key=Key(0),
                    input_bytes=subtask.input_bytes,
                    cycles=subtask.cycles,
                    predecessor_count=len(set(subtask.after)),
                    first_edge=len(edges),
                    edge_count=len(successors[subtask.id]),
                    topological=positions[in_order],
                    scripted_kind=SV if place in self._vehicle_index else PLACE_KINDS.index(place.lower()),
                    scripted_server=self._vehicle_index.get(place, NOBODY),
                )
            )
            edges += successors[subtask.id]

    def draw(self, keys: NDArray[np.uint64], vehicles: Table[Table[Vehicle]], samples: Table[Sample]) -> TaskTables:
        vehicles["task_count"] = self._task_counts
        vehicles["first_task"] = np.cumsum(self._task_counts) - self._task_counts
        subtasks = _repeated(Subtask, self._subtasks, len(keys))
        subtasks["key"] = fold(fold(keys[:, None], self._task_identities), self._subtask_identities)
        return _repeated(Task, self._tasks, len(keys)), subtasks, _repeated(Edge, self._edges, len(keys))

    def task_id(self, task: Task) -> str:
        return self._listed[task.label].id

    def subtask_id(self, task: Task, position: int) -> str:
        return self._listed[task.label].subtasks[position].id


def _repeated(record: type[Any], table: Table[Any], times: int) -> Table[Table[Any]]:
    tables = new_tables(record, times, len(table))
    tables[:] = table
    return tables
