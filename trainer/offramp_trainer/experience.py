"""Plays training episodes and fills the replay (Algorithm 3)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.episodes import World
from offramp.errors import InputError
from offramp.model.computing import local_delay_and_energy
from offramp.model.episode import NOBODY
from offramp.model.observation import DCOM
from offramp.model.reward import paid_until_s, paper_reward, saved_cost_reward
from offramp.model.tables import Table
from offramp.model.work import SKIPPED
from offramp.policies.policy import Indices, Policy
from offramp.results import Outcome
from offramp.simulator import episodes_at_once
from offramp.simulator.batch import Batch
from offramp.simulator.environment import Environment
from offramp.simulator.ledger import Attempt
from offramp_trainer.networks import allowed_actions, open_to_learner
from offramp_trainer.replay import NONE, Replay
from offramp_trainer.settings import ReplaySettings

_REWARDS = {"paper": paper_reward, "cost": saved_cost_reward}
_DECISIONS_KEPT_PER_VEHICLE = 4


def paper_rewards(outcome: Outcome) -> NDArray[np.float64]:
    """Return the paper's reward (eq. 31) for each subtask that was decided, in an episode that has ended."""
    constants = outcome.episode.constants
    progress = outcome.progress[outcome.progress["state"] != SKIPPED]
    cpu_hz = outcome.episode.vehicles["cpu_hz"][progress["rv"]]
    local_delay_s, local_energy_j = local_delay_and_energy(constants, cpu_hz, progress["cycles"])
    due_s = (outcome.tasks["release_s"] + outcome.tasks["deadline_s"])[progress["task"]]
    results = {
        "delay_s": paid_until_s(progress["failure"], progress["finish_s"], due_s) - progress["first_decided_s"],
        "energy_j": progress["energy_j"],
        "failure": progress["failure"],
        "local_delay_s": local_delay_s,
        "local_energy_j": local_energy_j,
    }
    return np.asarray(paper_reward(constants, results))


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
            raise InputError("no task comes to a decision in the training episodes, so there is nothing to learn from")
        self._owed: dict[tuple[int, int], float] = {}
        self._taken: list[list[int]] = []
        self._first_id = self._replay.added
        self._last_ids = np.full(self._batch.episodes.vehicles["key"].shape, NONE)

    def step(self, epsilon: float, rng: np.random.Generator) -> None:
        """Take one ε-greedy decision in each episode."""
        batch = self._batch
        episodes = batch.playing.copy()
        inputs = self._environment.inputs()

        is_allowed = open_to_learner(inputs["mask"], allowed_actions(self._settings))
        random_actions = (is_allowed * (1 + rng.random(is_allowed.shape))).argmax(axis=1)
        explores = rng.random(len(episodes)) < epsilon
        actions = np.where(explores, random_actions, self._environment.actions_of(self._policy))

        vehicles = batch.states.views.points["rv"][episodes]
        ids = self._replay.add(inputs, actions, vehicles)
        self._replay.link(self._last_ids[episodes, vehicles], ids)
        self._last_ids[episodes, vehicles] = ids
        self._taken.append(actions.tolist())

        results, rewards = self._play(actions)
        self._replay.reward(self._first_id + results["number"], rewards)
        if not len(batch.playing):
            self._begin(batch.numbers[-1] + 1)

    def _play(self, actions: Indices) -> tuple[Table[Attempt], NDArray[np.float64]]:
        """Take the actions, and return the decisions whose results came back, with their rewards.

        A task may fail with no decision in flight. Its reward then goes with its RV's next result.
        """
        results = self._environment.step(actions)
        rewards = _REWARDS[self._settings.reward](self._batch.episodes.constants, results)
        is_stranded = results["number"] == NOBODY
        if not (self._owed or is_stranded.any()):
            return results, rewards
        rvs = list(zip(results["episode"].tolist(), results["vehicle"].tolist(), strict=True))
        for row in np.flatnonzero(is_stranded):
            self._owed[rvs[row]] = self._owed.get(rvs[row], 0.0) + rewards[row]
        for row in np.flatnonzero(~is_stranded):
            rewards[row] += self._owed.pop(rvs[row], 0.0)
        return results[~is_stranded], rewards[~is_stranded]

    def state_dict(self) -> dict[str, Any]:
        """Return the actions taken in this batch.

        They stand for the environment's state, which replaying them restores.
        """
        return {"first_episode": self._batch.numbers[0], "taken": self._taken, "last_ids": self._last_ids.tolist()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Play the saved actions again. The replay must have been restored first."""
        self._begin(saved["first_episode"])
        for actions in saved["taken"]:
            self._play(np.array(actions))
        self._taken = saved["taken"]
        self._last_ids = np.array(saved["last_ids"])
        self._first_id -= sum(map(len, self._taken))
