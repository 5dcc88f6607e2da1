"""The base of the jobs that `simulate` and `compare` give to the scheduler."""

from collections.abc import Iterable
from typing import Any

from offramp.defaults import PROTOCOL
from offramp.episodes import World
from offramp.policies import Policy
from offramp.simulator import batches

# Low guesses at a subtask's CPU time. They only settle whether a run asks for more cores before it has timed itself.
_PLAIN_S = 0.3e-6
_NETWORK_S = 4e-6
_PROTOCOL_S = 200e-6
_PROTOCOL_OVER_NETWORK_S = 500e-6
_SLOW_BLOCK_S = 0.5


class EpisodeJob:
    """The part of a `scheduler.BlockJob` that follows from its world and its policies."""

    def __init__(self, world: World, policies: Iterable[Policy], engine: str, batch_size: int | None = None) -> None:
        self.world = world
        self.engine = engine
        policies = list(policies)
        starts = [start for policy in policies for start in policy.starts]
        rules = world.resolved.rules
        self.is_stateful = any(policy.keeps_notes for policy in (*policies, *starts)) or bool(rules and rules.is_bare)
        self.episode_s = world.most_subtasks * sum(map(self._subtask_s, policies))
        self.block_size = max(len(next(batches(world, range(10**6), size))) for size in (None, batch_size))
        if any(policy.needs_future for policy in policies) or engine == PROTOCOL:  # They gain nothing from a batch.
            episodes_in_time = int(_SLOW_BLOCK_S / (self.episode_s or _SLOW_BLOCK_S))
            self.block_size = max(min(self.block_size, episodes_in_time), 1)

    def _subtask_s(self, policy: Policy) -> float:
        if policy.needs_future:
            return _PLAIN_S * policy.replays
        if self.engine == PROTOCOL:
            return _PROTOCOL_OVER_NETWORK_S if self.world.has_network else _PROTOCOL_S
        return _PLAIN_S if policy.is_plain else _NETWORK_S

    def __getstate__(self) -> dict[str, Any]:
        """Pickle what the world is made from. Its tables would come back as other types than compiled code takes."""
        return vars(self) | {"world": (self.world.resolved, self.world.seed)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, world=World(*state["world"]))
