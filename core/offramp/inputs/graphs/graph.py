"""A task graph as its file has it."""

import contextlib
import graphlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from offramp.decoding import tidy
from offramp.errors import InputError
from offramp.inputs.opening import check_limit
from offramp.model.episode import MAX_SUBTASKS as MAX_SUBTASKS

MAX_EDGES = 200_000
MAX_SIZE = 1e30

# The names that a node's work, a node's input and an edge's data go by, the most definite first.
_WORK = ("cycles", "work", "cost", "flop", "flops", "computation", "runtime", "duration", "weight", "size")
_INPUT = ("input_bytes", "bytes", "data_size")
_DATA = ("bytes", "data", "data_size", "size", "weight", "cost")
_LITERAL = ("cycles", "input_bytes", "bytes")

Attributes = Mapping[str, Any]


@dataclass
class TaskGraph:
    """Nodes and edges, with None for a size that the file lacks.

    `has_own_cycles` and `has_own_bytes` say that the file uses offramp's names for them, so they are not scaled.
    `negative` names the items whose sizes were below 0. `reads` and `writes` are a workflow's files, by node.
    """

    format: str
    work_unit: str = "units"
    cycles_per_unit: float = 1.0
    work: dict[str, float | None] = field(default_factory=dict)
    input_bytes: dict[str, float] = field(default_factory=dict)
    exit_output_bytes: dict[str, float | None] = field(default_factory=dict)
    edges: dict[tuple[str, str], float | None] = field(default_factory=dict)
    has_own_cycles: bool = False
    has_own_bytes: bool = False
    negative: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)
    reads: dict[str, dict[Any, float]] = field(default_factory=dict)
    writes: dict[str, set[Any]] = field(default_factory=dict)

    def size_of(self, value: Any, what: str) -> float | None:
        """Return a checked size, or None if it is missing or negative, which is how other programs say unknown."""
        if value is None:
            return None
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            size = float(value)
            if 0 <= size <= MAX_SIZE:
                return size
            if -MAX_SIZE <= size < 0:
                self.negative.append(what)
                return None
        raise InputError(f"{what} has the size {str(value)[:40]}; it must be a number up to {MAX_SIZE:g}")

    def add_node(self, name: Any, work: Any = None, input_bytes: Any = None) -> None:
        name = _id(name)
        if name in self.work:
            raise InputError(f"two nodes have the id `{name}`; give each its own")
        if len(self.work) == MAX_SUBTASKS or not 0 < len(name) <= 200:
            raise InputError(f"over the limit of {MAX_SUBTASKS:,} subtasks, or an id is empty or over 200 characters")
        self.work[name] = self.size_of(work, f"node `{name}`")
        size = self.size_of(input_bytes, f"the input of node `{name}`")
        if size is not None:
            self.input_bytes[name] = size

    def add_job(self, name: Any, work: Any, reads: Iterable[tuple[Any, Any]], writes: Iterable[Any]) -> None:
        """Add a node whose data is files: the names and sizes of those that it reads, and the names of its own."""
        sizes = ((file, self.size_of(size, f"a file of `{name}`")) for file, size in reads)
        known = [(file, size) for file, size in sizes if size is not None]
        self.add_node(name, work, sum(size for _, size in known) if known else None)
        self.reads[_id(name)] = dict(known)
        self.writes[_id(name)] = set(writes)

    def size_edges_by_files(self) -> None:
        """Have each edge carry the files that its source writes and its target reads."""
        for source, target in self.edges:
            writes = self.writes.get(source)
            reads = self.reads.get(target)
            if writes and reads:
                self.edges[source, target] = math.fsum(reads[file] for file in reads.keys() & writes)

    def add_edge(self, source: Any, target: Any, data: Any = None) -> None:
        """Add an edge. One that is given again is still one edge, with the larger size."""
        check_limit(len(self.edges) + 1, MAX_EDGES, "edges")
        pair = _id(source), _id(target)
        sizes = (self.size_of(data, f"edge `{source}` -> `{target}`"), self.edges.get(pair))
        self.edges[pair] = max((size for size in sizes if size is not None), default=None)

    @classmethod
    def from_attributes(
        cls, kind: str, nodes: Sequence[tuple[Any, Attributes]], edges: Sequence[tuple[Any, Any, Attributes]]
    ) -> "TaskGraph":
        """Return the graph of a format that leaves the attributes' names to its users."""
        work = _name_used(nodes, _WORK)
        input_name = _name_used(nodes, _INPUT)
        # To Graphviz, an edge's weight says how straight to draw it.
        data = _name_used(edges, [name for name in _DATA if name != "weight" or kind != "dot" or work == "weight"])
        work_unit = {"cycles": "cycles", None: "nothing"}.get(work, f"`{work}`")
        graph = cls(kind, work_unit)
        graph.has_own_cycles = work in _LITERAL
        graph.has_own_bytes = (input_name or data) in _LITERAL
        for name, attributes in nodes:
            graph.add_node(name, _value(attributes, work), _value(attributes, input_name))
        for source, target, attributes in edges:
            graph.add_edge(source, target, _value(attributes, data))
        for what in graph.negative:
            attribute = {"edge": data, "node": work}.get(what.split()[0], input_name)
            if attribute in _LITERAL:
                raise InputError(f"{what} has a negative size; leave it out to have it drawn")
        return graph

    def predecessors(self) -> dict[str, list[str]]:
        before: dict[str, list[str]] = {name: [] for name in self.work}
        for source, target in self.edges:
            if source not in before or target not in before:
                name = target if source in before else source
                raise InputError(f"edge `{source}` -> `{target}` names `{name}`, which is no node")
            before[target].append(source)
        return before

    def in_order(self) -> list[str]:
        """Return the nodes in topological order. Raise InputError if there are none, or they form a cycle."""
        if not self.work:
            raise InputError("it has no nodes")
        return predecessors_first(self.predecessors(), "it")

    def bytes_in(self, fed_by_edges: bool = False) -> dict[str, float | None]:
        """Return each node's own input if the file gives one, or else what its incoming edges carry.

        If it is `fed_by_edges`, only an entry's own input counts.
        """
        sizes: dict[str, float | None] = dict.fromkeys(self.work)
        for (_, target), size in self.edges.items():
            if size is not None:
                sizes[target] = (sizes[target] or 0.0) + size
        fed = {target for _, target in self.edges if fed_by_edges}
        return sizes | {name: size for name, size in self.input_bytes.items() if name not in fed}

    def bytes_out(self) -> dict[str, float | None]:
        """Return the size of each node's largest outgoing edge, if they all have sizes."""
        outgoing: dict[str, list[Any]] = {name: [] for name in self.work}
        for (source, _), size in self.edges.items():
            outgoing[source].append(size)
        return {name: None if None in sizes else max(sizes, default=None) for name, sizes in outgoing.items()}

    def depths(self) -> dict[str, int]:
        """Return the number of nodes on the longest path that ends in each."""
        depths: dict[str, int] = {}
        before = self.predecessors()
        for name in self.in_order():
            depths[name] = 1 + max((depths[one] for one in before[name]), default=0)
        return depths

    def facts(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "subtasks": len(self.work),
            "edges": len(self.edges),
            "entries": len(self.work.keys() - {target for _, target in self.edges}),
            "exits": len(self.work.keys() - {source for source, _ in self.edges}),
            "depth": max(self.depths().values()),
            "raw_work_sum": math.fsum(work or 0.0 for work in self.work.values()),
            "work_unit": self.work_unit.strip("`"),
        }


