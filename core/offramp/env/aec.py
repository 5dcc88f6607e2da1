"""The PettingZoo environment. RVs take their turns in the order in which their decisions fall due."""

import math
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import AECEnv

from offramp.env.config import LARGEST_INPUT, EnvConfig, Scenarios
from offramp.env.game import Game
from offramp.env.overview import COLUMNS, overview_rows
from offramp.errors import InputError


class AecEnv(AECEnv):  # type: ignore[misc]
    metadata: ClassVar[dict[str, Any]] = {"name": "offramp_v0", "render_modes": [], "is_parallelizable": False}
    render_mode = None

    def __init__(self, scenario: Scenarios = None, render_mode: None = None, **options: Any) -> None:
        super().__init__()
        self._game = Game(config := EnvConfig(scenario, **options))
        if not config.worlds:
            raise InputError("PettingZoo must know its agents beforehand, so give it a list of scenarios, not a family")
        listed = [world.resolved for world in config.worlds]
        self.possible_agents = list(dict.fromkeys(agent for one in listed for agent in one.request_ids))
        self.agents: list[str] = []
        self._state_shape = 1, max(map(overview_rows, listed)), len(COLUMNS)
        self.state_space = spaces.Box(-LARGEST_INPUT, LARGEST_INPUT, (math.prod(self._state_shape),), np.float32)
        self.action_spaces = {agent: spaces.Discrete(config.actions) for agent in self.possible_agents}
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=config.input_space(), action_mask=spaces.Box(0, 1, (config.actions,), np.int8)
            )
            for agent in self.possible_agents
        }

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._game.reset(seed, options)
        self.agents, self.agent_selection = list(self._game.vehicles), str(self._game.deciding)
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos: dict[str, dict[str, Any]] = {agent: {} for agent in self.agents}
        self._skip_agent_selection = None
        self._rewarded: list[str] = []

    def observe(self, agent: str) -> dict[str, Any]:
        inputs = self._game.inputs(agent)
        return {"observation": inputs, "action_mask": inputs["mask"].astype(np.int8)}

    def state(self) -> NDArray[np.float32]:
        """All zeros when no episode is under way."""
        rows = np.zeros(self._state_shape, np.float32)
        if self._game.deciding:
            self._game.pool.write_overviews(rows)
        return rows.clip(-LARGEST_INPUT, LARGEST_INPUT).ravel()

    def step(self, action: int | None) -> None:
        if self.agents and self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        earned = self._game.act(-1 if action is None else int(action))
        self._cumulative_rewards[self.agent_selection] = 0.0
        # Only those that changed, so that a step takes no longer in a larger fleet.
        self.rewards.update(dict.fromkeys(self._rewarded, 0.0))
        self._rewarded = [agent for agent, _ in earned]
        for agent, reward in earned:
            self.rewards[agent] += reward
        for agent in set(self._rewarded):
            self._cumulative_rewards[agent] += self.rewards[agent]
        self.agent_selection = self._game.deciding or self.agents[0]
        if not self._game.deciding:
            summary = self._game.summary()
            self.terminations = dict.fromkeys(self.agents, True)
            self.infos = {agent: {"summary": summary} for agent in self.agents}
