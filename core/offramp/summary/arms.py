"""The figures of each policy in a mixed fleet."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.policies.mix import names_by_vehicle
from offramp.policies.policy import Layer
from offramp.results import Outcome
from offramp.scenario import ResolvedScenario
from offramp.summary import EpisodeFigures, Totals


def tasks_of(outcome: Outcome, vehicles: Sequence[str]) -> NDArray[np.bool_]:
    """Return a mask of those RVs' tasks."""
    rows = outcome.world.resolved.request_ids
    return np.isin(outcome.tasks["vehicle"], [rows[name] for name in vehicles])


def part_of(outcome: Outcome, vehicles: Sequence[str]) -> Outcome:
    """Return the outcome as if only those RVs' tasks had ended."""
    senders = set(vehicles)
    records = outcome.records and [record for record in outcome.records if record.sender in senders]
    return dataclasses.replace(outcome, ended=outcome.ended & tasks_of(outcome, vehicles), records=records)


def arms_of(layers: Sequence[Layer], resolved: ResolvedScenario) -> dict[str, list[str]]:
    """Return the RVs of each policy, the last layer's first."""
    arms: dict[str, list[str]] = {layer.name: [] for layer in reversed(layers)}
    for vehicle, name in names_by_vehicle(layers, resolved.request_ids).items():
        arms[name].append(vehicle)
    return arms


def compared_arms(layers: Sequence[Layer], resolved: ResolvedScenario) -> dict[str, list[str]]:
    """Return the arms to set side by side. A fleet with a single layer has none."""
    return arms_of(layers, resolved) if len(layers) > 1 else {}


def fleet_figures(outcome: Outcome, arms: Mapping[str, Sequence[str]]) -> list[EpisodeFigures]:
    """Return an episode's figures for the whole fleet, and then for each arm."""
    return [EpisodeFigures.of(outcome), *(EpisodeFigures.of(part_of(outcome, vehicles)) for vehicles in arms.values())]


class FleetTotals:
    """The totals of the `whole` fleet, and of each of its arms."""

    def __init__(self, arms: Mapping[str, list[str]], resolved: ResolvedScenario) -> None:
        self.whole = Totals(resolved)
        self._vehicles = arms
        self._arms = {name: Totals(resolved) for name in arms}

    def merge(self, figures: Sequence[EpisodeFigures]) -> None:
        for totals, own in zip((self.whole, *self._arms.values()), figures, strict=True):
            totals.merge(own)

    def summary(self) -> dict[str, Any]:
        arms = {name: self._arms[name].summary() | {"vehicles": own} for name, own in self._vehicles.items()}
        return self.whole.summary() | ({"policies": arms} if arms else {})
