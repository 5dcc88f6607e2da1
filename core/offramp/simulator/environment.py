"""The batched environment that DCOM's trainer steps."""

import numpy as np

from offramp.model.action import default_actions
from offramp.model.observation import Inputs, Layout, actor_inputs
from offramp.model.tables import Table
from offramp.policies.policy import Indices, Policy
from offramp.simulator.batch import Batch
from offramp.simulator.ledger import Attempt, Ledger


class Environment:
    """The agent makes the decisions that `policy` would be asked for, one in each episode that is still `playing`."""

    def __init__(self, batch: Batch, policy: Policy, layout: Layout) -> None:
        self.batch = batch
        self._layout = layout
        self._ledger = Ledger(batch, across_episodes=True)
        batch.start(policy)
        self._rows = np.arange(len(batch.playing))
        self._ledger.begin(batch.playing)

    def inputs(self) -> Inputs:
        return actor_inputs(self.batch.observations, self._rows, self._layout)

    def actions_of(self, policy: Policy) -> Indices:
        """Return, in the layout's numbers, the actions that a policy would take now."""
        places = self.batch.observations.place[self._rows]
        chosen = policy.choose(self.batch, self._rows)["place"]
        return np.asarray((places == chosen[:, None]).argmax(axis=1))

    def step(self, actions: Indices) -> Table[Attempt]:
        """Play on to the next decisions. Return the attempts that came back, which the next step overwrites."""
        played = self.batch.playing.copy()
        self.batch.commit(default_actions(self.batch.observations.place[self._rows, actions]))
        self._rows = np.arange(len(self.batch.playing))
        return self._ledger.settle(played, self.batch.playing)
