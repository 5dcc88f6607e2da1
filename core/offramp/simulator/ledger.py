"""Follows each of an agent's decisions until its result is back, so that every environment can pay its reward."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.episodes import Episodes
from offramp.episodes.batch import episode_at
from offramp.model.computing import local_delay_and_energy
from offramp.model.cost import has_missed, task_cost, task_figures, weighted_cost
from offramp.model.episode import NOBODY, Constants
from offramp.model.jit import kernel, prefetch, rule
from offramp.model.queues import Queued, pop, push
from offramp.model.reward import reward_of
from offramp.model.tables import Table, new_table, with_row
from offramp.model.view import Viewpoint
from offramp.model.work import Progress, RvState
from offramp.policies.policy import Indices
from offramp.simulator.batch import Batch


@dataclass(slots=True)
class Attempt:
    """A decision, numbered as they were opened. `spent_j` is what lost attempts at its subtask had cost before it.

    The fields from `kind` on are filled when the subtask's result is back, as in `offramp.env.Result`. Only a subtask's
    first attempt adds to its task's delay, or ends it. `rsu` was the RV's nearest at the last attempt. If it ends its
    task, `extra_cost` is what that cost beyond the weighted sum of its delay and energy.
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


class _Books(NamedTuple):
    """The attempts that are awaited, and those just back. By task, how many results are back, and the latest's time.

    `rows` lists those of `awaited`, with the free ones at its end. By subtask, `newest` is the row of its last attempt,
    and by row, `earlier` is that of the attempt before.
    """

    awaited: Table[Attempt]
    back: Table[Attempt]
    by_finish: Table[Queued]
    rows: Indices
    earlier: Indices
    newest: Indices
    result_counts: Indices
    latest_s: NDArray[np.float64]


@rule
def _fill_result(episodes: Episodes, subtasks: Table[Progress], books: _Books, attempt: Attempt) -> None:
    progress = subtasks[attempt.subtask]
    at = attempt.episode
    task = episodes.tasks[attempt.episode][attempt.task]
    attempt.kind = progress.kind
    attempt.finish_s = progress.finish_s
    attempt.energy_j = progress.energy_j
    attempt.delay_s = progress.finish_s - progress.first_decided_s
    cpu_hz = episodes.vehicles[at][task.vehicle].cpu_hz
    attempt.local_delay_s, attempt.local_energy_j = local_delay_and_energy(episodes.constants, cpu_hz, progress.cycles)
    attempt.rsu = progress.via
    attempt.added_delay_s = 0.0
    attempt.ends_task = False
    if attempt.is_first:
        attempt.added_delay_s = progress.finish_s - books.latest_s[at, attempt.task]
        books.latest_s[at, attempt.task] = progress.finish_s
        books.result_counts[at, attempt.task] += 1
        attempt.ends_task = books.result_counts[at, attempt.task] == task.subtask_count
    attempt.missed_deadline = False
    attempt.extra_cost = 0.0
    if attempt.ends_task:
        figures = task_figures(subtasks, task)
        whole_cost = task_cost(episode_at(episodes, at), attempt.task, figures)
        attempt.missed_deadline = has_missed(figures.failure, figures.delay_s, task.deadline_s)
        attempt.extra_cost = whole_cost - weighted_cost(episodes.constants, figures.delay_s, figures.energy_j)


@rule
def _queue_done(progress: Table[Progress], rv_state: RvState, books: _Books, at: int, queue: int) -> int:
    """Add the attempts at the subtasks that this RV has done since it was last asked."""
    while rv_state.last_done != NOBODY:
        done = progress[rv_state.last_done]
        row = books.newest[at, rv_state.last_done]
        while row != NOBODY:
            queue = push(books.by_finish, queue, row, done.finish_s, books.awaited[row].number)
            row = books.earlier[row]
        rv_state.last_done = done.left
    return queue


@kernel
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
) -> tuple[int, int]:
    """Move the attempts whose results are back, and await the open decisions. Return the two tables' new lengths."""
    back = 0
    queue = NOBODY
    for at in playing:  # Results that are back are mostly of the task that is being decided.
        prefetch(books.newest[at], points[at].subtask, 1)
        prefetch(books.latest_s[at], points[at].task, 1)
        prefetch(books.result_counts[at], points[at].task, 1)
    for at in range(has_results.shape[0]):
        for rv in range(has_results.shape[1]):
            if has_results[at, rv]:
                queue = _queue_done(progress[at], rv_states[at][rv], books, at, queue)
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
        attempt.is_first = own.lost_results == 0
        attempt.spent_j = own.energy_j
    return awaited + len(playing), back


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


@kernel
def pay(
    constants: Constants, code: int, back: Table[Attempt], rewards: NDArray[np.float64], sums: NDArray[np.float64]
) -> None:
    """Write each attempt's reward, and add it to its episode's sum. A result is paid for once, at its first attempt."""
    for row in range(len(back)):
        attempt = back[row]
        if attempt.is_first:
            rewards[row] = reward_of(code, constants, attempt)
            sums[attempt.episode] += rewards[row]


class Ledger:
    """Follows each of an agent's decisions in a batch until its result is back.

    Results are in the order of their times within each episode or, which takes longer, `across_episodes`.
    """

    def __init__(self, batch: Batch, *, across_episodes: bool) -> None:
        self._batch = batch
        self._across_episodes = across_episodes
        self._awaited = 0
        self._opened = 0
        newest, result_counts, latest_s = _initial_rows(batch.episodes, slice(None))
        self._books = _Books(
            awaited=new_table(Attempt, 0),
            back=new_table(Attempt, 0),
            by_finish=new_table(Queued, 0),
            rows=np.arange(0),
            earlier=np.arange(0),
            newest=newest,
            result_counts=result_counts,
            latest_s=latest_s,
        )

    def clear(self, at: int) -> None:
        """Forget the episode that was in that position, after `Batch.replace`."""
        books = self._books
        newest, result_counts, latest_s = _initial_rows(self._batch.episodes, slice(at, at + 1))
        self._books = books._replace(
            newest=with_row(books.newest, at, newest),
            result_counts=with_row(books.result_counts, at, result_counts),
            latest_s=with_row(books.latest_s, at, latest_s),
        )

    def abandon(self, positions: Indices) -> None:
        """Stop awaiting the decisions of episodes that are cut short, and free their rows."""
        books = self._books
        is_dropped = np.isin(books.awaited["episode"], positions)
        is_dropped[books.rows[self._awaited :]] = False
        dropped = is_dropped.nonzero()[0]
        books.rows[self._awaited - len(dropped) : self._awaited] = dropped
        self._awaited -= len(dropped)

    def settle(self, deciding: Indices) -> Table[Attempt]:
        """Await those episodes' open decisions. Return the attempts whose results came back, in that order."""
        episodes = self._batch.episodes
        states = self._batch.states
        needed = self._awaited + len(deciding)
        if needed > len(self._books.awaited):
            self._books = _grown(self._books, 2 * needed)
        tables = episodes, states.progress, states.rv_states, states.has_results, states.views.points
        self._awaited, back_count = _settle(
            *tables, deciding, self._books, self._awaited, self._opened, self._across_episodes
        )
        self._opened += len(deciding)
        return self._books.back[:back_count]


def _initial_rows(episodes: Episodes, some: slice) -> tuple[Indices, Indices, NDArray[np.float64]]:
    releases_s = episodes.tasks["release_s"][some]
    newest = np.full(episodes.subtasks["key"][some].shape, NOBODY)
    return newest, np.zeros(releases_s.shape, np.int64), releases_s.copy()
