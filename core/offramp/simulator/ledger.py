"""Follows each of an agent's decisions until its result is back, so that every environment can pay its reward.

A task that fails ends the wait for all its subtasks in flight. If it has none, it is *stranded*: no decision is there
to be paid for it, so the ledger makes up one more result.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.episodes import Episodes
from offramp.episodes.batch import episode_at
from offramp.model.bundles import bundle
from offramp.model.computing import local_delay_and_energy
from offramp.model.cost import has_missed, task_cost, task_figures, weighted_cost
from offramp.model.episode import NOBODY, Constants, Task, task_due_s
from offramp.model.failures import NO_FAILURE
from offramp.model.jit import kernel, kernel_of_fixed_types, prefetch, rule
from offramp.model.mobility import motion_at
from offramp.model.ordering import Entry, nearest_rsu
from offramp.model.queues import Queued, pop, push
from offramp.model.reward import paid_until_s, reward_of
from offramp.model.tables import Table, joined, new_table, with_row
from offramp.model.view import Viewpoint
from offramp.model.work import SKIPPED, WITHDRAWN, Progress, RvState
from offramp.policies.policy import Indices
from offramp.simulator.batch import Batch


@dataclass(slots=True)
class Attempt:
    """A decision, numbered as they were opened. `spent_j` is what lost attempts at its subtask had cost before it.

    The fields from `kind` on are filled when the subtask's result is back, as in `offramp.env.Result`. Only a subtask's
    first attempt adds to its task's delay, or ends it. `rsu` was the RV's nearest at the last attempt. If it ends its
    task, `extra_cost` is what that cost beyond the weighted sum of its delay and energy, and its
    `subtask_count` takes in those that were never decided. A stranded task's result has no `number` and no `kind`.
    """

    number: int
    episode: int
    vehicle: int
    task: int
    subtask: int
    is_first: bool
    decided_s: float
    spent_j: float
    kind: int
    rsu: int
    finish_s: float
    delay_s: float
    added_delay_s: float
    energy_j: float
    local_delay_s: float
    local_energy_j: float
    ends_task: bool
    missed_deadline: bool
    extra_cost: float
    failure: int
    subtask_count: int


@bundle
class _Books(NamedTuple):
    """The attempts that are awaited, and those just back. By task, how many results are back, and the latest's time.

    `rows` lists those of `awaited`, with the free ones at its end. By subtask, `newest` is the row of its last attempt,
    and by row, `earlier` is that of the attempt before. By task, `skipped` counts the subtasks that a failure left
    undecided. Stranded tasks are linked by `next_stranded`, by their positions among all episodes' tasks.
    """

    awaited: Table[Attempt]
    back: Table[Attempt]
    by_finish: Table[Queued]
    rows: Indices
    earlier: Indices
    newest: Indices
    result_counts: Indices
    latest_s: NDArray[np.float64]
    skipped: NDArray[np.int32]
    next_stranded: NDArray[np.int32]


@rule
def _fill_result(episodes: Episodes, subtasks: Table[Progress], books: _Books, attempt: Attempt) -> None:
    progress = subtasks[attempt.subtask]
    at = attempt.episode
    task = episodes.tasks[attempt.episode][attempt.task]
    attempt.kind = progress.kind
    attempt.failure = progress.failure
    attempt.finish_s = paid_until_s(progress.failure, progress.finish_s, task_due_s(task))
    attempt.energy_j = progress.energy_j
    attempt.delay_s = attempt.finish_s - progress.first_decided_s
    cpu_hz = episodes.vehicles[at][task.vehicle].cpu_hz
    attempt.local_delay_s, attempt.local_energy_j = local_delay_and_energy(episodes.constants, cpu_hz, progress.cycles)
    attempt.rsu = progress.via
    attempt.added_delay_s = 0.0
    attempt.subtask_count = attempt.is_first
    attempt.ends_task = False
    attempt.missed_deadline = False
    attempt.extra_cost = 0.0
    if attempt.is_first:
        attempt.added_delay_s = attempt.finish_s - books.latest_s[at, attempt.task]
        books.latest_s[at, attempt.task] = attempt.finish_s
        books.result_counts[at, attempt.task] += 1
        skipped = books.skipped[at, attempt.task] if progress.failure != NO_FAILURE else 0
        if books.result_counts[at, attempt.task] + skipped == task.subtask_count:
            attempt.subtask_count += skipped
            _end_task(episodes, subtasks, attempt)


@rule
def _end_task(episodes: Episodes, subtasks: Table[Progress], attempt: Attempt) -> None:
    task = episodes.tasks[attempt.episode][attempt.task]
    figures = task_figures(subtasks, task)
    whole_cost = task_cost(episode_at(episodes, attempt.episode), attempt.task, figures)
    attempt.ends_task = True
    attempt.missed_deadline = has_missed(figures.failure, figures.delay_s, task.deadline_s)
    attempt.extra_cost = whole_cost - weighted_cost(episodes.constants, figures.delay_s, figures.energy_j)


@rule
def _queue_done(
    tasks: Table[Task], progress: Table[Progress], rv_state: RvState, books: _Books, at: int, queue: int, stranded: int
) -> tuple[int, int]:
    """Queue the attempts at the subtasks that this RV has ended since it was last asked, and link its stranded tasks.

    Return the first of each.
    """
    failed_task = NOBODY
    while rv_state.last_done != NOBODY:
        done = progress[rv_state.last_done]
        if done.failure != NO_FAILURE and done.task != failed_task:  # A failure's subtasks follow each other.
            failed_task = done.task
            books.skipped[at, failed_task] = _count_in_state(progress, tasks[failed_task], SKIPPED)
            if not _count_in_state(progress, tasks[failed_task], WITHDRAWN):
                books.next_stranded[at, failed_task] = stranded
                stranded = at * books.next_stranded.shape[1] + failed_task
        key = done.finish_s if done.failure == NO_FAILURE else math.inf  # One of those is to end the task.
        row = books.newest[at, rv_state.last_done]
        while row != NOBODY:
            queue = push(books.by_finish, queue, row, key, books.awaited[row].number)
            row = books.earlier[row]
        rv_state.last_done = done.left
    return queue, stranded


@rule
def _count_in_state(progress: Table[Progress], task: Task, state: int) -> int:
    count = 0
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        count += progress[row].state == state
    return count


@kernel
def _fill_stranded(
    episodes: Episodes,
    progress: Table[Table[Progress]],
    rsus_by_x: Table[Entry],
    books: _Books,
    results: Table[Attempt],
) -> None:
    """Fill in the results of stranded tasks, which have only their `episode` and `task` yet.

    Each stands for its task's first undecided subtask, as if that had waited since the last result.
    """
    for row in range(len(results)):
        attempt = results[row]
        episode = episode_at(episodes, attempt.episode)
        subtasks = progress[attempt.episode]
        task = episode.tasks[attempt.task]
        vehicle = episode.vehicles[task.vehicle]
        attempt.subtask = task.first_subtask
        while subtasks[attempt.subtask].state != SKIPPED:
            attempt.subtask += 1
        skipped = subtasks[attempt.subtask]
        here = motion_at(episode.constants, vehicle, episode.samples, skipped.finish_s)
        cycles = episode.subtasks[attempt.subtask].cycles
        attempt.number = NOBODY
        attempt.kind = NOBODY
        attempt.vehicle = task.vehicle
        attempt.rsu = nearest_rsu(episode.rsus, rsus_by_x, here)
        attempt.is_first = True
        attempt.failure = skipped.failure
        attempt.subtask_count = books.skipped[attempt.episode, attempt.task]
        attempt.decided_s = books.latest_s[attempt.episode, attempt.task]
        attempt.finish_s = paid_until_s(skipped.failure, skipped.finish_s, task_due_s(task))
        attempt.delay_s = attempt.finish_s - attempt.decided_s
        attempt.added_delay_s = attempt.delay_s
        attempt.local_delay_s, attempt.local_energy_j = local_delay_and_energy(
            episode.constants, vehicle.cpu_hz, cycles
        )
        _end_task(episodes, subtasks, attempt)


@kernel_of_fixed_types
def _settle(
    episodes: Episodes,
    progress: Table[Table[Progress]],
    rv_states: Table[Table[RvState]],
    has_results: NDArray[np.bool_],
    points: Table[Viewpoint],
    playing: Indices,
    books: _Books,
    awaited: int,
    opened: int,
    across_episodes: bool,
) -> tuple[int, int, int]:
    """Move the attempts whose results are back, and await the open decisions.

    Return the two tables' new lengths, and the first stranded task.
    """
    back = 0
    stranded = NOBODY
    queue = NOBODY
    for at in playing:  # Results that are back are mostly of the task that is being decided.
        prefetch(books.newest[at], points[at].subtask, 1)
        prefetch(books.latest_s[at], points[at].task, 1)
        prefetch(books.result_counts[at], points[at].task, 1)
    for at in range(has_results.shape[0]):
        for rv in range(has_results.shape[1]):
            if has_results[at, rv]:
                rv_state = rv_states[at][rv]
                queue, stranded = _queue_done(episodes.tasks[at], progress[at], rv_state, books, at, queue, stranded)
                has_results[at, rv] = False
        while queue != NOBODY and (not across_episodes or at == len(has_results) - 1):
            attempt = books.awaited[queue]
            books.back[back] = attempt
            _fill_result(episodes, progress[attempt.episode], books, books.back[back])
            back += 1
            awaited -= 1
            books.rows[awaited] = queue
            queue = pop(books.by_finish, queue)
    for row in range(len(playing)):
        free = books.rows[awaited + row]
        point = points[playing[row]]
        attempt = books.awaited[free]
        books.earlier[free] = books.newest[playing[row], point.subtask]
        books.newest[playing[row], point.subtask] = free
        attempt.number = opened + row
        attempt.episode = playing[row]
        attempt.decided_s = point.now_s
        attempt.vehicle = point.rv
        attempt.task = point.task
        attempt.subtask = point.subtask
        own = progress[attempt.episode][attempt.subtask]
        attempt.is_first = own.lost_results == 0 and own.withdrawals == 0
        attempt.spent_j = own.energy_j
    return awaited + len(playing), back, stranded


def _grown(old: _Books, size: int) -> _Books:
    awaited = new_table(Attempt, size)
    rows = np.arange(size)
    earlier = np.full(size, NOBODY)
    used = len(old.awaited)
    awaited[:used] = old.awaited
    rows[:used] = old.rows
    earlier[:used] = old.earlier
    back = new_table(Attempt, size)
    by_finish = new_table(Queued, size)
    return old._replace(awaited=awaited, back=back, by_finish=by_finish, rows=rows, earlier=earlier)


@kernel_of_fixed_types
def pay(
    constants: Constants,
    code: int,
    back: Table[Attempt],
    rewards: NDArray[np.float64],
    sums: NDArray[np.float64],
    failed: Indices,
) -> None:
    """Write each attempt's reward, add it to its episode's sum, and count each episode's failed tasks.

    A result is paid for once, at its first attempt.
    """
    for row in range(len(back)):
        attempt = back[row]
        if attempt.is_first:
            rewards[row] = reward_of(code, constants, attempt)
            sums[attempt.episode] += rewards[row]
            failed[attempt.episode] += attempt.ends_task and attempt.failure != NO_FAILURE


class Ledger:
    """Follows each of an agent's decisions in a batch until its result is back.

    Results are in the order of their times within each episode or, which takes longer, `across_episodes`. Those of
    failed tasks come last. By episode, `own_rvs` has the one RV that the agent decides for, or NOBODY for all.
    """

    def __init__(self, batch: Batch, *, across_episodes: bool) -> None:
        self._batch = batch
        self._across_episodes = across_episodes
        self._awaited = 0
        self._opened = 0
        self.own_rvs = np.full(len(batch.numbers), NOBODY)
        batch.states.has_results[:] = False
        self._books = _Books(
            awaited=new_table(Attempt, 0),
            back=new_table(Attempt, 0),
            by_finish=new_table(Queued, 0),
            rows=np.arange(0),
            earlier=np.arange(0),
            **_initial_rows(batch.episodes, slice(None)),
        )

    def clear(self, at: int) -> None:
        """Forget the episode that was in that position, after `Batch.replace`."""
        books = self._books
        fresh = _initial_rows(self._batch.episodes, slice(at, at + 1))
        self._books = books._replace(**{name: with_row(getattr(books, name), at, row) for name, row in fresh.items()})

    def abandon(self, positions: Indices) -> None:
        """Stop awaiting the decisions of episodes that are cut short, and free their rows."""
        books = self._books
        is_dropped = np.isin(books.awaited["episode"], positions)
        is_dropped[books.rows[self._awaited :]] = False
        dropped = is_dropped.nonzero()[0]
        books.rows[self._awaited - len(dropped) : self._awaited] = dropped
        self._awaited -= len(dropped)

    def begin(self, deciding: Indices) -> None:
        """Await new episodes' first decisions. Tasks that have failed already are left for the next `settle`."""
        self._settle(deciding, self._batch.states.has_results[:0])

    def settle(self, deciding: Indices) -> Table[Attempt]:
        """Await those episodes' open decisions. Return the attempts whose results came back, in that order."""
        return self._settle(deciding, self._batch.states.has_results)

    def _settle(self, deciding: Indices, has_results: NDArray[np.bool_]) -> Table[Attempt]:
        states = self._batch.states
        deciding = np.ascontiguousarray(deciding, np.int64)
        needed = self._awaited + len(deciding)
        if needed > len(self._books.awaited):
            self._books = _grown(self._books, 2 * needed)
        tables = self._batch.episodes, states.progress, states.rv_states, has_results, states.views.points
        self._awaited, back_count, stranded = _settle(
            *tables, deciding, self._books, self._awaited, self._opened, self._across_episodes
        )
        self._opened += len(deciding)
        back = self._books.back[:back_count]
        return back if stranded == NOBODY else joined([back, self._stranded_results(stranded)])

    def _stranded_results(self, stranded: int) -> Table[Attempt]:
        """Return a result for each of the agent's tasks that are linked from that one."""
        batch = self._batch
        links = self._books.next_stranded
        owners = batch.episodes.tasks["vehicle"]
        found = []
        while stranded != NOBODY:
            at, task = divmod(stranded, links.shape[1])
            if self.own_rvs.item(at) in (NOBODY, owners.item(at, task)):
                found.append((at, task))
            stranded = links.item(at, task)
        results = new_table(Attempt, len(found))
        if found:
            results["episode"], results["task"] = np.transpose(found)
            _fill_stranded(batch.episodes, batch.states.progress, batch.states.rsus_by_x, self._books, results)
        return results


def _initial_rows(episodes: Episodes, some: slice) -> dict[str, Any]:
    """Return the books' tables by subtask and by task, for some episodes that have not begun."""
    releases_s = episodes.tasks["release_s"][some]
    return {
        "newest": np.full(episodes.subtasks["key"][some].shape, NOBODY),
        "result_counts": np.zeros(releases_s.shape, np.int64),
        "latest_s": releases_s.copy(),
        "skipped": np.zeros(releases_s.shape, np.int32),
        "next_stranded": np.zeros(releases_s.shape, np.int32),
    }
