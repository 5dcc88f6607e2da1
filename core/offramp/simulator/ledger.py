"""Follows each of an agent's decisions until its result is back, so that every environment can pay its reward.

A task that fails ends the wait for all its subtasks in flight. If it has none, it is *stranded*: no decision is there
to be paid for it, so the ledger makes up one more result.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.batch import episode_at
from offramp.model.bundles import Shelf, bundle
from offramp.model.computing import local_delay_and_energy
from offramp.model.cost import has_missed, task_cost, task_figures, weighted_cost
from offramp.model.episode import NOBODY, Episode, Task, task_due_s
from offramp.model.failures import NO_FAILURE
from offramp.model.jit import kernel, kernel_of_fixed_types, prefetch, rule
from offramp.model.mobility import motion_at
from offramp.model.ordering import nearest_rsu
from offramp.model.queues import Queued, pop, push
from offramp.model.reward import paid_until_s, reward_of
from offramp.model.tables import Small, Table, joined, new_table
from offramp.model.work import SKIPPED, WITHDRAWN, Progress, RvState
from offramp.policies.policy import Indices
from offramp.simulator.drawn import Seat, Stacks
from offramp.simulator.seats import Seats

_MOST_TASKS = 2**32


@dataclass(slots=True)
class Attempt:
    """A decision, numbered as they were opened, of the episode in the seat `episode`.

    `spent_j` is what lost attempts at its subtask had cost before it.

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


@dataclass(slots=True)
class _TaskBook:
    """How many of a task's results are back, the latest's time, and how many subtasks a failure left undecided.

    Stranded tasks are linked by `next_stranded`. Each is known there by its seat and its row, as one number.
    """

    latest_s: float
    result_count: Small
    skipped: Small
    next_stranded: int


@bundle
class _EpisodeBooks(NamedTuple):
    """By subtask, `newest` is the row of `awaited` that has its last attempt."""

    newest: NDArray[np.int32]
    tasks: Table[_TaskBook]


@bundle
class _Books(NamedTuple):
    """The attempts that are `awaited`, and those just `back`.

    `rows` ends with the free rows of `awaited`, as a stack. By row, `earlier` has that of the attempt before at the
    same subtask, and `by_finish` its item in the queue that sorts the results.
    """

    stacks: Shelf[Stacks]
    seats: Table[Seat]
    episodes: Shelf[_EpisodeBooks]
    awaited: Table[Attempt]
    back: Table[Attempt]
    by_finish: Table[Queued]
    rows: Indices
    earlier: Indices


@rule
def _fill_result(books: _Books, attempt: Attempt) -> None:
    """Fill in an attempt whose subtask is back, and count it towards its task's end."""
    episodes = books.stacks[attempt.episode].episodes
    position = books.seats[attempt.episode].position
    subtasks = books.stacks[attempt.episode].states.progress[position]
    progress = subtasks[attempt.subtask]
    task = episodes.tasks[position][attempt.task]
    book = books.episodes[attempt.episode].tasks[attempt.task]
    attempt.kind = progress.kind
    attempt.failure = progress.failure
    attempt.finish_s = paid_until_s(progress.failure, progress.finish_s, task_due_s(task))
    attempt.energy_j = progress.energy_j
    attempt.delay_s = attempt.finish_s - progress.first_decided_s
    cpu_hz = episodes.vehicles[position][task.vehicle].cpu_hz
    attempt.local_delay_s, attempt.local_energy_j = local_delay_and_energy(episodes.constants, cpu_hz, progress.cycles)
    attempt.rsu = progress.via
    attempt.added_delay_s = 0.0
    attempt.subtask_count = attempt.is_first
    attempt.ends_task = False
    attempt.missed_deadline = False
    attempt.extra_cost = 0.0
    if attempt.is_first:
        attempt.added_delay_s = attempt.finish_s - book.latest_s
        book.latest_s = attempt.finish_s
        book.result_count += 1
        skipped = book.skipped if progress.failure != NO_FAILURE else 0
        if book.result_count + skipped == task.subtask_count:
            attempt.subtask_count += skipped
            _end_task(episode_at(episodes, position), subtasks, attempt)


@rule
def _end_task(episode: Episode, subtasks: Table[Progress], attempt: Attempt) -> None:
    """Mark an attempt as the one that ends its task, with what that has cost beyond its delay and energy."""
    task = episode.tasks[attempt.task]
    figures = task_figures(subtasks, task)
    whole_cost = task_cost(episode, attempt.task, figures)
    attempt.ends_task = True
    attempt.missed_deadline = has_missed(figures.failure, figures.delay_s, task.deadline_s)
    attempt.extra_cost = whole_cost - weighted_cost(episode.constants, figures.delay_s, figures.energy_j)


