"""Plays an episode in rounds, in which all the decisions of one instant are seen before any is carried out.

As in `simulator.rounds`, each decision is opened twice. The first time, it is observed and deferred. When one comes
again the round is complete, and the episode waits there for the agents.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp.env.config import EnvConfig
from offramp.env.pool import Earnings, Pool
from offramp.model.action import CLOSED, DEFERRED, default_actions
from offramp.model.episode import NOBODY
from offramp.model.observation import Inputs
from offramp.model.view import view_at
from offramp.model.work import RvState
from offramp.policies.policy import Indices
from offramp.policies.shares import Shares, actions_in_shares
from offramp.simulator.drawn import Drawn
from offramp.simulator.rounds import servers_in

_SEAT = np.arange(1)
_NO_SEATS = np.arange(0)
# The fields from `looks` on are an RV's moving averages.
_MEMORY = list(RvState.__slots__[RvState.__slots__.index("looks") :])

Choices = dict[int, tuple[int, Shares]]
"""By an RV's row, its action and the shares that go with it."""


class Seen(NamedTuple):
    """A decision of a round. `servers` has the kind and server of each open action's place.

    `memory` is the RV's moving averages, into which the second opening must not count.
    """

    subtask: int
    time_s: float
    inputs: Inputs
    servers: dict[int, tuple[int, int]]
    memory: tuple[Any, ...]


class RoundPool(Pool):
    """A pool with one seat. `seen` has the present round's decisions, by their RVs' rows."""

    def __init__(self, config: EnvConfig, episodes: Sequence[tuple[Drawn, int]]) -> None:
        super().__init__(config, episodes)
        self.drawn = self.seats.drawn[0]
        self.seen: dict[int, Seen] = {}

    def begin(self, seats: Indices, inputs: Inputs) -> None:
        """Play until the first round is complete. Its inputs are in `seen`."""
        self._assign_policies(0)
        self.seats.commit(default_actions(np.array([CLOSED])))
        self._play_until_complete({}, {})

    def play_round(self, choices: Choices) -> Earnings:
        """Carry out an open action for each RV that was seen, and play until the next round is complete.

        An RV whose SV has been taken meanwhile is in that round again.
        """
        unanswered = self.seen
        self.seen = {}
        self._play_until_complete(unanswered, choices)
        return self._earnings_of(self._ledger.settle(_SEAT, _NO_SEATS))

    def _play_until_complete(self, unanswered: dict[int, Seen], choices: Choices) -> None:
        while (rv := self.deciding.item()) != NOBODY and rv not in self.seen:
            earlier = unanswered.pop(rv, None)
            place = self._present_place(earlier, choices[rv][0]) if earlier else CLOSED
            if earlier and place != CLOSED:
                self.drawn.states.rv_states[0][_MEMORY][rv] = earlier.memory  # type: ignore[call-overload]
                self._ledger.begin(_SEAT)
                self.seats.commit(actions_in_shares(np.array([place]), choices[rv][1]))
            else:
                self.seen[rv] = self._see(rv)
                self.seats.commit(default_actions(np.array([DEFERRED])))

    def _see(self, rv: int) -> Seen:
        observer = self._config.observer
        inputs = observer.zeros(1)
        places = observer.write(self.seats, _SEAT, inputs)[0].tolist()
        view = view_at(self.drawn.states.views, 0)
        servers = servers_in(view)
        return Seen(
            subtask=view.point.subtask,
            time_s=view.point.now_s,
            inputs={name: rows[0] for name, rows in inputs.items()},
            servers={action: servers[place] for action, place in enumerate(places) if place != CLOSED},
            memory=self.drawn.states.rv_states[0][_MEMORY].item(rv),  # type: ignore[call-overload]
        )

    def _present_place(self, earlier: Seen, action: int) -> int:
        """Return the position that an action's place has in the open decision, or CLOSED."""
        view = view_at(self.drawn.states.views, 0)
        servers = servers_in(view)
        is_same_decision = earlier.subtask == view.point.subtask and earlier.time_s == view.point.now_s
        wanted = earlier.servers[action]
        return servers.index(wanted) if is_same_decision and wanted in servers else CLOSED
