"""An action as networks and environments give it: a place, and shares of the most that there is."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.model.action import Action, Actions, default_actions, keys_needed_for

LEAST_SHARE = 0.01
"""Nothing would ever end at a share of 0."""

SHARE_FIELDS = {
    "tx_power_share": "tx_power_w",
    "cpu_share": "cpu_hz",
    "link_share": "link_share",
    "fraction": "fraction",
    "local_cpu_share": "local_cpu_hz",
}
"""The field of an `Action` that each share sets."""

Shares = Mapping[str, NDArray[Any]]
"""By a share's name, its value in each row of a batch."""


def allowed_shares(actions: set[str]) -> tuple[str, ...]:
    """Return the names of the shares that a scenario with these `actions` allows."""
    return tuple(name for name, field in SHARE_FIELDS.items() if actions.issuperset(keys_needed_for(field)))


def actions_in_shares(places: NDArray[np.int64], shares: Shares) -> Actions:
    """Return a table with an action for each of those places. Shares are clipped to their range."""
    actions = default_actions(places)
    for name, values in shares.items():
        actions[SHARE_FIELDS[name]] = np.clip(values.astype(np.float64), LEAST_SHARE, 1.0)
        actions["in_shares"] = True
    return actions


def action_in_shares(place: int, shares: Mapping[str, float]) -> Action:
    """Return what `actions_in_shares` does, for one place."""
    fields = {SHARE_FIELDS[name]: min(max(value, LEAST_SHARE), 1.0) for name, value in shares.items()}
    return Action(place, **fields, in_shares=bool(shares))
