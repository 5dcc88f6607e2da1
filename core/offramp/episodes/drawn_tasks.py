"""Random tasks: for each release, one of the files' graphs or a graph of the stream's shape, and its sizes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.arrivals import Arrivals, stream_key
from offramp.episodes.attributes import DrawnAttributes
from offramp.episodes.batch import TaskTables
from offramp.episodes.distributions import distributions_of
from offramp.episodes.templates import templates_of
from offramp.model import randomness
from offramp.model.distributions import Distribution, drawn
from offramp.model.episode import NOBODY, WHOLE_OUTPUT, Edge, Flow, Sample, Subtask, Task, Vehicle
from offramp.model.inputs import flow_bytes
from offramp.model.jit import kernel, rule
from offramp.model.randomness import fold, uniform
from offramp.model.tables import Key, Table, new_tables, table_of
from offramp.scenario import ResolvedScenario
from offramp.scenario.schema import SHAPES, TaskKeys
from offramp.scenario.streams import Stream
from offramp.scenario.values import Drawable, fixed_value

_RANDOM, _CHAIN, _PIECES = range(len(SHAPES))
_SUBTASKS, _DEADLINE, _PRIORITY, _INPUT, _WORK, _OUTPUT, _DISTRIBUTIONS_A_STREAM = range(7)


@dataclass(slots=True)
class _Recipe:
    """How one stream's tasks are drawn.

    Work is drawn `per_byte`, or else in cycles. Its graphs are rows of the templates.
    """

    name: Key
    graph_shape: int  # A record has a `shape` of its own.
    edge_probability: float
    edge_overhead_s: float
    per_byte: bool
    flows: bool
    has_outputs: bool
    drops: bool
    first_graph: int
    graph_count: int


class _Sources(NamedTuple):
    """All that tasks are drawn from. `graphs` and `graph_subtasks` are the templates' tables."""

    recipes: Table[_Recipe]
    distributions: Table[Distribution]
    choices: NDArray[np.float64]
    graphs: Table[Task]
    graph_subtasks: Table[Subtask]


def _drawn_keys(keys: TaskKeys) -> dict[str, Drawable]:
    """Return the values of a stream's drawn keys, in the order of its distributions."""
    work: dict[str, Drawable] = {"cycles": keys.cycles} if keys.cycles else {"cycles_per_byte": keys.cycles_per_byte}
    names = ("subtasks", "deadline_s", "priority", "input_bytes")
    return {name: getattr(keys, name) for name in names} | work | {"output_bytes": keys.outputs}


def _recipe_of(stream: Stream, edge_overhead_s: float, first_graph: int) -> _Recipe:
    return _Recipe(
        name=Key(randomness.identity(stream.name or "")),
        graph_shape=SHAPES.index(stream.keys.shape),
        edge_probability=stream.keys.edge_probability,
        edge_overhead_s=edge_overhead_s,
        per_byte=stream.keys.cycles is None,
        flows=stream.keys.data == "flows",
        has_outputs=fixed_value(stream.keys.outputs) != 0,
        drops=stream.keys.on_deadline == "drop",
        first_graph=first_graph,
        graph_count=len(stream.workloads),
    )


