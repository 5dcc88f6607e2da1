"""Makes a Request from the parameters that a client sent, over gRPC or HTTP."""

import contextlib
import math
from collections.abc import Collection, Mapping
from typing import Any

from offramp.errors import InputError
from offramp.pipelines import Tensors
from offramp_vehicle.serving.requests import Request

NAMES = frozenset({"deadline_s", "timeout", "stream", "priority", "lon", "lat"})
"""Those that are read. Clients send others, for other servers."""
LONGEST_DEADLINE_S = 86_400.0
MAX_PRIORITY = 1_000_000
MAX_STREAM_LENGTH = 200

_UNSUPPORTED = {"classification": "classification", "shared_memory_region": "shared memory"}


def request_of(
    model: str, inputs: Tensors, arrival_s: float, parameters: Mapping[str, Any], call_deadline_s: float | None = None
) -> Request:
    """Return the request, or raise InputError. `call_deadline_s` is gRPC's own, from the arrival."""
    request = Request(model, inputs, arrival_s)
    deadlines_s = [] if call_deadline_s is None else [call_deadline_s]
    if "deadline_s" in parameters:
        deadlines_s.append(_number(parameters, "deadline_s", math.ulp(0), math.inf, "a number of seconds above 0"))
    if "timeout" in parameters:
        timeout_us = _number(parameters, "timeout", 0, math.inf, "a number of microseconds, or 0 for none")
        if timeout_us:
            deadlines_s.append(timeout_us / 1e6)
    if deadlines_s:
        request.deadline_s = min(*deadlines_s, LONGEST_DEADLINE_S)
    if "stream" in parameters:
        request.stream = _stream(parameters["stream"])
    if "priority" in parameters:
        request.priority = _priority(parameters)
    if "lon" in parameters or "lat" in parameters:
        request.lon = _number(parameters, "lon", -180, 180, "degrees from -180 to 180, and come with `lat`")
        request.lat = _number(parameters, "lat", -90, 90, "degrees from -90 to 90, and come with `lon`")
    return request


def refuse_extensions(tensor_name: str, parameter_names: Collection[str]) -> None:
    """Raise InputError if a tensor's parameters ask for what would be wrong to ignore."""
    for parameter, extension in _UNSUPPORTED.items():
        if parameter in parameter_names:
            raise InputError(f"tensor `{tensor_name[:200]}` asks for {extension}, which this server does not offer")


def _number(parameters: Mapping[str, Any], name: str, least: float, most: float, wanted: str) -> float:
    value: Any = parameters.get(name)
    if type(value) in (int, float, str):
        with contextlib.suppress(ValueError, OverflowError):
            number = float(value)
            if least <= number <= most and math.isfinite(number):
                return number
    raise InputError(f"the parameter `{name}` must be {wanted}")


def _priority(parameters: Mapping[str, Any]) -> int:
    wanted = f"a whole number from 0 to {MAX_PRIORITY:,}"
    priority = _number(parameters, "priority", 0, MAX_PRIORITY, wanted)
    if not priority.is_integer():
        raise InputError(f"the parameter `priority` must be {wanted}")
    return int(priority)


def _stream(value: Any) -> str | None:
    if type(value) not in (str, int) or len(str(value)) > MAX_STREAM_LENGTH:
        raise InputError(f"the parameter `stream` must be a name of at most {MAX_STREAM_LENGTH} characters")
    return str(value) or None
