"""A task that is written out, as the model's rows. A live RV needs this too, so it loads no scenario code."""

import graphlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp.model.action import ACTION_FIELDS
from offramp.model.episode import NOBODY, WHOLE_OUTPUT, Edge, Flow, Subtask, Task
from offramp.model.kinds import LOCAL, Directory
from offramp.model.randomness import fold, identity
from offramp.model.tables import Key, Table, table_of

SUBMITTED = -2
"""In the place of a task's graph. Its label is then its position among the episode's submissions."""


class TaskRows(NamedTuple):
    """One task's rows. Each table counts from its own first row."""

    task: Task
    subtasks: Table[Subtask]
    edges: Table[Edge]
    flows: Table[Flow]


def append_graph(
    predecessors: dict[str, list[str]],
    in_order: list[str],
    overhead_s: float,
    subtasks: list[Subtask],
    edges: list[Edge],
) -> list[Subtask]:
    """Add a task's subtasks and edges, with no sizes yet, and return its subtasks' rows.

    The rows are in the order of `predecessors`, and `in_order` has the same names in topological order.
    """
    positions = {name: position for position, name in enumerate(predecessors)}
    successors: dict[str, list[Edge]] = {name: [] for name in positions}
    for name, before in predecessors.items():
        for other in set(before):
            successors[other].append(Edge(positions[name], overhead_s))
    for (name, before), ordered in zip(predecessors.items(), in_order, strict=True):
        subtasks.append(
            Subtask(
                key=Key(0),
                input_bytes=0.0,
                cycles=0.0,
                predecessor_count=len(set(before)),
                first_edge=len(edges),
                edge_count=len(successors[name]),
                topological=positions[ordered],
                scripted_kind=LOCAL,
                scripted_server=NOBODY,
            )
        )
        edges += successors[name]
    return subtasks[-len(positions) :]


def append_flows(
    rows: Sequence[Subtask], incoming: Mapping[str, Mapping[str, float | None]], flows: list[Flow]
) -> None:
    """Add the edges that carry anything, from each subtask's bytes by predecessor. None is its whole output."""
    positions = {name: position for position, name in enumerate(incoming)}
    for row, sizes in zip(rows, incoming.values(), strict=True):
        row.first_flow = len(flows)
        flows += [Flow(positions[name], size or WHOLE_OUTPUT) for name, size in sizes.items() if size != 0]
        row.flow_count = len(flows) - row.first_flow


def rows_of(
    submission: Any, vehicle: int, vehicle_key: int, directory: Directory, class_names: Sequence[str]
) -> TaskRows:
    """Return the rows for a `Submission` message, which has been checked."""
    subtasks: list[Subtask] = []
    edges: list[Edge] = []
    flows: list[Flow] = []
    incoming = {one.id: dict(sorted(one.after.items())) for one in submission.subtasks}
    before = {name: list(sizes) for name, sizes in incoming.items()}
    append_graph(before, list(graphlib.TopologicalSorter(before).static_order()), 0.0, subtasks, edges)
    append_flows(subtasks, incoming, flows)
    for row, one in zip(subtasks, submission.subtasks, strict=True):
        row.input_bytes = one.input_bytes
        row.cycles = one.cycles
        row.output_bytes = one.output_bytes
        row.scripted_kind, row.scripted_server = directory.scripted_place(one.place)
        for name in ACTION_FIELDS:
            setattr(row, f"scripted_{name}", getattr(one.settings, name))
    table = table_of(Subtask, subtasks)
    task_key = fold(np.array([vehicle_key], np.uint64), identity(submission.task))
    table["key"] = fold(task_key, np.arange(len(table)))
    task = Task(
        label=0,
        graph=SUBMITTED,
        vehicle=vehicle,
        release_s=submission.release_s,
        deadline_s=submission.deadline_s,
        cycles=float(table["cycles"].sum()),
        first_subtask=0,
        subtask_count=len(table),
        priority=submission.priority,
        task_class=class_names.index(submission.task_class) if submission.task_class else NOBODY,
        drops=submission.drops,
    )
    return TaskRows(task, table, table_of(Edge, edges), table_of(Flow, flows))


def attributes_of(submission: Any, names: Sequence[str]) -> list[float]:
    """Return a `Submission` message's row of attributes. One that it does not give is NaN."""
    return [submission.attributes.get(name, math.nan) for name in names]