@rule
def _queue_done(books: _Books, seat: int, rv_state: RvState, queue: int, stranded: int) -> tuple[int, int]:
    """Queue the attempts at the subtasks that this RV has ended since it was last asked, and link its stranded tasks.

    Return the first of each.
    """
    position = books.seats[seat].position
    tasks = books.stacks[seat].episodes.tasks[position]
    progress = books.stacks[seat].states.progress[position]
    own = books.episodes[seat]
    failed_task = NOBODY
    while rv_state.last_done != NOBODY:
        done = progress[rv_state.last_done]
        if done.failure != NO_FAILURE and done.task != failed_task:  # A failure's subtasks follow each other.
            failed_task = done.task
            own.tasks[failed_task].skipped = _count_in_state(progress, tasks[failed_task], SKIPPED)
            if not _count_in_state(progress, tasks[failed_task], WITHDRAWN):
                own.tasks[failed_task].next_stranded = stranded
                stranded = seat * _MOST_TASKS + int(failed_task)
        key = done.finish_s if done.failure == NO_FAILURE else math.inf  # A failure goes last, to end its task.
        row = own.newest[rv_state.last_done]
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
def _fill_stranded(books: _Books, results: Table[Attempt]) -> None:
    """Fill in the results of stranded tasks, which have only their `episode` and `task` yet.

    Each stands for its task's first undecided subtask, as if that had waited since the last result.
    """
    for row in range(len(results)):
        attempt = results[row]
        stacks = books.stacks[attempt.episode]
        position = books.seats[attempt.episode].position
        episode = episode_at(stacks.episodes, position)
        subtasks = stacks.states.progress[position]
        task = episode.tasks[attempt.task]
        book = books.episodes[attempt.episode].tasks[attempt.task]
        vehicle = episode.vehicles[task.vehicle]
        attempt.subtask = task.first_subtask
        while subtasks[attempt.subtask].state != SKIPPED:
            attempt.subtask += 1
        skipped = subtasks[attempt.subtask]
        here = motion_at(episode.constants, vehicle, episode.samples, skipped.finish_s)
        cycles = episode.subtasks[attempt.subtask].cycles
        local_delay_s, local_energy_j = local_delay_and_energy(episode.constants, vehicle.cpu_hz, cycles)
        attempt.number = NOBODY
        attempt.kind = NOBODY
        attempt.vehicle = task.vehicle
        attempt.rsu = nearest_rsu(episode.rsus, stacks.states.rsus_by_x, here)
        attempt.is_first = True
        attempt.failure = skipped.failure
        attempt.subtask_count = book.skipped
        attempt.decided_s = book.latest_s
        attempt.finish_s = paid_until_s(skipped.failure, skipped.finish_s, task_due_s(task))
        attempt.delay_s = attempt.finish_s - attempt.decided_s
        attempt.added_delay_s = attempt.delay_s
        attempt.local_delay_s = local_delay_s
        attempt.local_energy_j = local_energy_j
        _end_task(episode, subtasks, attempt)


@rule
def _await_decision(books: _Books, seat: int, row: int, number: int) -> None:
    """Enter a seat's open decision in that free row."""
    states = books.stacks[seat].states
    position = books.seats[seat].position
    point = states.views.points[position]
    progress = states.progress[position][point.subtask]
    newest = books.episodes[seat].newest
    books.earlier[row] = newest[point.subtask]
    newest[point.subtask] = row
    attempt = books.awaited[row]
    attempt.number = number
    attempt.episode = seat
    attempt.decided_s = point.now_s
    attempt.vehicle = point.rv
    attempt.task = point.task
    attempt.subtask = point.subtask
    attempt.is_first = progress.lost_results == 0 and progress.withdrawals == 0
    attempt.spent_j = progress.energy_j


@kernel_of_fixed_types
def _settle(
    books: _Books, played: Indices, deciding: Indices, awaited: int, opened: int, across_episodes: bool
) -> tuple[int, int, int]:
    """Move the attempts whose results are back in the seats that have `played`, and await the open decisions.

    Return the two tables' new lengths, and the first stranded task.
    """
    back = 0
    stranded = NOBODY
    queue = NOBODY
    for seat in deciding:  # Results that are back are mostly of the task that is being decided.
        point = books.stacks[seat].states.views.points[books.seats[seat].position]
        prefetch(books.episodes[seat].newest, point.subtask, 1)
        prefetch(books.episodes[seat].tasks, point.task, 1)
    for seat in played:
        states = books.stacks[seat].states
        position = books.seats[seat].position
        has_results = states.has_results[position]
        for rv in range(len(has_results)):
            if has_results[rv]:
                queue, stranded = _queue_done(books, seat, states.rv_states[position][rv], queue, stranded)
                has_results[rv] = False
        while queue != NOBODY and (not across_episodes or seat == played[-1]):
            books.back[back] = books.awaited[queue]
            _fill_result(books, books.back[back])
            back += 1
            awaited -= 1
            books.rows[awaited] = queue
            queue = pop(books.by_finish, queue)
    for at in range(len(deciding)):
        _await_decision(books, deciding[at], books.rows[awaited + at], opened + at)
    return awaited + len(deciding), back, stranded


