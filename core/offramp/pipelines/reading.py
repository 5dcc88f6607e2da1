"""Reads the model that is to be split, and makes it fit to be passed on."""

from pathlib import Path

import onnx
import onnx.inliner

from offramp.errors import InputError
from offramp.inputs.opening import check_limit
from offramp.onnx_models.outside_weights import messages_in, outside_tensors
from offramp.onnx_models.sessions import reason_of
from offramp.pipelines.pipeline import MAX_MODEL_BYTES

_NOTES = ("doc_string", "metadata_props", "external_data")
_PRIVATE_ATTRIBUTE = "__"


def read_onnx(path: Path) -> onnx.ModelProto:
    """Return the model, with its outside weights taken in, and without its author's notes."""
    try:
        size_bytes = path.stat().st_size
        check_limit(size_bytes, MAX_MODEL_BYTES, "bytes")
        model = onnx.ModelProto.FromString(path.read_bytes())
        if not model.graph.output:
            raise ValueError("it has no outputs")
        outside = outside_tensors(model, path)
        size_bytes += sum(tensor.size_bytes for tensor in outside)
        check_limit(size_bytes, MAX_MODEL_BYTES, "bytes, with its outside weights")
        for tensor in outside:
            tensor.take_in()
    except InputError:
        raise
    except OSError as error:
        other_file = "" if error.filename == str(path) else f": {error.filename}"
        raise InputError(f"{error.strerror}{other_file}") from None
    except Exception as error:  # Those of onnx and protobuf share no narrower base.
        raise InputError(f"it or its outside weights cannot be read as ONNX ({reason_of(error)})") from None
    _remove_notes(model)
    return model


def _remove_notes(model: onnx.ModelProto) -> None:
    """Clear all text that running it does not need, at any depth. Exporters leave their author's paths there."""
    for message in messages_in(model):
        for field in _NOTES:
            if field in message.DESCRIPTOR.fields_by_name:
                message.ClearField(field)
        if isinstance(message, onnx.GraphProto):
            message.name = "graph"
        elif isinstance(message, onnx.AttributeProto) and message.HasField("t"):
            message.t.ClearField("name")
        elif isinstance(message, onnx.NodeProto):
            message.ClearField("name")
            for at in reversed(range(len(message.attribute))):
                if message.attribute[at].name.startswith(_PRIVATE_ATTRIBUTE):
                    del message.attribute[at]


def with_functions_inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy in which the nodes of its own functions stand for their calls, so that cuts can lie among them.

    ONNX Runtime reads a function's nodes by the model's opsets. The inliner skips a function that names others.
    """
    inlined = onnx.ModelProto()
    inlined.CopyFrom(model)
    versions = {opset.domain: opset.version for opset in inlined.opset_import}
    for function in inlined.functions:
        for opset in function.opset_import:
            if opset.domain not in versions:
                versions[opset.domain] = opset.version
                inlined.opset_import.append(opset)
            opset.version = versions[opset.domain]
    return onnx.inliner.inline_local_functions(inlined)
