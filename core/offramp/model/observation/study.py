"""The study layout: the wide one, with what makes tasks fail, links' waits, and the first attributes after it."""

import math

import numpy as np
from numpy.typing import NDArray

from offramp.model.action import CLOSED
from offramp.model.cost import failure_penalty
from offramp.model.episode import UNLIMITED, Episode
from offramp.model.jit import rule
from offramp.model.kinds import MEC, is_wired
from offramp.model.nodes import attributes_row, node_of_place
from offramp.model.observation.common import Floats, Measures, PlaceOfAction, at_half, share_of
from offramp.model.observation.wide import OPTION_FEATURES, SITUATION_FEATURES, WIDE_ACTIONS
from offramp.model.view import Place, View, is_covered
from offramp.model.work import Work

ATTRIBUTES_SHOWN = 4
_PLACE_ATTRIBUTES = 41
_TASK_ATTRIBUTES = 56
_VEHICLE_ATTRIBUTES = _TASK_ATTRIBUTES + ATTRIBUTES_SHOWN
_OPTION_END = _PLACE_ATTRIBUTES + ATTRIBUTES_SHOWN
PLACE_ATTRIBUTES = slice(_PLACE_ATTRIBUTES, _OPTION_END)
OWN_ATTRIBUTES = slice(_TASK_ATTRIBUTES, _VEHICLE_ATTRIBUTES + ATTRIBUTES_SHOWN)
SHAPES: dict[str, tuple[int, ...]] = {
    "study_options": (WIDE_ACTIONS, _OPTION_END),
    "study_situation": (_VEHICLE_ATTRIBUTES + ATTRIBUTES_SHOWN,),
}
assert (OPTION_FEATURES, SITUATION_FEATURES) == (36, 48), "the numbers below go on from the wide layout's"


@rule
def observe_study(
    episode: Episode, work: Work, view: View, measures: Measures, rows: Floats, out: Floats, place_of: PlaceOfAction
) -> None:
    """Write the numbers that follow the wide layout's."""
    constants = episode.constants
    point = view.point
    task = episode.tasks[point.task]
    for action in range(WIDE_ACTIONS):
        for feature in range(OPTION_FEATURES, _OPTION_END):
            rows[action, feature] = 0.0
        if place_of[action] != CLOSED:
            _observe_option(episode, work, view, view.places[place_of[action]], measures, rows[action])
    out[48] = task.drops
    out[49] = at_half(failure_penalty(episode, point.task), task.subtask_count * measures.cost)
    out[50] = is_covered(view)
    out[51] = constants.handover
    out[52] = constants.fails_on_lost
    out[53] = constants.immediate
    out[54] = at_half(point.radio_wait_s, measures.delay_s)
    out[55] = at_half(constants.decide_every_s, measures.delay_s)
    _observe_attributes(episode.attributes[attributes_row(episode, point.task)], out, _TASK_ATTRIBUTES)
    _observe_attributes(episode.attributes[point.rv], out, _VEHICLE_ATTRIBUTES)


@rule
def _observe_option(episode: Episode, work: Work, view: View, place: Place, measures: Measures, out: Floats) -> None:
    node = node_of_place(episode, view.point.rv, place.kind, place.server)
    capacity = work.resources[node].capacity
    out[36] = place.is_full
    out[37] = 0.0 if capacity == UNLIMITED else share_of(place.load, capacity)
    out[38] = at_half(place.link_wait_s, measures.delay_s)
    if is_wired(place.kind):
        way = view.peers[place.peer]
        out[39] = at_half(way.contact_s, place.expected_delay_s - place.return_s)
        out[40] = place.kind == MEC and way.server == place.server
    _observe_attributes(episode.attributes[node], out, _PLACE_ATTRIBUTES)


@rule
def _observe_attributes(values: NDArray[np.float64], out: Floats, first: int) -> None:
    """Write the first ones on a log scale, since they have any unit. Zero is 0.5, and one that is not given is 0."""
    for column in range(ATTRIBUTES_SHOWN):
        out[first + column] = 0.0
        if column < len(values) and not math.isnan(values[column]):
            size = at_half(math.log1p(abs(values[column])), 1.0)
            out[first + column] = 0.5 + math.copysign(0.5 * size, values[column])
