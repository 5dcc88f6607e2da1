"""The action layout: the study one, with an action suggested for each place, and what the network adds to delays.

Where a scenario has `actions`, every place is seen under its suggested action: the one that `tuned` would take, but
that it fills no wait with a slow upload, and is not slowed into a penalty.
"""

import math

import numpy as np

from offramp.model.action import CLOSED, Action, default_action, or_default
from offramp.model.allowed import can_split, has_actions
from offramp.model.episode import Episode
from offramp.model.hazards import is_passed_over
from offramp.model.jit import rule
from offramp.model.nodes import node_of_place, uplink_resource
from offramp.model.observation import study
from offramp.model.observation.common import Floats, Measures, PlaceOfAction, at_half
from offramp.model.observation.stakes import Stakes, allowed_delay_s, risk_of
from offramp.model.observation.wide import WIDE_ACTIONS
from offramp.model.resource import RESERVED, SHARED
from offramp.model.tuning import show_action, tune_politely
from offramp.model.view import NEAREST_RSU, Place, View
from offramp.model.work import Work

POWER_SHARE, CPU_SHARE, LINK_SHARE, FRACTION, LOCAL_CPU_SHARE, _LOG_POWER, _IS_RESERVED = range(45, 52)
ALLOWS_POWER, ALLOWS_SPEED, _ALLOWS_LINK_SHARE, CAN_SPLIT = range(64, 68)
_OPTION_END = 56  # `risks` writes the last four, and the last three of the situation.
SHAPES: dict[str, tuple[int, ...]] = {
    "action_options": (WIDE_ACTIONS, _OPTION_END),
    "action_situation": (75,),
}
assert list(study.SHAPES.values()) == [(WIDE_ACTIONS, 45), (64,)], "the numbers above go on from the study layout's"


@rule
def suggest_actions(
    episode: Episode, work: Work, view: View, stakes: Stakes, rows: Floats, place_of: PlaceOfAction, best: int
) -> int:
    """Write each place's suggested shares, and have the place show what is expected of them, until `observe_action`.

    Return the cheapest place under those, which without actions is `best`.
    """
    is_tuned = has_actions(episode.constants)
    least = math.inf
    for action in range(WIDE_ACTIONS):
        at = place_of[action]
        out = rows[action]
        for feature in range(POWER_SHARE, _OPTION_END):
            out[feature] = at != CLOSED and feature <= _LOG_POWER  # An open place's shares are whole until tuned.
        if is_tuned and at != CLOSED:
            suggested = _suggestion(episode, work, view, stakes, at)
            out[POWER_SHARE] = or_default(suggested.tx_power_w, 1.0)
            out[CPU_SHARE] = or_default(suggested.cpu_hz, 1.0)
            out[LINK_SHARE] = or_default(suggested.link_share, 1.0)
            out[FRACTION] = or_default(suggested.fraction, 1.0)
            out[LOCAL_CPU_SHARE] = or_default(suggested.local_cpu_hz, 1.0)
            out[_LOG_POWER] = max(1.0 + math.log10(np.float64(out[POWER_SHARE])) / 3.0, 0.0)
            if view.places[at].expected_cost < least and not is_passed_over(view, view.places[at]):
                least = view.places[at].expected_cost
                best = at
    return best


@rule
def _suggestion(episode: Episode, work: Work, view: View, stakes: Stakes, at: int) -> Action:
    """Return the cheapest action at a place, or one that hurries if that saves more in risk. The place shows it."""
    place = view.places[at]
    allowed_s = allowed_delay_s(stakes, place.expected_delay_s)
    cheapest = tune_politely(episode, work, view, at, math.inf)
    if not stakes.penalty > 0.0 or place.expected_delay_s <= allowed_s:
        return cheapest
    unhurried_cost = _cost_with_penalty(stakes, place)

    show_action(episode, work, view, default_action(at))
    hurried = tune_politely(episode, work, view, at, allowed_s)
    if _cost_with_penalty(stakes, place) <= unhurried_cost:
        return hurried
    show_action(episode, work, view, cheapest)
    return cheapest


@rule
def _cost_with_penalty(stakes: Stakes, place: Place) -> float:
    """Return the expected cost of the action that a place shows, with the penalty times its risk."""
    return place.expected_cost + stakes.penalty * risk_of(stakes, place.expected_delay_s)


@rule
def observe_action(
    episode: Episode, work: Work, view: View, measures: Measures, rows: Floats, out: Floats, place_of: PlaceOfAction
) -> None:
    """Write the rest of the numbers that follow the study layout's, and leave the places as they were."""
    constants = episode.constants
    point = view.point
    for action in range(WIDE_ACTIONS):
        if place_of[action] != CLOSED:
            place = view.places[place_of[action]]
            node = node_of_place(episode, point.rv, place.kind, place.server)
            rows[action, _IS_RESERVED] = work.resources[node].discipline == RESERVED
            if has_actions(constants):
                show_action(episode, work, view, default_action(place_of[action]))
    uplink = work.resources[uplink_resource(episode, view.peers[NEAREST_RSU].server)]
    out[ALLOWS_POWER] = constants.allows_tx_power_w
    out[ALLOWS_SPEED] = constants.allows_cpu_hz
    out[_ALLOWS_LINK_SHARE] = constants.allows_link_share
    out[CAN_SPLIT] = can_split(constants, point.far_count)
    out[68] = at_half(point.round_trip_s, measures.delay_s)
    out[69] = at_half(point.round_trip_s, 0.1 * measures.delay_s)
    out[70] = uplink.discipline == SHARED
    out[71] = at_half(uplink.units - 1, 2.0)
