"""Rewrites a network's pooled convolutions as products of Fourier terms, which for DCOM's takes a third of the work.

ONNX Runtime has only the direct method. The results differ in their last digits, and the gain needs a large batch.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

_LEAST_OPSET = 18  # From here on, ReduceMax takes its axes as an input.
_LARGEST_SIDE = 32
_PLAIN_CONVOLUTION = {"auto_pad": b"NOTSET", "dilations": [1, 1], "group": 1, "strides": [1, 1]}
_PLAIN_POOLING = {"auto_pad": b"NOTSET", "dilations": [1, 1], "pads": [0] * 4, "ceil_mode": 0, "storage_order": 0}
_HALVING = {"kernel_shape": [2, 2], "strides": [2, 2]}


class _Transform(NamedTuple):
    """Along one axis, the convolution of x with w is `back @ ((of_input @ x) * (of_kernel @ w))`."""

    of_input: NDArray[np.float64]
    of_kernel: NDArray[np.float64]
    back: NDArray[np.float64]


def _transform(size: int, taps: int, before: int, after: int) -> _Transform:
    """For the outputs that pooling in pairs uses. A complex product is taken as three real ones, by Gauss's method."""
    outputs = (size + before + after - taps + 1) // 2 * 2
    period, terms = max(size + before, outputs + taps - 1 - before), []
    for frequency in range(period // 2 + 1):
        steps = -np.arange(size), np.arange(taps) - before, np.arange(outputs)
        x, w, out = (np.exp(2j * np.pi * frequency / period * one) for one in steps)
        if 2 * frequency % period == 0:
            terms.append((x.real, w.real, out.real))
        else:  # It stands for its conjugate too.
            terms.append((x.real + x.imag, w.real, 2 * (out.real - out.imag)))
            terms.append((x.real, w.imag - w.real, -2 * out.imag))
            terms.append((x.imag, w.real + w.imag, -2 * out.real))
    of_input, of_kernel, back = map(np.array, zip(*terms, strict=True))
    return _Transform(of_input, of_kernel, back.T / period)


def _halves_the_work(down: _Transform, across: _Transform, kernel: tuple[int, ...]) -> bool:
    channels_out, channels_in, *taps = kernel
    (terms_down, height), (terms_across, width) = down.of_input.shape, across.of_input.shape
    transforms = (channels_in + channels_out) * height * terms_across * (width + terms_down)
    products = channels_in * channels_out * terms_down * terms_across
    return bool(2 * (transforms + products) < channels_in * channels_out * np.prod(taps) * height * width)


def _nodes_for(
    graph: onnx.GraphProto, source: str, target: str, weights: list[NDArray[Any]], down: _Transform, across: _Transform
) -> list[onnx.NodeProto]:
    """In between, the axes are row, column, batch and channel, so that each step is a product of matrices."""
    nodes: list[onnx.NodeProto] = []

    def constant(value: Any) -> str:
        array, name = np.asarray(value), f"{target}/constant{len(graph.initializer)}"
        kind = np.float32 if array.dtype.kind == "f" else np.int64
        graph.initializer.append(onnx.numpy_helper.from_array(array.astype(kind), name))
        return name

    def apply(operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else constant(one) for one in inputs]
        nodes.append(onnx.helper.make_node(operator, names, [f"{target}/step{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def shaped(value: str, *shape: int) -> str:
        return apply("Reshape", value, shape)

    (kernel, bias), rows, columns = weights, len(down.back) // 2, len(across.back) // 2
    (terms_down, height), (terms_across, width) = down.of_input.shape, across.of_input.shape
    terms = np.einsum("oist,ds,at->daio", kernel, down.of_kernel, across.of_kernel, optimize=True)
    value = shaped(apply("Transpose", source, perm=[2, 3, 0, 1]), height, width, -1)
    value = apply("MatMul", down.of_input, shaped(apply("MatMul", across.of_input, value), height, -1))
    value = shaped(value, terms_down * terms_across, -1, kernel.shape[1])
    value = apply("MatMul", value, terms.reshape(-1, *terms.shape[2:]))
    value = apply("MatMul", down.back, shaped(value, terms_down, -1))
    value = apply("MatMul", across.back, shaped(value, 2 * rows, terms_across, -1))
    value = apply("ReduceMax", shaped(value, rows, 2, -1), [1])
    value = apply("ReduceMax", shaped(value, rows * columns, 2, -1), [1])
    value = apply("Add", shaped(value, rows, columns, -1, len(bias)), bias)
    apply("Transpose", value, perm=[2, 3, 0, 1])
    nodes[-1].output[0] = target
    return nodes


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}


def _is_pooled_convolution(node: onnx.NodeProto, user: onnx.NodeProto) -> bool:
    return (
        (node.op_type, len(node.input), user.op_type, len(user.output)) == ("Conv", 3, "MaxPool", 1)
        and all(_attributes(node).get(name, plain) == plain for name, plain in _PLAIN_CONVOLUTION.items())
        and _PLAIN_POOLING | _attributes(user) == _PLAIN_POOLING | _HALVING
    )


def with_fast_convolutions(model: bytes) -> bytes | None:
    """None if it has none that would gain."""
    parsed = onnx.shape_inference.infer_shapes(model)
    if not any(one.domain == "" and one.version >= _LEAST_OPSET for one in parsed.opset_import):
        return None
    graph, is_changed = parsed.graph, False
    shapes = {one.name: [side.dim_value for side in one.type.tensor_type.shape.dim] for one in graph.value_info}
    stored = {one.name: one for one in graph.initializer if one.data_type == onnx.TensorProto.FLOAT}
    users = {name: node for node in graph.node for name in node.input}
    uses = Counter([*(name for node in graph.node for name in node.input), *(one.name for one in graph.output)])
    for node in list(graph.node):
        if not (pooling := users.get(node.output[0])) or not _is_pooled_convolution(node, pooling):
            continue
        sides, pads = shapes.get(node.input[0], [])[2:], _attributes(node).get("pads", [0] * 4)
        is_small = len(sides) == 2 and all(0 < side <= _LARGEST_SIDE for side in sides)
        if is_small and uses[node.output[0]] == 1 and stored.keys() >= set(node.input[1:]):
            weights = [onnx.numpy_helper.to_array(stored[name]) for name in node.input[1:]]
            down, across = map(_transform, sides, weights[0].shape[2:], pads[:2], pads[2:])
            if _halves_the_work(down, across, weights[0].shape):
                # ONNX Runtime puts the nodes in order.
                graph.node.extend(_nodes_for(graph, node.input[0], pooling.output[0], weights, down, across))
                graph.node.remove(node)
                graph.node.remove(pooling)
                is_changed = True
    return parsed.SerializeToString() if is_changed else None
