"""An ONNX model as a row of nodes, from which any stretch can be made a model of its own."""

import difflib
import graphlib
import heapq
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from offramp.errors import InputError
from offramp.inputs.opening import check_limit

MAX_NODES = 100_000

_RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial")
STANDARD_DOMAINS = ("", "ai.onnx")
_OPSET_FOR_IDENTITY = 13
_LONGEST_NAME = 200  # Converters join the names of all that they fused, and pipeline.json has a limit.


def _subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def reads_of(node: onnx.NodeProto) -> list[str]:
    """Return the tensors that a node reads, with what an If's branches or a Loop's body take from around them."""
    names = list(node.input)
    for graph in _subgraphs(node):
        own = {one.name for one in graph.input} | {one.name for one in graph.initializer}
        own |= {one.values.name for one in graph.sparse_initializer}
        own |= {name for inner in graph.node for name in inner.output}
        read = [*(name for inner in graph.node for name in reads_of(inner)), *(one.name for one in graph.output)]
        names += [name for name in read if name not in own]
    return [name for name in dict.fromkeys(names) if name]


def _is_random(node: onnx.NodeProto) -> bool:
    inner = (one for graph in _subgraphs(node) for one in graph.node)
    return node.op_type.startswith(_RANDOM_OPERATORS) or any(map(_is_random, inner))


