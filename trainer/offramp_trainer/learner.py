"""What the training loop needs of an algorithm."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from torch import nn

from offramp.model.observation import Layout, Scales
from offramp.policies import Policy
from offramp.scenario import ResolvedScenario


class Learner(Protocol):
    """An algorithm, with its networks and its environments."""

    layout: Layout
    scales: Scales

    validation_scenarios: list[ResolvedScenario]
    """The scenarios that its actor is judged in. The user's own comes first."""

    @property
    def actors(self) -> Mapping[str, nn.Module]:
        """The networks to export, by their RVs' ids, or one under `SHARED`."""

    @property
    def policy(self) -> Policy:
        """A policy that plays those actors as they are now, with no exploration."""

    @property
    def decisions(self) -> int:
        """How many decisions it has taken in training."""

    def sampled_scenarios(self) -> Iterable[ResolvedScenario]:
        """Return enough of the scenarios that it trains on to show their range."""

    def update(self, progress: float) -> float:
        """Gather experience, learn from it, and return the loss. `progress` is the share of the updates made so far."""

    def state_dict(self) -> dict[str, Any]:
        """Return all that it needs to go on exactly, but for the random generator that it was given."""

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned. The learner must be new."""


def relative_cost(cost: float, greedy_cost: float) -> float:
    """Return a cost over greedy's. Where a user's rule makes that 0 or less, less is still better, and 1 as good."""
    if greedy_cost < 0:
        return 2.0 - cost / greedy_cost
    return cost / greedy_cost if greedy_cost else 1.0 + cost
