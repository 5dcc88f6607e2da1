"""The two engines that need no processes: the compiled model, and the services' protocol on a virtual clock."""

from collections.abc import Iterator, Sequence
from typing import Any

from offramp import simulator
from offramp.defaults import ENGINES, MODEL, PROTOCOL
from offramp.episodes import World
from offramp.errors import InputError
from offramp.policies import Hindsight, Policy
from offramp.policies.mix import over
from offramp.results import Outcome
from offramp.scenario import ResolvedScenario
from offramp_bs.run import check_live_size
from offramp_testbed.play.protocol_engine import VirtualTestbed


def engine_for(resolved: ResolvedScenario, asked: str | None = None, policy: Policy | Hindsight | None = None) -> str:
    """By default, the one that leaves nothing of the scenario out. `hindsight` searches the model alone."""
    if asked is not None and str(asked).lower() not in ENGINES:
        raise InputError(f"`engine` must be {' or '.join(ENGINES)}; got {asked!r}")
    if isinstance(policy, Hindsight):
        return MODEL
    return asked.lower() if asked else PROTOCOL if resolved.beyond_model else MODEL


def engine_facts(resolved: ResolvedScenario, engine: str) -> dict[str, Any]:
    scenario = resolved.scenario
    is_model = engine == MODEL
    ignored = {
        "faults_ignored": len(scenario.faults) * is_model,
        "network_ignored": is_model and bool(scenario.network),
    }
    return {"engine": engine} | ignored


def attempt(
    world: World,
    policy: Policy | Hindsight,
    numbers: Sequence[int],
    engine: str | None = None,
    *,
    batch_size: int | None = None,
    time_scale: float = 1.0,
) -> Iterator[Outcome]:
    """An episode that never ends gives an outcome with unfinished tasks."""
    if not isinstance(policy, Hindsight):
        policy = over(policy, world.resolved.request_ids)
    if engine_for(world.resolved, engine) == MODEL or isinstance(policy, Hindsight):
        return simulator.attempt(world, policy, numbers, batch_size)
    check_live_size(world)
    return (VirtualTestbed(world, policy, number, time_scale).play().outcome() for number in numbers)


def play(
    world: World, policy: Policy | Hindsight, numbers: Sequence[int], engine: str | None = None, **options: Any
) -> Iterator[Outcome]:
    return simulator.ended(attempt(world, policy, numbers, engine, **options), policy)
