"""The two engines that need no processes: the compiled model, and the services' protocol on a virtual clock."""

from collections.abc import Iterator, Sequence
from typing import Any

from offramp import simulator
from offramp.defaults import ENGINES, MODEL, PROTOCOL
from offramp.episodes import World
from offramp.errors import InputError
from offramp.policies import Policy
from offramp.results import Outcome
from offramp.scenario import ResolvedScenario
from offramp_bs.run import check_live_size
from offramp_testbed.play.protocol_engine import VirtualTestbed


def engine_for(resolved: ResolvedScenario, asked: str | None = None, policy: Policy | None = None) -> str:
    """Return the engine that was asked for, or else the protocol if the scenario has a network or faults.

    `hindsight` always gets the model, which is all that it can search.
    """
    if asked is not None and str(asked).lower() not in ENGINES:
        raise InputError(f"`engine` must be {' or '.join(ENGINES)}; got {asked!r}")
    if policy and policy.needs_future:
        return MODEL
    if asked:
        return asked.lower()
    return PROTOCOL if resolved.scenario.network or resolved.scenario.faults else MODEL


def engine_facts(resolved: ResolvedScenario, engine: str) -> dict[str, Any]:
    """Return the keys of a summary that name the engine, and what it leaves out of the scenario."""
    return {
        "engine": engine,
        "faults_ignored": len(resolved.scenario.faults) if engine == MODEL else 0,
        "network_ignored": False,  # It may be true in a folder of release 0.2.0.
    }


def attempt(
    world: World,
    policy: Policy,
    numbers: Sequence[int],
    engine: str | None = None,
    *,
    batch_size: int | None = None,
    time_scale: float = 1.0,
    logs_hops: bool = False,
) -> Iterator[Outcome]:
    """Play the episodes, and yield their outcomes. One that never ends has unfinished tasks."""
    policy = policy.for_fleet(world.resolved.request_ids)
    if engine_for(world.resolved, engine, policy) == MODEL:
        return simulator.attempt(world, policy, numbers, batch_size, logs_hops=logs_hops)
    check_live_size(world)
    return (VirtualTestbed(world, policy, number, time_scale).play().outcome() for number in numbers)


def play(
    world: World, policy: Policy, numbers: Sequence[int], engine: str | None = None, **options: Any
) -> Iterator[Outcome]:
    """Play the episodes, and yield their outcomes. Raise InputError at one that never ends."""
    return simulator.ended(attempt(world, policy, numbers, engine, **options), policy)
