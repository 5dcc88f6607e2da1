"""Plays each episode once by `greedy`, and several times with choices drawn from the network's scores."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offramp.episodes import Episodes
from offramp.episodes.batch import episode_at
from offramp.model.action import CLOSED, Action, default_action
from offramp.model.allowed import has_actions
from offramp.model.cost import has_missed, task_cost, task_figures
from offramp.model.episode import Episode
from offramp.model.jit import kernel, rule
from offramp.model.observation import ACTION, WIDE, Layout
from offramp.model.observation.action import (
    ALLOWS_POWER,
    ALLOWS_SPEED,
    CPU_SHARE,
    FRACTION,
    LINK_SHARE,
    LOCAL_CPU_SHARE,
    POWER_SHARE,
)
from offramp.model.observation.common import Floats, PlaceOfAction
from offramp.model.observation.options import observe_options
from offramp.model.observation.wide import IS_LOCAL, WIDE_ACTIONS
from offramp.model.plain_policies import GREEDY, choose_plainly
from offramp.model.randomness import fold, uniform
from offramp.model.tables import Key, Table, new_table
from offramp.policies.shares import LEAST_SHARE
from offramp.simulator.events import advance, begin, commit
from offramp.simulator.state import State, States, state_at
from offramp_trainer.coop.scorer import (
    POWER,
    SHIFTS,
    SPEED,
    SPLIT,
    TOP_WIDTH,
    WIDTH,
    Weights,
    factor_of,
    layer,
    passes_guard,
    score_of,
    shifted,
)

# A choice that was surer than this teaches little, so only a share of those is kept, each with a larger weight.
_LEAST_DOUBT = 0.25
_SHARED, _HIDDEN, _TOP, _ODDS, _SHIFTS, _NOISES, _SCRATCH_ROWS = range(7)
_WIDE_SHAPES = tuple(WIDE.shapes.values())[:2]
_ACTION_SHAPES = tuple(ACTION.shapes.values())[:2]


@dataclass(slots=True)
class Choice:
    """A decision that is kept to learn from. `play` counts on across episodes. `chosen` is among its `options`.

    The noises are those that were added to the chosen option's shifts, in standard deviations. Where a shift had no
    effect, its noise is 0.
    """

    play: int
    task: int
    at_s: float
    options: int
    chosen: int
    weight: float
    power_noise: float
    speed_noise: float
    split_noise: float


@dataclass(slots=True)
class Figures:
    """A task in one play. Its `zone` is the RSU that was nearest as its first subtask was decided."""

    cost: float
    delay_s: float
    is_late: bool
    zone: int


@dataclass(slots=True)
class Used:
    """The rows of a record's `choices` and `options`, and all the decisions that were drawn, kept or not."""

    choices: int
    options: int
    decisions: int


class Record(NamedTuple):
    """The choices with what they saw. The tables from `seen_options` on hold only the open decision."""

    choices: Table[Choice]
    situations: Floats
    options: Floats
    used: Used
    seen_options: Floats
    seen_situation: Floats
    place_of: PlaceOfAction
    scratch: Floats


def new_record(choices: int, layout: Layout) -> Record:
    options_shape, situation_shape, _ = layout.shapes.values()
    return Record(
        choices=new_table(Choice, choices),
        situations=np.zeros((choices, *situation_shape), np.float32),
        options=np.zeros((8 * choices, options_shape[1]), np.float32),
        used=new_table(Used, 1)[0],
        seen_options=np.zeros(options_shape, np.float32),
        seen_situation=np.zeros(situation_shape, np.float32),
        place_of=np.zeros(WIDE_ACTIONS, np.int64),
        scratch=np.zeros((_SCRATCH_ROWS, WIDTH), np.float32),
    )


@rule
def _score(weights: Weights, record: Record, action: int) -> float:
    scratch = record.scratch
    return score_of(weights, record.seen_options[action], scratch[_SHARED], scratch[_HIDDEN], scratch[_TOP])


@rule
def _weigh_options(weights: Weights, record: Record) -> float:
    """Leave each action's odds in the scratch, and return their sum."""
    odds = record.scratch[_ODDS]
    best = -math.inf
    total = 0.0
    layer(record.seen_situation, weights.situation, weights.bias, WIDTH, record.scratch[_SHARED])
    for action in range(WIDE_ACTIONS):
        if record.place_of[action] != CLOSED:
            odds[action] = _score(weights, record, action)
            best = max(best, odds[action])
    for action in range(WIDE_ACTIONS):
        odds[action] = math.exp(odds[action] - best) if record.place_of[action] != CLOSED else 0.0
        total += odds[action]
    return total


@rule
def _keep(record: Record, action: int) -> Choice:
    choice: Choice = record.choices[record.used.choices]
    for feature in range(len(record.seen_situation)):
        record.situations[record.used.choices, feature] = record.seen_situation[feature]
    choice.options = 0
    for other in range(WIDE_ACTIONS):
        if record.place_of[other] != CLOSED:
            choice.chosen = choice.options if other == action else choice.chosen
            row = record.options[record.used.options + choice.options]
            for feature in range(len(row)):
                row[feature] = record.seen_options[other, feature]
            choice.options += 1
    choice.power_noise = record.scratch[_NOISES, POWER]
    choice.speed_noise = record.scratch[_NOISES, SPEED]
    choice.split_noise = record.scratch[_NOISES, SPLIT]
    record.used.choices += 1
    record.used.options += choice.options
    return choice


@rule
def _normal(key: Key) -> float:
    return math.sqrt(-2.0 * math.log(1.0 - uniform(key, 0))) * math.cos(math.tau * uniform(key, 1))


