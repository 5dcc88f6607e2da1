"""Draws episodes from a scenario. An episode depends on the seed, its stream and its number alone."""

import copy
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.batch import Episodes
from offramp.episodes.drawn_tasks import DrawnTaskSource
from offramp.episodes.fleet import Fleet, constants_of
from offramp.episodes.listed_tasks import ListedTaskSource
from offramp.episodes.network import NetworkDraws, network_fields, network_keys, network_model
from offramp.episodes.node_tables import Backgrounds, NodeAttributes, Nodes
from offramp.model import randomness
from offramp.model.episode import Background, Constants, Rsu, Sample, Task, Vehicle
from offramp.model.kinds import Directory
from offramp.model.tables import Table, as_record, new_table, new_tables, table_of
from offramp.scenario import ResolvedScenario
from offramp.scenario.background import has_background


class World:
    """Every episode of one scenario and seed, and the names of the things in them."""

    def __init__(self, resolved: ResolvedScenario, seed: int, stream: int = randomness.EVALUATION) -> None:
        self.resolved = resolved
        self.seed = seed
        self.stream = stream
        self.constants = constants_of(resolved.scenario, resolved.wall_grid)
        self._attach_rules()
        self.directory = Directory(resolved.rsu_ids, resolved.vehicle_ids, resolved.scenario.cloud is not None)
        self.class_names: list[str] = resolved.class_names
        self.attribute_names: list[str] = resolved.attribute_names
        self.fleet = Fleet(resolved, stream)
        self._backgrounds = Backgrounds(resolved) if has_background(resolved.scenario) else None
        self._node_attributes = NodeAttributes(resolved)
        self._network = network_model(resolved)
        self._samples = resolved.trace.samples if resolved.trace else new_table(Sample, 0)
        self._throughput = resolved.rates.table() if resolved.rates else np.zeros((0, 2))
        tasks = resolved.scenario.tasks
        self._tasks = (
            ListedTaskSource(resolved, tasks, self.directory) if isinstance(tasks, list) else DrawnTaskSource(resolved)
        )

    def _attach_rules(self) -> None:
        rules = self.resolved.rules
        addresses = rules.addresses(self.resolved.attribute_names, compiles=True) if rules else {}
        plain = dataclasses.replace(as_record(Constants, self.constants), **addresses)
        self.plain_constants = plain  # Far quicker to read in ordinary Python.
        self.constants = table_of(Constants, [plain])[0]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Point a copy to this process's rules."""
        vars(self).update(state)
        self._attach_rules()

    @property
    def has_network(self) -> bool:
        return self._network is not None

    def without_network(self) -> "World":
        """Return the same episodes for the simulator, with messages that take no time and no stale loads."""
        world = copy.copy(self)
        world._network = None
        return world

    @property
    def most_subtasks(self) -> int:
        """The most subtasks that one episode can have."""
        return self.resolved.most_subtasks

    @property
    def most_edges(self) -> int:
        return self._tasks.most_edges

    def _keys(self, numbers: Sequence[int], seeds: Sequence[int] = ()) -> Any:
        """Return each episode's key, from which all its draws follow."""
        seed_key = randomness.fold(np.zeros(1, np.uint64), np.array(seeds or [self.seed], np.uint64))
        return randomness.fold(randomness.fold(seed_key, self.stream), np.array(numbers, np.uint64))

    def network(self, number: int) -> Any:
        """Return an episode's links as the fields of a briefing's `network`, or None if it has none."""
        return network_fields(self.resolved, self._keys([number]))

    def draw_networks(self, numbers: Sequence[int], seeds: Sequence[int] = ()) -> NetworkDraws | None:
        """Return those episodes' networks for the simulator, or None if the scenario has none."""
        return NetworkDraws(self._network, network_keys(self._keys(numbers, seeds))) if self._network else None

    def draw(self, numbers: Sequence[int], seeds: Sequence[int] = ()) -> Episodes:
        """Return the episodes with these numbers. With `seeds`, each has its own in place of the world's."""
        keys = self._keys(numbers, seeds)
        rsus, vehicles = self.fleet.draw(keys[:, None])
        tasks, subtasks, edges, flows = self._tasks.draw(keys, vehicles, self._samples)
        return Episodes(
            self.constants,
            rsus,
            vehicles,
            self._samples,
            tasks,
            subtasks,
            edges,
            flows,
            self.fleet.steps,
            self._draw_background(keys, rsus, vehicles),
            self._backgrounds.choices if self._backgrounds else np.zeros(0),
            self._draw_attributes(keys, rsus, vehicles, tasks),
            self._throughput,
            self.resolved.wall_grid.walls,
            self.resolved.wall_grid.first_walls,
        )

    def _draw_background(
        self, keys: NDArray[np.uint64], rsus: Table[Table[Rsu]], vehicles: Table[Table[Vehicle]]
    ) -> Table[Table[Background]]:
        if not self._backgrounds:
            return new_tables(Background, len(keys), 0)
        return self._backgrounds.draw(Nodes(keys, rsus, vehicles))

    def _draw_attributes(
        self,
        keys: NDArray[np.uint64],
        rsus: Table[Table[Rsu]],
        vehicles: Table[Table[Vehicle]],
        tasks: Table[Table[Task]],
    ) -> NDArray[np.float64]:
        node_count = len(vehicles[0]) + len(rsus[0]) + 1
        rows = np.full((len(keys), node_count + len(tasks[0]), len(self.attribute_names)), math.nan)
        if self.attribute_names:
            self._node_attributes.fill(rows[:, :node_count], Nodes(keys, rsus, vehicles))
            self._tasks.fill_attributes(rows[:, node_count:], vehicles, tasks)
        return rows

    def task_id(self, task: Task) -> str:
        return self._tasks.task_id(task)

    def subtask_id(self, task: Task, position: int) -> str:
        return self._tasks.subtask_id(task, position)
