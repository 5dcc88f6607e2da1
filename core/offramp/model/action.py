"""What a policy answers to a decision. `subtasks.start_subtask` carries it out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.model.jit import rule
from offramp.model.tables import Table, new_table

CLOSED = -1
"""In the place of a place: none has been chosen, or the one that is meant is not open."""
DEFAULT = 0.0


class Action(NamedTuple):
    """A place, as its position among the open ones, and how to use it. `routes.list_legs` gives it its meaning.

    The upload is sent at `tx_power_w`, and at `link_share` of an RSU's full rate. The subtask runs at `cpu_hz`. Each of
    those is the most that there is if it is DEFAULT.
    """

    place: int
    tx_power_w: float = DEFAULT
    cpu_hz: float = DEFAULT
    link_share: float = DEFAULT


Actions = Table[Action]


@rule
def default_action(place: int) -> Action:
    return Action(place, DEFAULT, DEFAULT, DEFAULT)


def default_actions(places: NDArray[np.int64]) -> Actions:
    """Return a table with an action for each of those places."""
    actions = new_table(Action, len(places))
    actions["place"] = places
    return actions


@rule
def action_at(actions: Actions, row: int) -> Action:
    """Return a copy of that row."""
    action = actions[row]
    return Action(action.place, action.tx_power_w, action.cpu_hz, action.link_share)


@rule
def or_default(value: float, default: float) -> float:
    return default if value == DEFAULT else value