def predecessors_first(before: Mapping[str, Collection[str]], what: str, remedy: str = "") -> list[str]:
    """Return a topological order, or raise InputError with a cycle.

    The order is graphlib's, by which `heft` breaks ties. graphlib itself is slow, so here it only names the cycle.
    """
    after: defaultdict[str, list[str]] = defaultdict(list)
    awaited = {}
    for name, sources in before.items():
        awaited[name] = len(sources)
        after.setdefault(name, [])
        for source in sources:
            after[source].append(name)
    order = [name for name in after if not awaited[name]]
    for name in order:
        for target in after[name]:
            awaited[target] -= 1
            if not awaited[target]:
                order.append(target)
    try:
        return order if len(order) == len(before) else list(graphlib.TopologicalSorter(before).static_order())
    except graphlib.CycleError as error:
        raise InputError(f"{what} has a cycle: {' -> '.join(error.args[1])}{remedy}") from None


def names_a_size(edge: Attributes) -> bool:
    """Return whether an edge says how much data it carries. `weight` may be a hint for the layout."""
    return any(edge.get(name) for name in _DATA if name != "weight")


def _id(name: Any) -> str:
    return tidy(str(name)).strip()


def _name_used(items: Sequence[tuple[Any, ...]], names: Sequence[str]) -> str | None:
    """Return the first of the names that any of these nodes or edges has as an attribute."""
    used = {key.lower() for *_, attributes in items for key in attributes}
    return next((name for name in names if name in used), None)


def _value(attributes: Attributes, name: str | None) -> Any:
    return next((value for key, value in attributes.items() if key.lower() == name), None)
