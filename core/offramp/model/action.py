"""What a policy answers to a decision. `subtasks.start_subtask` carries it out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.model.jit import rule
from offramp.model.tables import Table, new_table

CLOSED = -1
"""In the place of a place: none has been chosen, or the one that is meant is not open."""
DEFERRED = -2
"""In the place of a place: ask again when all the decisions of this instant have been seen."""
DEFAULT = 0.0

ACTION_KEYS = ("tx_power_w", "cpu_hz", "link_share", "fraction")
"""What a scenario's `actions` may list. `Constants` has `allows_` and each."""
ACTION_FIELDS = (*ACTION_KEYS, "local_cpu_hz")


class Action(NamedTuple):
    """A place, as its position among the open ones, and how to use it. `routes.list_legs` gives it its meaning.

    The upload is sent at `tx_power_w`, and at `link_share` of an RSU's full rate. The subtask runs at `cpu_hz`. Only
    its `fraction` goes to the place, and the RV computes the *rest* at `local_cpu_hz`. Each of those is the most that
    there is if it is DEFAULT. If it is `in_shares`, the power and the speeds are given as shares of that most.
    """

    place: int
    tx_power_w: float = DEFAULT
    cpu_hz: float = DEFAULT
    link_share: float = DEFAULT
    fraction: float = DEFAULT
    local_cpu_hz: float = DEFAULT
    in_shares: bool = False


Actions = Table[Action]


def keys_needed_for(field: str) -> tuple[str, ...]:
    """Return what a scenario's `actions` must list for a policy to set that field."""
    return ("cpu_hz", "fraction") if field == "local_cpu_hz" else (field,)


@rule
def default_action(place: int) -> Action:
    return Action(place, DEFAULT, DEFAULT, DEFAULT, DEFAULT, DEFAULT, False)


def default_actions(places: NDArray[np.int64]) -> Actions:
    """Return a table with an action for each of those places."""
    actions = new_table(Action, len(places))
    actions["place"] = places
    return actions


@rule
def action_at(actions: Actions, row: int) -> Action:
    """Return a copy of that row."""
    one = actions[row]
    return Action(one.place, one.tx_power_w, one.cpu_hz, one.link_share, one.fraction, one.local_cpu_hz, one.in_shares)


@rule
def write_action(actions: Actions, row: int, action: Action) -> None:
    one: Any = actions[row]
    one.place = action.place
    one.tx_power_w = action.tx_power_w
    one.cpu_hz = action.cpu_hz
    one.link_share = action.link_share
    one.fraction = action.fraction
    one.local_cpu_hz = action.local_cpu_hz
    one.in_shares = action.in_shares


@rule
def or_default(value: float, default: float) -> float:
    return default if value == DEFAULT else value
