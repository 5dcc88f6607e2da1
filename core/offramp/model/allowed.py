"""Which of an action's fields count: those that the scenario allows, and that apply to the action's place."""

from offramp.model.action import ACTION_KEYS, DEFAULT, Action
from offramp.model.episode import Constants, Episode
from offramp.model.jit import rule
from offramp.model.kinds import LOCAL, is_wired
from offramp.model.view import View


def allowed_keys(constants: Constants) -> tuple[str, ...]:
    """Return the scenario's `actions`."""
    return tuple(key for key in ACTION_KEYS if getattr(constants, f"allows_{key}"))


@rule
def has_actions(constants: Constants) -> bool:
    """Return whether a policy may set anything besides the place."""
    return (
        constants.allows_tx_power_w | constants.allows_cpu_hz | constants.allows_link_share | constants.allows_fraction
    )


@rule
def can_split(constants: Constants, far_count: int) -> bool:
    """Return whether a `fraction` of a subtask that has so many far inputs may go to a server."""
    return constants.allows_fraction and far_count == 0


@rule
def resolved_action(episode: Episode, view: View, action: Action) -> Action:
    """Return the action in watts and hertz, with DEFAULT in each field that does not count."""
    constants = episode.constants
    vehicle = episode.vehicles[view.point.rv]
    place = view.places[action.place]
    is_away = place.kind != LOCAL
    tx_power_w = DEFAULT
    cpu_hz = DEFAULT
    link_share = DEFAULT
    fraction = DEFAULT
    local_cpu_hz = DEFAULT
    if constants.allows_tx_power_w and is_away:
        tx_power_w = action.tx_power_w * (vehicle.tx_power_w if action.in_shares else 1.0)
    if constants.allows_cpu_hz:
        cpu_hz = action.cpu_hz * (place.cpu_hz if action.in_shares else 1.0)
    if constants.allows_link_share and is_wired(place.kind):
        link_share = action.link_share
    if is_away and can_split(constants, view.point.far_count) and action.fraction != 1.0:
        fraction = action.fraction
    if constants.allows_cpu_hz and fraction != DEFAULT:
        local_cpu_hz = action.local_cpu_hz * (vehicle.cpu_hz if action.in_shares else 1.0)
    return Action(action.place, tx_power_w, cpu_hz, link_share, fraction, local_cpu_hz, False)


@rule
def most_of(episode: Episode, view: View, place: int) -> Action:
    """Return the largest value that each field may have at that place."""
    vehicle = episode.vehicles[view.point.rv]
    return Action(place, vehicle.tx_power_w, view.places[place].cpu_hz, 1.0, 1.0, vehicle.cpu_hz, False)


@rule
def is_within(action: Action, most: Action) -> bool:
    """Return whether no field of a resolved action is above its most."""
    is_radio_within = action.tx_power_w <= most.tx_power_w and action.link_share <= most.link_share
    is_speed_within = action.cpu_hz <= most.cpu_hz and action.local_cpu_hz <= most.local_cpu_hz
    return is_radio_within and is_speed_within and action.fraction <= most.fraction
