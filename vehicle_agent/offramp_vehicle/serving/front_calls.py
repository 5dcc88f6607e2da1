"""What the protocol's calls answer, over gRPC and HTTP alike. Documents have the field names that both use."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from grpc import StatusCode

import offramp
from offramp.errors import InputError
from offramp.serving import records
from offramp.serving.specs import FREE, TensorSpec
from offramp.serving.tensors import BYTES
from offramp.text import printable
from offramp_vehicle.serving.requests import Answer, Endpoint, Request, Unanswered, UnknownModel

VERSION = "1"
"""Of every model."""
REFUSALS = (InputError, Unanswered, UnknownModel)

_NAME = "offramp"
_LONGEST_CAUSE = 600  # gRPC's clients refuse a status of over 8 kB, in which a character may take 12 bytes.
_STATUSES = {
    records.DEADLINE: (StatusCode.DEADLINE_EXCEEDED, 504),
    records.REPLACED: (StatusCode.ABORTED, 409),
    records.CANCELLED: (StatusCode.CANCELLED, 503),
    records.REJECTED: (StatusCode.RESOURCE_EXHAUSTED, 429),
    records.INVALID: (StatusCode.INVALID_ARGUMENT, 400),
    records.UNAVAILABLE: (StatusCode.UNAVAILABLE, 503),
}


class Status(NamedTuple):
    grpc: StatusCode
    http: int
    cause: str


def status_of(refusal: Exception) -> Status:
    """Return how a client is told of one of the `REFUSALS`, and drop its traceback."""
    refusal.__traceback__ = None  # A frame that names the error would keep the request in a cycle of references.
    cause = printable(str(refusal)[:_LONGEST_CAUSE])
    if isinstance(refusal, UnknownModel):
        return Status(StatusCode.NOT_FOUND, 404, cause)
    return Status(*_STATUSES[refusal.outcome if isinstance(refusal, Unanswered) else records.INVALID], cause)


def is_server_ready(endpoint: Endpoint) -> bool:
    return all(map(endpoint.is_ready, endpoint.model_names))


def is_model_ready(endpoint: Endpoint, name: str, version: str) -> bool:
    return version in ("", VERSION) and endpoint.is_ready(name)


def check_version(name: str, version: str) -> None:
    if version not in ("", VERSION):
        raise UnknownModel(f"there is no version `{version[:40]}` of model `{name[:200]}`; each has only {VERSION}")


def server_metadata() -> dict[str, Any]:
    extensions = ["binary_tensor_data", "model_configuration", "parameters", "schedule_policy"]
    return {"name": _NAME, "version": offramp.__version__, "extensions": extensions}


def model_metadata(endpoint: Endpoint, name: str, version: str) -> dict[str, Any]:
    check_version(name, version)
    spec = endpoint.spec(name)
    inputs, outputs = (
        [{"name": one.name, "datatype": one.datatype, "shape": _shape(one)} for one in tensors]
        for tensors in (spec.inputs, spec.outputs)
    )
    return {"name": name, "versions": [VERSION], "platform": _NAME, "inputs": inputs, "outputs": outputs}


def model_config(endpoint: Endpoint, name: str, version: str) -> dict[str, Any]:
    """Return Triton's configuration of a model that is not batched, so that its `dims` are whole shapes."""
    check_version(name, version)
    spec = endpoint.spec(name)
    return {
        "name": name,
        "platform": _NAME,
        "backend": _NAME,
        "max_batch_size": 0,
        "input": [_configured(one) | {"format": "FORMAT_NONE"} for one in spec.inputs],
        "output": [_configured(one) for one in spec.outputs],
    }


async def infer(endpoint: Endpoint, request: Request, wanted: Sequence[str]) -> Answer:
    """Return the answer, with only the wanted outputs, in their order, if any are named."""
    if not wanted:
        return await endpoint.infer(request)
    if declared := [output.name for output in endpoint.spec(request.model).outputs]:
        _check_outputs(request.model, wanted, declared)
    answer = await endpoint.infer(request)
    _check_outputs(request.model, wanted, answer.outputs)  # A backend need not declare them.
    return Answer({name: answer.outputs[name] for name in wanted}, answer.places, answer.delay_s, answer.answered_by)


def _check_outputs(model: str, wanted: Sequence[str], known: Collection[str]) -> None:
    for name in wanted:
        if name not in known:
            raise InputError(f"model `{model}` has no output `{name[:200]}`; it has {', '.join(known)}")


def response_parameters(answer: Answer) -> dict[str, str | float]:
    return {"places": ",".join(answer.places), "delay_s": answer.delay_s, "model": answer.answered_by}


def _configured(spec: TensorSpec) -> dict[str, Any]:
    data_type = "TYPE_STRING" if spec.datatype == BYTES else f"TYPE_{spec.datatype}"
    return {"name": spec.name, "data_type": data_type, "dims": _shape(spec)}


def _shape(spec: TensorSpec) -> list[int]:
    return [FREE] if spec.shape is None else list(spec.shape)  # The protocol cannot say that the rank is free.
