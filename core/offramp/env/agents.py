"""What both PettingZoo environments are: an agent for each RV of the listed scenarios, and a state."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offramp.env.config import EnvConfig
from offramp.env.observers import LARGEST_INPUT
from offramp.env.overview import COLUMNS, overview_rows
from offramp.env.pool import Pool
from offramp.env.runner import EpisodeRunner
from offramp.errors import InputError


class RvAgents:
    """A subclass fills `observation_spaces`."""

    render_mode = None
    observation_spaces: dict[str, spaces.Space[Any]]

    def __init__(self, config: EnvConfig, pool_class: type[Pool]) -> None:
        if not config.worlds:
            raise InputError("PettingZoo must know its agents beforehand, so give it a list of scenarios, not a family")
        self._config = config
        self._runner = EpisodeRunner(config, pool_class)
        listed = [world.resolved for world in config.worlds]
        self.possible_agents = list(dict.fromkeys(agent for one in listed for agent in one.request_ids))
        self.agents: list[str] = []
        self._state_shape = 1, max(map(overview_rows, listed)), len(COLUMNS)
        self.state_space = spaces.Box(-LARGEST_INPUT, LARGEST_INPUT, (math.prod(self._state_shape),), np.float32)
        self.share_names = config.action_form.share_names
        self.action_spaces = {agent: config.action_form.space() for agent in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def state(self) -> NDArray[np.float32]:
        """Return the whole system as one vector, for a central critic. It is zeros when no episode is under way."""
        rows = np.zeros(self._state_shape, np.float32)
        if self._runner.deciding:
            self._runner.pool.write_overviews(np.arange(1), rows)
        return rows.clip(-LARGEST_INPUT, LARGEST_INPUT).ravel()

    def _mask_info(self, is_open: NDArray[np.bool_]) -> dict[str, Any]:
        """Return the part of an info that lets the action space draw only open places."""
        mask = self._config.action_form.sampling_mask(is_open)
        return {} if mask is None else {"action_mask": mask}
