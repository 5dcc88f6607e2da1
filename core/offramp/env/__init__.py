"""The simulator as PettingZoo and Gymnasium environments. docs/how-to/environments.md describes them.

All of them read their options through `config`, take their episodes from an `episode_queue`, and play them in a
`pool`, which steps several episodes of one scenario in compiled code. `aec` and `gym` play one episode at a time,
through a `runner`, and `parallel` does so in `rounds`. `vector` plays many, and `sb3` adapts that to Stable-Baselines3.
`observers` say what an agent sees, and `action_spaces` how it answers.
"""

import dataclasses
import math
from types import ModuleType
from typing import Any

from offramp.errors import install_command
from offramp.rules import load_rules

try:
    import gymnasium

    from offramp.env.aec import AecEnv
    from offramp.env.gym import GymEnv
    from offramp.env.parallel import ParallelEnv
    from offramp.env.pool import OpenDecision
    from offramp.env.vector import Payments, Turns, VectorEnv
except ModuleNotFoundError as error:
    raise ImportError(f"the environments need {error.name}; run `{install_command('env')}`") from None

from offramp.env.config import Result, Scenarios, step_limit

__all__ = [
    "AecEnv",
    "GymEnv",
    "OpenDecision",
    "ParallelEnv",
    "Payments",
    "Result",
    "Turns",
    "VectorEnv",
    "aec_env",
    "gym_env",
    "parallel_env",
    "vector_env",
]

GYMNASIUM_ID = "offramp-v0"
gymnasium.register(GYMNASIUM_ID, "offramp.env.gym:GymEnv", vector_entry_point="offramp.env.vector:VectorEnv")


def aec_env(scenario: Scenarios = None, **options: Any) -> AecEnv:
    """Return a PettingZoo environment with an agent for each RV.

    The options are `observation`, `max_places`, `action`, `reward`, `overrides`, `rules` and `stream`.
    """
    return AecEnv(scenario, **options)


def parallel_env(scenario: Scenarios = None, **options: Any) -> ParallelEnv:
    """Return a PettingZoo environment in which all the RVs that decide at an instant act in one step.

    The options are `aec_env`'s.
    """
    return ParallelEnv(scenario, **options)


def gym_env(
    scenario: Scenarios = None, *, max_episode_steps: int | None = None, **options: Any
) -> gymnasium.Env[Any, Any]:
    """Return a Gymnasium environment whose one agent decides for every RV, or with `others` for one RV.

    The other options are `aec_env`'s.
    """
    most_steps = step_limit(max_episode_steps)
    if isinstance(options.get("rules"), ModuleType):  # Gymnasium copies the options, and no module can be copied.
        options["rules"] = load_rules(options["rules"])
    env = gymnasium.make(GYMNASIUM_ID, scenario=scenario, **options).unwrapped
    assert isinstance(env, GymEnv) and env.spec
    env.most_steps = most_steps
    if math.isfinite(most_steps):
        env.spec = dataclasses.replace(env.spec, max_episode_steps=int(most_steps))
    return env


def vector_env(count: int, scenario: Scenarios = None, **options: Any) -> VectorEnv:
    """Return that many of `gym_env`, stepped together in compiled code.

    It takes their options, and `autoreset_mode`.
    """
    return VectorEnv(count, scenario, **options)
