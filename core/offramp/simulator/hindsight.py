"""Simulated annealing over all of an episode's actions, with full knowledge. It finds a good schedule, not a bound.

The schedule is cut wherever a slot begins with nothing under way. No choice reaches across such a cut, so each
stretch is searched alone, and a trial replays only that stretch. Background jobs do reach across, so a trial has
those of the last few slots too, and only the whole schedule's last replay is exact.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.episodes import Episodes
from offramp.episodes.batch import episode_at
from offramp.model.action import ACTION_FIELDS, CLOSED, Action, default_action, or_default
from offramp.model.allowed import has_actions, most_of, resolved_action
from offramp.model.background import background_gap_s
from offramp.model.cost import task_cost, task_figures
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import kernel, rule
from offramp.model.kinds import LOCAL, MEC, SV
from offramp.model.mobility import period_at
from offramp.model.plain_policies import GREEDY, choose_plainly, follow_script, place_of
from offramp.model.randomness import fold, uniform
from offramp.model.tables import Key, Table, child_rows, new_table
from offramp.model.tuning import tune_politely
from offramp.model.view import LOCAL_PLACE, MEC_PLACE, NEAREST_RSU, View, is_covered
from offramp.policies.policy import PlainPolicy
from offramp.results import Outcome
from offramp.simulator.agenda import schedule_arrival
from offramp.simulator.batch import Batch
from offramp.simulator.events import advance, begin, commit
from offramp.simulator.state import State, States, state_at

# The first temperature, as a share of a subtask's mean cost. It falls to zero.
_HEAT = 0.5
_COOLER_WITH_ACTIONS = 0.05  # Nudges are small steps, and would all be taken.
# A rule's cost may have any sign and offset, and a failure's any size. Then a small move's effect stands for a
# subtask's cost. It is tracked by these factors, which come to rest where a quarter of the moves do less.
_SMALL_MOVE_RISES = 1.03
_SMALL_MOVE_FALLS = _SMALL_MOVE_RISES**3
_NO_CHANGE = 1e-12
_BACKGROUND_SLOTS = 5

# The moves, each made at one subtask. SWITCH sends it elsewhere, and SWITCH_OVER its RV's later ones too.
# HAND_ON offers its SV to every RV afresh: leases make single switches too small a step.
# A new place gets a tuned action, and NUDGE changes the other fields of an action.
_NO_MOVE, _SWITCH, _SWITCH_OVER, _HAND_ON, _NUDGE = range(5)
_NUDGE_EVERY = 2
_NUDGE_SIZE = 0.3
_POWER_NUDGE = 2.0
_SHARE_HANDED_ON = 0.45
_SHARE_SWITCHED_OVER = 0.15
_SHARE_OF_TAKERS = 0.2
_MOST_DELAY_OVER_MEC = 2.5

# What a trial's key is folded with. Larger numbers stand for the RVs.
_ROW, _MOVE, _PLACE, _ACCEPTANCE, _FIRST_RV = range(5)

Rows = NDArray[np.int64]
Times = NDArray[np.float64]


@dataclass(slots=True)
class _Planned:
    """A subtask's place, and the other fields of its action."""

    kind: int
    server: int
    tx_power_w: float
    cpu_hz: float
    link_share: float
    fraction: float
    local_cpu_hz: float


class _Stretch(NamedTuple):
    """Its tasks and their subtasks' rows. The next one begins at `until_s`.

    Its background jobs are those from `from_s` on. The last fields have each computer's first, and when that arrives.
    """

    tasks: Rows
    rows: Rows
    from_s: float
    until_s: float
    has_failures: bool
    background_numbers: Rows
    background_s: Times


