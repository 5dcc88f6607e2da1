"""Learning from a replay (Algorithm 2): gather some decisions, then make one update."""

from typing import Any

import numpy as np
import torch

from offramp.episodes import World
from offramp.errors import InputError
from offramp.model import chance
from offramp.model.observation import DCOM
from offramp.scenario import Setting
from offramp_trainer.dcom import Dcom
from offramp_trainer.experience import Experience
from offramp_trainer.networks import TorchPolicy
from offramp_trainer.replay import Replay
from offramp_trainer.scales import scales_of
from offramp_trainer.settings import ReplaySettings


class OffPolicy:
    def __init__(self, setting: Setting, seed: int, settings: ReplaySettings, random: np.random.Generator) -> None:
        self._settings, self._random, self._updates = settings, random, 0
        self._agent, self._replay = Dcom(settings), Replay(settings.replay_size)
        world = World(setting, seed, chance.TRAINING)
        self.actor, self.validation_settings = self._agent.actor, [setting]
        self.policy = TorchPolicy(self.actor, DCOM, scales_of(world))
        self._experience = Experience(world, settings, self.policy.scales, self._replay)

    @property
    def decisions(self) -> int:
        return self._replay.added

    def update(self, done: float) -> float:
        settings, replay = self._settings, self._replay
        epsilon = 1 - (1 - settings.final_epsilon) * min(done / settings.exploring_share, 1.0)
        self._updates += 1
        due = self._updates * settings.decisions_per_update
        give_up_at = max(due, replay.added) + 2 * settings.replay_size
        while replay.added < due or replay.transition_count() < settings.batch_size:
            if replay.added > give_up_at:
                raise InputError(
                    "the replay never holds a batch of transitions: give each RV more than one decision an "
                    "episode, or raise `training.replay_size`"
                )
            self._experience.step(self.policy, epsilon, self._random)
        correction = settings.first_correction + (1 - settings.first_correction) * done
        return self._agent.update(replay, correction, self._random)

    def saved(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._agent.parts().items()} | {
            "replay": {name: torch.from_numpy(array) for name, array in self._replay.arrays().items()},
            "counts": [self._updates, self._replay.added],
            "experience": self._experience.saved(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._updates, self._replay.added = saved["counts"]
        for name, part in self._agent.parts().items():
            part.load_state_dict(saved[name])
        for name, array in self._replay.arrays().items():
            array[:] = saved["replay"][name].numpy()
        self._experience.restore(saved["experience"])
