"""Task graphs from files, as the tables that tasks are copied from."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from offramp.model.episode import Edge, Flow, Subtask, Task
from offramp.model.tables import Table, table_of
from offramp.scenario.workloads import Workload
from offramp.task_rows import append_flows, append_graph


class Templates(NamedTuple):
    """A task for each graph, with its rows. A size that is not a number is still to be drawn."""

    tasks: Table[Task]
    subtasks: Table[Subtask]
    edges: Table[Edge]
    flows: Table[Flow]


def templates_of(workloads: Sequence[Workload], overhead_s: float) -> Templates:
    tasks: list[Task] = []
    subtasks: list[Subtask] = []
    edges: list[Edge] = []
    flows: list[Flow] = []
    for at, workload in enumerate(workloads):
        tasks.append(Task(0, at, 0, 0.0, 0.0, 0.0, first_subtask=len(subtasks), subtask_count=len(workload.cycles)))
        rows = append_graph(workload.graph.predecessors(), workload.graph.in_order(), overhead_s, subtasks, edges)
        for row, name in zip(rows, workload.cycles, strict=True):
            sizes = (workload.cycles[name], workload.input_bytes[name], workload.output_bytes[name])
            row.cycles, row.input_bytes, row.output_bytes = (math.nan if one is None else one for one in sizes)
        append_flows(rows, workload.edge_bytes, flows)
    return Templates(table_of(Task, tasks), table_of(Subtask, subtasks), table_of(Edge, edges), table_of(Flow, flows))