@rule
def _clipped(share: float) -> float:
    return min(max(share, LEAST_SHARE), 1.0)


@rule
def _draw_shares(weights: Weights, record: Record, action: int, key: Key, noise: float) -> Action:
    """Return an option's action, with noise of that size on its shifts. Leave the noises that count in the scratch."""
    option = record.seen_options[action]
    situation = record.seen_situation
    shifts = record.scratch[_SHIFTS]
    noises = record.scratch[_NOISES]
    _score(weights, record, action)
    layer(record.scratch[_TOP, :TOP_WIDTH], weights.shift, weights.shift_bias, SHIFTS, shifts)
    is_split = option[FRACTION] < 1.0
    noises[POWER] = situation[ALLOWS_POWER] and not option[IS_LOCAL]
    noises[SPEED] = situation[ALLOWS_SPEED] and (option[IS_LOCAL] or is_split)
    noises[SPLIT] = is_split
    for which in range(SHIFTS):
        noises[which] *= _normal(fold(key, which))
        shifts[which] += noise * noises[which]
    power, cpu, link, fraction, local_cpu = shifted(
        option[POWER_SHARE],
        option[CPU_SHARE],
        option[LINK_SHARE],
        option[FRACTION],
        option[LOCAL_CPU_SHARE],
        option[IS_LOCAL],
        factor_of(shifts, POWER),
        factor_of(shifts, SPEED),
        factor_of(shifts, SPLIT),
    )
    place = record.place_of[action]
    return Action(place, _clipped(power), _clipped(cpu), _clipped(link), _clipped(fraction), _clipped(local_cpu), True)


@rule
def _draw_action(
    episode: Episode, state: State, weights: Weights, record: Record, play: int, key: Key, kept: float, noise: float
) -> Action:
    view = state.rv_view
    place_of = record.place_of
    rv_state = state.rv_states[view.point.rv]
    observe_options(episode, state.seen, rv_state, view, record.seen_options, record.seen_situation, place_of)
    open_count = 0
    action = 0
    for other in range(WIDE_ACTIONS):
        if place_of[other] != CLOSED and passes_guard(record.seen_options[other]):
            open_count = open_count + 1
            action = other
        else:
            place_of[other] = CLOSED
    sets_shares = has_actions(episode.constants) and len(record.seen_situation) > ALLOWS_POWER
    if open_count == 1 and not sets_shares:
        return default_action(place_of[action])

    total = _weigh_options(weights, record)
    odds = record.scratch[_ODDS]
    left = uniform(key, 0) * total
    for other in range(WIDE_ACTIONS):
        action = other if left >= 0.0 and odds[other] > 0.0 else action
        left = left - odds[other]
    drawn = default_action(place_of[action])
    record.scratch[_NOISES, :SHIFTS] = 0.0
    if sets_shares:
        drawn = _draw_shares(weights, record, action, fold(key, 2), noise)
    else:
        kept *= min((1.0 - odds[action] / total) / _LEAST_DOUBT, 1.0)
    used = record.used
    has_space = used.choices < len(record.choices) and used.options + open_count <= len(record.options)
    if has_space and uniform(key, 1) < kept:
        choice = _keep(record, action)
        choice.play = play
        choice.task = view.point.task
        choice.at_s = view.point.now_s
        choice.weight = 1.0 / kept
    return drawn


@rule
def _check_shapes(episodes: Episodes, record: Record, figures: Table[Table[Figures]]) -> None:
    """Raise ValueError unless the arrays have the shapes that are written to. Compiled code checks no index."""
    seen = record.seen_options.shape, record.seen_situation.shape
    if (seen != _WIDE_SHAPES and seen != _ACTION_SHAPES) or len(record.place_of) != WIDE_ACTIONS:
        raise ValueError("the observations are not as wide as the `wide` or the `action` layout")
    if record.options.shape[1] != seen[0][1] or record.situations.shape[1] != seen[1][0]:
        raise ValueError("the record is not as wide as the observations")
    if len(figures) == 0 or len(figures) % len(episodes.tasks) or len(figures[0]) < len(episodes.tasks[0]):
        raise ValueError("the figures need a row for each play of each episode, and a column for each task")


@kernel
def play_and_record(
    episodes: Episodes,
    states: States,
    weights: Weights,
    record: Record,
    key: Key,
    kept: float,
    noise: float,
    figures: Table[Table[Figures]],
) -> None:
    """Play each episode several times, and record the share `kept` of the choices. Shifts get that `noise`.

    `figures` gets a row for each play of each episode, and greedy's comes first.
    """
    _check_shapes(episodes, record, figures)
    plays = len(figures) // len(episodes.tasks)
    for play in range(len(figures)):
        episode = episode_at(episodes, play // plays)
        state = state_at(states, play // plays)
        begin(episode, state)
        while advance(episode, state):
            if play % plays == 0:
                action = default_action(choose_plainly(GREEDY, episode, state.seen, state.rv_view))
            else:
                record.used.decisions += 1
                own_key = fold(key, record.used.decisions)
                action = _draw_action(episode, state, weights, record, play, own_key, kept, noise)
            commit(episode, state, action)
        for row in range(len(episode.tasks)):
            task = episode.tasks[row]
            out = figures[play][row]
            if task.subtask_count > 0:
                taken = task_figures(state.work.progress, task)
                out.delay_s = taken.delay_s
                out.cost = task_cost(episode, row, taken)
                out.is_late = has_missed(taken.failure, taken.delay_s, task.deadline_s)
                out.zone = state.work.progress[task.first_subtask].via
