"""Learning from a replay (Algorithm 2): gather some decisions, then let each set of networks make one update."""

import dataclasses
import statistics
from typing import Any

import numpy as np
import torch

from offramp.episodes import World
from offramp.errors import InputError
from offramp.model import randomness
from offramp.model.observation import DCOM
from offramp.policies.fleet import SHARED
from offramp.policies.policy import Assignment
from offramp.scenario import ResolvedScenario
from offramp_trainer.agents import Agent
from offramp_trainer.experience import Experience
from offramp_trainer.networks import TorchPolicy
from offramp_trainer.replay import Replay
from offramp_trainer.scales import scales_of
from offramp_trainer.settings import ReplaySettings

MAX_NETWORK_SETS = 200
MAX_REPLAY_ROWS = 2_000_000


class OffPolicy:
    """The `Learner` of DCOM and its ablations. With `per_vehicle`, each RV's agent learns from its own decisions."""

    def __init__(
        self, resolved: ResolvedScenario, seed: int, settings: ReplaySettings, rng: np.random.Generator
    ) -> None:
        self._settings = settings
        self._rng = rng
        self._updates = 0
        rvs = resolved.request_ids
        self._vehicle_rows = dict[str, int | None](rvs) if settings.per_vehicle else {SHARED: None}
        agent_count = len(self._vehicle_rows)
        if agent_count > MAX_NETWORK_SETS or agent_count * settings.replay_size > MAX_REPLAY_ROWS:
            raise InputError(
                f"`training.per_vehicle` takes at most {MAX_NETWORK_SETS} RVs, and {MAX_REPLAY_ROWS:,} decisions in "
                f"all their replays; this is {len(rvs):,} RVs with {settings.replay_size:,} each"
            )
        self._agents = {name: Agent(settings) for name in self._vehicle_rows}
        self._replay = Replay(settings.replay_size * agent_count)
        world = World(resolved, seed, randomness.TRAINING)
        self.layout = DCOM
        self.scales = scales_of(world)
        self.actors = {name: agent.actor for name, agent in self._agents.items()}
        policies = {name: TorchPolicy(actor, DCOM, self.scales) for name, actor in self.actors.items()}
        self.policy = Assignment(policies.__getitem__) if settings.per_vehicle else policies[SHARED]
        slots = min(resolved.slots, settings.validation_slots or resolved.slots)
        self.validation_scenarios = [dataclasses.replace(resolved, slots=slots)]
        self._experience = Experience(world, settings, self.policy, self._replay)

    @property
    def decisions(self) -> int:
        return self._replay.added

    def sampled_scenarios(self) -> list[ResolvedScenario]:
        return self.validation_scenarios

    def update(self, progress: float) -> float:
        settings = self._settings
        explored = min(progress / settings.exploring_share, 1.0)
        self._gather(epsilon=1 - (1 - settings.final_epsilon) * explored)
        return self.learn(correction=settings.first_correction + (1 - settings.first_correction) * progress)

    def _gather(self, epsilon: float) -> None:
        """Play on until this update's decisions are made, and the replay holds a batch for each agent."""
        settings = self._settings
        replay = self._replay
        self._updates += 1
        due = self._updates * settings.decisions_per_update
        give_up_at = max(due, replay.added) + 2 * replay.size
        while replay.added < due or len(replay.transitions()) < settings.batch_size * len(self._agents):
            if replay.added > give_up_at:
                raise InputError(
                    "the replay never holds a batch of transitions: give each RV more than one decision an "
                    "episode, or raise `training.replay_size`"
                )
            self._experience.step(epsilon, self._rng)

    def learn(self, correction: float) -> float:
        """Let each agent that has transitions learn from one batch of them. Return their mean loss."""
        settings = self._settings
        replay = self._replay
        losses = []
        for name, agent in self._agents.items():
            among = replay.transitions(self._vehicle_rows[name])
            if len(among):
                rows, weights = replay.sample(
                    among, settings.batch_size, settings.priority_exponent, correction, self._rng
                )
                losses.append(agent.update(replay, rows, torch.from_numpy(weights)))
        return statistics.fmean(losses)

    def _parts(self) -> list[Any]:
        return [part for agent in self._agents.values() for part in agent.parts()]

    def state_dict(self) -> dict[str, Any]:
        return {
            "parts": [part.state_dict() for part in self._parts()],
            "replay": {name: torch.from_numpy(array) for name, array in self._replay.arrays().items()},
            "counts": [self._updates, self._replay.added],
            "experience": self._experience.state_dict(),
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._updates, self._replay.added = saved["counts"]
        for part, state in zip(self._parts(), saved["parts"], strict=True):
            part.load_state_dict(state)
        for name, array in self._replay.arrays().items():
            array[:] = saved["replay"][name].numpy()
        self._experience.load_state_dict(saved["experience"])
