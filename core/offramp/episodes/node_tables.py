"""The tables that have a row for each node: its background load, and its attributes."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.attributes import DrawnAttributes, listed_attributes
from offramp.episodes.distributions import distributions_of
from offramp.model.distributions import Distribution, drawn
from offramp.model.episode import Background, Rsu, Vehicle
from offramp.model.kinds import CLOUD_ID
from offramp.model.randomness import BACKGROUND, BACKGROUND_RATE, fold, identity
from offramp.model.tables import Table, new_tables, record_at
from offramp.scenario import ResolvedScenario
from offramp.scenario.schema import COMPUTERS, SERVERS, DrawnBackground
from offramp.scenario.values import as_drawable

_NO_BACKGROUND = DrawnBackground(rate_hz=(0.0, 0.0), cycles=(0.0, 0.0))


class Nodes:
    """The `keys` of a batch's nodes, and which of them are of each of the COMPUTERS."""

    def __init__(
        self, episode_keys: NDArray[np.uint64], rsus: Table[Table[Rsu]], vehicles: Table[Table[Vehicle]]
    ) -> None:
        self.keys = np.column_stack([vehicles["key"], rsus["key"], fold(episode_keys, identity(CLOUD_ID))])
        first_rsu = vehicles["key"].shape[1]
        self.of_kind = {kind: np.zeros(self.keys.shape, bool) for kind in COMPUTERS}
        self.of_kind["request_vehicles"][:, :first_rsu] = ~vehicles["serves"]
        self.of_kind["service_vehicles"][:, :first_rsu] = vehicles["serves"]
        self.of_kind["rsus"][:, first_rsu:-1] = True
        self.of_kind["cloud"][:, -1] = True


class NodeAttributes:
    """Draws the attributes of a scenario's members."""

    def __init__(self, resolved: ResolvedScenario) -> None:
        names = resolved.attribute_names
        self._drawn = {}
        self._listed = {}
        for kind in COMPUTERS:
            members = getattr(resolved.scenario, kind)
            if isinstance(members, list):
                self._listed[kind] = listed_attributes(members, names)
            elif members:
                self._drawn[kind] = DrawnAttributes(members, names)

    def fill(self, rows: NDArray[np.float64], nodes: Nodes) -> None:
        """Write each member's attributes in its node's row."""
        for kind, attributes in self._drawn.items():
            rows[nodes.of_kind[kind]] = attributes.draw(nodes.keys[nodes.of_kind[kind]])
        for kind, listed in self._listed.items():
            rows[nodes.of_kind[kind]] = np.tile(listed, (len(rows), 1))


class Backgrounds:
    """Draws the rate of each server's background jobs. The jobs themselves are drawn as they come."""

    def __init__(self, resolved: ResolvedScenario) -> None:
        self._loads = {
            kind: [member.background or _NO_BACKGROUND for member in resolved.scenario.members(kind)]
            for kind in SERVERS
        }
        loads = [load for own in self._loads.values() for load in own]
        rates = [as_drawable(load.rate_hz) for load in loads]
        self._rates, self._rate_choices = distributions_of((DrawnBackground, "rate_hz", rate) for rate in rates)
        self._cycles, self.choices = distributions_of((DrawnBackground, "cycles", load.cycles) for load in loads)

    def draw(self, nodes: Nodes) -> Table[Table[Background]]:
        """Return a row for each node. One with no background has a rate of 0."""
        tables = new_tables(Background, *nodes.keys.shape)
        tables["key"] = fold(nodes.keys, BACKGROUND)
        first = 0
        for kind, loads in self._loads.items():
            if not loads:
                continue
            chosen = nodes.of_kind[kind]
            # One section stands for all of its kind, and a list has one for each, in every episode.
            rows = first + np.arange(chosen.sum()) % len(loads)
            for field in dataclasses.fields(Distribution):
                tables[field.name][chosen] = self._cycles[field.name][rows]
            if len(loads) == 1:
                rate = record_at(Distribution, self._rates, first)
                tables["rate_hz"][chosen] = drawn(nodes.keys[chosen], BACKGROUND_RATE, rate, self._rate_choices)
            else:
                tables["rate_hz"][chosen] = self._rates["start"][rows]
            first += len(loads)
        return tables