class DrawnTaskSource:
    """Draws the tasks of a scenario that does not list them, and knows their ids."""

    def __init__(self, resolved: ResolvedScenario) -> None:
        streams = resolved.streams
        overhead_s = resolved.scenario.edge_overhead_s
        templates = templates_of(resolved.workloads, overhead_s)
        self._templates = templates
        self._vehicle_ids = resolved.vehicle_ids
        self._class_names = resolved.class_names
        self._subtask_ids = [list(workload.cycles) for workload in resolved.workloads]
        self._has_files = [bool(stream.workloads) for stream in streams]
        self._arrivals = Arrivals(resolved)
        self._attributes = [DrawnAttributes(stream.keys, resolved.attribute_names) for stream in streams]

        first_graphs = np.cumsum([0, *(len(stream.workloads) for stream in streams)])
        recipes = [_recipe_of(stream, overhead_s, first_graphs[at]) for at, stream in enumerate(streams)]
        values = [(TaskKeys, key, value) for stream in streams for key, value in _drawn_keys(stream.keys).items()]
        distributions, choices = distributions_of(values)
        self._sources = _Sources(
            table_of(_Recipe, recipes), distributions, choices, templates.tasks, templates.subtasks
        )

        self._most_subtasks = resolved.most_subtasks
        self.most_edges = len(templates.edges)
        self._most_flows = len(templates.flows)
        for sizes, recipe in zip(resolved.table_sizes, recipes, strict=True):
            self.most_edges += sizes.edges
            if recipe.flows and recipe.has_outputs:
                self._most_flows += sizes.edges

    def draw(self, keys: NDArray[np.uint64], vehicles: Table[Table[Vehicle]], samples: Table[Sample]) -> TaskTables:
        """Return the tasks, subtasks, edges and flows of the episodes with these keys and vehicles."""
        tasks = self._arrivals.draw(vehicles, samples)
        subtasks = new_tables(Subtask, len(keys), self._most_subtasks)
        edges = new_tables(Edge, len(keys), self.most_edges)
        flows = new_tables(Flow, len(keys), self._most_flows)
        # Tasks of one file share its edges and flows, which come first.
        shared_edges = len(self._templates.edges)
        shared_flows = len(self._templates.flows)
        edges[:, :shared_edges] = self._templates.edges
        flows[:, :shared_flows] = self._templates.flows
        _draw_tasks(self._sources, vehicles, tasks, subtasks, edges, flows, shared_edges, shared_flows)
        return tasks, subtasks, edges, flows

    def fill_attributes(
        self, rows: NDArray[np.float64], vehicles: Table[Table[Vehicle]], tasks: Table[Table[Task]]
    ) -> None:
        """Write the attributes of the tasks that were drawn, each in its task's row."""
        vehicle_keys = np.take_along_axis(vehicles["key"], tasks["vehicle"], axis=1)
        is_released = tasks["subtask_count"] > 0
        for stream, attributes in enumerate(self._attributes):
            task_class = stream if self._class_names else NOBODY
            chosen = is_released & (tasks["task_class"] == task_class)
            parents = stream_key(vehicle_keys[chosen], task_class, self._sources.recipes["name"][stream])
            rows[chosen] = attributes.draw(fold(parents, tasks["label"][chosen]))

    def task_id(self, task: Task) -> str:
        prefix = "" if task.task_class == NOBODY else f"{self._class_names[task.task_class]}-"
        return f"{prefix}t{task.label}-{self._vehicle_ids[task.vehicle]}"

    def subtask_id(self, task: Task, position: int) -> str:
        stream = max(task.task_class, 0)
        return self._subtask_ids[task.graph][position] if self._has_files[stream] else f"s{position}"


@rule
def _copy_graph(key: Key, graph_subtasks: Table[Subtask], subtasks: Table[Subtask]) -> None:
    for position in range(len(subtasks)):
        subtasks[position] = graph_subtasks[position]
        subtasks[position].key = fold(key, position)


@rule
def _link(recipe: _Recipe, count: int, successor: int, subtasks: Table[Subtask], edges: Table[Edge], edge: int) -> int:
    """Add `count` edges, which is 0 or 1, and return the next free row.

    A random branch would cost more than the zeros.
    """
    if edge == len(edges):
        raise OverflowError("no room is left for the episode's edges")
    edges[edge].successor = count * successor
    edges[edge].overhead_s = count * recipe.edge_overhead_s
    subtasks[successor].predecessor_count += count
    return edge + count


@rule
def _draw_graph(recipe: _Recipe, key: Key, subtasks: Table[Subtask], edges: Table[Edge], edge: int) -> int:
    """Fill a graph with no sizes yet, and its edges from row `edge` on. Return the next free row."""
    last = len(subtasks) - 1
    probability = recipe.edge_probability
    for position in range(len(subtasks)):
        subtask = subtasks[position]
        first = edge
        own = fold(key, position)
        subtask.key = own
        subtask.topological = position
        subtask.first_edge = first
        subtask.input_bytes = subtask.cycles = subtask.output_bytes = math.nan
        if recipe.graph_shape == _RANDOM:
            for successor in range(position + 1, last + 1):
                is_linked = (uniform(own, successor) < probability) | ((successor == last) & (edge == first))
                edge = _link(recipe, int(is_linked), successor, subtasks, edges, edge)
        elif recipe.graph_shape == _CHAIN and position < last:
            edge = _link(recipe, 1, position + 1, subtasks, edges, edge)
        subtask.edge_count = edge - first
    return edge