def _grown(old: _Books, size: int) -> _Books:
    """Return a copy of the books with room for so many attempts."""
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
    stacks: Shelf[Stacks],
    code: int,
    back: Table[Attempt],
    rewards: NDArray[np.float64],
    sums: NDArray[np.float64],
    failed: Indices,
) -> None:
    """Write each attempt's reward, add it to its seat's sum, and count each seat's failed tasks.

    A result is paid for once, at its first attempt.
    """
    for row in range(len(back)):
        attempt = back[row]
        if attempt.is_first:
            rewards[row] = reward_of(code, stacks[attempt.episode].episodes.constants, attempt)
            sums[attempt.episode] += rewards[row]
            failed[attempt.episode] += attempt.ends_task and attempt.failure != NO_FAILURE


class Ledger:
    """Follows each of an agent's decisions in some seats until its result is back.

    Results are in the order of their times within each episode or, which takes longer, `across_episodes`. Those of
    failed tasks come last. By seat, `own_rvs` has the one RV that the agent decides for, or NOBODY for all.
    """

    def __init__(self, seats: Seats, *, across_episodes: bool) -> None:
        self._seats = seats
        self._across_episodes = across_episodes
        self._awaited = 0
        self._opened = 0
        self.own_rvs = np.full(len(seats.table), NOBODY)
        self._books = _Books(
            stacks=seats.stacks,
            seats=seats.table,
            episodes=Shelf([self._empty_books(seat) for seat in range(len(seats.table))]),
            awaited=new_table(Attempt, 0),
            back=new_table(Attempt, 0),
            by_finish=new_table(Queued, 0),
            rows=np.arange(0),
            earlier=np.arange(0),
        )

    def _empty_books(self, seat: int) -> _EpisodeBooks:
        drawn, position = self._seats.episode_in(seat)
        releases_s = drawn.episodes.tasks["release_s"][position]
        tasks = new_table(_TaskBook, len(releases_s))
        tasks["latest_s"] = releases_s
        newest = np.full(len(drawn.episodes.subtasks[position]), NOBODY, np.int32)
        return _EpisodeBooks(newest, tasks)

    def clear(self, seat: int) -> None:
        """Forget the episode that was in that seat, now that another has it."""
        self._books.episodes[seat] = self._empty_books(seat)

    def abandon(self, seats: Indices) -> None:
        """Stop awaiting the decisions of episodes that are cut short, and free their rows."""
        books = self._books
        is_dropped = np.isin(books.awaited["episode"], seats)
        is_dropped[books.rows[self._awaited :]] = False
        dropped = is_dropped.nonzero()[0]
        books.rows[self._awaited - len(dropped) : self._awaited] = dropped
        self._awaited -= len(dropped)

    def begin(self, deciding: Indices) -> None:
        """Await new episodes' first decisions. Tasks that have failed already are left for the next `settle`."""
        self.settle(deciding[:0], deciding)

    def settle(self, played: Indices, deciding: Indices) -> Table[Attempt]:
        """Return the attempts that have come back in the seats that have `played`, and await the open decisions."""
        played = np.ascontiguousarray(played, np.int64)
        deciding = np.ascontiguousarray(deciding, np.int64)
        needed = self._awaited + len(deciding)
        if needed > len(self._books.awaited):
            self._books = _grown(self._books, 2 * needed)
        self._awaited, back_count, stranded = _settle(
            self._books, played, deciding, self._awaited, self._opened, self._across_episodes
        )
        self._opened += len(deciding)
        back = self._books.back[:back_count]
        return back if stranded == NOBODY else joined([back, self._stranded_results(stranded)])

    def _stranded_results(self, stranded: int) -> Table[Attempt]:
        """Return a result for each of the agent's tasks that are linked from that one."""
        found = []
        while stranded != NOBODY:
            seat, task = divmod(int(stranded), _MOST_TASKS)
            drawn, position = self._seats.episode_in(seat)
            if self.own_rvs.item(seat) in (NOBODY, drawn.episodes.tasks["vehicle"].item(position, task)):
                found.append((seat, task))
            stranded = self._books.episodes[seat].tasks[task].next_stranded
        results = new_table(Attempt, len(found))
        if found:
            results["episode"], results["task"] = np.transpose(found)
            _fill_stranded(self._books, results)
        return results
