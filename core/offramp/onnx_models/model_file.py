"""What ONNX Runtime does not tell of a model's file: which files it is made of, and which tensors are scalars."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import onnx

from offramp.errors import InputError
from offramp.onnx_models.outside_weights import outside_tensors
from offramp.onnx_models.sessions import reason_of
from offramp.onnx_models.steadiness import is_steady

_MOST_PROTOBUF_BYTES = 2**31
_OUTSIDE_KEY = b"\n\x08location"


class ModelFile(NamedTuple):
    """`fingerprint` is a SHA-256 over the file and its outside weights. `scalars` are among the inputs and outputs."""

    fingerprint: str
    scalars: set[str]
    is_steady: bool


def read_model_file(path: Path) -> ModelFile:
    """Read an ONNX file, or raise InputError."""
    try:
        if path.exists() and (not path.is_file() or path.stat().st_size > _MOST_PROTOBUF_BYTES):
            raise ValueError("it is not a file of at most 2 GB")
        content = path.read_bytes()
        model = onnx.ModelProto.FromString(content)
        digests = [hashlib.sha256(content).digest()]
        outside = outside_tensors(model, path) if _OUTSIDE_KEY in content else []  # The search is slow.
        for weights_file in dict.fromkeys(tensor.file for tensor in outside):
            with weights_file.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    except Exception as error:  # Those of onnx and protobuf share no narrower base.
        raise InputError(f"{path}: it or its outside weights cannot be read as ONNX ({reason_of(error)})") from None
    types = {one.name: one.type.tensor_type for one in (*model.graph.output, *model.graph.input)}
    scalars = {name for name, kind in types.items() if kind.HasField("shape") and not kind.shape.dim}
    return ModelFile(hashlib.sha256(b"".join(digests)).hexdigest(), scalars, is_steady(model))
