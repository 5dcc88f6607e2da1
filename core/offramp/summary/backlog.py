"""Tells an overloaded system from a busy one, by how its backlog grows within an episode.

The backlog is the cycles of the tasks that are released and have not ended, which no queue's order changes much. Random
arrivals and sizes pile up work by chance, and as a random walk does: with the square root of time. An overload piles it
up in step with time.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from offramp.model.episode import Task
from offramp.model.jit import kernel, rule
from offramp.model.tables import Table, new_table, record_at
from offramp.model.work import SKIPPED, Progress
from offramp.results import Outcome

_GROWTH = 1.5
# In the random walk's deviations: what a stable queue gathers as it fills from empty, and a margin for luck.
_FILLING = 0.4
_LUCK = 1.1
# An RV's first task has no gap, which is then not a number.
_RELEASE_S, _DELAY_S, _BUSY_S, _CYCLES, _GAP_S, _STAY_COLUMNS = range(6)


@dataclass(slots=True)
class _Sums:
    """A gap lies between two releases of one RV. A span runs from an episode's first release to a gap after its last.

    `span_s`, `delay_s` and `busy_s`, the time that subtasks took outside queues, are summed over the tasks. `early` and
    `late` are cycles × the seconds for which they were backlog, in a span's first and last third.
    """

    tasks: float
    span_s: float
    delay_s: float
    busy_s: float
    cycles: float
    cycles_squared: float
    gaps: float
    gap_s: float
    gap_s_squared: float
    early: float
    late: float


def stays_of(outcome: Outcome) -> NDArray[np.float64]:
    """Return all that the backlog needs of an episode: a row for each task that has ended."""
    stays = np.empty((len(outcome.tasks), _STAY_COLUMNS))
    return stays[: _fill_stays(outcome.tasks, outcome.progress, outcome.ended, outcome.stay_s, stays)]


class Backlog:
    def __init__(self) -> None:
        self._sums = new_table(_Sums, 1)

    def add(self, stays: NDArray[np.float64]) -> None:
        """Add an episode's stays. The result depends on the episodes' order."""
        _add_episode(stays, self._sums)

    def early_and_late_s(self) -> tuple[float, float]:
        """Return the mean backlog in the first and the last third, as the seconds in which so much work is released."""
        sums = record_at(_Sums, self._sums, 0)
        return (3 * sums.early / sums.cycles, 3 * sums.late / sums.cycles) if sums.cycles else (0.0, 0.0)

    def grows(self) -> bool:
        """Return whether it grows by half, to over a task for each RV, and by more than chance would explain."""
        sums = record_at(_Sums, self._sums, 0)
        early_s, late_s = self.early_and_late_s()
        if not sums.gap_s or not late_s:
            return False
        span_s = sums.span_s / sums.tasks
        gap_s = sums.gap_s / sums.gaps
        variability = _relative_variance(sums.gaps, sums.gap_s, sums.gap_s_squared)
        variability += _relative_variance(sums.tasks, sums.cycles, sums.cycles_squared)
        # Each queue fills by itself, at the pace of its tasks. Luck evens out over all queues and episodes.
        filling_s = math.sqrt(variability * span_s * min(sums.busy_s / sums.tasks, gap_s))
        luck_s = span_s * math.sqrt(variability / sums.tasks)
        # A task that is under way counts in full, though half of it is done. On a shared computer, all are under way.
        noise_s = (_FILLING * filling_s + _LUCK * luck_s) * (1 + min(sums.busy_s / sums.delay_s, 1))
        return late_s > max(_GROWTH * early_s, gap_s, early_s + noise_s)


def _relative_variance(count: float, total: float, total_of_squares: float) -> float:
    return max(count * (total_of_squares / total) / total - 1, 0.0)


@kernel
def _fill_stays(
    tasks: Table[Task],
    progress: Table[Progress],
    ended: NDArray[np.bool_],
    delay_s: NDArray[np.float64],
    stays: NDArray[np.float64],
) -> int:
    count = 0
    for at in range(len(tasks)):
        if not ended[at]:
            continue
        task = tasks[at]
        stay = stays[count]
        busy_s = 0.0
        for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
            one = progress[row]
            if one.state != SKIPPED:
                queued_s = min(one.compute_start_s, one.finish_s) - min(one.joined_s, one.finish_s)
                busy_s += one.finish_s - one.decided_s - queued_s - one.link_wait_s
        stay[_RELEASE_S] = task.release_s
        stay[_DELAY_S] = delay_s[at]
        stay[_BUSY_S] = busy_s
        stay[_CYCLES] = task.cycles
        has_gap = at > 0 and tasks[at - 1].vehicle == task.vehicle
        stay[_GAP_S] = task.release_s - tasks[at - 1].release_s if has_gap else math.nan
        count += 1
    return count


@kernel
def _add_episode(stays: NDArray[np.float64], out: Table[_Sums]) -> None:
    sums = out[0]
    first_s = math.inf
    last_s = -math.inf
    for at in range(len(stays)):
        release_s = stays[at, _RELEASE_S]
        gap_s = stays[at, _GAP_S]
        first_s = min(first_s, release_s)
        last_s = max(last_s, release_s)
        if not math.isnan(gap_s):
            sums.gaps += 1
            sums.gap_s += gap_s
            sums.gap_s_squared += gap_s * gap_s
    end_s = last_s + sums.gap_s / max(sums.gaps, 1.0)
    third_s = (end_s - first_s) / 3
    for at in range(len(stays)):
        release_s = stays[at, _RELEASE_S]
        delay_s = stays[at, _DELAY_S]
        cycles = stays[at, _CYCLES]
        sums.tasks += 1
        sums.span_s += end_s - first_s
        sums.delay_s += delay_s
        sums.busy_s += stays[at, _BUSY_S]
        sums.cycles += cycles
        sums.cycles_squared += cycles * cycles
        sums.early += cycles * _overlap_s(release_s, release_s + delay_s, first_s, first_s + third_s)
        sums.late += cycles * _overlap_s(release_s, release_s + delay_s, end_s - third_s, end_s)


@rule
def _overlap_s(from_s: float, to_s: float, other_from_s: float, other_to_s: float) -> float:
    return max(min(to_s, other_to_s) - max(from_s, other_from_s), 0.0)
