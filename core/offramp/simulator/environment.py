"""The batched environment that the trainer steps, and the books that it shares with PettingZoo and Gymnasium."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.episodes import Episodes
from offramp.model.cost import is_late, local_delay_and_energy
from offramp.model.episode import NOBODY, Constants
from offramp.model.jit import kernel, prefetch, rule
from offramp.model.jobs import Queued, with_job, without_job
from offramp.model.observation import Inputs, Layout, actor_inputs
from offramp.model.reward import reward_of
from offramp.model.tables import Table, new_table, with_row
from offramp.model.view import Viewpoint
from offramp.model.work import Progress, RvState
from offramp.policies.policy import Indices, Policy
from offramp.simulator.batch import Batch


@dataclass(slots=True)
class Attempt:
    """A decision, numbered as they were opened. `spent_j` is what lost attempts at its subtask had cost before it.

    The fields from `kind` on are filled when the subtask's result is back, as in `offramp.env.Result`. Only a subtask's
    first attempt adds to its task's delay, or ends it. `rsu` was the RV's nearest at the last attempt.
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
def _fill_result(episodes: Episodes, progress: Progress, books: _Books, attempt: Attempt) -> None:
    at, task = attempt.episode, episodes.tasks[attempt.episode][attempt.task]
    attempt.kind, attempt.finish_s, attempt.energy_j = progress.kind, progress.finish_s, progress.energy_j
    attempt.delay_s, cpu_hz = progress.finish_s - progress.first_decided_s, episodes.vehicles[at][task.vehicle].cpu_hz
    attempt.local_delay_s, attempt.local_energy_j = local_delay_and_energy(episodes.constants, cpu_hz, progress.cycles)
    attempt.rsu, attempt.added_delay_s, attempt.ends_task = progress.via, 0.0, False
    if attempt.is_first:
        attempt.added_delay_s = progress.finish_s - books.latest_s[at, attempt.task]
        books.latest_s[at, attempt.task] = progress.finish_s
        books.result_counts[at, attempt.task] += 1
        attempt.ends_task = books.result_counts[at, attempt.task] == task.subtask_count
    attempt.missed_deadline = attempt.ends_task and is_late(progress.finish_s - task.release_s, task.deadline_s)


@rule
def _queue_done(progress: Table[Progress], rv_state: RvState, books: _Books, at: int, queue: int) -> int:
    """Add the attempts at the subtasks that this RV has done since it was last asked."""
    while rv_state.last_done != NOBODY:
        done, row = progress[rv_state.last_done], books.newest[at, rv_state.last_done]
        while row != NOBODY:
            queue = with_job(books.by_finish, queue, row, done.finish_s, books.awaited[row].number)
            row = books.earlier[row]
        rv_state.last_done = done.left
    return queue


@rule
def _prefetch_pages(books: _Books, at: int, point: Viewpoint) -> None:
    """Results that are back are mostly of the task that is being decided."""
    prefetch(books.newest[at, point.subtask : point.subtask + 1])
    prefetch(books.latest_s[at, point.task : point.task + 1])
    prefetch(books.result_counts[at, point.task : point.task + 1])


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
    back, queue = 0, NOBODY
    for at in playing:
        _prefetch_pages(books, at, points[at])
    for at in range(has_results.shape[0]):
        for rv in range(has_results.shape[1]):
            if has_results[at, rv]:
                queue, has_results[at, rv] = _queue_done(progress[at], rv_states[at][rv], books, at, queue), False
        while queue != NOBODY and (not across_episodes or at == len(has_results) - 1):
            books.back[back] = attempt = books.awaited[queue]
            _fill_result(episodes, progress[attempt.episode][attempt.subtask], books, books.back[back])
            back, awaited = back + 1, awaited - 1
            books.rows[awaited], queue = queue, without_job(books.by_finish, queue, queue)
    for row in range(len(playing)):
        free, point = books.rows[awaited + row], points[playing[row]]
        attempt, books.earlier[free] = books.awaited[free], books.newest[playing[row], point.subtask]
        books.newest[playing[row], point.subtask] = free
        attempt.number, attempt.episode, attempt.decided_s = opened + row, playing[row], point.now_s
        attempt.vehicle, attempt.task, attempt.subtask = point.rv, point.task, point.subtask
        own = progress[attempt.episode][attempt.subtask]
        attempt.is_first, attempt.spent_j = own.lost_results == 0, own.energy_j
    return awaited + len(playing), back


def _with_room(old: _Books, size: int) -> _Books:
    awaited, rows, earlier, used = new_table(Attempt, size), np.arange(size), np.full(size, NOBODY), len(old.awaited)
    awaited[:used], rows[:used], earlier[:used] = old.awaited, old.rows, old.earlier
    back, by_finish = new_table(Attempt, size), new_table(Queued, size)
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
        self._batch, self._across_episodes, self._awaited, self._opened = batch, across_episodes, 0, 0
        newest, result_counts, latest_s = _blank_pages(batch.episodes, slice(None))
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
        """After `Batch.replace`."""
        books, (newest, result_counts, latest_s) = self._books, _blank_pages(self._batch.episodes, slice(at, at + 1))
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
        episodes, states = self._batch.episodes, self._batch.states
        if (needed := self._awaited + len(deciding)) > len(self._books.awaited):
            self._books = _with_room(self._books, 2 * needed)
        tables = episodes, states.progress, states.rv_states, states.has_results, states.views.points
        self._awaited, back_count = _settle(
            *tables, deciding, self._books, self._awaited, self._opened, self._across_episodes
        )
        self._opened += len(deciding)
        return self._books.back[:back_count]


def _blank_pages(episodes: Episodes, some: slice) -> tuple[Indices, Indices, NDArray[np.float64]]:
    releases_s, newest = episodes.tasks["release_s"][some], np.full(episodes.subtasks["key"][some].shape, NOBODY)
    return newest, np.zeros(releases_s.shape, np.int64), releases_s.copy()


class Environment:
    """The agent makes the decisions that `policy` would be asked for, one in each episode that is still `playing`."""

    def __init__(self, batch: Batch, policy: Policy, layout: Layout) -> None:
        self.batch, self._layout, self._ledger = batch, layout, Ledger(batch, across_episodes=True)
        batch.start(policy)
        self._settle()

    def inputs(self) -> Inputs:
        return actor_inputs(self.batch.observations, self._rows, self._layout)

    def actions_of(self, policy: Policy) -> Indices:
        places = self.batch.observations.place[self._rows]
        return np.asarray((places == policy.choose(self.batch, self._rows)[:, None]).argmax(axis=1))

    def step(self, actions: Indices) -> Table[Attempt]:
        """Play on to the next decisions. Return the attempts that came back, which the next step overwrites."""
        self.batch.commit(self.batch.observations.place[self._rows, actions])
        return self._settle()

    def _settle(self) -> Table[Attempt]:
        self._rows = np.arange(len(self.batch.playing))
        return self._ledger.settle(self.batch.playing)
