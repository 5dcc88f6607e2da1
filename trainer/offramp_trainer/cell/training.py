"""Trains on one cell, as the paper does: a round at a time, keeping the actor whose own schedule is best."""

import copy
from typing import Any

import numpy as np
import torch

from offramp.cell import solver
from offramp.cell.actions import State, decode, reward_of, settle, state_of
from offramp.cell.files import CellFile
from offramp.errors import InputError
from offramp.policies.fleet import SHARED
from offramp_trainer.cell.learners import Reinforce, Spbddpg
from offramp_trainer.cell.settings import MAX_LEARNT_DEVICES, CellSettings
from offramp_trainer.networks import denormals_flushed


class CellTraining:
    """A training of either learner. `rounds` has the figures of each round that it has played."""

    def __init__(self, algorithm: str, file: CellFile, seed: int, settings: CellSettings) -> None:
        cell = file.slot(seed)
        if cause := cell.why_infeasible():
            raise InputError(f"this cell cannot be learnt: {cause}")
        if len(cell.ids) > MAX_LEARNT_DEVICES:
            raise InputError(f"this cell cannot be learnt: it has over {MAX_LEARNT_DEVICES:,} devices")
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        self.settings = settings
        self.rounds: list[dict[str, Any]] = []
        self._origin = {"algorithm": algorithm, "cell": file.keys(), "seed": seed, "settings": settings.model_dump()}
        self._rng = np.random.default_rng(seed)
        self._baseline = solver.minimum(cell)
        learner_class = Spbddpg if algorithm == "spbddpg" else Reinforce
        self._learner = learner_class(len(cell.ids), settings, self._rng)
        self._best_actor = copy.deepcopy(self._learner.actor.state_dict())
        self._last_states: list[State] = []
        self.untrained_energy_j = settle(self._baseline, self._learner.actor.act).energy_j

    @property
    def finished(self) -> bool:
        return len(self.rounds) == self.settings.rounds

    @property
    def best(self) -> dict[str, Any]:
        """The figures of the round after which the actor's schedule took the least energy."""
        return min(self.rounds, key=lambda figures: figures["energy_j"])

    def play_round(self) -> None:
        """Learn over one round of noisy steps from the baseline, and then judge the actor without noise."""
        settings = self.settings
        learner = self._learner
        cell = self._baseline.cell
        baseline_j = self._baseline.energy_j
        noise = settings.noise + (settings.final_noise - settings.noise) * len(self.rounds) / settings.rounds

        state = state_of(self._baseline, 0.0)
        total_reward = 0.0
        self._last_states = []
        learner.begin_round()
        with denormals_flushed():
            for _ in range(settings.steps):
                action = learner.actor.act(state) + noise * self._rng.standard_normal((2, len(cell.ids)))
                schedule = decode(cell, action)
                reward = reward_of(schedule.energy_j, baseline_j)
                learner.learn(state, action, noise, reward)
                state = state_of(schedule, reward)
                total_reward += reward
                self._last_states.append(state)

        energy_j = settle(self._baseline, learner.actor.act).energy_j
        mean_reward = total_reward / settings.steps
        self.rounds.append({"round": len(self.rounds) + 1, "mean_reward": mean_reward, "energy_j": energy_j})
        if self.best is self.rounds[-1]:
            self._best_actor = copy.deepcopy(learner.actor.state_dict())

    def checkpoint(self) -> dict[str, Any]:
        """Return what an export needs. A cell's training cannot be resumed."""
        return {
            "origin": self._origin,
            "devices": self._baseline.cell.ids,
            "observations": {"state": torch.from_numpy(np.array(self._last_states))},
            "best_actors": {SHARED: self._best_actor},
            "best": self.best,
            "updates": len(self.rounds),
        }
