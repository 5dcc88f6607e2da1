"""An ONNX model as a row of nodes, from which any stretch can be made a model of its own."""

import graphlib
import heapq
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from onnx import helper

from offramp.errors import InputError
from offramp.inputs.opening import check_limit
from offramp.pipelines.pipeline import MAX_MODEL_BYTES
from offramp.policies.onnx import reason_of
from offramp.policies.outside_weights import outside_tensors

MAX_NODES = 100_000

_BY_CHANCE = ("Random", "Bernoulli", "Multinomial")


def read_onnx(path: Path) -> onnx.ModelProto:
    """With its outside weights taken in, and its own functions spelled out."""
    try:
        check_limit(size := path.stat().st_size, MAX_MODEL_BYTES, "bytes")
        model = onnx.ModelProto.FromString(path.read_bytes())
        if not model.graph.output:
            raise ValueError("it has no outputs")
        outside = outside_tensors(model, path)
        size += sum(tensor.size_bytes for tensor in outside)
        check_limit(size, MAX_MODEL_BYTES, "bytes, with its outside weights")
        for tensor in outside:
            tensor.take_in()
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{error.strerror}{'' if error.filename == str(path) else f': {error.filename}'}") from None
    except Exception as error:  # Those of onnx and protobuf share no narrower base.
        raise InputError(f"it or its outside weights cannot be read as ONNX ({reason_of(error)})") from None


def _subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def reads_of(node: onnx.NodeProto) -> list[str]:
    """With what the branches of an If, or the body of a Loop, take from around them."""
    names = list(node.input)
    for graph in _subgraphs(node):
        own = {one.name for one in graph.input} | {one.name for one in graph.initializer}
        own |= {name for inner in graph.node for name in inner.output}
        read = [*(name for inner in graph.node for name in reads_of(inner)), *(one.name for one in graph.output)]
        names += [name for name in read if name not in own]
    return [name for name in dict.fromkeys(names) if name]


def _is_by_chance(node: onnx.NodeProto) -> bool:
    inner = (one for graph in _subgraphs(node) for one in graph.node)
    return node.op_type.startswith(_BY_CHANCE) or any(map(_is_by_chance, inner))


def _rename(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    node.input[:], node.output[:] = ([names.get(name, name) for name in own] for own in (node.input, node.output))
    for graph in _subgraphs(node):
        for inner in graph.node:
            _rename(inner, names)
        named: list[Any] = [*graph.input, *graph.initializer, *graph.output]
        for one in named:
            one.name = names.get(one.name, one.name)
        graph.ClearField("value_info")


def _in_order(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """As near to the file's order as their inputs allow."""
    makers = {name: at for at, node in enumerate(nodes) for name in node.output}
    before = {at: [makers[name] for name in reads_of(node) if name in makers] for at, node in enumerate(nodes)}
    sorter, ready = graphlib.TopologicalSorter(before), list[int]()
    sorter.prepare()
    while sorter.is_active():
        for at in sorter.get_ready():
            heapq.heappush(ready, at)
        sorter.done(at := heapq.heappop(ready))
        yield nodes[at]


def _needed(nodes: Sequence[onnx.NodeProto], names: set[str]) -> list[onnx.NodeProto]:
    """The nodes that those tensors depend on. What they read is added to `names`."""
    kept = []
    for node in reversed(nodes):
        if names.intersection(node.output):
            kept.append(node)
            names.update(reads_of(node))
    return kept[::-1]


class NodeRow:
    """Of a model that ONNX Runtime has accepted. `nodes` are those that depend on an input and matter to an output.

    Each stretch gets its own copy of the constants that it needs. The last one hands out all the model's outputs.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        graph, self._model = model.graph, model
        check_limit(len(graph.node), MAX_NODES, "nodes")
        weights = {one.name for one in graph.initializer} | {one.values.name for one in graph.sparse_initializer}
        self.inputs = [one.name for one in graph.input if one.name not in weights]
        self.outputs = list(dict.fromkeys(one.name for one in graph.output))
        for name in set(self.outputs) & {*self.inputs, *weights}:
            raise InputError(f"its output `{name}` is not computed, but is an input or a weight; remove that output")
        inner = {name: f"{name}:computed" for name in self.outputs}
        self._hand_out = [helper.make_node("Identity", [own], [name]) for name, own in inner.items()]
        self.nodes, self._constants, varying = list[onnx.NodeProto](), list[onnx.NodeProto](), set(self.inputs)
        for at, node in enumerate(_needed(list(_in_order(graph.node)), set(self.outputs))):
            _rename(node, inner)
            node.name = f"{node.op_type}:{at}"  # Timings go by name.
            node.ClearField("doc_string")  # Exporters leave their author's paths in these.
            node.ClearField("metadata_props")
            is_varying = bool(varying.intersection(reads_of(node))) or _is_by_chance(node)
            (self.nodes if is_varying else self._constants).append(node)
            varying.update(node.output if is_varying else ())
        if not self.nodes:
            raise InputError("none of its outputs depends on an input")
        self.last_read = {name: at for at, node in enumerate(self.nodes) for name in reads_of(node) if name in varying}
        self.last_read |= {name: len(self.nodes) - 1 for name in inner.values() if name in varying}
        made = ((name, at) for at, node in enumerate(self.nodes) for name in node.output)
        self.made_at = {name: at for name, at in made if name in self.last_read}
        self._declared = {one.name: one for one in (*graph.input, *graph.output)}
        self._types = self._inferred_types()

    def _inferred_types(self) -> dict[str, onnx.ValueInfoProto]:
        """Afresh: an exporter's notes may hold sizes that were freed since."""
        inferred = onnx.shape_inference.infer_shapes(self.stretch(0, len(self.nodes), {}), data_prop=True)
        return {one.name: one for one in inferred.graph.value_info}

    def ends_of(self, first: int, end: int) -> tuple[list[str], list[str]]:
        """What nodes `first` to `end` − 1 take, and what they give."""
        is_last = end == len(self.nodes)
        read = dict.fromkeys(
            name for node in self.nodes[first:end] + self._hand_out * is_last for name in reads_of(node)
        )
        taken = [name for name in read if name in self.last_read and self.made_at.get(name, -1) < first]
        given = [name for name, at in self.made_at.items() if first <= at < end <= self.last_read[name]]
        return taken, self.outputs if is_last else given

    def stretch(self, first: int, end: int, dtypes: Mapping[str, Any]) -> onnx.ModelProto:
        """`dtypes` are those of the tensors that cross its cuts."""
        taken, given = self.ends_of(first, end)
        whole, needed = self._model.graph, set(given)
        nodes = _needed(self._constants + self.nodes[first:end] + self._hand_out * (end == len(self.nodes)), needed)
        model = onnx.ModelProto(ir_version=max(self._model.ir_version, 4), opset_import=self._model.opset_import)
        model.graph.name = "stage"
        model.graph.node.extend(nodes)
        model.graph.input.extend(self._described(name, dtypes) for name in taken)
        model.graph.output.extend(self._described(name, dtypes) for name in given)
        model.graph.initializer.extend(one for one in whole.initializer if one.name in needed)
        model.graph.sparse_initializer.extend(one for one in whole.sparse_initializer if one.values.name in needed)
        return model

    def _described(self, name: str, dtypes: Mapping[str, Any]) -> onnx.ValueInfoProto:
        if known := self._declared.get(name) or self._types.get(name):
            return known
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtypes[name]), None)
