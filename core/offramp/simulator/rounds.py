"""Gives a joint policy all the decisions of an instant, in an engine that opens one at a time.

Each decision is opened twice. The first time, it is noted and deferred. When one comes again, all have been seen, so
the policy is asked. Each RV then gets its answer in turn, or joins the next round if its place has closed meanwhile.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from offramp.model.action import CLOSED, DEFERRED, Action
from offramp.model.deciding import PolicySpec
from offramp.model.episode import NOBODY
from offramp.model.observation import new_observations
from offramp.model.tables import records_of
from offramp.model.view import View
from offramp.policies.decision import Decision
from offramp.policies.policy import Indices, OpenDecisions, Policy
from offramp.simulator.batch import Batch


class _Answer(NamedTuple):
    """The action for the subtask in that row at that time. Its place is that kind and server."""

    subtask: int
    time_s: float
    kind_and_server: tuple[int, int]
    action: Action


def _copy_of(view: View) -> View:
    """Return a view that keeps the open decision when the engine goes on to the next."""
    point = view.point
    return view._replace(
        point=np.array(point).copy().reshape(1)[0],
        peers=view.peers[: point.peer_count].copy(),  # type: ignore[attr-defined]
        places=view.places[: point.place_count].copy(),  # type: ignore[attr-defined]
        far_inputs=view.far_inputs[: point.far_count].copy(),  # type: ignore[attr-defined]
    )


def servers_in(view: View) -> list[tuple[int, int]]:
    """Return the kind and server of each open place. Its position may change between a decision's two openings."""
    return [place[:2] for place in view.places[: view.point.place_count].tolist()]


class _Round:
    """The decisions that have been seen at this instant, as the `OpenDecisions` of the joint policy."""

    observations = new_observations(0)

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.views: list[View] = []

    def vehicles(self, rows: Indices) -> list[str]:
        return [self._batch.world.resolved.vehicle_ids[self.views[row].point.rv] for row in rows]

    def describe(self, row: int) -> Decision:
        describer, _ = self._batch.drawn[0].describer_and_view(0)
        return describer.describe(self.views[row])


class InRounds(Policy):
    """A joint policy, as one that is asked for one decision after another in a batch of one episode."""

    def __init__(self, policy: Policy, batch: Batch) -> None:
        self._policy = policy
        self._batch = batch
        self._seen: dict[int, View] = {}
        self._answers: dict[int, _Answer] = {}
        self.running = policy.running  # type: ignore[method-assign]

    def spec(self, vehicle: str) -> PolicySpec:
        return self._policy.spec(vehicle)

    def first_row_chooser(self, decisions: OpenDecisions) -> Callable[[], Action]:
        return self._next_action

    def _next_action(self) -> Action:
        _, view = self._batch.drawn[0].describer_and_view(0)
        rv = int(view.point.rv)
        if rv in self._seen:
            self._ask_policy()
        answer = self._answers.pop(rv, None)
        place = _open_place_of(answer, view) if answer else CLOSED
        if answer and place != CLOSED:
            return answer.action._replace(place=place)
        self._seen[rv] = _copy_of(view)
        return Action(DEFERRED)

    def _ask_policy(self) -> None:
        seen = _Round(self._batch)
        seen.views = [self._seen[rv] for rv in sorted(self._seen)]
        actions = records_of(Action, self._policy.choose(seen, np.arange(len(seen.views))))
        self._seen = {}
        for view, action in zip(seen.views, actions, strict=True):
            point = view.point
            self._answers[int(point.rv)] = _Answer(point.subtask, point.now_s, servers_in(view)[action.place], action)
            point.rv = NOBODY  # Its loads are about to change, so `expect` must refuse from now on.


def _open_place_of(answer: _Answer, view: View) -> int:
    """Return the position that the answer's place has now, or CLOSED."""
    servers = servers_in(view)
    is_same_decision = answer.subtask == view.point.subtask and answer.time_s == view.point.now_s
    return servers.index(answer.kind_and_server) if is_same_decision and answer.kind_and_server in servers else CLOSED
