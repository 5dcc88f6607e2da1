"""The Gymnasium environment."""

import math
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from offramp.env.config import EnvConfig, Scenarios
from offramp.env.game import Game
from offramp.model.observation import Inputs
from offramp.model.observation.common import LOCAL_ACTION


class GymEnv(gymnasium.Env[Any, np.int64]):
    """Gymnasium has no masks of its own, so any action must do: a closed one runs locally, and `info` says so.

    `most_steps` is `gym_env`'s time limit, which has no wrapper to keep it.
    """

    most_steps = math.inf

    def __init__(self, scenario: Scenarios = None, render_mode: None = None, **options: Any) -> None:
        self._game = Game(config := EnvConfig(scenario, **options))
        self.observation_space = config.input_space()
        self.action_space = gymnasium.spaces.Discrete(config.actions)
        self._steps = 0

    def action_masks(self) -> NDArray[np.bool_]:
        return self._game.open_actions()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Inputs, dict[str, Any]]:
        super().reset(seed=seed)
        self._game.reset(seed, options)
        self._steps = 0
        return self._game.inputs(self._game.deciding), self._info()

    def step(self, action: np.int64) -> tuple[Inputs, float, bool, bool, dict[str, Any]]:
        was_closed = 0 <= int(action) < self._game.config.actions and not self.action_masks()[int(action)]
        reward = sum((reward for _, reward in self._game.act(LOCAL_ACTION if was_closed else int(action))), 0.0)
        info, is_over = self._info() | {"was_closed": was_closed}, not self._game.deciding
        if is_over:
            info["summary"] = self._game.summary()
        self._steps += 1
        return self._game.inputs(self._game.deciding), reward, is_over, self._steps >= self.most_steps, info

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks().astype(np.int8), "vehicle": self._game.deciding}
