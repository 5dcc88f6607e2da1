"""The loop that every algorithm shares: update, validate, and keep the best actor."""

import copy
import dataclasses
import math
import statistics
from pathlib import Path
from typing import Any

import numpy as np
import torch

from offramp.episodes import World
from offramp.episodes.profile import trained_on
from offramp.episodes.variety import episodes_vary
from offramp.errors import InputError, RunError
from offramp.input_files import stored_keys, with_paths
from offramp.model import randomness
from offramp.policies import Policy
from offramp.policies.policy import PlainPolicy
from offramp.rules import Rules, fingerprint_of
from offramp.scenario import ResolvedScenario, load_scenario
from offramp.simulator import episodes_at_once, play
from offramp.simulator.batch import Batch
from offramp.simulator.environment import Environment
from offramp.summary import Totals
from offramp_trainer.checkpoint import load_checkpoint, save_checkpoint
from offramp_trainer.coop.learner import PolicyGradient
from offramp_trainer.experience import paper_rewards
from offramp_trainer.learner import Learner, relative_cost
from offramp_trainer.networks import denormals_flushed
from offramp_trainer.off_policy import OffPolicy
from offramp_trainer.ppo.learner import Ppo
from offramp_trainer.settings import CoopSettings, PpoSettings, TrainingSettings, saved_settings

_SAMPLED_EPISODES = 8
_SAMPLED_STEPS = 128


def origin_of(algorithm: str, resolved: ResolvedScenario, seed: int, settings: TrainingSettings) -> dict[str, Any]:
    """Return all that a training depends on. The scenario names its files as the run's folder has them."""
    keys = stored_keys(resolved.keys())
    origin = {"algorithm": algorithm, "scenario": keys, "seed": seed, "settings": settings.model_dump()}
    if resolved.rules:
        origin["rules_fingerprint"] = resolved.rules.fingerprint
    return origin


def _learner_for(
    resolved: ResolvedScenario, seed: int, settings: TrainingSettings, rng: np.random.Generator
) -> Learner:
    if isinstance(settings, CoopSettings):
        return PolicyGradient(resolved, seed, settings, rng)
    if isinstance(settings, PpoSettings):
        return Ppo(resolved, settings, rng)
    return OffPolicy(resolved, seed, settings, rng)


