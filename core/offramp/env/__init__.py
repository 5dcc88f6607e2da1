"""The simulator as PettingZoo and Gymnasium environments. docs/training.md describes them."""

import dataclasses
from typing import Any

from offramp.errors import install_command

try:
    import gymnasium

    from offramp.env.aec import AecEnv
    from offramp.env.gym import GymEnv
    from offramp.env.vector import Payments, Turns, VectorEnv
except ModuleNotFoundError as error:
    raise ImportError(f"the environments need {error.name}; run `{install_command('env')}`") from None

from offramp.env.config import Result, Scenarios, step_limit

__all__ = ["AecEnv", "GymEnv", "Payments", "Result", "Turns", "VectorEnv", "aec_env", "gym_env", "vector_env"]

GYMNASIUM_ID = "offramp-v0"
gymnasium.register(GYMNASIUM_ID, "offramp.env.gym:GymEnv", vector_entry_point="offramp.env.vector:VectorEnv")


def aec_env(scenario: Scenarios = None, **options: Any) -> AecEnv:
    """An agent for each RV. The options are `observation`, `reward`, `overrides` and `stream`."""
    return AecEnv(scenario, **options)


def gym_env(
    scenario: Scenarios = None, *, max_episode_steps: int | None = None, **options: Any
) -> gymnasium.Env[Any, Any]:
    """One agent, which decides for every RV, or with `others` for one. The other options are `aec_env`'s."""
    most_steps = step_limit(max_episode_steps)
    env = gymnasium.make(GYMNASIUM_ID, scenario=scenario, **options).unwrapped
    assert isinstance(env, GymEnv) and env.spec
    env.most_steps = most_steps
    if most_steps == max_episode_steps:
        env.spec = dataclasses.replace(env.spec, max_episode_steps=int(most_steps))
    return env


def vector_env(count: int, scenario: Scenarios = None, **options: Any) -> VectorEnv:
    """That many of `gym_env`, with its options and `autoreset_mode`, stepped together in compiled code."""
    return VectorEnv(count, scenario, **options)
