"""PettingZoo's parallel environment, for MADDPG, MAPPO and their like."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pettingzoo
from numpy.typing import NDArray

from offramp.env.agents import RvAgents
from offramp.env.config import EnvConfig, Scenarios
from offramp.env.overview import COLUMNS, IS_DECIDING
from offramp.env.rounds import Choices, RoundPool, Seen
from offramp.errors import InputError

ByAgent = dict[str, Any]


class ParallelEnv(RvAgents, pettingzoo.ParallelEnv):  # type: ignore[misc]
    """A step is a round: every RV whose decision is due at this instant acts, without seeing what the others do.

    All agents stay until the episode ends. One with nothing to decide sees zeros, and its action is ignored. As under
    Gymnasium, a closed action runs locally.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "offramp_v0", "render_modes": []}

    def __init__(self, scenario: Scenarios = None, render_mode: None = None, **options: Any) -> None:
        if options.get("others") is not None:
            raise InputError("`parallel_env` has an agent for every RV, so it takes no `others`; `gym_env` does")
        config = EnvConfig(scenario, **options)
        super().__init__(config, RoundPool)
        self.observation_spaces = {agent: config.observer.space() for agent in self.possible_agents}

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        self._runner.reset(seed, options)
        self.agents = list(self.possible_agents)
        return self._observations_and_infos()

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        runner = self._runner
        runner.check_under_way()
        choices, closed = self._read(actions)
        results = runner.results(self._pool.play_round(choices))

        observations, infos = self._observations_and_infos()
        rewards = dict.fromkeys(self.agents, 0.0)
        for agent in closed:
            infos[agent]["was_closed"] = True
        for agent, reward, failed in results:
            rewards[agent] += reward
            infos[agent]["failed"] += failed
        terminations = dict.fromkeys(self.agents, not runner.deciding)
        truncations = dict.fromkeys(self.agents, False)
        if not runner.deciding:
            summary = runner.summary()
            infos = {agent: info | {"summary": summary} for agent, info in infos.items()}
            self.agents = []
        return observations, rewards, terminations, truncations, infos

    def state(self) -> NDArray[np.float32]:
        """Return the whole system as one vector, in which every RV of this round is marked as deciding."""
        state = super().state()
        if self._runner.deciding:
            state.reshape(-1, len(COLUMNS))[list(self._pool.seen), IS_DECIDING] = 1.0
        return state

    @property
    def _pool(self) -> RoundPool:
        assert isinstance(self._runner.pool, RoundPool)
        return self._runner.pool

    def _read(self, actions: Mapping[str, Any]) -> tuple[Choices, list[str]]:
        """Return the deciding agents' choices, and the agents among them whose action is closed."""
        ids = self._pool.drawn.world.resolved.vehicle_ids
        choices = {}
        closed = []
        for rv, seen in self._pool.seen.items():
            agent = ids[rv]
            if not isinstance(actions, Mapping) or agent not in actions:
                raise InputError(f"`{agent}` decides in this step; give a dictionary with an action under its name")
            action, shares = self._config.action_form.read(actions[agent], self._open_actions(seen))
            if not 0 <= action < self._config.actions:
                raise InputError(f"the action of `{agent}` must be from 0 to {self._config.actions - 1}; got {action}")
            if action not in seen.servers:
                closed.append(agent)
                action = self._config.observer.local_action
            choices[rv] = action, shares
        return choices, closed

    def _open_actions(self, seen: Seen | None) -> NDArray[np.bool_]:
        """Return an agent's mask. One with nothing to decide has `local` open, so that no mask is empty."""
        is_open = np.zeros(self._config.actions, bool)
        is_open[list(seen.servers) if seen else self._config.observer.local_action] = True
        return is_open

    def _observations_and_infos(self) -> tuple[ByAgent, ByAgent]:
        observer = self._config.observer
        ids = self._pool.drawn.world.resolved.vehicle_ids
        seen_by = {ids[rv]: seen for rv, seen in self._pool.seen.items()}
        observations = {}
        infos = {}
        for agent in self.agents:
            seen = seen_by.get(agent)
            observations[agent] = observer.observation(seen.inputs if seen else observer.zeros())
            infos[agent] = {"decides": seen is not None, "was_closed": False, "failed": 0}
            infos[agent] |= self._mask_info(self._open_actions(seen))
        return observations, infos
