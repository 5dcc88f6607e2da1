"""The simulator: the model played in one process, compiled.

`events` plays one episode: it takes the next entry off the `agenda`, and either lets an RV look at its tasks or ends a
leg, after which `walking` starts the next. `failing` takes a task back, and `background` brings jobs of no task.
`seats` plays many `drawn` episodes side by side, and pauses each where its policy must be asked. A `batch` is the
seats of one world. `environment` and `ledger` build a learner's steps and rewards on that, and `hindsight` a search.
"""

from collections.abc import Iterable, Iterator, Sequence

from offramp.episodes import World
from offramp.model.nodes import queued_wire_count
from offramp.policies import Policy
from offramp.results import Outcome
from offramp.simulator.batch import Batch
from offramp.simulator.callbacks import play_with_callbacks
from offramp.simulator.hindsight import improve

_EPISODES_AT_ONCE = 64
_PLAIN_EPISODES_AT_ONCE = 8  # They gain nothing from a batch, and a small one's memory is used again.
_SUBTASKS_AT_ONCE = 500_000
_EDGES_PER_SUBTASK = 10  # In memory.
_SUBTASKS_PER_MEMBER = 3


def episodes_at_once(world: World, wanted: int = _EPISODES_AT_ONCE) -> int:
    """Return how many episodes make a batch efficient, and keep its memory small."""
    size = 1 + world.most_subtasks + world.most_edges // _EDGES_PER_SUBTASK
    return max(1, min(wanted, _SUBTASKS_AT_ONCE // size))


def batches(world: World, numbers: Sequence[int], wanted: int | None = None) -> Iterator[Sequence[int]]:
    """Return the episodes' numbers in batches."""
    members = len(world.resolved.vehicle_ids) + len(world.resolved.rsu_ids)
    members += queued_wire_count(world.plain_constants, len(world.resolved.rsu_ids))
    most = _SUBTASKS_AT_ONCE // _SUBTASKS_PER_MEMBER // members
    size = episodes_at_once(world, min(wanted or _EPISODES_AT_ONCE, most))
    return (numbers[first : first + size] for first in range(0, len(numbers), size))


def play(
    world: World, policy: Policy, numbers: Sequence[int], batch_size: int | None = None, *, logs_hops: bool = False
) -> Iterator[Outcome]:
    """Play the episodes to their ends. The batch size changes the speed and the memory, never the outcomes.

    Those that are to have `hops` need `logs_hops`.
    """
    return ended(attempt(world, policy, numbers, batch_size, logs_hops=logs_hops), policy)


def ended(outcomes: Iterable[Outcome], policy: Policy) -> Iterator[Outcome]:
    """Pass the outcomes on, and raise an `InputError` at the first whose episode never ends."""
    for outcome in outcomes:
        outcome.check_ended(f"policy `{policy.name}`")
        yield outcome


def attempt(
    world: World, policy: Policy, numbers: Sequence[int], batch_size: int | None = None, *, logs_hops: bool = False
) -> Iterator[Outcome]:
    """Play as `play` does, but give an outcome with unfinished tasks for an episode that never ends."""
    batch_size = batch_size or (_PLAIN_EPISODES_AT_ONCE if policy.is_plain else None)
    for some in batches(world, numbers, 1 if policy.keeps_notes else batch_size):
        if policy.needs_future:
            for starts in zip(*(attempt(world, start, some, logs_hops=True) for start in policy.starts), strict=True):
                yield _improve_best(starts, policy.replays)
        elif policy.keeps_notes:
            yield play_with_callbacks(world, policy, some[0])
        else:
            yield from Batch(world, some, logs_hops=logs_hops).play(policy)


def _improve_best(starts: Sequence[Outcome], replays: int) -> Outcome:
    """Return what a search makes of the cheapest start that has ended. If none has, the episode never ends."""
    whole = [start for start in starts if start.ended.all()]
    if not whole:
        return starts[0]
    return improve(min(whole, key=lambda start: start.cost.sum()), replays)