def improve(start: Outcome, replays: int) -> Outcome:
    """Return the best schedule found from this one, with `replays` trials for each stretch."""
    if not len(start.tasks):
        return start
    batch = Batch(start.world, [start.number], logs_hops=True)
    batch.assign(PlainPolicy("greedy"))
    episode = episode_at(batch.episodes, 0)
    plan = episode.subtasks[: len(start.progress)]
    plan["scripted_kind"] = start.progress["kind"]
    plan["scripted_server"] = _as_scripted(start.progress["kind"], start.progress["server"], start.progress["via"])
    for field in ACTION_FIELDS:
        plan[f"scripted_{field}"] = start.progress[field]
    kept = new_table(_Planned, len(plan))
    best = new_table(_Planned, len(plan))

    def search(numbers: Rows, from_s: float, until_s: float, trials: int, background: tuple[Rows, Times]) -> None:
        _keep_to(episode, numbers)
        tasks = start.tasks[numbers]
        rows = child_rows(tasks["first_subtask"], tasks["subtask_count"])
        has_failures = bool(start.failure[numbers].any())
        stretch = _Stretch(numbers, rows, from_s, until_s, has_failures, *background)
        _anneal(batch.episodes, batch.states, stretch, trials, kept, best)

    background = _before_any_job(episode)
    for tasks, until_s in _stretches(start):
        from_s = start.tasks["release_s"][tasks].min() - _BACKGROUND_SLOTS * episode.constants.slot_s
        search(tasks, from_s, until_s, replays, background)
    search(np.arange(len(start.tasks)), 0.0, math.inf, 0, _before_any_job(episode))
    found = batch.outcomes()[0]
    # A plan has one place for a subtask, so it may not replay a start in which results were lost.
    return found if found.ended.all() and found.cost.sum() < start.cost.sum() else start


def _before_any_job(episode: Episode) -> tuple[Rows, Times]:
    """Return a stretch's last two fields, as they are before `_skip_old_background` has moved them on."""
    return np.full(len(episode.background), NOBODY), np.zeros(len(episode.background))


def _stretches(start: Outcome) -> Iterator[tuple[Rows, float]]:
    """Return which tasks each stretch has, and when the next one begins."""
    slot_s = start.episode.constants.slot_s
    releases_s = start.tasks["release_s"]
    by_release = np.argsort(releases_s, kind="stable")
    ends_s = np.maximum.reduceat(start.progress["finish_s"], start.tasks["first_subtask"])
    busy_until_s = np.maximum.accumulate(ends_s[by_release])
    slot_starts_s = np.array([period_at(release_s, slot_s) * slot_s for release_s in releases_s[by_release]])
    cuts = np.flatnonzero(busy_until_s[:-1] < slot_starts_s[1:]) + 1
    return zip(map(np.sort, np.split(by_release, cuts)), [*slot_starts_s[cuts], math.inf], strict=True)


def _keep_to(episode: Episode, tasks: Rows) -> None:
    """Leave the RVs only these tasks."""
    owners, firsts, counts = np.unique(episode.tasks["vehicle"][tasks], return_index=True, return_counts=True)
    episode.vehicles["task_count"] = 0
    episode.vehicles["first_task"][owners] = tasks[firsts]
    episode.vehicles["task_count"][owners] = counts


@rule
def _as_scripted(kind: Any, server: Any, nearest_rsu: Any) -> Any:
    """Return the server as a plan has it. The nearest RSU stays whichever is nearest."""
    return server + (NOBODY - server) * ((kind == MEC) & (server == nearest_rsu))


@rule
def _offer(view: View, planned: int, sv: int, wants_it: bool) -> int:
    """Return the place that a subtask takes when an SV is handed on.

    An RV that wants the SV or holds it takes it, unless that is much slower than MEC. Any other gives it up.
    """
    offered = place_of(view, SV, sv)
    if offered == CLOSED:
        return planned
    place = view.places[offered]
    usual = MEC_PLACE if is_covered(view) else LOCAL_PLACE
    if not wants_it and not view.peers[place.peer].held:
        return usual if planned == offered else planned
    is_worth_it = place.expected_delay_s < _MOST_DELAY_OVER_MEC * view.places[usual].expected_delay_s
    return offered if is_worth_it else planned


