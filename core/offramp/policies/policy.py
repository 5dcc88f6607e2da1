"""What every policy is to the engines, and which RV has which."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.model.deciding import PolicySpec
from offramp.model.kinds import MEC
from offramp.model.observation import Inputs, Layout, Observations, Scales, actor_inputs
from offramp.model.plain_policies import PLAIN_POLICIES, SCRIPTED
from offramp.model.view import MEC_PLACE
from offramp.policies.decision import Decision

Indices = NDArray[np.int64]


class OpenDecisions(Protocol):
    """Those that an engine waits on, a row for each."""

    observations: Observations

    def vehicles(self, rows: Indices) -> Sequence[str]: ...

    def describe(self, row: int) -> Decision: ...


class Policy(Protocol):
    """One that `keeps_notes` between its decisions is given one episode after another."""

    name: str = ""
    fingerprint: str = ""
    metadata: Mapping[str, Any] = {}
    keeps_notes: bool = False

    @property
    def files_read(self) -> Mapping[str, str]:
        """The SHA-256 of each file that it has read as it went, by its path."""
        return {}

    def spec(self, vehicle: str) -> PolicySpec: ...

    def choose(self, decisions: OpenDecisions, rows: Indices) -> Indices:
        """For each of those rows, the position of the chosen place among its open ones."""


class PlainPolicy(Policy):
    def __init__(self, name: str) -> None:
        self.name = self.fingerprint = name
        self._rule = PLAIN_POLICIES.index(name)

    def spec(self, vehicle: str) -> PolicySpec:
        return PolicySpec(plain_rule=self._rule, listed_order=self._rule == SCRIPTED)

    def choose(self, decisions: OpenDecisions, rows: Indices) -> Indices:
        """The engine follows its rule, and asks only where that has no answer."""
        decision = decisions.describe(rows[0])
        cause = "that SV is out of range, about to be, held by another vehicle, or out of energy"
        if decision._scripted_kind == MEC:
            nearest = decision.places[MEC_PLACE].server
            cause = f"that RSU is beyond `backhaul.reach` of the nearest, `{nearest}`, and holds none of its inputs"
        raise InputError(
            f"policy `{self.name}` picked a place that is not open to subtask `{decision.subtask.id}` of task "
            f"`{decision.task.id}` at {decision.time_s:.4f} s: {cause}"
        )


class NetworkPolicy(Policy):
    """It sees observations, and answers with actions. Without an `act`, it stands for an environment's agent."""

    def __init__(self, layout: Layout, scales: Scales) -> None:
        self.layout, self.scales, self._spec = layout, scales, PolicySpec(**asdict(scales), layout=layout.code)

    def spec(self, vehicle: str) -> PolicySpec:
        return self._spec

    def choose(self, decisions: OpenDecisions, rows: Indices) -> Indices:
        return decisions.observations.place[rows, self.act(actor_inputs(decisions.observations, rows, self.layout))]

    def act(self, inputs: Inputs) -> Indices:
        raise NotImplementedError


class Assignment(Policy):
    """Gives each RV a policy of its own. Those that share one are decided together."""

    def __init__(self, policy_of: Callable[[str], Policy]) -> None:
        self.policy_of = functools.cache(policy_of)

    def spec(self, vehicle: str) -> PolicySpec:
        return self.policy_of(vehicle).spec(vehicle)

    def choose(self, decisions: OpenDecisions, rows: Indices) -> Indices:
        places, shares = np.zeros(len(rows), np.int64), dict[Policy, list[int]]()
        for at, vehicle in enumerate(decisions.vehicles(rows)):
            shares.setdefault(self.policy_of(vehicle), []).append(at)
        for policy, share in shares.items():
            places[share] = policy.choose(decisions, rows[share])
        return places
