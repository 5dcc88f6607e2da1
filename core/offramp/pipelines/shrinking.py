"""Shrinks the floats that cross cuts, for `split --wire`.

The stage that gives such a tensor packs it, and each that takes it unpacks it, with nodes of their own graphs. As
uint8, it is spread evenly between its least and its largest value, and two scalars travel with it.
"""

from collections.abc import Collection

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from offramp.errors import InputError
from offramp.pipelines import Tensors
from offramp.pipelines.graph import STANDARD_DOMAINS
from offramp.pipelines.pipeline import Wire

_LEAST_BYTES = 1024
_LEAST_OPSET = 11
_LARGEST_HALF = float(np.finfo(np.float16).max)


def worth_shrinking(tensors: Tensors) -> set[str]:
    """Return the large tensors of float32. A mask, whose values are vast or infinite, would lose its meaning."""
    large = {name: one for name, one in tensors.items() if one.dtype == np.float32 and one.nbytes >= _LEAST_BYTES}
    return {name for name, one in large.items() if np.abs(one).max() <= _LARGEST_HALF}


def shrink(stage: onnx.ModelProto, names: Collection[str], wire: Wire) -> None:
    """Make a stage take and give those tensors in their packed form."""
    if any(opset.domain in STANDARD_DOMAINS and opset.version < _LEAST_OPSET for opset in stage.opset_import):
        raise InputError(f"--wire needs a model of opset {_LEAST_OPSET} or later; export it again")
    graph = stage.graph
    unpacking = [node for one in graph.input if one.name in names for node in _unpacking(one.name, wire)]
    packing = [node for one in graph.output if one.name in names for node in _packing(one.name, wire)]
    for node in reversed(unpacking):
        graph.node.insert(0, node)
    graph.node.extend(packing)
    for ends in (graph.input, graph.output):
        packed = [part for one in ends for part in (_packed_types(one, wire) if one.name in names else [one])]
        del ends[:]
        ends.extend(packed)


def _packed_types(declared: onnx.ValueInfoProto, wire: Wire) -> list[onnx.ValueInfoProto]:
    packed = onnx.ValueInfoProto(name=f"{declared.name}:{wire}", type=declared.type)
    packed.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(wire))
    if wire == "float16":
        return [packed]
    scale = helper.make_tensor_value_info(f"{packed.name}:scale", TensorProto.FLOAT, [])
    zero = helper.make_tensor_value_info(f"{packed.name}:zero", TensorProto.UINT8, [])
    return [packed, scale, zero]


def _packing(name: str, wire: Wire) -> list[onnx.NodeProto]:
    packed = f"{name}:{wire}"
    if wire == "uint8":
        return [helper.make_node("DynamicQuantizeLinear", [name], [packed, f"{packed}:scale", f"{packed}:zero"])]
    return [
        _constant(f"{packed}:least", -_LARGEST_HALF),
        _constant(f"{packed}:largest", _LARGEST_HALF),
        helper.make_node("Clip", [name, f"{packed}:least", f"{packed}:largest"], [f"{packed}:clipped"]),
        helper.make_node("Cast", [f"{packed}:clipped"], [packed], to=TensorProto.FLOAT16),
    ]


def _unpacking(name: str, wire: Wire) -> list[onnx.NodeProto]:
    packed = f"{name}:{wire}"
    if wire == "uint8":
        return [helper.make_node("DequantizeLinear", [packed, f"{packed}:scale", f"{packed}:zero"], [name])]
    return [helper.make_node("Cast", [packed], [name], to=TensorProto.FLOAT)]


def _constant(name: str, value: float) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(value, np.float32)))


def loss_in(name: str, expected: Tensors, found: Tensors) -> str:
    """Return a sentence on how much an output has changed. Raise InputError if it is spoilt."""
    exact, changed = expected[name], found[name]
    is_finite = np.isfinite(exact)
    if exact.shape != changed.shape or not np.array_equal(exact[~is_finite], changed[~is_finite], equal_nan=True):
        raise InputError(f"with --wire, its output `{name}` has another shape or other infinite values; leave it out")
    if not np.isfinite(changed[is_finite]).all():
        raise InputError(f"with --wire, its output `{name}` is no longer finite; leave it out")
    if exact.dtype.kind != "f":
        return f"Of the {exact.size:,} items of {name}, {np.count_nonzero(exact != changed):,} change."
    largest = np.abs(exact[is_finite]).max(initial=0.0)
    change = np.abs(exact[is_finite].astype(float) - changed[is_finite]).max(initial=0.0)
    return f"{name} changes by up to {change:.2g}, and its largest value is {largest:.3g}."
