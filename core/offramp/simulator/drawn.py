"""Some episodes of one world, with the tables that they are played in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from offramp.episodes import Episodes, World
from offramp.episodes.batch import episode_at
from offramp.model.bundles import bundle
from offramp.model.episode import Task
from offramp.model.tables import record_at
from offramp.model.view import View
from offramp.policies.describer import Describer
from offramp.results import Outcome
from offramp.simulator.state import States, new_states, state_at


@bundle
class Stacks(NamedTuple):
    episodes: Episodes
    states: States


@dataclass(slots=True)
class Seat:
    """An episode's `position` among those drawn with it. The `rv` decides `now_s`, nearest to that `rsu`.

    Unless the episode waits for a decision, `rv` is NOBODY.
    """

    position: int
    rv: int
    rsu: int
    now_s: float


class Drawn:
    """An episode is known by its *position* here. Its outcome has the radio's transfers only with `logs_hops`."""

    def __init__(
        self, world: World, numbers: Sequence[int], seeds: Sequence[int] = (), *, logs_hops: bool = False
    ) -> None:
        self.world = world
        self.numbers = list(numbers)
        self.episodes = world.draw(numbers, seeds)
        top_x_speed_mps = world.fleet.top_x_speed_mps(self.episodes.vehicles)
        networks = world.draw_networks(numbers, seeds)
        self.states = new_states(self.episodes, top_x_speed_mps, networks, logs_hops=logs_hops)
        self.stacks = Stacks(self.episodes, self.states)
        self._describers: dict[int, tuple[Describer, View]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the describers, which point into this memory. A copy makes its own."""
        return vars(self) | {"_describers": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take the world's constants, which have the addresses of this process's rules."""
        vars(self).update(state)
        self.episodes = self.episodes._replace(constants=self.world.constants)
        self.stacks = Stacks(self.episodes, self.states)

    def rvs_in(self, at: int) -> list[int]:
        """Return the vehicles that have a task in the episode in that position."""
        rows: list[int] = self.episodes.vehicles["task_count"][at].nonzero()[0].tolist()
        return rows

    def describer_and_view(self, at: int) -> tuple[Describer, View]:
        """Return what describes the decisions of the episode in that position, and the view that they open in."""
        if at not in self._describers:
            world = self.world
            episode = episode_at(self.episodes, at)
            state = state_at(self.states, at)

            def task_names(task_row: int) -> tuple[str, list[str]]:
                task = record_at(Task, episode.tasks, task_row)
                return world.task_id(task), [world.subtask_id(task, one) for one in range(task.subtask_count)]

            describer = Describer(
                self.numbers[at],
                episode,
                state.seen,
                world.directory,
                task_names,
                world.class_names,
                world.attribute_names,
            )
            self._describers[at] = describer, state.rv_view
        return self._describers[at]

    def outcome(self, at: int) -> Outcome:
        hops = self.states.hops[at][: self.states.cursors["hop_count"].item(at)]
        return Outcome.of(self.world, self.numbers[at], episode_at(self.episodes, at), self.states.progress[at], hops)