@rule
def _add_flows(subtasks: Table[Subtask], edges: Table[Edge], flows: Table[Flow], flow: int) -> int:
    """Have each edge carry its source's output, from row `flow` on. Return the next free row."""
    for position in range(len(subtasks)):
        subtasks[position].first_flow = flow
        flow += subtasks[position].predecessor_count
    if flow > len(flows):
        raise OverflowError("no room is left for the episode's flows")
    for position in range(len(subtasks)):
        first = subtasks[position].first_edge
        for edge in range(first, first + subtasks[position].edge_count):
            successor = subtasks[edges[edge].successor]
            row = flows[successor.first_flow + successor.flow_count]
            row.source = position
            row.bytes = WHOLE_OUTPUT
            successor.flow_count += 1
    return flow


@rule
def _draw_sizes(
    recipe: _Recipe,
    distributions: Table[Distribution],
    choices: NDArray[np.float64],
    subtasks: Table[Subtask],
    flows: Table[Flow],
) -> float:
    """Draw what is not a number yet, and return the task's cycles. Pieces all take a share of the first's draws."""
    are_pieces = recipe.graph_shape == _PIECES
    cycles = 0.0
    share = 1.0 / len(subtasks) if are_pieces else 1.0
    for position in range(len(subtasks)):
        subtask = subtasks[subtasks[position].topological]
        key = subtasks[0].key if are_pieces else subtask.key
        if math.isnan(subtask.input_bytes):
            subtask.input_bytes = 0.0
            is_fed_by_edges = recipe.flows and subtask.predecessor_count > 0
            if not is_fed_by_edges:
                subtask.input_bytes = share * drawn(key, randomness.INPUT_SIZE, distributions[_INPUT], choices)
        if math.isnan(subtask.output_bytes):
            subtask.output_bytes = 0.0
            if recipe.has_outputs:
                subtask.output_bytes = share * drawn(key, randomness.OUTPUT_SIZE, distributions[_OUTPUT], choices)
        if math.isnan(subtask.cycles):
            taken_in = subtask.input_bytes
            for row in range(subtask.first_flow, subtask.first_flow + subtask.flow_count):
                taken_in += flow_bytes(flows[row], subtasks[flows[row].source])
            work = drawn(key, randomness.WORK, distributions[_WORK], choices)
            subtask.cycles = (taken_in if recipe.per_byte else share) * work
    for position in range(len(subtasks)):
        cycles += subtasks[position].cycles
    return cycles


@kernel
def _draw_tasks(
    sources: _Sources,
    vehicles: Table[Table[Vehicle]],
    tasks: Table[Table[Task]],
    subtasks: Table[Table[Subtask]],
    edges: Table[Table[Edge]],
    flows: Table[Table[Flow]],
    first_edge: int,
    first_flow: int,
) -> None:
    """Give each released task its deadline, priority, graph and sizes. Own edges and flows begin at those rows."""
    for at in range(len(vehicles)):
        subtask = 0
        edge = first_edge
        flow = first_flow
        for index in range(len(vehicles[at])):
            vehicle = vehicles[at][index]
            for row in range(vehicle.first_task, vehicle.first_task + vehicle.task_count):
                task = tasks[at][row]
                stream = max(task.task_class, 0)
                recipe = sources.recipes[stream]
                distributions = sources.distributions[stream * _DISTRIBUTIONS_A_STREAM :]
                key = fold(stream_key(vehicle.key, task.task_class, recipe.name), task.label)
                task.deadline_s = drawn(key, randomness.DEADLINE, distributions[_DEADLINE], sources.choices)
                task.priority = drawn(key, randomness.PRIORITY, distributions[_PRIORITY], sources.choices)
                task.drops = recipe.drops
                if recipe.graph_count:
                    task.graph = recipe.first_graph + int(uniform(key, randomness.SUBTASK_COUNT) * recipe.graph_count)
                    task.subtask_count = sources.graphs[task.graph].subtask_count
                else:
                    task.subtask_count = int(
                        drawn(key, randomness.SUBTASK_COUNT, distributions[_SUBTASKS], sources.choices)
                    )
                task.first_subtask = subtask
                subtask += task.subtask_count
                if subtask > len(subtasks[at]):
                    raise OverflowError("no room is left for the episode's subtasks")
                own = subtasks[at][task.first_subtask : subtask]
                if recipe.graph_count:
                    _copy_graph(key, sources.graph_subtasks[sources.graphs[task.graph].first_subtask :], own)
                else:
                    edge = _draw_graph(recipe, key, own, edges[at], edge)
                    if recipe.flows and recipe.has_outputs:
                        flow = _add_flows(own, edges[at], flows[at], flow)
                task.cycles = _draw_sizes(recipe, distributions, sources.choices, own, flows[at])
