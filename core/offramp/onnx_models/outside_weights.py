"""Puts the weights that an ONNX model keeps in other files inside it.

It finds them by ONNX Runtime's rules. The onnx package's own loader refuses links, of which Hugging Face's cache
is made, and reads to the end of the file where a tensor gives no length.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import onnx


class OutsideTensor(NamedTuple):
    """A tensor of a model, and where its bytes lie."""

    tensor: onnx.TensorProto
    file: Path
    offset_bytes: int
    size_bytes: int

    def take_in(self) -> None:
        """Read its bytes into the tensor, which then names no file."""
        if self.offset_bytes + self.size_bytes > self.file.stat().st_size:
            raise ValueError(f"{self.file} is too short to hold `{self.tensor.name}`")
        with self.file.open("rb") as file:
            file.seek(self.offset_bytes)
            self.tensor.raw_data = file.read(self.size_bytes)
        self.tensor.ClearField("external_data")
        self.tensor.ClearField("data_location")


def messages_in(message: Any) -> Iterator[Any]:
    """Yield a Protobuf message, and then those inside it at any depth. The caller may clear fields as they come."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is None:
            continue
        value = getattr(message, field.name)
        if not hasattr(value, "DESCRIPTOR"):  # A repeated field.
            for part in value:
                yield from messages_in(part)
        elif message.HasField(field.name):
            yield from messages_in(value)


def outside_tensors(model: onnx.ModelProto, model_file: Path) -> list[OutsideTensor]:
    """List the model's tensors whose bytes lie in other files. Raise ValueError for one that may not be read."""
    found = []
    for message in messages_in(model):
        if isinstance(message, onnx.TensorProto) and message.data_location == onnx.TensorProto.EXTERNAL:
            keys = {entry.key: entry.value for entry in message.external_data}
            file = _weights_file(model_file, keys.get("location", ""))
            offset_bytes = int(keys.get("offset") or 0)
            size_bytes = int(keys.get("length") or 0) or _size_bytes(message)
            if offset_bytes < 0 or size_bytes < 0:
                raise ValueError(f"`{message.name}` has an offset or a length below 0")
            found.append(OutsideTensor(message, file, offset_bytes, size_bytes))
    return found


def _weights_file(model_file: Path, location: str) -> Path:
    """Return the file that a tensor names. A model from a stranger must not reach the user's other files."""
    file = model_file.parent / location
    folders = (model_file.parent.resolve(), model_file.resolve().parent)
    if not any(map(file.resolve().is_relative_to, folders)):
        raise ValueError(f"`{location}` leads out of the model's folder; move or copy the weights into it")
    if file.exists() and not file.is_file():
        raise ValueError(f"`{location}` is not a file")
    return file


def _size_bytes(tensor: onnx.TensorProto) -> int:
    """Return the size that its shape implies. Numbers of under 8 bits are packed."""
    packed = re.match(r"(?:U?INT|FLOAT)([246])(?!\d)", onnx.TensorProto.DataType.Name(tensor.data_type))
    bits = int(packed[1]) if packed else 8 * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return (math.prod(tensor.dims) * bits + 7) // 8
