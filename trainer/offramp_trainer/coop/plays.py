"""Plays each episode once by `greedy`, and several times with choices drawn from the network's scores."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offramp.episodes import Episodes
from offramp.episodes.batch import episode_at
from offramp.model.action import CLOSED, default_action
from offramp.model.cost import has_missed, task_cost, task_figures
from offramp.model.episode import Episode
from offramp.model.jit import kernel, rule
from offramp.model.observation import Observations
from offramp.model.observation.common import Floats
from offramp.model.observation.wide import OPTION_FEATURES, SITUATION_FEATURES, WIDE_ACTIONS, observe_wide
from offramp.model.plain_policies import GREEDY, choose_plainly
from offramp.model.randomness import fold, uniform
from offramp.model.tables import Key, Table, new_table
from offramp.simulator.events import advance, begin, commit
from offramp.simulator.state import State, States, state_at
from offramp_trainer.coop.scorer import WIDTH, Weights, layer, passes_guard, score_of

# A choice that was surer than this teaches little, so only a share of those is kept, each with a larger weight.
_LEAST_DOUBT = 0.25
_SHARED, _HIDDEN, _TOP, _ODDS, _SCRATCH_ROWS = range(5)


@dataclass(slots=True)
class Choice:
    """A decision that is kept to learn from. `play` counts on across episodes. `chosen` is among its `options`."""

    play: int
    task: int
    at_s: float
    options: int
    chosen: int
    weight: float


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
    """The choices with what they saw."""

    choices: Table[Choice]
    situations: Floats
    options: Floats
    used: Used
    scratch: Floats


def new_record(choices: int) -> Record:
    return Record(
        choices=new_table(Choice, choices),
        situations=np.zeros((choices, SITUATION_FEATURES), np.float32),
        options=np.zeros((8 * choices, OPTION_FEATURES), np.float32),
        used=new_table(Used, 1)[0],
        scratch=np.zeros((_SCRATCH_ROWS, WIDTH), np.float32),
    )


@rule
def _weigh_options(weights: Weights, seen: Observations, scratch: Floats) -> float:
    """Leave each action's odds in the scratch, and return their sum."""
    odds = scratch[_ODDS]
    best = -math.inf
    total = 0.0
    layer(seen.situation[0], weights.situation, weights.bias, WIDTH, scratch[_SHARED])
    for action in range(WIDE_ACTIONS):
        if seen.place[0, action] != CLOSED:
            odds[action] = score_of(weights, seen.options[0, action], scratch[_SHARED], scratch[_HIDDEN], scratch[_TOP])
            best = max(best, odds[action])
    for action in range(WIDE_ACTIONS):
        odds[action] = math.exp(odds[action] - best) if seen.place[0, action] != CLOSED else 0.0
        total += odds[action]
    return total


@rule
def _keep(record: Record, seen: Observations, action: int) -> Choice:
    choice: Choice = record.choices[record.used.choices]
    for feature in range(SITUATION_FEATURES):
        record.situations[record.used.choices, feature] = seen.situation[0, feature]
    choice.options = 0
    for other in range(WIDE_ACTIONS):
        if seen.place[0, other] != CLOSED:
            choice.chosen = choice.options if other == action else choice.chosen
            row = record.options[record.used.options + choice.options]
            for feature in range(OPTION_FEATURES):
                row[feature] = seen.options[0, other, feature]
            choice.options += 1
    record.used.choices += 1
    record.used.options += choice.options
    return choice


@rule
def _draw_place(
    episode: Episode,
    state: State,
    weights: Weights,
    seen: Observations,
    record: Record,
    play: int,
    key: Key,
    kept: float,
) -> int:
    point = state.rv_view.point
    open_count = 0
    action = 0
    rv_state = state.rv_states[point.rv]
    place_of = seen.place[0]
    observe_wide(episode, state.seen, rv_state, state.rv_view, seen.options[0], seen.situation[0], place_of)
    for other in range(WIDE_ACTIONS):
        if place_of[other] != CLOSED and passes_guard(seen.options[0, other]):
            open_count = open_count + 1
            action = other
        else:
            place_of[other] = CLOSED
    if open_count > 1:
        total = _weigh_options(weights, seen, record.scratch)
        odds = record.scratch[_ODDS]
        left = uniform(key, 0) * total
        for other in range(WIDE_ACTIONS):
            action = other if left >= 0.0 and odds[other] > 0.0 else action
            left = left - odds[other]
        kept *= min((1.0 - odds[action] / total) / _LEAST_DOUBT, 1.0)
        has_space = record.used.choices < len(record.choices) and record.used.options + open_count <= len(
            record.options
        )
        if has_space and uniform(key, 1) < kept:
            choice = _keep(record, seen, action)
            choice.play = play
            choice.task = point.task
            choice.at_s = point.now_s
            choice.weight = 1.0 / kept
    return int(place_of[action])


@rule
def _check_shapes(episodes: Episodes, seen: Observations, record: Record, figures: Table[Table[Figures]]) -> None:
    """Raise ValueError unless the arrays have the shapes that are written to. Compiled code checks no index."""
    if seen.options.shape[1:] != (WIDE_ACTIONS, OPTION_FEATURES) or seen.situation.shape[1] != SITUATION_FEATURES:
        raise ValueError("the observations are not as wide as the `wide` layout")
    if record.options.shape[1] != OPTION_FEATURES or record.situations.shape[1] != SITUATION_FEATURES:
        raise ValueError("the record is not as wide as the `wide` layout")
    if len(figures) == 0 or len(figures) % len(episodes.tasks) or len(figures[0]) < len(episodes.tasks[0]):
        raise ValueError("the figures need a row for each play of each episode, and a column for each task")


@kernel
def play_and_record(
    episodes: Episodes,
    states: States,
    weights: Weights,
    seen: Observations,
    record: Record,
    key: Key,
    kept: float,
    figures: Table[Table[Figures]],
) -> None:
    """Play each episode several times, and record the share `kept` of the choices.

    `figures` gets a row for each play of each episode, and greedy's comes first.
    """
    _check_shapes(episodes, seen, record, figures)
    plays = len(figures) // len(episodes.tasks)
    for play in range(len(figures)):
        episode = episode_at(episodes, play // plays)
        state = state_at(states, play // plays)
        begin(episode, state)
        while advance(episode, state):
            if play % plays == 0:
                place = choose_plainly(GREEDY, episode, state.seen, state.rv_view)
            else:
                record.used.decisions += 1
                place = _draw_place(episode, state, weights, seen, record, play, fold(key, record.used.decisions), kept)
            commit(episode, state, default_action(place))
        for row in range(len(episode.tasks)):
            task = episode.tasks[row]
            out = figures[play][row]
            if task.subtask_count > 0:
                taken = task_figures(state.work.progress, task)
                out.delay_s = taken.delay_s
                out.cost = task_cost(episode, row, taken)
                out.is_late = has_missed(taken.failure, taken.delay_s, task.deadline_s)
                out.zone = state.work.progress[task.first_subtask].via
