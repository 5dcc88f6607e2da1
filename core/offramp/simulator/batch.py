"""Episodes of one world, played from their beginnings to their ends under one policy."""

from collections.abc import Sequence

import numpy as np

from offramp.episodes import Episodes, World
from offramp.model.action import CLOSED, default_actions
from offramp.model.deciding import PolicySpec
from offramp.model.tables import table_of
from offramp.policies.policy import Policy
from offramp.results import Outcome
from offramp.simulator.drawn import Drawn
from offramp.simulator.seats import Seats
from offramp.simulator.state import States


class Batch(Seats):
    """Each episode's seat is its position. Its outcomes have the radio's transfers only if it `logs_hops`."""

    def __init__(
        self, world: World, numbers: Sequence[int], seeds: Sequence[int] = (), *, logs_hops: bool = False
    ) -> None:
        drawn = Drawn(world, numbers, seeds, logs_hops=logs_hops)
        super().__init__([drawn] * len(numbers), list(range(len(numbers))))
        self.world = world
        self.numbers = drawn.numbers

    @property
    def episodes(self) -> Episodes:
        return self.drawn[0].episodes

    @property
    def states(self) -> States:
        return self.drawn[0].states

    def assign(self, policy: Policy) -> None:
        ids = self.world.resolved.vehicle_ids
        rvs = np.flatnonzero(self.episodes.vehicles["task_count"].any(axis=0))
        self.states.policy_specs[:, rvs] = table_of(PolicySpec, [policy.spec(ids[row]) for row in rvs.tolist()])

    def start(self, policy: Policy) -> None:
        """Play on to the first decision of each episode that the policy must be asked for."""
        self.assign(policy)
        self.commit(default_actions(np.full(len(self.playing), CLOSED)))

    def play(self, policy: Policy) -> list[Outcome]:
        self.start(policy)
        while len(self.playing):
            self.commit(policy.choose(self, np.arange(len(self.playing))))
        return self.outcomes()

    def outcomes(self) -> list[Outcome]:
        return [drawn.outcome(at) for at, drawn in enumerate(self.drawn)]
