"""Where tasks' time went, in parts that add up to their delay.

A subtask's time runs from when its last decision was due to its result. A task's parts are the sums of its subtasks'.
Where those overlap, they are all scaled down alike, to fit between the first one's start and the task's end. A failed
task's delay is at least its deadline, and what that adds to the time that it stayed is its `padding`.
"""

import copy
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from offramp.model.tables import Table
from offramp.model.work import SKIPPED, WITHDRAWN, Progress
from offramp.results import Outcome

Numbers = NDArray[np.float64]

SPANS = ("link_wait", "upload", "wires", "queue", "computing", "download", "network", "padding")
RECORDED_TIMES = np.dtype([("wire_s", np.float64), ("decision_wait_s", np.float64)])
_DIGITS = 12  # What is left of a subtraction beyond them is rounding.


@dataclass(frozen=True, kw_only=True)
class RecordedOutcome(Outcome):
    """An outcome that the services played, so that messages took time. `times` has each subtask's RECORDED_TIMES."""

    times: NDArray[np.void]


def spans_by_class(outcome: Outcome, chosen: NDArray[np.bool_]) -> Numbers:
    """Return the summed seconds of SPANS: a row for each class, and a last one for the tasks that have no class."""
    rows = len(outcome.world.class_names) + 1
    is_all = chosen.all()
    if not is_all or not len(chosen):
        with np.errstate(invalid="ignore"):  # An unfinished task has times that are infinite.
            spans_s = _of_tasks(outcome)[:, chosen] if len(chosen) else np.zeros((len(SPANS), 0))
    elif rows == 1 and _is_one_at_a_time(outcome):
        spans_s = _of_subtasks(outcome)[0]  # None overlap, and it does not matter whose they are.
    else:
        spans_s = _of_tasks(outcome)
    if rows == 1:
        return np.asarray(spans_s.sum(axis=1)[np.newaxis])
    classes = outcome.tasks["task_class"][chosen] % rows
    return np.array([np.bincount(classes, span_s, rows) for span_s in spans_s], np.float64).T


def _is_one_at_a_time(outcome: Outcome) -> bool:
    """Return whether the tasks' parts are simply their subtasks'."""
    return not (outcome.world.plain_constants.parallel or isinstance(outcome, RecordedOutcome) or outcome.failure.any())


def _cut_short(progress: Table[Progress]) -> Table[Progress]:
    """Return a copy in which a withdrawn subtask's times end with its last attempt, and a skipped one took none."""
    times = copy.copy(progress)
    was_lost = times["lost"] & (times["state"] == WITHDRAWN)
    times["finish_s"][was_lost] = np.minimum(times["finish_s"], times["compute_end_s"])[was_lost]
    is_skipped = times["state"] == SKIPPED
    for name in ("decided_s", "joined_s", "compute_start_s", "compute_end_s"):
        times[name] = np.where(is_skipped, times["finish_s"], np.minimum(times[name], times["finish_s"]))
    for name in ("link_wait_s", "upload_s", "fetch_s", "download_s"):
        times[name][is_skipped] = 0.0
    return times


def _of_subtasks(outcome: Outcome) -> tuple[Numbers, Numbers]:
    """Return each subtask's SPANS, and when it began."""
    times = _cut_short(outcome.progress) if outcome.failure.any() else outcome.progress
    spans_s = np.zeros((len(SPANS), len(times)))
    link_wait_s, upload_s, wires_s, queue_s, computing_s, download_s, network_s, _ = spans_s
    link_wait_s[:] = times["link_wait_s"]
    upload_s[:] = times["upload_s"]
    np.subtract(times["compute_start_s"], times["joined_s"], out=queue_s)
    np.subtract(times["compute_end_s"], times["compute_start_s"], out=computing_s)
    np.add(times["fetch_s"], times["download_s"], out=download_s)
    rest_s = times["finish_s"] - times["decided_s"] - spans_s.sum(axis=0)
    if not isinstance(outcome, RecordedOutcome):  # In the model, nothing else takes time.
        wires_s[:] = rest_s
        return spans_s, times["decided_s"]
    # The RV may have chosen a task that was released while the decision was due.
    release_s = outcome.tasks["release_s"].repeat(outcome.tasks["subtask_count"])
    due_s = np.maximum(times["decided_s"] - outcome.times["decision_wait_s"], release_s)
    wires_s[:] = np.minimum(outcome.times["wire_s"], rest_s)
    network_s[:] = rest_s - wires_s + times["decided_s"] - due_s
    return spans_s, due_s


def _of_tasks(outcome: Outcome) -> Numbers:
    """Return each task's SPANS, scaled down where its subtasks overlap."""
    spans_s, began_s = _of_subtasks(outcome)
    tasks = outcome.tasks
    stay_s = outcome.stay_s
    if len(tasks) < len(outcome.progress):
        spans_s = np.add.reduceat(spans_s, tasks["first_subtask"], axis=1)
        elapsed_s = tasks["release_s"] + stay_s - np.minimum.reduceat(began_s, tasks["first_subtask"])
        whole_s = spans_s.sum(axis=0)
        spans_s *= np.divide(elapsed_s, whole_s, out=np.ones(len(tasks)), where=whole_s > elapsed_s.clip(0))
    spans_s[SPANS.index("padding")] = outcome.delay_s - stay_s
    return spans_s


def delay_parts_s(spans_s: Numbers, delay_s: float, tasks: int) -> dict[str, float | None]:
    """Return the mean of each part, from so many tasks' summed SPANS and delay."""
    parts_s = {"waiting": delay_s - float(spans_s.sum())} | dict(zip(SPANS, spans_s.tolist(), strict=True))
    return {name: round(part_s / tasks, _DIGITS) + 0.0 if tasks else None for name, part_s in parts_s.items()}