def _rename(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    node.input[:] = [names.get(name, name) for name in node.input]
    node.output[:] = [names.get(name, name) for name in node.output]
    for graph in _subgraphs(node):
        for inner in graph.node:
            _rename(inner, names)
        named: list[Any] = [*graph.input, *graph.initializer, *graph.output]
        named += [one.values for one in graph.sparse_initializer]
        for one in named:
            one.name = names.get(one.name, one.name)
        graph.ClearField("value_info")


def _in_order(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yield the nodes in a topological order that is as near to the file's as their inputs allow."""
    makers = {name: at for at, node in enumerate(nodes) for name in node.output}
    before = {at: [makers[name] for name in reads_of(node) if name in makers] for at, node in enumerate(nodes)}
    sorter = graphlib.TopologicalSorter(before)
    ready: list[int] = []
    sorter.prepare()
    while sorter.is_active():
        for at in sorter.get_ready():
            heapq.heappush(ready, at)
        at = heapq.heappop(ready)
        sorter.done(at)
        yield nodes[at]


def _needed(nodes: Sequence[onnx.NodeProto], names: set[str]) -> list[onnx.NodeProto]:
    """Return the nodes that those tensors depend on. What they read is added to `names`."""
    kept = []
    for node in reversed(nodes):
        if names.intersection(node.output):
            kept.append(node)
            names.update(reads_of(node))
    return kept[::-1]


def _inner_names(graph: onnx.GraphProto, outputs: Collection[str]) -> dict[str, str]:
    """Return new names for the outputs, whose own only the last stage may give, and for names that are too long."""
    made = [name for node in graph.node for name in node.output]
    taken = {*made, *(one.name for one in graph.input), *(one.name for one in graph.initializer)}
    names: dict[str, str] = {}
    for name in dict.fromkeys([*outputs, *(name for name in made if len(name) > _LONGEST_NAME)]):
        new_name = f"{name[:_LONGEST_NAME]}:computed"
        if new_name in taken:
            new_name += f":{len(names)}"
        names[name] = new_name
        taken.add(new_name)
    return names


def _opsets_with_identity(model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto]) -> list[onnx.OperatorSetIdProto]:
    """Return its opsets, with the standard one if it has no use for it. Standard nodes without one get the newest."""
    opsets = list(model.opset_import)
    domains = {opset.domain for opset in opsets} | {node.domain for node in nodes}
    if domains.isdisjoint(STANDARD_DOMAINS) and not model.functions:
        opsets.append(helper.make_opsetid("", _OPSET_FOR_IDENTITY))
    return opsets


def inputs_of(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Return the inputs that a caller must give. Old models list their weights as inputs too."""
    graph = model.graph
    weights = {one.name for one in graph.initializer} | {one.values.name for one in graph.sparse_initializer}
    return [one for one in graph.input if one.name not in weights]


def outputs_of(model: onnx.ModelProto) -> list[str]:
    return list(dict.fromkeys(one.name for one in model.graph.output))


class NodeRow:
    """The nodes of a model that depend on an input and matter to an output, in the order in which they run.

    ONNX Runtime must have accepted the model. The row takes it over, and renames things in it.
    Each stretch gets its own copy of the constants that it needs, and the last hands out all the model's outputs.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        check_limit(len(graph.node), MAX_NODES, "nodes")
        self._model = model
        self.inputs = [one.name for one in inputs_of(model)]
        self.outputs = outputs_of(model)
        if uncomputed := set(self.outputs) & set(self.inputs):
            raise InputError(f"its output `{min(uncomputed)}` is not computed, but is an input; remove that output")
        self._declared = {one.name: one for one in (*graph.input, *graph.output)}
        self._opsets = _opsets_with_identity(model, graph.node)

        inner = _inner_names(graph, self.outputs)
        self._inner = inner
        self.computed_outputs = {inner[name] for name in self.outputs}
        self._hand_out = [helper.make_node("Identity", [inner[name]], [name]) for name in self.outputs]
        for weight in (*graph.initializer, *(one.values for one in graph.sparse_initializer)):
            weight.name = inner.get(weight.name, weight.name)

        self.nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.NodeProto] = []
        varying = set(self.inputs)
        for at, node in enumerate(_needed(list(_in_order(graph.node)), set(self.outputs))):
            _rename(node, inner)
            node.name = f"{node.op_type}:{at}"  # Timings go by name.
            if varying.intersection(reads_of(node)) or _is_random(node):
                self.nodes.append(node)
                varying.update(node.output)
            else:
                self._constants.append(node)
        if not self.nodes:
            raise InputError("none of its outputs depends on an input")

        self.last_read = {name: at for at, node in enumerate(self.nodes) for name in reads_of(node) if name in varying}
        self.last_read |= {inner[name]: len(self.nodes) - 1 for name in self.outputs if inner[name] in varying}
        made = ((name, at) for at, node in enumerate(self.nodes) for name in node.output)
        self.made_at = {name: at for name, at in made if name in self.last_read}

    def cut_after(self, tensor: str) -> int:
        """Return the cut that follows the node that makes a tensor, or raise InputError."""
        made_at = self.made_at.get(self._inner.get(tensor, tensor))
        if made_at is None:
            similar = difflib.get_close_matches(tensor, self.made_at) or list(self.made_at)[:3]
            raise InputError(
                f"--at names `{tensor}`, which no node computes from its inputs; it has such as {', '.join(similar)}"
            )
        if made_at == len(self.nodes) - 1:
            raise InputError(f"--at names `{tensor}`, after which nothing is left to compute")
        return made_at + 1

    def of_unsure_shape(self, misjudged: Collection[str]) -> set[str]:
        """Return the tensors whose inferred shapes may be wrong.

        They follow from the `misjudged` ones, or from a subgraph, whose declared shapes nothing checks.
        """
        unsure = set(misjudged)
        for node in self._constants + self.nodes:
            if unsure.intersection(node.input) or any(_subgraphs(node)):
                unsure.update(filter(None, node.output))
        return unsure

    def _nodes_of(self, first: int, end: int) -> list[onnx.NodeProto]:
        """Return nodes `first` to `end` − 1, and after the last of all, those that hand out the outputs."""
        hand_out = self._hand_out if end == len(self.nodes) else []
        return self.nodes[first:end] + hand_out

    def ends_of(self, first: int, end: int) -> tuple[list[str], list[str]]:
        """Return the tensors that nodes `first` to `end` − 1 take, and those that they give."""
        read = dict.fromkeys(name for node in self._nodes_of(first, end) for name in reads_of(node))
        taken = [name for name in read if name in self.last_read and self.made_at.get(name, -1) < first]
        if end == len(self.nodes):
            return taken, self.outputs
        given = [name for name, at in self.made_at.items() if first <= at < end <= self.last_read[name]]
        return taken, given

    def stretch(self, first: int, end: int, types: Mapping[str, onnx.ValueInfoProto]) -> onnx.ModelProto:
        """Return nodes `first` to `end` − 1 as a model. `types` are those of the tensors that cross its cuts."""
        taken, given = self.ends_of(first, end)
        whole = self._model.graph
        needed = set(given)
        nodes = _needed(self._constants + self._nodes_of(first, end), needed)
        model = onnx.ModelProto(ir_version=max(self._model.ir_version, 4), opset_import=self._opsets)
        model.functions.extend(self._model.functions)
        model.graph.name = "stage"
        model.graph.node.extend(nodes)
        model.graph.input.extend(self._declared.get(name) or types[name] for name in taken)
        model.graph.output.extend(self._declared.get(name) or types[name] for name in given)
        model.graph.initializer.extend(one for one in whole.initializer if one.name in needed)
        model.graph.sparse_initializer.extend(one for one in whole.sparse_initializer if one.values.name in needed)
        return model
