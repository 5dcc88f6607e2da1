"""The joint baseline `best-response`: the RVs of an instant answer each other's choices, until none changes.

In its turn, an RV takes its cheapest option, which `crowding` gives. An SV serves only one RV, so that goes by
auction: it is won by the RV that would lose the most without it, over all that is left of its task.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple

from offramp.model import action as model
from offramp.model.kinds import KINDS, SV
from offramp.policies.crowding import Crowd
from offramp.policies.decision import Action, Decision, Place
from offramp.policies.function import FunctionPolicy
from offramp.policies.joint import joint

BEST_RESPONSE = "best-response"
MOST_ROUNDS = 20
"""RVs weigh a crowd differently, so their answers may go round in a circle."""

_SETTLED_WITHIN = 0.01
_LEAST_RAISE = 1.001
_SV = KINDS[SV].name


class _Bid(NamedTuple):
    """The RV at that position has chosen an SV, and would lose so much without it."""

    bidder: int
    worth: float


class _Game:
    """The choices of one instant, as they stand."""

    def __init__(self, decisions: list[Decision]) -> None:
        self._decisions = decisions
        self._crowd = Crowd([decision._open() for decision in decisions])
        self._bids: dict[str | None, _Bid] = {}
        self.choices: dict[int, model.Action] = {}

    def respond(self, at: int, may_outbid: bool = True) -> bool:
        """Give that RV its best response, and return whether that is a change. One that it outbids has no choice."""
        decision = self._decisions[at]
        before = self._withdraw(at)
        options = self._crowd.options(at)
        work_ratio = _work_ratio(decision)
        skips_full = not all(option.is_full for option in options)
        costs = []
        for place, option in zip(decision.places, options, strict=True):
            bid = self._bid_on(place)
            if (option.is_full and skips_full) or (bid and not may_outbid):
                costs.append(math.inf)
            elif bid:
                costs.append(option.cost + _LEAST_RAISE * bid.worth / work_ratio)
            else:
                costs.append(option.cost)
        best, *others = sorted(range(len(costs)), key=costs.__getitem__)

        place = decision.places[best]
        if outbid := self._bid_on(place):
            self._withdraw(outbid.bidder)
        if place.kind == _SV:
            saving = costs[others[0]] - options[best].cost
            self._bids[place.server] = _Bid(at, saving * work_ratio)
        self.choices[at] = options[best].action
        self._crowd.choose(at, self.choices[at])
        return before is None or not _is_close(before, self.choices[at])

    def _bid_on(self, place: Place) -> _Bid | None:
        return self._bids.get(place.server) if place.kind == _SV else None

    def _withdraw(self, at: int) -> model.Action | None:
        """Take back that RV's choice and any bid, and return the choice."""
        action = self.choices.pop(at, None)
        if action and self._bid_on(place := self._decisions[at].places[action.place]):
            del self._bids[place.server]
        self._crowd.withdraw(at)
        return action


def _work_ratio(decision: Decision) -> float:
    """Return the task's undecided cycles over this subtask's. An SV's lease may serve all of them."""
    cycles = decision.subtask.cycles
    return 1.0 + sum(subtask.cycles for subtask in decision.remaining) / cycles if cycles else 1.0


def _is_close(one: model.Action, other: model.Action) -> bool:
    pairs = zip(one, other, strict=True)
    return one.place == other.place and all(math.isclose(a, b, rel_tol=_SETTLED_WITHIN) for a, b in pairs)


@joint
def best_responses(decisions: list[Decision]) -> list[Action]:
    """Return an action for each decision, such that no RV would change its own, or else those of the last round."""
    game = _Game(decisions)
    everyone = range(len(decisions))
    for _ in range(MOST_ROUNDS if len(decisions) > 1 else 1):
        changes = sum(game.respond(at) for at in everyone)
        if not changes:
            break
    for at in everyone:
        if at not in game.choices:
            game.respond(at, may_outbid=False)
    return [decisions[at]._as_choice(game.choices[at]) for at in everyone]


class BestResponse(FunctionPolicy):
    """`best_responses` under its built-in name, by which every process finds it."""

    def __init__(self) -> None:
        super().__init__(best_responses, BEST_RESPONSE)
        self.is_bare_function = False
        self.fingerprint = BEST_RESPONSE

    def __reduce__(self) -> tuple[Any, ...]:
        return BestResponse, ()

    def save(self, folder: Path) -> dict[str, object]:
        return {}
