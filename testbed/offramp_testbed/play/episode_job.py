"""What the jobs of `simulate` and `compare` have in common."""

from collections.abc import Iterable
from typing import Any

from offramp.defaults import PROTOCOL
from offramp.episodes import World
from offramp.policies import Hindsight, Policy
from offramp.policies.policy import PlainPolicy
from offramp.simulator import batches

# Low guesses at a subtask's CPU time. They only settle whether a run asks for more cores before it has timed itself.
_PLAIN_S = 0.3e-6
_NETWORK_S = 4e-6
_PROTOCOL_S = 100e-6
_SLOW_BLOCK_S = 0.5


class Playing:
    """The part of a `team.Job` that follows from its world and policies."""

    def __init__(
        self, world: World, policies: Iterable[Policy | Hindsight], engine: str, batch_size: int | None = None
    ) -> None:
        self.world = world
        self.engine = engine
        policies = list(policies)
        searches = [policy for policy in policies if isinstance(policy, Hindsight)]
        self.keeps_notes = any(one.keeps_notes for one in (*policies, *(s for one in searches for s in one.starts)))
        self.episode_s = world.most_subtasks * sum(map(self._subtask_s, policies))
        self.block_size = max(len(next(batches(world, range(10**6), size))) for size in (None, batch_size))
        if searches or engine == PROTOCOL:  # They gain nothing from a batch.
            self.block_size = max(min(self.block_size, int(_SLOW_BLOCK_S / (self.episode_s or _SLOW_BLOCK_S))), 1)

    def _subtask_s(self, policy: Policy | Hindsight) -> float:
        if isinstance(policy, Hindsight):
            return _PLAIN_S * policy.replays
        return _PROTOCOL_S if self.engine == PROTOCOL else _PLAIN_S if isinstance(policy, PlainPolicy) else _NETWORK_S

    def __getstate__(self) -> dict[str, Any]:
        """A world's tables would come out of a pickle as other types than its compiled code has."""
        return vars(self) | {"world": (self.world.resolved, self.world.seed)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, world=World(*state["world"]))
