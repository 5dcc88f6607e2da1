"""The simulator: the model played in one process."""

from collections.abc import Iterator, Sequence

from offramp.episodes import World
from offramp.policies import Actor, Policy
from offramp.policies.plain import PlainPolicy
from offramp.results import Outcome
from offramp.simulator.batch import Batch

_EPISODES_AT_ONCE = 64
_SUBTASKS_AT_ONCE = 500_000


def episodes_at_once(world: World) -> int:
    """As many as make a batch efficient, and keep its memory small."""
    return max(1, min(_EPISODES_AT_ONCE, _SUBTASKS_AT_ONCE // (1 + world.most_subtasks)))


def play(
    world: World, policy: Policy | Actor, numbers: Sequence[int], batch_size: int | None = None
) -> Iterator[Outcome]:
    """Play the episodes. The batch size changes the speed and the memory, never the outcomes."""
    size = batch_size or episodes_at_once(world)
    for first in range(0, len(numbers), size):
        batch = Batch(world, numbers[first : first + size])
        if isinstance(policy, PlainPolicy):
            batch.play(policy)
        else:
            batch.start(policy.scales)
            while len(batch.playing):
                batch.act(policy.choose(batch.inputs()))
        yield from batch.outcomes()
