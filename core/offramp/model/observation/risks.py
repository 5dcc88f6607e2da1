"""The action layout's numbers on a task's risk: how likely it is to be late or lost, and what that would cost."""

import math

from offramp.model.action import CLOSED
from offramp.model.cost import failure_penalty, is_late
from offramp.model.episode import Episode
from offramp.model.hazards import is_passed_over, outlasts_coverage
from offramp.model.jit import rule
from offramp.model.observation.action import FRACTION
from offramp.model.observation.common import (
    TINY_COST,
    Floats,
    Measures,
    PlaceOfAction,
    at_half,
    held_and_taken_svs,
    share_of,
)
from offramp.model.observation.stakes import Stakes, risk_of
from offramp.model.prices import priced_cost
from offramp.model.view import Place, View
from offramp.model.work import Work

WITH_RISK, _RISK, _IS_LATE, _IS_LOST = range(52, 56)
_LEAST_RISK, _NEEDED_TIME, _PENALTY = range(72, 75)


@rule
def observe_risks(
    episode: Episode,
    work: Work,
    view: View,
    stakes: Stakes,
    measures: Measures,
    rows: Floats,
    out: Floats,
    place_of: PlaceOfAction,
) -> None:
    """Write each place's risk and its cost with that, and what the task has at stake."""
    least_risk = _observe_each_risk(episode, view, stakes, rows, place_of)
    _observe_costs_with_risk(episode, work, view, stakes, least_risk, rows, place_of)
    needed_s = measures.delay_s + stakes.needed_after_s
    out[_LEAST_RISK] = least_risk
    out[_NEEDED_TIME] = at_half(needed_s, stakes.time_left_s) if stakes.penalty > 0.0 else 0.0
    out[_PENALTY] = at_half(stakes.penalty, 10 * measures.cost)


@rule
def _observe_each_risk(episode: Episode, view: View, stakes: Stakes, rows: Floats, place_of: PlaceOfAction) -> float:
    """Write each place's risk, and whether it would be late or lose the result. Return the least risk."""
    least_risk = 1.0
    for action in range(len(place_of)):
        if place_of[action] != CLOSED:
            place = view.places[place_of[action]]
            risk = risk_of(stakes, place.expected_delay_s)
            would_be_late = is_late(place.expected_delay_s + stakes.needed_after_s, stakes.time_left_s)
            rows[action, _RISK] = risk
            rows[action, _IS_LATE] = stakes.penalty > 0.0 and would_be_late
            rows[action, _IS_LOST] = outlasts_coverage(episode.constants, view, place)
            if not is_passed_over(view, place):
                least_risk = min(least_risk, risk)
    return least_risk


@rule
def _observe_costs_with_risk(
    episode: Episode, work: Work, view: View, stakes: Stakes, least_risk: float, rows: Floats, place_of: PlaceOfAction
) -> None:
    """Write how good each place is by its priced cost, with what it risks beyond the safest place.

    The rows have prices and risks only as 32-bit shares, so both are worked out again here.
    """
    held = held_and_taken_svs(view)[0]
    least = math.inf
    for action in range(len(place_of)):
        if place_of[action] != CLOSED:
            place = view.places[place_of[action]]
            cost = priced_cost(episode, work, view, place, held) + TINY_COST
            if rows[action, FRACTION] < 1.0:  # A split pays the prices only for the part that is sent.
                cost = place.expected_cost + rows[action, FRACTION] * (cost - place.expected_cost)
            cost += stakes.penalty * (risk_of(stakes, place.expected_delay_s) - least_risk)
            if rows[action, _IS_LOST]:
                cost += _cost_of_loss(episode, view, place)
            view.scratch[action].value = math.inf if is_passed_over(view, place) else cost
            least = min(least, view.scratch[action].value)
    for action in range(len(place_of)):
        if place_of[action] != CLOSED:
            rows[action, WITH_RISK] = share_of(least, view.scratch[action].value)


@rule
def _cost_of_loss(episode: Episode, view: View, place: Place) -> float:
    """Return what a result that is lost adds: the task's failure, or about as much again for another try."""
    if episode.constants.fails_on_lost:
        return episode.constants.miss_penalty + failure_penalty(episode, view.point.task)
    return place.expected_cost
