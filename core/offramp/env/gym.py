"""The Gymnasium environment."""

import math
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from offramp.env.config import EnvConfig, Scenarios
from offramp.env.pool import OpenDecision
from offramp.env.runner import EpisodeRunner


class GymEnv(gymnasium.Env[Any, Any]):
    """One agent, which makes one decision after another.

    Gymnasium has no masks of its own, so any action must do: a closed one runs locally, and `info` says so.
    `most_steps` is `gym_env`'s time limit, which has no wrapper to keep it.
    """

    most_steps = math.inf

    def __init__(self, scenario: Scenarios = None, render_mode: None = None, **options: Any) -> None:
        config = EnvConfig(scenario, **options)
        self._runner = EpisodeRunner(config)
        self.observation_space = config.observer.space()
        self.action_space = config.action_form.space()
        self.share_names = config.action_form.share_names
        self._steps = 0

    def action_masks(self) -> NDArray[np.bool_]:
        """Return which actions are open now."""
        return self._runner.open_actions()

    def decision(self) -> OpenDecision:
        """Return the open decision as a policy's function would see it, and the place of each action."""
        return self._runner.decision()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._runner.reset(seed, options)
        self._steps = 0
        return self._runner.observation(self._runner.deciding), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        runner = self._runner
        config = runner.config
        is_open = runner.open_actions()
        wanted, shares = config.action_form.read(action, is_open)
        was_closed = 0 <= wanted < config.actions and not is_open[wanted]
        results = runner.step(config.observer.local_action if was_closed else wanted, shares)
        self._steps += 1

        reward = sum((reward for _, reward, _ in results), 0.0)
        terminated = not runner.deciding
        truncated = self._steps >= self.most_steps
        info = self._info() | {"was_closed": was_closed, "failed": sum(failed for _, _, failed in results)}
        if terminated:
            info["summary"] = runner.summary()
        return runner.observation(runner.deciding), reward, terminated, truncated, info

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks().astype(np.int8), "vehicle": self._runner.deciding}
