"""The training loop: act, learn, validate, and keep the best actor."""

import copy
import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from offramp.episodes import World
from offramp.errors import InputError, RunError
from offramp.model import chance
from offramp.policies import Policy
from offramp.policies.plain import PlainPolicy
from offramp.results import Totals
from offramp.scenario import Setting, load_scenario
from offramp.simulator import play
from offramp_trainer.checkpoint import load_checkpoint, save_checkpoint
from offramp_trainer.dcom import Dcom
from offramp_trainer.experience import Experience, scales_of
from offramp_trainer.networks import TorchPolicy
from offramp_trainer.replay import Replay
from offramp_trainer.settings import TrainingSettings


def origin_of(algorithm: str, setting: Setting, seed: int, settings: TrainingSettings) -> dict[str, Any]:
    """All that a run depends on."""
    return {"algorithm": algorithm, "scenario": setting.keys(), "seed": seed, "settings": settings.model_dump()}


class Training:
    """A run that is stopped and resumed goes on exactly as it would have."""

    def __init__(self, algorithm: str, setting: Setting, seed: int, settings: TrainingSettings) -> None:
        # At this size a second thread costs more CPU than it saves time, and changes the rounding.
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)  # Gradients through a confident softmax underflow, which is slow.
        torch.manual_seed(seed)
        self.settings = settings
        self.origin = origin_of(algorithm, setting, seed, settings)
        self.updates = 0
        self.validations: list[dict[str, Any]] = []
        self._random = np.random.default_rng(seed)
        self._learner = Dcom(settings)
        self._best_actor = copy.deepcopy(self._learner.actor.state_dict())
        self._replay = Replay(settings.replay_size)
        world = World(setting, seed, chance.TRAINING)
        self._policy = TorchPolicy(self._learner.actor, scales_of(world))
        self._experience = Experience(world, settings, self._policy.scales, self._replay)
        # One step now, so that even an untrained checkpoint has real observations to check an export on.
        self._experience.step(self._policy, 1.0, self._random)
        self._validation_world = World(setting, seed, chance.VALIDATION)
        self.greedy_cost = self.validate(PlainPolicy("greedy"))["mean_cost"]

    @property
    def finished(self) -> bool:
        return self.updates == self.settings.updates

    @property
    def best(self) -> dict[str, Any] | None:
        return min(self.validations, key=lambda validation: validation["mean_cost"], default=None)

    def summary(self) -> dict[str, Any]:
        counts = {"updates": self.updates, "decisions": self._replay.added, "finished": self.finished}
        return counts | {"greedy_cost": self.greedy_cost, "best": self.best, "validations": self.validations}

    def step(self) -> dict[str, Any] | None:
        """Gather the next decisions and make one update. Return the validation that followed it, if one did."""
        settings = self.settings
        done = self.updates / settings.updates
        epsilon = 1 - (1 - settings.final_epsilon) * min(done / settings.exploring_share, 1.0)
        due = (self.updates + 1) * settings.decisions_per_update
        give_up_at = max(due, self._replay.added) + 2 * settings.replay_size
        while self._replay.added < due or self._replay.transition_count() < settings.batch_size:
            if self._replay.added > give_up_at:
                raise InputError(
                    "the replay never holds a batch of transitions: give each RV more than one decision an "
                    "episode, or raise `training.replay_size`"
                )
            self._experience.step(self._policy, epsilon, self._random)
        correction = settings.first_correction + (1 - settings.first_correction) * done
        if not math.isfinite(self._learner.update(self._replay, correction, self._random)):
            raise RunError(f"training diverged at update {self.updates + 1}; lower the learning rates")
        self.updates += 1
        if self.updates % settings.validate_every and not self.finished:
            return None
        self.validations.append({"updates": self.updates, **self.validate()})
        if self.best is self.validations[-1]:
            self._best_actor = copy.deepcopy(self._learner.actor.state_dict())
        return self.validations[-1]

    def validate(self, policy: Policy | None = None) -> dict[str, Any]:
        """The actor as it is now, or another policy, on the validation episodes."""
        totals = Totals()
        for outcome in play(self._validation_world, policy or self._policy, range(self.settings.validation_episodes)):
            totals.add(outcome)
        if not totals.finished:
            raise InputError("no task is released in the validation episodes; raise `training.validation_episodes`")
        return {key: value for key, value in totals.summary().items() if key in ("mean_cost", "places")}

    def save(self, folder: Path) -> None:
        content = {
            "origin": self.origin,
            "scales": dataclasses.asdict(self._policy.scales),
            "best_actor": self._best_actor,
            "best": self.best,
            "validations": self.validations,
            "updates": self.updates,
            "random": self._random.bit_generator.state,
            "learner": {name: part.state_dict() for name, part in self._learner.parts().items()},
            "replay": {name: torch.from_numpy(array) for name, array in self._replay.arrays().items()},
            "decisions": self._replay.added,
            "experience": self._experience.saved(),
        }
        save_checkpoint(folder, content)

    @classmethod
    def resume(cls, folder: Path, expected_origin: dict[str, Any] | None = None) -> "Training":
        checkpoint = load_checkpoint(folder)
        origin = checkpoint["origin"]
        for key, value in (expected_origin or {}).items():
            if value != origin[key]:
                raise InputError(f"{folder} was begun with other {key} values; repeat them, or give only --resume")
        settings = TrainingSettings(**origin["settings"])
        training = cls(origin["algorithm"], load_scenario(origin["scenario"]), origin["seed"], settings)
        training._restore(checkpoint)
        return training

    def _restore(self, checkpoint: dict[str, Any]) -> None:
        self._best_actor, self.validations = checkpoint["best_actor"], checkpoint["validations"]
        self.updates, self._replay.added = checkpoint["updates"], checkpoint["decisions"]
        self._random.bit_generator.state = checkpoint["random"]
        for name, part in self._learner.parts().items():
            part.load_state_dict(checkpoint["learner"][name])
        for name, array in self._replay.arrays().items():
            array[:] = checkpoint["replay"][name].numpy()
        self._experience.restore(checkpoint["experience"])
