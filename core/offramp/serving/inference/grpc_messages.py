"""Reads and writes the gRPC messages that carry tensors.

Raw contents are kept away from protobuf, which would copy them twice each way. Its parser also has no limit on the
count of fields, and makes gigabytes of objects from a message of empty ones.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.pipelines import Tensors
from offramp.serving.inference import contents
from offramp.serving.inference.messages_pb2 import InferRequest, InferResponse, Tensor
from offramp.serving.tensors import BYTES, DATATYPES, DTYPES, element_count, raw_of

RAW_INPUTS = InferRequest.RAW_INPUT_CONTENTS_FIELD_NUMBER
RAW_OUTPUTS = InferResponse.RAW_OUTPUT_CONTENTS_FIELD_NUMBER

_MAX_FIELDS = 4 * contents.MAX_TENSORS
_VARINT = 0
_DELIMITED = 2
_FIXED_BYTES = {1: 8, 5: 4}  # By wire type.
_MALFORMED = "the message is not one of the Open Inference Protocol"
_TYPED_FIELDS = {
    "BOOL": "bool_contents",
    **dict.fromkeys(("INT8", "INT16", "INT32"), "int_contents"),
    "INT64": "int64_contents",
    **dict.fromkeys(("UINT8", "UINT16", "UINT32"), "uint_contents"),
    "UINT64": "uint64_contents",
    "FP32": "fp32_contents",
    "FP64": "fp64_contents",
    BYTES: "bytes_contents",
}

Parsed = TypeVar("Parsed", bound=Message)


def split(message: bytes, raw_field: int) -> tuple[bytes, list[memoryview]]:
    """Return a serialised message without its raw contents, and views of those."""
    view = memoryview(message)
    raw_tag = raw_field << 3 | _DELIMITED
    others: list[memoryview] = []
    raws: list[memoryview] = []
    end = 0
    for _ in range(_MAX_FIELDS):
        if end == len(message):
            return b"".join(others), raws
        start = end
        tag, body = _read_varint(message, start)
        wire_type = tag & 7
        if wire_type == _DELIMITED:
            length, body = _read_varint(message, body)
            end = body + length
        elif wire_type == _VARINT:
            end = _read_varint(message, body)[1]
        elif wire_type in _FIXED_BYTES:
            end = body + _FIXED_BYTES[wire_type]
        if not start < end <= len(message):
            raise InputError(_MALFORMED)
        if tag == raw_tag:
            raws.append(view[body:end])
        else:
            others.append(view[start:end])
    raise InputError(f"the message has {_MAX_FIELDS:,} or more tensors and parameters")


def parsed(kind: type[Parsed], message: bytes) -> Parsed:
    try:
        return kind.FromString(message)
    except DecodeError:
        raise InputError(_MALFORMED) from None


def read_tensors(headings: Sequence[Tensor], raws: Sequence[memoryview]) -> Tensors:
    """Return a message's tensors, from its raw contents if it has any, and otherwise from their typed ones."""
    contents.check_headings(headings)
    if not raws:
        return {heading.name: _from_typed(heading) for heading in headings}
    if len(raws) != len(headings):
        raise InputError(f"the message has {len(headings):,} tensors, and raw contents for {len(raws):,}")
    tensors = {}
    for heading, raw in zip(headings, raws, strict=True):
        if heading.HasField("contents") and heading.contents.ListFields():
            raise InputError(f"tensor `{heading.name[:200]}` has both raw and typed contents")
        tensors[heading.name] = contents.from_raw(heading, raw)
    return tensors


def serialised(message: InferRequest | InferResponse, tensors: Tensors) -> bytes:
    """Return the message, serialised with these tensors, raw, as a request's inputs or a response's outputs."""
    if isinstance(message, InferRequest):
        headings, raw_field = message.inputs, RAW_INPUTS
    else:
        headings, raw_field = message.outputs, RAW_OUTPUTS
    raw_tag = _varint(raw_field << 3 | _DELIMITED)
    parts: list[bytes | memoryview] = []
    for name, tensor in tensors.items():
        headings.add(name=name, datatype=DATATYPES[tensor.dtype], shape=tensor.shape)
        raw = raw_of(tensor)
        parts += raw_tag, _varint(len(raw)), raw
    return b"".join([message.SerializeToString(), *parts])


def _from_typed(heading: Tensor) -> NDArray[Any]:
    datatype = heading.datatype
    count = element_count(heading.name, datatype, heading.shape)
    if datatype not in _TYPED_FIELDS:
        if count:
            raise InputError(f"tensor `{heading.name[:200]}` is {datatype}, which must be sent as raw contents")
        return contents.from_raw(heading, b"")
    values = getattr(heading.contents, _TYPED_FIELDS[datatype])
    contents.check_count(heading, len(values))
    if datatype == BYTES or not count:
        return contents.from_values(heading, values)
    wide = np.asarray(values)
    tensor = wide.astype(DTYPES[datatype], copy=False)
    if tensor.dtype.kind in "iu" and not np.array_equal(tensor, wide):
        raise contents.out_of_range(heading)
    return tensor.reshape(heading.shape)


def _read_varint(message: bytes, start: int) -> tuple[int, int]:
    """Return the number at that place, and where it ends."""
    number = 0
    for index, byte in enumerate(message[start : start + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, start + index + 1
    raise InputError(_MALFORMED)


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)
