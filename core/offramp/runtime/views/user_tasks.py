"""Puts a task that a user has submitted into a process's tables."""

from offramp.errors import InputError
from offramp.model.action import keys_needed_for
from offramp.model.allowed import allowed_keys
from offramp.model.episode import Task
from offramp.model.nodes import node_count
from offramp.model.tables import table_of
from offramp.protocol.briefing import MOST_SUBMITTED_EDGES, MOST_SUBMITTED_SUBTASKS, ShardWorld
from offramp.task_rows import attributes_of, rows_of
from offramp.wire.v1.base_station_pb2 import Submission


def write_task(world: ShardWorld, slot: int, submission: Submission) -> int:
    """Write a task into that one of the spare slots of the world's tables, and return its row."""
    _check_is_allowed(world, submission)
    vehicle = world.rv_rows[submission.sender]
    tables = world.tables
    task, subtasks, edges, flows = rows_of(
        submission, vehicle, world.vehicles[vehicle].key, world.directory, world.class_names
    )
    row = world.briefed_tasks + slot
    # Each slot has a block of spare rows in each table, counted back from the table's end.
    first = len(tables.subtasks) - (slot + 1) * MOST_SUBMITTED_SUBTASKS
    task.first_subtask = first
    for column, table, rows in (("first_edge", tables.edges, edges), ("first_flow", tables.flows, flows)):
        start = len(table) - (slot + 1) * MOST_SUBMITTED_EDGES
        subtasks[column] += start
        table[start : start + len(rows)] = rows
    tables.subtasks[first : first + len(subtasks)] = subtasks
    tables.tasks[row : row + 1] = table_of(Task, [task])
    tables.attributes[node_count(tables) + row] = attributes_of(submission, world.attribute_names)
    world.submissions[row] = submission
    world.task_ids[row] = submission.task
    world.subtask_ids[first : first + len(subtasks)] = [one.id for one in submission.subtasks]
    return row


def _check_is_allowed(world: ShardWorld, submission: Submission) -> None:
    """Raise InputError if a subtask's script sets what the run's `actions` does not list."""
    for subtask in submission.subtasks:
        for field, _ in subtask.settings.ListFields():
            needed = keys_needed_for(field.name)
            if not set(needed) <= set(allowed_keys(world.constants)):
                raise InputError(
                    f"subtask `{subtask.id}`: `{field.name}` needs `actions: [{', '.join(needed)}]` in the scenario"
                )