@rule
def _skip_old_background(episode: Episode, stretch: _Stretch) -> None:
    """Move each computer's first background job on to the stretch's `from_s`, so that its trials stay short."""
    for node in range(len(episode.background)):
        while stretch.background_numbers[node] == NOBODY or stretch.background_s[node] < stretch.from_s:
            stretch.background_numbers[node] += 1
            stretch.background_s[node] += background_gap_s(episode, node, stretch.background_numbers[node])


@rule
def _replay(episode: Episode, state: State, stretch: _Stretch, move: int, row: int, key: Key) -> None:
    """Play the plan with one move made. Where a planned place is closed, greedy's is taken."""
    handed_on = move == _HAND_ON and episode.subtasks[row].scripted_kind == SV
    follower = NOBODY  # The RV whose later subtasks switch over too, to that kind and server.
    kind = LOCAL
    server = episode.subtasks[row].scripted_server
    begin(episode, state)
    for node in range(len(episode.background)):
        state.background_counts[node] = stretch.background_numbers[node]
        schedule_arrival(state, node, stretch.background_s[node])
    while advance(episode, state):
        view = state.rv_view
        point = view.point
        planned = follow_script(episode, state.seen, view)
        choice = planned.place
        if handed_on:
            choice = _offer(view, choice, server, uniform(key, _FIRST_RV + point.rv) < _SHARE_OF_TAKERS)
        elif move not in (_NO_MOVE, _NUDGE) and point.subtask == row and state.work.progress[row].lost_results == 0:
            places_on = 1 + int(uniform(key, _PLACE) * (point.place_count - 1))
            choice = (max(choice, 0) + places_on) % point.place_count
            if move == _SWITCH_OVER:
                follower = point.rv
                kind = view.places[choice].kind
                server = _as_scripted(kind, view.places[choice].server, view.peers[NEAREST_RSU].server)
        elif point.rv == follower:
            choice = CLOSED if kind == LOCAL else place_of(view, kind, server)
        if choice == CLOSED:
            choice = choose_plainly(GREEDY, episode, state.seen, view)
        action = planned if choice == planned.place else default_action(choice)
        if has_actions(episode.constants) and choice != planned.place:
            action = tune_politely(episode, state.seen, view, choice, math.inf)
        if move == _NUDGE and point.subtask == row:
            action = _nudged(episode, view, action, key)
        commit(episode, state, action)


@rule
def _nudged(episode: Episode, view: View, action: Action, key: Key) -> Action:
    """Return a resolved action with each of its fields a little larger or smaller, at random."""
    one = resolved_action(episode, view, action)
    most = most_of(episode, view, action.place)
    key = fold(key, _PLACE)
    return Action(
        action.place,
        _nudge(one.tx_power_w, most.tx_power_w, _POWER_NUDGE, uniform(key, 0)),
        _nudge(one.cpu_hz, most.cpu_hz, _NUDGE_SIZE, uniform(key, 1)),
        _nudge(one.link_share, most.link_share, _NUDGE_SIZE, uniform(key, 2)),
        _nudge(one.fraction, most.fraction, _NUDGE_SIZE, uniform(key, 3)),
        _nudge(one.local_cpu_hz, most.local_cpu_hz, _NUDGE_SIZE, uniform(key, 4)),
        False,
    )


@rule
def _nudge(value: float, most: float, size: float, draw: float) -> float:
    """Return the value times a factor of up to e^size either way. Half the draws leave it as it is."""
    if draw < 0.5:
        return value
    return min(or_default(value, most) * math.exp(size * (4.0 * draw - 3.0)), most)


