"""Reads a request and writes a response in HTTP's form: JSON, which tensors' raw contents may follow.

As in Triton, a number may be NaN, Infinity or -Infinity, though JSON has none of them.
"""

from collections.abc import Collection
from typing import Annotated, Any

import numpy as np
import pydantic_core
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from offramp.errors import InputError
from offramp.pipelines import MAX_RANK, Tensors
from offramp.serving.inference import contents
from offramp.serving.tensors import BYTES, DATATYPES, DTYPES, element_count, raw_of

MAX_VALUES = 500_000
"""In the JSON of a request or a response."""
_MAX_NESTED = 100_000
_SEND_BINARY = "send large tensors as binary data"
_KINDS: dict[str, tuple[set[type], str]] = {
    "b": ({bool}, "true or false"),
    "i": ({int}, "a whole number"),
    "u": ({int}, "a whole number"),
    "f": ({int, float}, "a number"),
    "O": ({str}, "a string"),
}


class RequestedOutput(BaseModel, strict=True):
    name: str
    parameters: dict[str, Any] | None = None


class Input(BaseModel, strict=True):
    name: str
    datatype: str
    shape: Annotated[list[int], Field(max_length=MAX_RANK, fail_fast=True)]
    parameters: dict[str, Any] | None = None
    data: Any = None


class InferRequest(BaseModel, strict=True):
    id: str | None = None
    parameters: dict[str, Any] | None = None
    inputs: Annotated[list[Input], Field(max_length=contents.MAX_TENSORS, fail_fast=True)]
    outputs: Annotated[list[RequestedOutput], Field(max_length=contents.MAX_TENSORS, fail_fast=True)] | None = None


def parsed(text: bytes) -> InferRequest:
    """Return the request in this JSON, or raise InputError."""
    # Marks within strings count too, which errs on the safe side.
    if text.count(b",") > MAX_VALUES:
        raise InputError(f"the request's JSON has over {MAX_VALUES:,} values; {_SEND_BINARY}")
    if text.count(b"[") + text.count(b"{") + text.count(b":") > _MAX_NESTED:
        raise InputError(f"the request's JSON has over {_MAX_NESTED:,} arrays, objects and keys; {_SEND_BINARY}")
    try:
        document = pydantic_core.from_json(text)
    except ValueError as error:
        raise InputError(f"the request is not JSON: {error}") from None
    if not isinstance(document, dict):
        raise InputError("the request must be a JSON object with `inputs`")
    try:
        return InferRequest.model_validate(document)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise InputError(f"the request's `{'.'.join(map(str, first['loc']))}` is wrong: {first['msg']}") from None


def read_tensors(inputs: list[Input], binary: memoryview) -> Tensors:
    """Return a request's tensors. `binary` is what follows its JSON."""
    contents.check_headings(inputs)
    tensors = {}
    start = 0
    for one in inputs:
        size = (one.parameters or {}).get("binary_data_size")
        if (size is None) == (one.data is None):
            raise InputError(f"tensor `{one.name[:200]}` must have either `data` or the parameter `binary_data_size`")
        if size is None:
            tensors[one.name] = _from_data(one)
            one.data = None  # The lists are many times the tensor's size.
            continue
        left = len(binary) - start
        if type(size) is not int or not 0 <= size <= left:
            raise InputError(f"the `binary_data_size` of `{one.name[:200]}` is not within the {left:,} bytes left")
        tensors[one.name] = contents.from_raw(one, binary[start : start + size])
        start += size
    if start != len(binary):
        raise InputError(f"the request ends with {len(binary) - start:,} bytes that belong to no tensor")
    return tensors


def serialised(response: dict[str, Any], tensors: Tensors, binary: Collection[str]) -> tuple[bytes, list[memoryview]]:
    """Return a response's JSON with these outputs, and the raw contents of those that are named in `binary`."""
    if listed_count(tensors, binary) > MAX_VALUES:
        raise InputError(f"the outputs have over {MAX_VALUES:,} values; ask for them as binary data")
    outputs = []
    raws = []
    for name, tensor in tensors.items():
        output: dict[str, Any] = {"name": name, "datatype": DATATYPES[tensor.dtype], "shape": tensor.shape}
        if name in binary:
            raws.append(raw_of(tensor))
            output["parameters"] = {"binary_data_size": len(raws[-1])}
        else:
            output["data"] = _data_of(name, tensor)
        outputs.append(output)
    return pydantic_core.to_json(response | {"outputs": outputs}, inf_nan_mode="constants"), raws


def listed_count(tensors: Tensors, binary: Collection[str]) -> int:
    """Return how many values a response's JSON would have."""
    return sum(tensor.size for name, tensor in tensors.items() if name not in binary)


def _from_data(one: Input) -> NDArray[Any]:
    element_count(one.name, one.datatype, one.shape)
    values = _flat(one)
    contents.check_count(one, len(values))
    types, wanted = _KINDS[DTYPES[one.datatype].kind]
    if not types.issuperset(map(type, values)):
        raise InputError(f"tensor `{one.name[:200]}` is {one.datatype}, so each of its values must be {wanted}")
    return contents.from_values(one, [text.encode() for text in values] if one.datatype == BYTES else values)


def _flat(one: Input) -> list[Any]:
    """Return the values of `data`, which is flat or nested as the shape is."""
    if not isinstance(one.data, list):
        return [one.data]
    if not one.data or not isinstance(one.data[0], list):
        return one.data
    values = [one.data]
    for size in one.shape:
        if not all(isinstance(row, list) and len(row) == size for row in values):
            raise InputError(f"the data of tensor `{one.name[:200]}` is neither flat nor nested as {one.shape}")
        values = [value for row in values for value in row]
    return values


def _data_of(name: str, tensor: NDArray[Any]) -> Any:
    if tensor.dtype != np.object_:
        return tensor.ravel().tolist()
    try:
        return [string.decode() for string in tensor.flat]
    except UnicodeDecodeError:
        raise InputError(f"output `{name}` is not UTF-8 text, so ask for it as binary data") from None
