"""The Gymnasium environment."""

import math
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from offramp.env.config import EnvConfig, Scenarios
from offramp.env.pool import OpenDecision
from offramp.env.runner import EpisodeRunner
from offramp.model.observation import Inputs
from offramp.model.observation.common import LOCAL_ACTION


class GymEnv(gymnasium.Env[Any, np.int64]):
    """One agent, which makes one decision after another.

    Gymnasium has no masks of its own, so any action must do: a closed one runs locally, and `info` says so.
    `most_steps` is `gym_env`'s time limit, which has no wrapper to keep it.
    """

    most_steps = math.inf

    def __init__(self, scenario: Scenarios = None, render_mode: None = None, **options: Any) -> None:
        config = EnvConfig(scenario, **options)
        self._runner = EpisodeRunner(config)
        self.observation_space = config.input_space()
        self.action_space = gymnasium.spaces.Discrete(config.actions)
        self._steps = 0

    def action_masks(self) -> NDArray[np.bool_]:
        """Return which actions are open now."""
        return self._runner.open_actions()

    def decision(self) -> OpenDecision:
        """Return the open decision as a policy's function would see it, and the place of each action."""
        return self._runner.decision()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Inputs, dict[str, Any]]:
        super().reset(seed=seed)
        self._runner.reset(seed, options)
        self._steps = 0
        return self._runner.inputs(self._runner.deciding), self._info()

    def step(self, action: np.int64) -> tuple[Inputs, float, bool, bool, dict[str, Any]]:
        runner = self._runner
        wanted = int(action)
        was_closed = 0 <= wanted < runner.config.actions and not self.action_masks()[wanted]
        results = runner.step(LOCAL_ACTION if was_closed else wanted)
        self._steps += 1

        reward = sum((reward for _, reward, _ in results), 0.0)
        terminated = not runner.deciding
        truncated = self._steps >= self.most_steps
        info = self._info() | {"was_closed": was_closed, "failed": sum(failed for _, _, failed in results)}
        if terminated:
            info["summary"] = runner.summary()
        return runner.inputs(runner.deciding), reward, terminated, truncated, info

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks().astype(np.int8), "vehicle": self._runner.deciding}
