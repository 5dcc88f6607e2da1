"""What a stage declares of the tensors that cross its cuts.

A stage is quicker for knowing sizes, and a Scan needs to know ranks. But it refuses a tensor that is not as declared,
and inference is sometimes wrong. So it is told what ONNX Runtime inferred for the whole model, less what is in doubt.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper

from offramp.onnx_models.sessions import session_options
from offramp.pipelines.graph import NodeRow
from offramp.pipelines.running import stage_session

Shape = Sequence[int | str | None]
"""As ONNX Runtime gives it: a size, a name or None for each dimension. It is also empty if the rank is unknown."""


class Seen(NamedTuple):
    """What a tensor was on the sample."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    size_bytes: int
    has_overflowed: bool

    @classmethod
    def of(cls, tensor: NDArray[Any]) -> "Seen":
        # ONNX Runtime computes float16 in float32, so a number may be too large only when it has to cross a cut.
        has_overflowed = tensor.dtype == np.float16 and bool(np.isinf(tensor).any())
        return cls(tensor.dtype, tensor.shape, tensor.nbytes, has_overflowed)


def crossing_types(
    row: NodeRow, model: onnx.ModelProto, found: Mapping[str, Seen], inferred: Mapping[str, Shape]
) -> dict[str, onnx.ValueInfoProto]:
    """Return the type of each tensor that was `found` in `model`, the whole row. This adds nodes to that model."""
    misjudged = [name for name, seen in found.items() if not _agrees(inferred[name], seen.shape)]
    unsure = row.of_unsure_shape(misjudged)
    scalars = _known_scalars(model, [name for name, seen in found.items() if not seen.shape and name in row.made_at])
    types = {}
    for name, seen in found.items():
        shape: Shape | None = inferred[name]
        if len(inferred[name]) != len(seen.shape) or not (seen.shape or name in scalars):
            shape = None
        elif name in unsure:
            shape = [None] * len(seen.shape)
        types[name] = helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(seen.dtype), shape)
    return types


def _agrees(inferred: Shape, shape: tuple[int, ...]) -> bool:
    if len(inferred) != len(shape):
        return not inferred
    return all(size == seen for size, seen in zip(inferred, shape, strict=True) if isinstance(size, int))


def _known_scalars(model: onnx.ModelProto, names: Collection[str]) -> set[str]:
    """Return those that are scalars on any input, and not only on the sample. Their shapes have a known length of 0."""
    if not names:
        return set()
    shape_names = {f"{name}:shape": name for name in names}
    model.graph.node.extend(helper.make_node("Shape", [name], [shape]) for shape, name in shape_names.items())
    model.graph.output.extend(onnx.ValueInfoProto(name=shape) for shape in shape_names)
    options = session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    outputs = stage_session(model.SerializeToString(), options).get_outputs()
    return {shape_names[one.name] for one in outputs if one.name in shape_names and one.shape == [0]}
