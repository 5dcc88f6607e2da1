"""What an RV expects of an action whose other fields are set. `places` has the same for their defaults."""

from typing import NamedTuple

from offramp.model.action import DEFAULT, Action
from offramp.model.cost import weighted_cost
from offramp.model.episode import Constants, Episode
from offramp.model.estimate import Estimate, add_to_estimate, delay_of, write_estimate
from offramp.model.jit import rule, rule_apart
from offramp.model.kinds import LOCAL, SV
from offramp.model.routes import empty_route, rest_leg, route_of
from offramp.model.view import Place, View
from offramp.model.work import Work


class Expected(NamedTuple):
    """The estimates of the `part` that runs at the action's place, and of a split's `rest`, which else is empty."""

    part: Estimate
    rest: Estimate
    round_trip_s: float
    delay_s: float
    energy_j: float
    cost: float


@rule_apart
def expect(episode: Episode, work: Work, view: View, action: Action) -> Expected:
    """Return what is expected of a resolved action. A split takes as long as its slower part."""
    point = view.point
    place = view.places[action.place]
    round_trip_s = 0.0
    if place.kind != LOCAL:
        round_trip_s = point.round_trip_s + (0.0 if place.kind == SV else view.peers[place.peer].detour_s)
    part = route_of(episode, work, view, action, empty_route(False)).estimate
    rest = empty_route(False).estimate
    if action.fraction != DEFAULT:
        rest = add_to_estimate(episode, point, rest, rest_leg(episode, view, action), work.resources[point.rv])
    delay_s = max(delay_of(part, round_trip_s), delay_of(rest, 0.0))
    energy_j = part.energy_j + rest.energy_j
    return Expected(part, rest, round_trip_s, delay_s, energy_j, weighted_cost(episode.constants, delay_s, energy_j))


@rule
def write_expected(constants: Constants, expected: Expected, place: Place) -> None:
    """Write what is expected of an action into a place. Its times are the part's, and its totals the whole's."""
    write_estimate(constants, expected.part, expected.round_trip_s, place)
    place.expected_delay_s = expected.delay_s
    place.expected_energy_j = expected.energy_j
    place.expected_cost = expected.cost
    place.is_full = expected.part.is_full or expected.rest.is_full
