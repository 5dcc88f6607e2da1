"""Tensors as the Open Inference Protocol names and lays them out. A BYTES tensor is an array of `bytes` objects."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.pipelines import MAX_RANK, Tensors

BYTES = "BYTES"
DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(np.bool_),
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    BYTES: np.dtype(object),
}
DATATYPES = {dtype: datatype for datatype, dtype in DTYPES.items()}

MAX_REQUEST_BYTES = 64_000_000
"""Of a request's inputs together."""
MAX_TRANSFER_BYTES = 256_000_000
"""Of what crosses a link for one stage."""
MAX_STRINGS = 100_000
"""In one BYTES tensor. Each is read on the thread that all requests share."""

_LENGTH = struct.Struct("<I")

Raw = bytes | bytearray | memoryview


def raw_of(tensor: NDArray[Any]) -> memoryview:
    """Return a tensor's raw contents, without a copy if it is of numbers. Each string follows its length."""
    if tensor.dtype.hasobject:
        return memoryview(b"".join(_LENGTH.pack(len(string)) + string for string in tensor.flat))
    return tensor.ravel().view(np.uint8).data


def tensor_of(name: str, datatype: str, shape: Sequence[int], raw: Raw) -> NDArray[Any]:
    """Return the tensor with these raw contents, or raise InputError. One of numbers shares their memory."""
    count = element_count(name, datatype, shape)
    if datatype == BYTES:
        return _strings_of(name, count, raw).reshape(shape)
    dtype = DTYPES[datatype]
    needed_bytes = count * dtype.itemsize
    if len(raw) != needed_bytes:
        raise InputError(
            f"tensor `{name[:200]}` has {len(raw):,} bytes, and {datatype} {list(shape)} takes {needed_bytes:,}"
        )
    return np.frombuffer(raw, dtype).reshape(shape)


def element_count(name: str, datatype: str, shape: Sequence[int]) -> int:
    """Return how many elements a tensor has. Raise InputError if no tensor may have that type or shape."""
    if datatype not in DTYPES:
        raise InputError(f"tensor `{name[:200]}` has the datatype `{datatype[:40]}`; give one of {', '.join(DTYPES)}")
    if len(shape) > MAX_RANK:
        raise InputError(f"tensor `{name[:200]}` has over {MAX_RANK} dimensions")
    if min(shape, default=0) < 0:
        raise InputError(f"tensor `{name[:200]}` has a negative size in its shape {list(shape)}")
    if math.prod(filter(None, shape)) > MAX_TRANSFER_BYTES:  # NumPy refuses a vast shape even if it is empty.
        raise InputError(f"tensor `{name[:200]}` has the shape {list(shape)}, which is too large")
    count = math.prod(shape)
    if datatype == BYTES and count > MAX_STRINGS:
        raise InputError(f"tensor `{name[:200]}` has over {MAX_STRINGS:,} strings")
    return count


def _strings_of(name: str, count: int, raw: Raw) -> NDArray[np.object_]:
    strings = np.empty(count, object)
    end = 0
    for at in range(count):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(raw, end)[0] if start <= len(raw) else start
        if end > len(raw):
            break
        strings[at] = bytes(raw[start:end])
    if end != len(raw):
        raise InputError(f"the bytes of tensor `{name[:200]}` are not {count:,} strings, each after its length")
    return strings


def size_bytes(tensor: NDArray[Any]) -> int:
    """Return the length of a tensor's raw contents."""
    if tensor.dtype.hasobject:
        return sum(map(len, tensor.flat)) + _LENGTH.size * tensor.size
    return tensor.nbytes


def sizes_of(tensors: Tensors) -> dict[str, int]:
    return {name: size_bytes(tensor) for name, tensor in tensors.items()}
