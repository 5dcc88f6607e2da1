"""Arrays as users' programs send and get them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from offramp.protocol.checks import BadMessage, check_tensor_form

MAX_JOB_BYTES = 64_000_000


def pack(arrays: Mapping[str, ArrayLike], into: Any) -> None:
    """Write arrays into a message's map of tensors."""
    for name, value in arrays.items():
        array = np.asarray(value)
        tensor = into[name]
        check_tensor_form(name, array.dtype.name, array.shape)
        tensor.dtype = array.dtype.name
        tensor.data = array.astype(array.dtype.name, copy=False).tobytes()
        tensor.shape.extend(array.shape)


def unpack(tensors: Any) -> dict[str, NDArray[Any]]:
    """Return a message's map of tensors as read-only arrays, or raise BadMessage."""
    arrays = {}
    for name, tensor in tensors.items():
        shape = tuple(tensor.shape)
        data = tensor.data
        if len(data) != check_tensor_form(name, tensor.dtype, shape):
            raise BadMessage(f"`{name[:200]}` has {len(data):,} bytes, which do not fill its shape")
        arrays[name] = np.frombuffer(data, tensor.dtype).reshape(shape)
    return arrays
