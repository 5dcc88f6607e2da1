"""Where tasks' time went, in parts that add up to their delay.

A subtask's time runs from when its last decision was due to its result. A task's parts are the sums of its subtasks'.
Where those overlap, they are all scaled down alike, to fit between the first one's start and the task's end. A failed
task's delay is at least its deadline, and what that adds to the time that it stayed is its `padding`. A split's time
is that of the part that went away, and then whatever its rest still takes.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.model.action import DEFAULT
from offramp.model.episode import Task
from offramp.model.jit import kernel, rule
from offramp.model.tables import Table
from offramp.model.work import SKIPPED, WITHDRAWN, Progress
from offramp.results import Outcome

Numbers = NDArray[np.float64]

SPANS = ("link_wait", "upload", "wires", "queue", "computing", "download", "network", "padding")
RECORDED_TIMES = np.dtype([("wire_s", np.float64), ("decision_wait_s", np.float64)])
_LINK_WAIT, _UPLOAD, _WIRES, _QUEUE, _COMPUTING, _DOWNLOAD, _NETWORK, _PADDING = range(len(SPANS))
_NOT_RECORDED = np.zeros(0, RECORDED_TIMES)
_DIGITS = 12  # What is left of a subtraction beyond them is rounding.


@dataclass(frozen=True, kw_only=True)
class RecordedOutcome(Outcome):
    """An outcome that the services played, so that messages took time. `times` has each subtask's RECORDED_TIMES."""

    times: NDArray[np.void]


def spans_by_class(outcome: Outcome, chosen: NDArray[np.bool_]) -> Numbers:
    """Return the summed seconds of SPANS: a row for each class, and a last one for the tasks that have no class."""
    spans_s = np.zeros((len(outcome.world.class_names) + 1, len(SPANS)))
    recorded = outcome.times if isinstance(outcome, RecordedOutcome) else _NOT_RECORDED
    scratch = np.zeros(len(SPANS))
    _add_tasks(outcome.tasks, outcome.progress, recorded, chosen, outcome.stay_s, outcome.delay_s, scratch, spans_s)
    return spans_s


@kernel
def _add_tasks(
    tasks: Table[Task],
    progress: Table[Progress],
    recorded: Any,
    chosen: NDArray[np.bool_],
    stay_s: Numbers,
    delay_s: Numbers,
    own_s: Numbers,
    spans_s: Numbers,
) -> None:
    """Add each chosen task's SPANS to its class's, scaled down where its subtasks overlap."""
    for at in range(len(tasks)):
        if not chosen[at]:
            continue
        task = tasks[at]
        own_s[:] = 0.0
        began_s = math.inf
        for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
            began_s = min(began_s, _add_subtask(task, progress[row], recorded, row, own_s))
        whole_s = own_s.sum()
        elapsed_s = task.release_s + stay_s[at] - began_s
        scale = elapsed_s / whole_s if whole_s > max(elapsed_s, 0.0) else 1.0
        for span in range(_PADDING):
            spans_s[task.task_class, span] += scale * own_s[span]
        spans_s[task.task_class, _PADDING] += delay_s[at] - stay_s[at]


@rule
def _add_subtask(task: Task, one: Progress, recorded: Any, row: int, spans_s: Numbers) -> float:
    """Add a subtask's SPANS, and return when it began. A withdrawn one's times end with its last attempt."""
    finish_s = one.finish_s
    if one.state == SKIPPED:
        return finish_s
    if one.state == WITHDRAWN and one.lost:
        finish_s = min(finish_s, one.compute_end_s)
    decided_s = min(one.decided_s, finish_s)
    start_s = min(one.compute_start_s, finish_s)
    queue_s = start_s - min(one.joined_s, finish_s)
    computing_s = min(one.compute_end_s, finish_s) - start_s
    download_s = one.fetch_s + one.download_s
    rest_s = finish_s - decided_s - (one.link_wait_s + one.upload_s + queue_s + computing_s + download_s)
    if one.fraction != DEFAULT and one.rest_end_s >= finish_s:  # In the end, only the RV's part was under way.
        alone_s = max(min(finish_s - one.compute_end_s - one.download_s, rest_s), 0.0)
        queued_s = max(min(one.rest_start_s, finish_s) - (finish_s - alone_s), 0.0)
        queue_s += queued_s
        computing_s += alone_s - queued_s
        rest_s -= alone_s
    spans_s[_LINK_WAIT] += one.link_wait_s
    spans_s[_UPLOAD] += one.upload_s
    spans_s[_QUEUE] += queue_s
    spans_s[_COMPUTING] += computing_s
    spans_s[_DOWNLOAD] += download_s
    if len(recorded):
        wait_s = recorded[row]["decision_wait_s"]
        wires_s = min(recorded[row]["wire_s"], rest_s)
    else:  # The model times the messages, and nothing else takes time but wires.
        wait_s = one.decision_wait_s
        wires_s = max(rest_s - one.message_s, 0.0) if one.message_s else rest_s
    # The RV may have chosen a task that was released while the decision was due.
    due_s: float = max(decided_s - wait_s, task.release_s) if wait_s else decided_s
    spans_s[_WIRES] += wires_s
    spans_s[_NETWORK] += rest_s - wires_s + decided_s - due_s
    return due_s


def delay_parts_s(spans_s: Numbers, delay_s: float, tasks: int) -> dict[str, float | None]:
    """Return the mean of each part, from so many tasks' summed SPANS and delay."""
    parts_s = {"waiting": delay_s - float(spans_s.sum())} | dict(zip(SPANS, spans_s.tolist(), strict=True))
    return {name: round(part_s / tasks, _DIGITS) + 0.0 if tasks else None for name, part_s in parts_s.items()}