class Training:
    """One training of any algorithm. If it is stopped and resumed, it goes on exactly as it would have."""

    def __init__(self, algorithm: str, resolved: ResolvedScenario, seed: int, settings: TrainingSettings) -> None:
        # At this size a second thread costs more CPU than it saves time, and changes the rounding.
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        self.settings = settings
        self.origin = origin_of(algorithm, resolved, seed, settings)
        self.updates = 0
        self._varies = episodes_vary(resolved)
        self.validations: list[dict[str, Any]] = []
        self._rng = np.random.default_rng(seed)
        self._learner = _learner_for(resolved, seed, settings, self._rng)
        self._best_actors = self._copy_actors()
        self._worlds = [World(one, seed, randomness.VALIDATION) for one in self._learner.validation_scenarios]
        self._trained_on = trained_on(self._learner.sampled_scenarios())
        self._greedy_costs = [self._play(world, PlainPolicy("greedy"))["mean_cost"] for world in self._worlds]
        self._observations = self._sample_observations()
        self.validations.append({"updates": 0, "decisions": 0, "loss": None, **self.validate()})

    @property
    def finished(self) -> bool:
        return self.updates == self.settings.updates

    @property
    def best(self) -> dict[str, Any] | None:
        """The validation with the least relative cost, leaving out that of the untrained actor."""
        return min(self.validations[1:], key=lambda validation: validation["relative_cost"], default=None)

    def summary(self) -> dict[str, Any]:
        """Return what the training's summary.json holds."""
        return {
            "updates": self.updates,
            "decisions": self._learner.decisions,
            "finished": self.finished,
            "episodes_differ_in": self._varies,
            "greedy_cost": self._greedy_costs[0],
            "best": self.best,
            "validations": self.validations,
        }

    def step(self) -> dict[str, Any] | None:
        """Make one update. Return the validation that followed it, if one did."""
        with denormals_flushed():
            loss = self._learner.update(self.updates / self.settings.updates)
        if not math.isfinite(loss):
            raise RunError(f"training diverged at update {self.updates + 1}; lower the learning rates")
        self.updates += 1
        if self.updates % self.settings.validate_every and not self.finished:
            return None
        counts = {"updates": self.updates, "decisions": self._learner.decisions}
        self.validations.append({**counts, "loss": loss, **self.validate()})
        if self.best is self.validations[-1]:
            self._best_actors = self._copy_actors()
        return self.validations[-1]

    def _copy_actors(self) -> dict[str, Any]:
        return {name: copy.deepcopy(actor.state_dict()) for name, actor in self._learner.actors.items()}

    def validate(self) -> dict[str, Any]:
        """Play the actor as it is now, and return its figures in the user's scenario.

        `relative_cost` is its cost over greedy's, as a mean over that scenario and any variations of it.
        """
        results = [self._play(world, self._learner.policy) for world in self._worlds]
        ratios = []
        for result, greedy_cost in zip(results, self._greedy_costs, strict=True):
            ratios.append(relative_cost(result["mean_cost"], greedy_cost))
        return results[0] | {"relative_cost": statistics.mean(ratios)}

    def _play(self, world: World, policy: Policy) -> dict[str, Any]:
        """Return a policy's mean cost, mean reward and places over the validation episodes."""
        totals = Totals()
        reward = 0.0
        decided = 0
        for outcome in play(world, policy, range(self.settings.validation_episodes)):
            totals.add(outcome)
            rewards = paper_rewards(outcome)
            reward += float(rewards.sum())
            decided += len(rewards)
        if not totals.ended:
            raise InputError("no task is released in the validation episodes; raise `training.validation_episodes`")
        summary = totals.summary()
        mean_reward = reward / max(decided, 1)
        return {"mean_cost": summary["mean_cost"], "mean_reward": mean_reward, "places": summary["places"]}

    def _sample_observations(self) -> dict[str, torch.Tensor]:
        """Return some real observations, on which an export can be checked without the scenario's files."""
        policy = self._learner.policy
        world = self._worlds[0]
        seen: list[dict[str, Any]] = []
        batch = Batch(world, range(min(_SAMPLED_EPISODES, episodes_at_once(world))))
        environment = Environment(batch, policy, self._learner.layout)
        while len(batch.playing) and len(seen) < _SAMPLED_STEPS:
            seen.append({name: torch.tensor(rows) for name, rows in environment.inputs().items()})
            environment.step(environment.actions_of(policy))
        if not seen:
            raise InputError(
                "no task comes to a decision in the first validation episodes, so there is nothing to learn from"
            )
        return {name: torch.cat([step[name] for step in seen]) for name in seen[0]}

    def exportable(self) -> dict[str, Any]:
        """Return the part of a checkpoint that an export needs."""
        return {
            "origin": self.origin,
            "trained_on": self._trained_on,
            "scales": dataclasses.asdict(self._learner.scales),
            "observations": self._observations,
            "best_actors": self._best_actors,
            "best": self.best,
            "updates": self.updates,
        }

    def save(self, folder: Path) -> None:
        """Write the checkpoint, from which `resume` goes on."""
        content = self.exportable() | {
            "validations": self.validations,
            "random": self._rng.bit_generator.state,
            "learner": self._learner.state_dict(),
        }
        save_checkpoint(folder, content)

    @classmethod
    def resume(
        cls, folder: Path, expected_origin: dict[str, Any] | None = None, rules: Rules | None = None
    ) -> "Training":
        """Return the training in a folder.

        Raise InputError if it was begun with other values than the expected ones, or with other rules.
        Only the device may differ, and the expected one is then used.
        """
        checkpoint = load_checkpoint(folder)
        origin = checkpoint["origin"]
        if "cell" in origin:
            raise InputError(f"{folder} holds a cell's training, which cannot be resumed")
        if reason := checkpoint.get("cannot_resume"):
            raise InputError(f"{folder} {reason}; `offramp export` still takes it, but it cannot be resumed")
        if origin.get("rules_fingerprint", "") != fingerprint_of(rules):
            remedy = "other rules; give the same --rules" if "rules_fingerprint" in origin else "no --rules"
            raise InputError(f"{folder} was begun with {remedy}")
        resolved = load_scenario(with_paths(origin["scenario"], folder.joinpath)).with_rules(rules)
        expected_settings = (expected_origin or {}).get("settings", {})
        if origin["algorithm"] == "coop" and "device" in expected_settings:
            origin["settings"]["device"] = expected_settings["device"]
        training = cls(origin["algorithm"], resolved, origin["seed"], saved_settings(origin))
        for key, value in (expected_origin or {}).items():
            if value != training.origin[key]:
                raise InputError(f"{folder} was begun with other {key} values; repeat them, or give only --resume")
        training.origin = origin
        training._best_actors = checkpoint["best_actors"]
        training.validations = checkpoint["validations"]
        training.updates = checkpoint["updates"]
        training._rng.bit_generator.state = checkpoint["random"]
        training._learner.load_state_dict(checkpoint["learner"])
        return training
