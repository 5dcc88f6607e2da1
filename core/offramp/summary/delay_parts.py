"""Where tasks' time went, in parts that add up to their delay.

A subtask's time runs from its last decision to its result. A task's parts are the sums of its subtasks'. Where those
overlap, they are all scaled down alike, to fit between the task's first decision and its end.
"""

import numpy as np
from numpy.typing import NDArray

from offramp.results import Outcome

Numbers = NDArray[np.float64]

SPANS = ("upload", "queue", "computing", "download", "whole")
_DIGITS = 12  # What is left of a subtraction beyond them is rounding.


def spans_by_class(outcome: Outcome, chosen: NDArray[np.bool_]) -> Numbers:
    """Seconds. A row of SPANS for each class, and a last one for the tasks of none."""
    rows, is_all = len(outcome.world.class_names) + 1, chosen.all()
    if not is_all or not len(chosen):
        with np.errstate(invalid="ignore"):  # An unfinished task has times that are infinite.
            spans_s = _of_tasks(outcome)[:, chosen] if len(chosen) else np.zeros((len(SPANS), 0))
    elif rows == 1 and not outcome.world.plain_constants.parallel:
        spans_s = _of_subtasks(outcome)  # None overlap, and it does not matter whose they are.
    else:
        spans_s = _of_tasks(outcome)
    if rows == 1:
        return np.asarray(spans_s.sum(axis=1)[np.newaxis])
    classes = outcome.tasks["task_class"][chosen] % rows
    return np.array([np.bincount(classes, span_s, rows) for span_s in spans_s], np.float64).T


def _of_subtasks(outcome: Outcome) -> Numbers:
    times = outcome.progress
    upload_s, queue_s, computing_s, download_s, whole_s = spans_s = np.empty((len(SPANS), len(times)))
    upload_s[:] = times["upload_s"]
    np.subtract(times["compute_start_s"], times["joined_s"], out=queue_s)
    np.subtract(times["compute_end_s"], times["compute_start_s"], out=computing_s)
    np.add(times["fetch_s"], times["download_s"], out=download_s)
    np.subtract(times["finish_s"], times["decided_s"], out=whole_s)
    return spans_s


def _of_tasks(outcome: Outcome) -> Numbers:
    spans_s, tasks = _of_subtasks(outcome), outcome.tasks
    if len(tasks) == len(outcome.progress):
        return spans_s
    spans_s = np.add.reduceat(spans_s, tasks["first_subtask"], axis=1)
    first_decided_s = np.minimum.reduceat(outcome.progress["decided_s"], tasks["first_subtask"])
    room_s, whole_s = tasks["release_s"] + outcome.delay_s - first_decided_s, spans_s[-1]
    return np.asarray(spans_s * np.divide(room_s, whole_s, out=np.ones(len(tasks)), where=whole_s > room_s.clip(0)))


def delay_parts_s(spans_s: Numbers, delay_s: float, tasks: int) -> dict[str, float | None]:
    """The means, from so many tasks' summed SPANS and delay.

    No record says when a message was on a wire and when the network held it, so `transit` is both.
    """
    upload_s, queue_s, computing_s, download_s, whole_s = spans_s.tolist()
    transit_s = whole_s - upload_s - queue_s - computing_s - download_s
    parts_s = {"waiting": delay_s - whole_s, "upload": upload_s, "transit": transit_s, "queue": queue_s}
    parts_s |= {"computing": computing_s, "download": download_s}
    return {name: round(part_s / tasks, _DIGITS) + 0.0 if tasks else None for name, part_s in parts_s.items()}
