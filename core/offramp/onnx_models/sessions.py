"""Opens sessions of ONNX Runtime, and shortens its error messages."""

import re
from collections.abc import Iterable
from typing import Any


def session_options() -> Any:
    """Return the options for a quiet session on one thread."""
    import onnxruntime  # noqa: PLC0415

    onnxruntime.disable_telemetry_events()  # In case the calling program imported it before offramp.
    options = onnxruntime.SessionOptions()
    # More threads would spin between decisions, and burn the CPU that the services need.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return options


def open_session(model: bytes, fixed: Iterable[object] = ()) -> Any:
    """Return a session on the CPU, in which the free dimensions that `fixed` names are set to 1."""
    import onnxruntime  # noqa: PLC0415

    options = session_options()
    for dimension in {dimension for dimension in fixed if isinstance(dimension, str)}:
        options.add_free_dimension_override_by_name(dimension, 1)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def reason_of(error: Exception) -> str:
    """Return an error's text, without the status code and the C++ file and function that ONNX Runtime adds."""
    text = " ".join(str(error).split())
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
    text = re.sub(r"\S+\.(?:cc|cpp|h):\d+ [^(]*\((?:[^()]|\([^()]*\))*\)(?: const)? ", "", text)
    return text[:1000]