@rule
def _total_cost(episode: Episode, state: State, tasks: Rows, until_s: float) -> float:
    """Return the tasks' total cost, which is infinite if one reaches into the next stretch."""
    total = 0.0
    for at in tasks:
        task = episode.tasks[at]
        figures = task_figures(state.work.progress, task)
        fits = figures.ended
        for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
            fits = fits and state.work.progress[row].finish_s < until_s
        total += task_cost(episode, at, figures) if fits else math.inf
    return total


@rule
def _copy_played(state: State, rows: Rows, plan: Table[_Planned]) -> None:
    """Copy the actions that those subtasks have just had into a plan."""
    for row in rows:
        progress = state.work.progress[row]
        planned = plan[row]
        planned.kind = progress.kind
        planned.server = _as_scripted(progress.kind, progress.server, progress.via)
        planned.tx_power_w = progress.tx_power_w
        planned.cpu_hz = progress.cpu_hz
        planned.link_share = progress.link_share
        planned.fraction = progress.fraction
        planned.local_cpu_hz = progress.local_cpu_hz


@rule
def _write_script(episode: Episode, rows: Rows, plan: Table[_Planned]) -> None:
    """Make a plan the script of those subtasks, which the next replay follows."""
    for row in rows:
        subtask = episode.subtasks[row]
        planned = plan[row]
        subtask.scripted_kind = planned.kind
        subtask.scripted_server = planned.server
        subtask.scripted_tx_power_w = planned.tx_power_w
        subtask.scripted_cpu_hz = planned.cpu_hz
        subtask.scripted_link_share = planned.link_share
        subtask.scripted_fraction = planned.fraction
        subtask.scripted_local_cpu_hz = planned.local_cpu_hz


@rule
def _track_small_move(small_move: float, change: float) -> float:
    """Return the estimate of what a small move does to the cost, after a move that changed it by so much."""
    if not _NO_CHANGE < change < math.inf:
        return small_move
    if not small_move:
        return change
    return small_move * _SMALL_MOVE_RISES if change > small_move else small_move / _SMALL_MOVE_FALLS


@rule
def _move_of(episode: Episode, trial: int, key: Key) -> int:
    """Return the move of the trial that has that key. The first plays the plan as it is."""
    if trial == 0:
        return _NO_MOVE
    if has_actions(episode.constants) and trial % _NUDGE_EVERY == 0:
        return _NUDGE
    draw = uniform(key, _MOVE)
    if draw < _SHARE_HANDED_ON:
        return _HAND_ON
    return _SWITCH_OVER if draw < _SHARE_HANDED_ON + _SHARE_SWITCHED_OVER else _SWITCH


@kernel
def _anneal(
    episodes: Episodes, states: States, stretch: _Stretch, replays: int, kept: Table[_Planned], best: Table[_Planned]
) -> None:
    """Leave the best plan for the stretch's rows in their `scripted_` fields."""
    episode = episode_at(episodes, 0)
    state = state_at(states, 0)
    rows = stretch.rows
    is_uneven = stretch.has_failures or episode.constants.task_cost_rule != 0
    small_move = 0.0
    _skip_old_background(episode, stretch)
    current = math.inf
    least = math.inf
    for trial in range(replays + 1):
        key = fold(episode.subtasks[rows[0]].key, trial)
        row = rows[int(uniform(key, _ROW) * len(rows))]
        _replay(episode, state, stretch, _move_of(episode, trial, key), row, key)
        total = _total_cost(episode, state, stretch.tasks, stretch.until_s)
        small_move = _track_small_move(small_move, abs(total - current))
        heat = _HEAT * small_move if is_uneven else _HEAT * least / len(rows)
        heat *= 1 - trial / (replays + 1)
        if has_actions(episode.constants):
            heat *= _COOLER_WITH_ACTIONS
        if trial == 0 or total <= current - heat * math.log(1.0 - uniform(key, _ACCEPTANCE)):
            current = total
            _copy_played(state, rows, kept)
            if trial == 0 or total < least:
                least = total
                _copy_played(state, rows, best)
        _write_script(episode, rows, kept)
    _write_script(episode, rows, best)
