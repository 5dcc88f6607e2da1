"""Tells whether two runs of a model differ by more than rounding.

ONNX Runtime fuses nodes, and computes float16 in float32, so a cut changes where numbers are rounded. How much that
can matter follows from the coarsest numbers anywhere in the model, whatever its outputs' type.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from offramp.onnx_models.outside_weights import messages_in
from offramp.pipelines import Tensors

# Shares of an output's largest value. A wrong cut errs by far more.
_FULL_TOLERANCE = 1e-3
_HALF_TOLERANCE = 1e-2
_COARSE_TOLERANCE = 5e-2
_MOST_FLIPPED_SHARE = 0.01
_QUANTIZERS = ("QuantizeLinear", "DynamicQuantize", "QLinear")


class Difference(NamedTuple):
    """The largest absolute difference in any output, or else that of the first `wrong_output`."""

    size: float
    wrong_output: str | None = None


def tolerance_of(model: onnx.ModelProto) -> float:
    """Return the share of an output's largest value by which rounding may change it."""
    types: set[int] = set()
    for message in messages_in(model):
        if isinstance(message, onnx.TensorProto):
            types.add(message.data_type)
        elif isinstance(message, onnx.TypeProto.Tensor):
            types.add(message.elem_type)
        elif isinstance(message, onnx.NodeProto):
            if message.op_type.startswith(_QUANTIZERS):
                return _COARSE_TOLERANCE
            types.update(attribute.i for attribute in message.attribute if attribute.name == "to")
    if onnx.TensorProto.BFLOAT16 in types:
        return _COARSE_TOLERANCE
    return _HALF_TOLERANCE if onnx.TensorProto.FLOAT16 in types else _FULL_TOLERANCE


def largest_difference(expected: Tensors, found: Tensors) -> float:
    """Return the largest absolute difference in any output, whether rounding explains it or not."""
    return max(difference_of({name: array}, found, 0.0).size for name, array in expected.items())


def difference_of(expected: Tensors, found: Tensors, tolerance: float) -> Difference:
    """Compare each expected output with the one of its name."""
    largest = 0.0
    for name, array in expected.items():
        if array.shape != found[name].shape:
            return Difference(math.inf, name)
        differs = (array != found[name]) & ~(np.isnan(array) & np.isnan(found[name]))
        size = float(np.abs(array[differs].astype(float) - found[name][differs]).max(initial=0.0))
        if differs.any() and not _is_rounding(array, size, float(differs.mean()), tolerance):
            return Difference(size, name)
        largest = max(largest, size)
    return Difference(largest)


def _is_rounding(expected: NDArray[Any], difference: float, differing_share: float, tolerance: float) -> bool:
    is_quantized = tolerance == _COARSE_TOLERANCE and expected.dtype.name in ("int8", "uint8")
    if expected.dtype.kind == "f" or is_quantized:
        largest = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1.0)
        return bool(difference <= tolerance * largest)
    # Labels have no small differences, but coarse numbers can tip a near tie, as at a few pixels of a picture.
    return tolerance > _FULL_TOLERANCE and differing_share <= _MOST_FLIPPED_SHARE
