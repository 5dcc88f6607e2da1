"""Gathers the decisions that fell due at one instant into a round, for a joint policy.

Decisions coincide only at a multiple of `decide_every_s`, or else at a release. Any other is a round by itself, with
those that arrive together with it. A round closes as soon as every RV that could be in it has been heard. One of those
may have no subtask ready, and says nothing, so a round also closes once its decisions would usually all have come.
"""

import math
import statistics
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from offramp.model.polling import slack_s
from offramp.protocol.briefing import ShardWorld
from offramp.wire.v1.offloading_pb2 import DueDecision

_SAME_INSTANT_S = 1e-9
_JOURNEYS_KEPT = 200
_LEAST_JOURNEYS = 20
_JOURNEYS_AWAITED = 0.95


@dataclass
class _Round:
    """The rows of the RVs that are still `awaited`, and the others' decisions by their rows."""

    closes_s: float
    awaited: set[int]
    decisions: dict[int, DueDecision] = field(default_factory=dict)


class Rounds:
    """The open rounds. A *journey* is the time from a decision's instant until it reaches the BS.

    `host_s` is the time that a real host may add to a journey. It counts until journeys have been measured.
    """

    def __init__(self, world: ShardWorld, host_s: float = 0.0) -> None:
        self._world = world
        self._open: dict[float, _Round] = {}  # By their instants.
        self._journeys_s = deque[float](maxlen=_JOURNEYS_KEPT)
        self._host_s = host_s
        self._numbers: dict[int, int] = {}  # Of each RV's last request.
        self._has_more = np.zeros(len(world.vehicles), bool)
        self._next_release_s = np.array([self._release_after(rv, -math.inf) for rv in range(len(world.vehicles))])

    @property
    def due_s(self) -> float:
        return min([one.closes_s for one in self._open.values()], default=math.inf)

    def add(self, now_s: float, decision: DueDecision) -> None:
        """Put a decision into its round, unless it is a repeat. It replaces any that its RV has given up on."""
        request = decision.request
        rv = self._world.rv_rows[request.sender]
        if self._numbers.get(rv) == request.number:
            return
        self._numbers[rv] = request.number
        for other in self._open.values():
            other.decisions.pop(rv, None)

        instant_s = decision.due_s
        self._journeys_s.append(max(now_s - instant_s, 0.0))
        if instant_s not in self._open:
            self._open[instant_s] = self._new_round(instant_s)
        own = self._open[instant_s]
        own.decisions[rv] = decision
        own.awaited.discard(rv)
        if not own.awaited:
            own.closes_s = now_s
        self._has_more[rv] = request.subtasks_left > 0
        self._next_release_s[rv] = self._release_after(rv, instant_s)

    def take_closed(self, now_s: float) -> list[DueDecision]:
        """Return the unexpired decisions of the rounds that have closed, in their RVs' listed order."""
        closed = [instant_s for instant_s, one in self._open.items() if one.closes_s <= now_s]
        decisions = {rv: one for instant_s in closed for rv, one in self._open.pop(instant_s).decisions.items()}
        return [decisions[rv] for rv in sorted(decisions) if decisions[rv].expires_s > now_s]

    def _new_round(self, instant_s: float) -> _Round:
        period_s = self._world.constants.decide_every_s
        if not period_s:
            may_decide = np.abs(self._next_release_s - instant_s) <= _SAME_INSTANT_S
        elif abs(math.remainder(instant_s, period_s)) <= _SAME_INSTANT_S:
            may_decide = self._has_more | (self._next_release_s <= instant_s + _SAME_INSTANT_S)
        else:
            return _Round(instant_s, set())
        return _Round(instant_s + self._wait_s(), set(np.flatnonzero(may_decide).tolist()))

    def _wait_s(self) -> float:
        """Return how long after an instant its decisions have usually all come."""
        journeys_s = sorted(self._journeys_s)
        slow_s = journeys_s[int(_JOURNEYS_AWAITED * len(journeys_s))]
        there_and_back_s = slack_s(statistics.median(journeys_s), slow_s)
        if len(journeys_s) < _LEAST_JOURNEYS:  # The first to come are the quickest.
            return self._host_s + there_and_back_s
        return there_and_back_s / 2

    def _release_after(self, rv: int, time_s: float) -> float:
        vehicle = self._world.vehicles[rv]
        releases_s = self._world.tables.tasks["release_s"][vehicle.first_task :][: vehicle.task_count]
        following = releases_s.searchsorted(time_s, side="right")
        return float(releases_s[following]) if following < len(releases_s) else math.inf
