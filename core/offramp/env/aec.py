"""PettingZoo's turn-based environment. RVs act in the order in which their decisions fall due."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from offramp.env.agents import RvAgents
from offramp.env.config import EnvConfig, Scenarios
from offramp.env.pool import OpenDecision, Pool


class AecEnv(RvAgents, AECEnv):  # type: ignore[misc]
    """An agent is rewarded as its subtasks' results come back.

    PettingZoo hands `action_mask` to the action space's `sample`. So an observation has it only for discrete actions.
    A dictionary's fits in no space, and is in the deciding agent's info.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "offramp_v0", "render_modes": [], "is_parallelizable": False}

    def __init__(self, scenario: Scenarios = None, render_mode: None = None, **options: Any) -> None:
        config = EnvConfig(scenario, **options)
        super().__init__(config, Pool)
        self._is_discrete = isinstance(config.action_form.space(), spaces.Discrete)
        self.observation_spaces = {agent: self._new_observation_space() for agent in self.possible_agents}

    def _new_observation_space(self) -> spaces.Dict:
        inputs = self._config.observer.space()
        if self._is_discrete:
            return spaces.Dict(observation=inputs, action_mask=spaces.Box(0, 1, (self._config.actions,), np.int8))
        return spaces.Dict(observation=inputs)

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
        self._note_sampling_mask()

    def observe(self, agent: str) -> dict[str, Any]:
        runner = self._runner
        observation = {"observation": runner.observation(agent)}
        if self._is_discrete:
            observation["action_mask"] = (runner.open_actions() & (agent == runner.deciding)).astype(np.int8)
        return observation

    def decision(self) -> OpenDecision:
        """Return the open decision as a policy's function would see it, and the place of each action."""
        return self._runner.decision()

    def step(self, action: Any) -> None:
        if self.agents and self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        self._runner.check_under_way()
        rewards = self._runner.step(*self._config.action_form.read(action, self._runner.open_actions()))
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
        self._note_sampling_mask()
        if not self._runner.deciding:
            summary = self._runner.summary()
            self.terminations = dict.fromkeys(self.agents, True)
            self.infos = {agent: self.infos[agent] | {"summary": summary} for agent in self.agents}

    def _note_sampling_mask(self) -> None:
        agent = self._runner.deciding
        if agent and not self._is_discrete:
            self.infos[agent] = self.infos[agent] | self._mask_info(self._runner.open_actions())
