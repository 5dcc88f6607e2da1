"""What a job does about kernels that are not compiled yet: a small one does without, and a large one uses two cores."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future

from offramp.cores import available_cores
from offramp.defaults import PROTOCOL
from offramp.model import uncompiled
from offramp.policies import Policy
from offramp.scenario import ResolvedScenario
from offramp.simulator import seats
from offramp_testbed.play.pool import WorkerPool

_PROTOCOL_SLOWDOWN = 2


@contextlib.contextmanager
def on_another_core(function: Callable[[], None]) -> Iterator[Future[None] | None]:
    """Have a worker call the function, for no longer than the block lasts. With one core, nothing calls it."""
    pool = WorkerPool(silent=True)
    try:
        if available_cores() > 1:
            pool.add_worker()
        yield pool.submit(function) if pool.size else None
    finally:
        pool.close()


@contextlib.contextmanager
def first_use(
    resolved: ResolvedScenario, policies: Iterable[Policy], episodes: int, engine: str, workers: int | None
) -> Iterator[None]:
    """Enclose the playing of those policies' episodes."""
    policies = list(policies)
    plays = sum(policy.replays if policy.needs_future else 1 for policy in policies)
    plays *= _PROTOCOL_SLOWDOWN if engine == PROTOCOL else 1
    with contextlib.ExitStack() as stack:
        stack.enter_context(uncompiled.Job(episodes * plays * resolved.most_subtasks))
        if not uncompiled.is_allowed() and engine != PROTOCOL and workers != 1 and not seats.is_compiled():
            stack.enter_context(on_another_core(seats.compile_parts))
        yield
