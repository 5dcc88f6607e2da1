"""Makes a message's tensors from their contents, which are raw or a list of values. Anything wrong is an InputError."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.serving.tensors import BYTES, DTYPES, MAX_STRINGS, Raw, element_count, tensor_of

MAX_TENSORS = 1000
"""In one message."""
MAX_LISTED_BYTES = 8_000_000
"""Of a request without its raw contents. Listed values take far longer to read, and far more memory."""


class Heading(Protocol):
    """What a message says of a tensor."""

    @property
    def name(self) -> str: ...

    @property
    def datatype(self) -> str: ...

    @property
    def shape(self) -> Sequence[int]: ...


def check_headings(headings: Sequence[Heading]) -> None:
    """Check what holds of a message's tensors together, before any is read."""
    names = set()
    strings = 0
    for heading in headings:
        if heading.name in names:
            raise InputError(f"tensor `{heading.name[:200]}` is given twice")
        names.add(heading.name)
        if heading.datatype == BYTES:
            strings += element_count(heading.name, BYTES, heading.shape)
    if strings > MAX_STRINGS:
        raise InputError(f"the tensors have over {MAX_STRINGS:,} strings together")


def from_raw(heading: Heading, raw: Raw) -> NDArray[Any]:
    tensor = tensor_of(heading.name, heading.datatype, heading.shape[:], raw)
    return tensor if tensor.flags.aligned else tensor.copy()  # Compiled code may count on alignment.


def check_count(heading: Heading, given: int) -> None:
    """Check that a tensor has as many values as its shape says."""
    count = element_count(heading.name, heading.datatype, heading.shape)
    if given != count:
        takes = f"{heading.datatype} {list(heading.shape)} takes {count:,}"
        raise InputError(f"tensor `{heading.name[:200]}` has {given:,} values, and {takes}")


def from_values(heading: Heading, values: Sequence[Any]) -> NDArray[Any]:
    """Return the tensor of these values, which are of the right kind and count, but may be out of its range."""
    try:
        with np.errstate(over="raise"):
            return np.fromiter(values, DTYPES[heading.datatype], len(values)).reshape(heading.shape)
    except (OverflowError, FloatingPointError):
        raise out_of_range(heading) from None


def out_of_range(heading: Heading) -> InputError:
    return InputError(f"tensor `{heading.name[:200]}` has a value that {heading.datatype} cannot hold")
