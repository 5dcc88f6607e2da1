"""The inputs on which a model is timed and checked: the user's, or else made from its shapes."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

from offramp.errors import InputError
from offramp.pipelines import DTYPES, MAX_RANK, Tensors
from offramp.pipelines.pipeline import MAX_SAMPLE_BYTES, TensorSpec, read_arrays

# For free dimensions, in the order in which they are tried. The first dimension is 1 unless nothing runs with that.
_LENGTHS = (128, 16, 3, 1)
_PICTURE = (1, 3, 224, 224)


def specs_of(inputs: Sequence[onnx.ValueInfoProto], given: Tensors) -> dict[str, TensorSpec]:
    """Return the type and shape of each of a model's inputs.

    One that declares no shape gets the given sample's rank.
    """
    specs = {}
    for one in inputs:
        kind = one.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type).name if kind.elem_type else None
        if dtype not in DTYPES:
            raise InputError(f"its input `{one.name}` is not a tensor of plain numbers")
        shape = [
            size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None for size in kind.shape.dim
        ]
        if not kind.HasField("shape"):
            if one.name not in given:
                raise InputError(f"its input `{one.name}` has no shape; give a sample with --input")
            shape = [None] * given[one.name].ndim
        if len(shape) > MAX_RANK or _bytes_of(dtype, [size or 1 for size in shape]) > MAX_SAMPLE_BYTES:
            raise InputError(f"its input `{one.name}` is over {MAX_RANK} dimensions or {MAX_SAMPLE_BYTES:,} bytes")
        specs[one.name] = TensorSpec(dtype=dtype, shape=tuple(shape))
    if not specs:
        raise InputError("it has no inputs")
    return specs


def _bytes_of(dtype: str, shape: Sequence[int]) -> float:
    return float(np.prod(shape, dtype=float) * np.dtype(dtype).itemsize)


def read_sample(path: Path, names: Sequence[str]) -> Tensors:
    arrays = read_arrays(path)
    if len(names) == 1 and list(arrays) == ["arr_0"]:  # As `numpy.savez` names an array that has no name.
        return {names[0]: arrays["arr_0"]}
    if arrays.keys() != set(names):
        raise InputError(f"its inputs are {', '.join(names)}, and {path} has {', '.join(arrays) or 'nothing'}")
    return arrays


def fitted(sample: Tensors, specs: dict[str, TensorSpec]) -> Tensors:
    """Return the sample in the model's own types, where NumPy's usual float64 and int64 can become those."""
    arrays = {}
    for name, spec in specs.items():
        array = sample[name]
        is_same = array.dtype.kind == np.dtype(spec.dtype).kind == "f" or (array.astype(spec.dtype) == array).all()
        arrays[name] = array.astype(spec.dtype) if is_same else array
        if not spec.fits(arrays[name]):
            raise InputError(f"its input `{name}` is {spec}, and --input has {array.dtype} {list(array.shape)}")
    return arrays


def made_samples(specs: dict[str, TensorSpec]) -> Iterator[Tensors]:
    """Yield samples to try, of several sizes. Whole numbers are ones, which are valid as tokens, indices and masks."""
    tried = []
    for is_batch_first, length in itertools.product((True, False), _LENGTHS):
        shapes = {name: _shape_of(spec, 1 if is_batch_first else length, length) for name, spec in specs.items()}
        if shapes in tried or sum(_bytes_of(specs[name].dtype, shapes[name]) for name in specs) > MAX_SAMPLE_BYTES:
            continue
        tried.append(shapes)
        rng = np.random.default_rng(0)
        yield {
            name: np.asarray(rng.standard_normal(shapes[name]), spec.dtype)
            if spec.dtype.startswith("float")
            else np.ones(shapes[name], spec.dtype)
            for name, spec in specs.items()
        }


def _shape_of(spec: TensorSpec, first: int, length: int) -> list[int]:
    is_picture = len(spec.shape) == len(_PICTURE) and spec.shape[1] in (None, 1, 3) and spec.shape[3] != 3
    usual = (first, *_PICTURE[1:]) if is_picture and length == _LENGTHS[0] else (first, *[length] * MAX_RANK)
    return [usual[at] if size is None else size for at, size in enumerate(spec.shape)]
