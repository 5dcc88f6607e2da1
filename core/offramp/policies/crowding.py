"""What each RV of a joint decision expects, if the others keep to their present choices.

The model's own estimates answer that. They are given a copy of the loads, which the others' routes have joined.
A shared link's transfers count twice there: once for how they slow the RV, and once for how it slows them. That is
the price that `priced` puts on the link, in a form that `tuned` heeds too as it sets the power and the fraction.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.model.action import Action, Actions, default_action, or_default, write_action
from offramp.model.allowed import has_actions, resolved_action
from offramp.model.computing import add_incoming
from offramp.model.episode import NOBODY, Episode
from offramp.model.expecting import expect, write_expected
from offramp.model.jit import kernel_of_fixed_types, rule
from offramp.model.legs import COMPUTER, Leg
from offramp.model.nodes import first_queued_wire, uplink_resource
from offramp.model.prices import queue_price
from offramp.model.radio import alone_s
from offramp.model.resource import SHARED, Job, Resource, join
from offramp.model.routes import list_legs
from offramp.model.tables import Table, new_sparse_tables, new_table, records_of
from offramp.model.tuning import tune_politely
from offramp.model.view import View
from offramp.model.work import Work
from offramp.policies.expecting import Expecter


class Option(NamedTuple):
    """The best action at one place, and its cost with the price to others. It `is_full` if it may be rejected."""

    action: Action
    cost: float
    is_full: bool


class _Routes(NamedTuple):
    """The legs of each RV's present choice, and how many those are. `jobs` is scratch."""

    legs: Table[Table[Leg]]
    counts: NDArray[np.int64]
    jobs: Table[Job]


@rule
def _count_in(resource: Resource, leg: Leg, jobs: Table[Job], now_s: float) -> None:
    """Add a leg to the copy of a load."""
    if leg.medium == COMPUTER:
        add_incoming(resource, leg.amount, leg.rate)
    elif leg.amount:
        # Only the load is wanted, so the copy forgets its queues.
        resource.running = NOBODY
        resource.waiting = NOBODY
        jobs[0].seconds = alone_s(leg.amount, leg.rate)
        jobs[0].share = leg.share
        join(resource, jobs, 0, now_s, 0.0)


@kernel_of_fixed_types
def _write_options(
    episode: Episode, work: Work, view: View, routes: _Routes, actions: Actions, costs: NDArray[np.float64]
) -> None:
    """Add the routes to the loads. Then write each place's best action and its cost, and estimate the place anew."""
    for other in range(len(routes.counts)):
        for at in range(routes.counts[other]):
            leg = routes.legs[other][at]
            _count_in(work.resources[leg.resource], leg, routes.jobs, view.point.now_s)
    for row in range(uplink_resource(episode, 0), first_queued_wire(episode)):
        link = work.resources[row]
        if link.discipline == SHARED and link.jobs >= link.units:
            link.jobs *= 2
    for at in range(view.point.place_count):
        place = view.places[at]
        action = default_action(at)
        write_expected(episode.constants, expect(episode, work, view, action), place)
        if has_actions(episode.constants):
            action = resolved_action(episode, view, tune_politely(episode, work, view, at, math.inf))
        write_action(actions, at, action)
        costs[at] = place.expected_cost + or_default(action.fraction, 1.0) * queue_price(episode, view, place)


@kernel_of_fixed_types
def _list_legs(episode: Episode, work: Work, view: View, action: Action) -> int:
    return list_legs(episode, work, view, action)


class Crowd:
    """The open decisions of one instant, each with the action that it has chosen so far, if any."""

    def __init__(self, decisions: Sequence[Expecter]) -> None:
        tables = [decision.tables() for decision in decisions]
        self._episode, work, first_view = tables[0]
        self._loads = np.asarray(work.resources)
        self._copy = self._loads.copy()
        self._work = work._replace(resources=self._copy)  # type: ignore[arg-type]
        legs = new_sparse_tables(Leg, len(decisions), len(first_view.legs))
        self._routes = _Routes(legs, np.zeros(len(decisions), np.int64), new_table(Job, 1))
        self._views = [
            view._replace(places=np.array(view.places[: view.point.place_count]), legs=legs[at])  # type: ignore[arg-type]
            for at, (_, _, view) in enumerate(tables)
        ]

    def choose(self, at: int, action: Action) -> None:
        """Give that RV's subtask an action, which the others expect from now on."""
        self._routes.counts[at] = _list_legs(self._episode, self._work, self._views[at], action)

    def withdraw(self, at: int) -> None:
        self._routes.counts[at] = 0

    def options(self, at: int) -> list[Option]:
        """Withdraw that RV's choice, and return an option for each of its places."""
        self.withdraw(at)
        self._copy.view(np.uint8)[:] = self._loads.view(np.uint8)  # NumPy would copy records field by field.
        view = self._views[at]
        actions = new_table(Action, len(view.places))
        costs = np.empty(len(view.places))
        _write_options(self._episode, self._work, view, self._routes, actions, costs)
        return list(map(Option, records_of(Action, actions), costs.tolist(), view.places["is_full"].tolist()))
