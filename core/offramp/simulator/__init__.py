"""The simulator: the model played in one process."""

from collections.abc import Iterator, Sequence

from offramp.episodes import World
from offramp.policies import Hindsight, Policy
from offramp.policies.fleet import Actor
from offramp.policies.function import FunctionPolicy
from offramp.policies.plain import PlainPolicy
from offramp.results import Outcome
from offramp.simulator.batch import Batch

_EPISODES_AT_ONCE = 64
_SUBTASKS_AT_ONCE = 500_000
_EDGES_A_SUBTASK = 10  # In memory.


def episodes_at_once(world: World) -> int:
    """As many as make a batch efficient, and keep its memory small."""
    return max(
        1, min(_EPISODES_AT_ONCE, _SUBTASKS_AT_ONCE // (1 + world.most_subtasks + world.most_edges // _EDGES_A_SUBTASK))
    )


def play(
    world: World, policy: Policy | Actor | Hindsight, numbers: Sequence[int], batch_size: int | None = None
) -> Iterator[Outcome]:
    """Play the episodes. The batch size changes the speed and the memory, never the outcomes."""
    size = batch_size or (1 if isinstance(policy, FunctionPolicy) else episodes_at_once(world))
    for first in range(0, len(numbers), size):
        some = numbers[first : first + size]
        if isinstance(policy, Hindsight):
            from offramp.simulator.hindsight import improve

            for starts in zip(*(play(world, start, some) for start in policy.starts), strict=True):
                yield improve(min(starts, key=lambda start: start.cost.sum()), policy.replays)
            continue
        batch = Batch(world, some)
        if isinstance(policy, PlainPolicy):
            batch.play(policy)
        elif isinstance(policy, FunctionPolicy):
            batch.ask(policy)
        else:
            batch.start(policy.layout, policy.scales)
            while len(batch.playing):
                batch.act(policy.choose(batch.inputs(), batch.deciders()))
        yield from batch.outcomes()
