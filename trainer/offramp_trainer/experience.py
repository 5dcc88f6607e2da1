"""Plays training episodes and fills the replay (Algorithm 3)."""

from typing import Any

import numpy as np

from offramp.episodes import World
from offramp.errors import InputError
from offramp.model.computing import local_delay_and_energy
from offramp.model.observation import DCOM
from offramp.model.reward import paper_reward, saved_cost_reward
from offramp.policies.policy import Policy
from offramp.results import Outcome
from offramp.simulator import episodes_at_once
from offramp.simulator.batch import Batch
from offramp.simulator.environment import Environment
from offramp_trainer.networks import allowed_actions
from offramp_trainer.replay import NONE, Replay
from offramp_trainer.settings import ReplaySettings

_REWARDS = {"paper": paper_reward, "cost": saved_cost_reward}
_DECISIONS_KEPT_PER_VEHICLE = 4


def summed_paper_reward(outcome: Outcome) -> float:
    """Return the paper's reward (eq. 31), summed over the subtasks of an episode that has ended."""
    constants = outcome.episode.constants
    progress = outcome.progress
    cpu_hz = outcome.episode.vehicles["cpu_hz"][progress["rv"]]
    local_delay_s, local_energy_j = local_delay_and_energy(constants, cpu_hz, progress["cycles"])
    results = {
        "delay_s": progress["finish_s"] - progress["first_decided_s"],
        "energy_j": progress["energy_j"],
        "local_delay_s": local_delay_s,
        "local_energy_j": local_energy_j,
    }
    return float(paper_reward(constants, results).sum())


class Experience:
    """Steps a batch of episodes. When all have ended, the next ones of the stream take their place."""

    def __init__(self, world: World, settings: ReplaySettings, policy: Policy, replay: Replay) -> None:
        self._world = world
        self._settings = settings
        self._policy = policy
        self._replay = replay
        # A decision must stay in the replay until its RV's next, while every other RV adds one too.
        most_episodes = replay.size // (_DECISIONS_KEPT_PER_VEHICLE * len(world.resolved.vehicle_ids))
        self._at_once = max(1, min(settings.episodes_at_once, most_episodes, episodes_at_once(world)))
        self._begin(first_episode=0)

    def _begin(self, first_episode: int) -> None:
        self._batch = Batch(self._world, range(first_episode, first_episode + self._at_once))
        self._environment = Environment(self._batch, self._policy, DCOM)
        if not len(self._batch.playing):
            raise InputError("no task is released in the training episodes, so there is nothing to learn from")
        self._taken: list[list[int]] = []
        self._first_id = self._replay.added
        self._last_ids = np.full(self._batch.episodes.vehicles["key"].shape, NONE)

    def step(self, epsilon: float, rng: np.random.Generator) -> None:
        """Take one ε-greedy decision in each episode."""
        batch = self._batch
        episodes = batch.playing.copy()
        inputs = self._environment.inputs()

        is_allowed = inputs["mask"] * allowed_actions(self._settings)
        random_actions = (is_allowed * (1 + rng.random(is_allowed.shape))).argmax(axis=1)
        explores = rng.random(len(episodes)) < epsilon
        actions = np.where(explores, random_actions, self._environment.actions_of(self._policy))

        vehicles = batch.states.views.points["rv"][episodes]
        ids = self._replay.add(inputs, actions, vehicles)
        self._replay.link(self._last_ids[episodes, vehicles], ids)
        self._last_ids[episodes, vehicles] = ids
        self._taken.append(actions.tolist())

        results = self._environment.step(actions)
        rewards = _REWARDS[self._settings.reward](batch.episodes.constants, results)
        self._replay.reward(self._first_id + results["number"], rewards)
        if not len(batch.playing):
            self._begin(batch.numbers[-1] + 1)

    def state_dict(self) -> dict[str, Any]:
        """Return the actions taken in this batch.

        They stand for the environment's state, which replaying them restores.
        """
        return {"first_episode": self._batch.numbers[0], "taken": self._taken, "last_ids": self._last_ids.tolist()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Play the saved actions again. The replay must have been restored first."""
        self._begin(saved["first_episode"])
        for actions in saved["taken"]:
            self._environment.step(np.array(actions))
        self._taken = saved["taken"]
        self._last_ids = np.array(saved["last_ids"])
        self._first_id -= sum(map(len, self._taken))
