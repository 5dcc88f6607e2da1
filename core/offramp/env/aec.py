"""The PettingZoo environment. RVs act in the order in which their decisions fall due."""

import math
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import AECEnv

from offramp.env.config import LARGEST_INPUT, EnvConfig, Scenarios
from offramp.env.overview import COLUMNS, overview_rows
from offramp.env.pool import OpenDecision
from offramp.env.runner import EpisodeRunner
from offramp.errors import InputError


class AecEnv(AECEnv):  # type: ignore[misc]
    """An agent for each RV of the listed scenarios. An agent is rewarded as its subtasks' results come back."""

    metadata: ClassVar[dict[str, Any]] = {"name": "offramp_v0", "render_modes": [], "is_parallelizable": False}
    render_mode = None

    def __init__(self, scenario: Scenarios = None, render_mode: None = None, **options: Any) -> None:
        super().__init__()
        config = EnvConfig(scenario, **options)
        self._runner = EpisodeRunner(config)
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
        self._runner.reset(seed, options)
        self.agents = list(self._runner.vehicles)
        self.agent_selection = str(self._runner.deciding)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos: dict[str, dict[str, Any]] = {agent: {"failed": 0} for agent in self.agents}
        self._skip_agent_selection = None
        self._rewarded: list[str] = []

    def observe(self, agent: str) -> dict[str, Any]:
        inputs = self._runner.inputs(agent)
        return {"observation": inputs, "action_mask": inputs["mask"].astype(np.int8)}

    def decision(self) -> OpenDecision:
        """Return the open decision as a policy's function would see it, and the place of each action."""
        return self._runner.decision()

    def state(self) -> NDArray[np.float32]:
        """Return the whole system as one vector, for a central critic. It is zeros when no episode is under way."""
        rows = np.zeros(self._state_shape, np.float32)
        if self._runner.deciding:
            self._runner.pool.write_overviews(rows)
        return rows.clip(-LARGEST_INPUT, LARGEST_INPUT).ravel()

    def step(self, action: int | None) -> None:
        if self.agents and self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        rewards = self._runner.step(-1 if action is None else int(action))
        self._cumulative_rewards[self.agent_selection] = 0.0
        self.infos[self.agent_selection] = {"failed": 0}
        # Only those that changed, so that a step takes no longer in a larger fleet.
        self.rewards.update(dict.fromkeys(self._rewarded, 0.0))
        self._rewarded = [agent for agent, _, _ in rewards]
        for agent, reward, failed in rewards:
            self.rewards[agent] += reward
            if failed:
                self.infos[agent] = {"failed": self.infos[agent]["failed"] + 1}
        for agent in set(self._rewarded):
            self._cumulative_rewards[agent] += self.rewards[agent]
        self.agent_selection = self._runner.deciding or self.agents[0]
        if not self._runner.deciding:
            summary = self._runner.summary()
            self.terminations = dict.fromkeys(self.agents, True)
            self.infos = {agent: self.infos[agent] | {"summary": summary} for agent in self.agents}
