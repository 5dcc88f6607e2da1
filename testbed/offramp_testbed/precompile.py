"""Fills Numba's cache, so that no process compiles while a run's clock is going. The Dockerfile runs it."""

from offramp.episodes import World
from offramp.policies import Policy
from offramp.policies.plain import PlainPolicy
from offramp.scenario import load_scenario
from offramp.simulator import play
from offramp_vehicle.warm_up import warm_up


def precompile(world: World, policy: Policy) -> None:
    """Every scenario and policy shares the same compiled code."""
    next(play(world, policy, [0]))
    warm_up(policy)


if __name__ == "__main__":
    precompile(World(load_scenario(), 0), PlainPolicy("greedy"))
