"""Plays many episodes together, each paused at its next decision, so that an actor sees a batch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from offramp.episodes import Episodes, World
from offramp.episodes.batch import episode_at
from offramp.errors import InputError
from offramp.model.jit import kernel
from offramp.model.observation import CLOSED, Observations, Scales, actor_inputs, new_observations, observe
from offramp.model.tables import table_of
from offramp.model.tasks import DONE, current_task
from offramp.model.world import NOBODY
from offramp.policies.plain import BY_ACTOR, PlainPolicy, choose_plainly, closed_place_error
from offramp.results import Outcome
from offramp.simulator.events import advance, begin, commit
from offramp.simulator.state import States, new_states, state_at
from offramp.simulator.surroundings import look_further


@kernel
def _step(
    episodes: Episodes,
    states: States,
    policy: int,
    playing: NDArray[np.int64],
    actions: NDArray[np.int64],
    scales: Scales,
    out: Observations,
) -> int:
    """Play to the end under a plain policy, or else take one action in each episode and observe.

    The episodes left paused move to the front of `playing`, and their number is returned. Both uses
    share one kernel so that the event loop is compiled once.
    """
    paused = 0
    for row in range(len(playing)):
        at = playing[row]
        episode, state = episode_at(episodes, at), state_at(states, at)
        choice = CLOSED
        if state.cursor.deciding == NOBODY:
            begin(episode, state)
        else:
            choice = out.place[row, actions[row]]
            if choice == CLOSED:
                raise ValueError("an action stands for a place that is not open")
        while True:
            if choice != CLOSED:
                commit(episode, state, choice)
            if not advance(episode, state):
                break
            worker = state.workers[state.cursor.deciding]
            if policy == BY_ACTOR:
                look_further(episode, state, worker.vehicle)
                observe(episode, state.work, worker, state.rv_view, scales, out, paused)
                choice = CLOSED
            else:
                choice = choose_plainly(policy, episode, state.work, worker, state.rv_view)
            if choice == CLOSED:
                playing[paused] = at
                paused += 1
                break
    return paused


class Batch:
    """`playing` lists the episodes, by position, that wait for a decision; `inputs` has a row for each."""

    def __init__(self, world: World, numbers: Sequence[int]) -> None:
        self.world, self.numbers = world, numbers
        self.episodes = world.draw(numbers)
        self.states = new_states(self.episodes, world.fleet.top_x_speed_mps(self.episodes.vehicles))
        self.playing = np.arange(len(numbers))
        self._observations = new_observations(len(numbers))
        self._scales = table_of(Scales, [Scales(1.0, 1.0, 1.0, 1.0, 1.0, 1.0)])[0]

    def play(self, policy: PlainPolicy) -> None:
        self._step(policy.code, self.playing)
        for at in self.playing.tolist():
            worker = self.states.workers[at][self.states.cursors[at].deciding]
            task = current_task(episode_at(self.episodes, at), worker)
            subtask_id = self.world.subtask_id(task, worker.subtask - task.first_subtask)
            raise closed_place_error(policy, self.world.task_id(task), subtask_id, self.states.cursors[at].now_s)

    def start(self, scales: Scales) -> None:
        """Play on to each episode's first decision."""
        self._scales = table_of(Scales, [scales])[0]
        self._step(BY_ACTOR, self.playing)

    def inputs(self) -> dict[str, NDArray[np.float32]]:
        """Views that the next step overwrites."""
        return actor_inputs(self._observations, slice(len(self.playing)))

    def act(self, actions: NDArray[np.int64]) -> None:
        self._step(BY_ACTOR, actions)

    def _step(self, policy: int, actions: NDArray[np.int64]) -> None:
        paused = _step(self.episodes, self.states, policy, self.playing, actions, self._scales, self._observations)
        self.playing = self.playing[:paused]

    def outcomes(self) -> list[Outcome]:
        outcomes = []
        for at, number in enumerate(self.numbers):
            episode, progress = episode_at(self.episodes, at), self.states.progress[at]
            if (progress["state"] == DONE).sum() < episode.tasks["subtask_count"].sum():
                raise InputError(f"episode {number} never ends: a link's rate falls to zero as its vehicle drives away")
            outcomes.append(Outcome.of(self.world, number, episode, progress))
        return outcomes
