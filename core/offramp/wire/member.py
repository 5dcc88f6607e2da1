"""What every service is at heart: an object that takes a time and a message and returns what to send."""

import math
from collections.abc import Container
from typing import Any, Protocol

from offramp.model.mobility import Motion
from offramp.model.places import LAST_CHOICES
from offramp.wire.v1 import offloading_pb2

MAX_JOBS = 10_000
"""A server with this many subtasks uploading or queued refuses more."""

SILENT_PERIODS = 5
"""An SV that has not been heard of for this many broadcast periods is forgotten."""

# Each hop leads the next, so that an SV's status is in every RSU's hands by the broadcast instant.
SV_LEAD, RSU_LEAD, BS_LEAD = 3, 2, 1
_HOP_S = 0.01
_LARGEST = 1e30

Messages = list[Any]


class Member(Protocol):
    @property
    def due_s(self) -> float:
        """The scenario time at which it wants `wake` called; infinite if never."""

    def wake(self, now_s: float) -> Messages: ...

    def receive(self, now_s: float, message: Any) -> Messages: ...


class BadMessage(ValueError):
    """A message that breaks the protocol. It changes nothing, and its sender gets INVALID_ARGUMENT."""


def next_broadcast_s(now_s: float, broadcast_s: float, lead: int) -> float:
    lead_s = lead * min(_HOP_S, broadcast_s / 10)
    return (math.floor((now_s + lead_s) / broadcast_s + 1e-6) + 1) * broadcast_s - lead_s


def motion_message(motion: Motion, at_s: float) -> offloading_pb2.Motion:
    x_m, y_m, vx_mps, vy_mps, on_road = motion
    return offloading_pb2.Motion(at_s=at_s, x_m=x_m, y_m=y_m, vx_mps=vx_mps, vy_mps=vy_mps, on_road=bool(on_road))


def motion_of(message: offloading_pb2.Motion) -> Motion:
    return Motion(message.x_m, message.y_m, message.vx_mps, message.vy_mps, message.on_road)


def check_known(name: str, known: Container[str], what: str) -> None:
    if name not in known:
        raise BadMessage(f"`{name[:200]}` is no {what} of this episode")


def check_numbers(message: Any, *fields: str, least: float = 0.0, most: float = _LARGEST) -> None:
    for field in fields:
        if not least <= getattr(message, field) <= most:
            raise BadMessage(f"{field} must be between {least:g} and {most:g}, not {getattr(message, field)}")


def check_motion(motion: offloading_pb2.Motion, latest_s: float) -> None:
    check_numbers(motion, "x_m", "y_m", "vx_mps", "vy_mps", least=-_LARGEST)
    check_numbers(motion, "at_s", least=-_LARGEST, most=latest_s)


def check_rv_status(status: Any, rvs: Container[str], latest_s: float) -> None:
    """Also of an offloading request, which carries the same."""
    check_known(status.sender, rvs, "request vehicle")
    check_motion(status.motion, latest_s)
    if len(status.last_choices) != LAST_CHOICES or status.last_choices.strip(b"\xff\x00\x01"):
        raise BadMessage(f"last_choices must be {LAST_CHOICES} bytes of -1, 0 or 1")


def check_sv_status(status: offloading_pb2.SvStatus, svs: Container[str], latest_s: float) -> None:
    check_known(status.sender, svs, "service vehicle")
    check_motion(status.motion, latest_s)
    check_numbers(status, "cpu_hz", least=1.0)
    check_numbers(status, "energy_budget_j", "free_s", "spent_j")


def check_execute(execute: offloading_pb2.Execute, rvs: Container[str], latest_s: float) -> None:
    check_known(execute.sender, rvs, "request vehicle")
    check_motion(execute.motion, latest_s)
    check_numbers(execute, "input_bytes", "cycles", "expires_s")
    check_numbers(execute, "full_rate_bps", least=1 / _LARGEST)


def answer(request: Any, kind: Any, **fields: Any) -> Any:
    """A message of the given kind that goes back to the request's sender."""
    return kind(
        episode=request.episode, sender=request.receiver, receiver=request.sender, number=request.number, **fields
    )
