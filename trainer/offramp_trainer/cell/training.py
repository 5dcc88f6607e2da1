"""Trains on one cell, as the paper does: a round at a time, keeping the actor whose own schedule is best."""

import copy
from typing import Any

import numpy as np
import torch

from offramp.cell import solver
from offramp.cell.actions import decode, reward_of, settle, state_of
from offramp.cell.files import CellFile
from offramp.errors import InputError
from offramp_trainer.cell.learners import Reinforce, Spbddpg
from offramp_trainer.cell.settings import MAX_LEARNT_DEVICES, CellSettings
from offramp_trainer.networks import denormals_flushed


class CellTraining:
    def __init__(self, algorithm: str, file: CellFile, seed: int, settings: CellSettings) -> None:
        cell = file.slot(seed)
        if (cause := cell.why_infeasible()) or len(cell.ids) > MAX_LEARNT_DEVICES:
            raise InputError(f"this cell cannot be learnt: {cause or f'it has over {MAX_LEARNT_DEVICES:,} devices'}")
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        self.settings, self.rounds = settings, list[dict[str, Any]]()
        self._origin = {"algorithm": algorithm, "cell": file.keys(), "seed": seed, "settings": settings.model_dump()}
        self._random, self._baseline = np.random.default_rng(seed), solver.minimum(cell)
        self._learner = (Spbddpg if algorithm == "spbddpg" else Reinforce)(len(cell.ids), settings, self._random)
        self._best_actor, self._states = copy.deepcopy(self._learner.actor.state_dict()), list[Any]()
        self.untrained_energy_j = settle(self._baseline, self._learner.actor.act).energy_j

    @property
    def finished(self) -> bool:
        return len(self.rounds) == self.settings.rounds

    @property
    def best(self) -> dict[str, Any]:
        return min(self.rounds, key=lambda one: one["energy_j"])

    def play_round(self) -> None:
        settings, learner, cell = self.settings, self._learner, self._baseline.cell
        noise = settings.noise + (settings.final_noise - settings.noise) * len(self.rounds) / settings.rounds
        state, total, baseline_j, self._states = state_of(self._baseline, 0.0), 0.0, self._baseline.energy_j, []
        learner.begin_round()
        with denormals_flushed():
            for _ in range(settings.steps):
                action = learner.actor.act(state) + noise * self._random.standard_normal((2, len(cell.ids)))
                schedule = decode(cell, action)
                earned = reward_of(schedule.energy_j, baseline_j)
                learner.learn(state, action, noise, earned)
                state, total = state_of(schedule, earned), total + earned
                self._states.append(state)
        energy_j = settle(self._baseline, learner.actor.act).energy_j
        self.rounds.append({"round": len(self.rounds) + 1, "mean_reward": total / settings.steps, "energy_j": energy_j})
        if self.best is self.rounds[-1]:
            self._best_actor = copy.deepcopy(learner.actor.state_dict())

    def checkpoint(self) -> dict[str, Any]:
        observations = {"state": torch.from_numpy(np.array(self._states))}
        content = {"origin": self._origin, "devices": self._baseline.cell.ids, "observations": observations}
        return content | {"best_actors": {"": self._best_actor}, "best": self.best, "updates": len(self.rounds)}
