"""Checks the graph of a task that a scenario lists, or that a program submits."""

from offramp.errors import InputError
from offramp.inputs.graphs.graph import predecessors_first
from offramp.scenario.schema import ListedTask, refuse_repeats


def _lists_predecessors_first(task: ListedTask) -> bool:
    """Return whether each subtask comes after its predecessors, with no id twice. If so, the graph has no fault."""
    listed: set[str] = set()
    for subtask in task.subtasks:
        if not listed.issuperset(subtask.after):
            return False
        listed.add(subtask.id)
    return len(listed) == len(task.subtasks)


def check_graph(task: ListedTask) -> None:
    """Raise InputError if a listed task repeats an id, names an unknown predecessor, or has a cycle."""
    if _lists_predecessors_first(task):
        return
    ids = [subtask.id for subtask in task.subtasks]
    refuse_repeats(ids, f"subtasks of task `{task.id}`")
    known = set(ids)
    for subtask in task.subtasks:
        if unknown := set(subtask.after) - known:
            raise InputError(
                f"task `{task.id}`, subtask `{subtask.id}`: `after` names `{min(unknown)}`, which is not in this task"
            )
    before = {subtask.id: subtask.after for subtask in task.subtasks}
    predecessors_first(before, f"task `{task.id}`", "; remove one of these from `after`")
