"""What a reader of traces is given, and what it gives back."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from offramp.errors import InputError
from offramp.settings import AnyCase, Section

MAX_SAMPLES = 20_000_000
MAX_TRACE_VEHICLES = 100_000
MAX_MAGNITUDE = 1e10

MARGIN_S = 30.0
"""How much of a trace is kept before the scenario's start and after its last release."""

_CLOCK_UNITS_S = (1, 60, 3600, 86400)


class Columns(Section):
    time: str | None = None
    id: str | None = None
    x: str | None = None
    y: str | None = None


class TraceSource(Section):
    """What is left out is told from the file."""

    trace: Path
    start_s: float | None = None
    format: Annotated[Literal["fcd", "ns2", "csv", "ngsim", "highd"] | None, AnyCase] = None
    units: Annotated[Literal["m", "km", "ft", "degrees"] | None, AnyCase] = None
    origin: tuple[Annotated[float, Field(ge=-180, le=180)], Annotated[float, Field(ge=-90, le=90)]] | None = None
    setdest: Annotated[Literal["position", "destination"] | None, AnyCase] = None
    columns: Columns | None = None
    decimal: Annotated[Literal["point", "comma"] | None, AnyCase] = None
    time_unit_s: Annotated[float, Field(gt=0, le=10**6)] | None = None
    recording: str | None = None


@dataclass(frozen=True)
class Window:
    """The part that is needed: from `start_s` or else the first sample, for `length_s`, with a margin."""

    start_s: float | None = None
    length_s: float = math.inf

    @property
    def from_s(self) -> float:
        return -math.inf if self.start_s is None else self.start_s - MARGIN_S

    def until_s(self, first_s: float) -> float:
        return (first_s if self.start_s is None else self.start_s) + self.length_s + MARGIN_S


@dataclass
class Reading:
    """Rows are (position in `ids`, t_s, x, y), in the file's order and `units`. None is a unit not stated."""

    format: str
    ids: list[str]
    rows: NDArray[np.float64]
    units: str | None = None
    max_speed_mps: float | None = None
    is_whole: bool = True
    facts: dict[str, Any] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)


class Vehicles(dict[str, int]):
    """Numbers ids as they appear."""

    def __missing__(self, name: str) -> int:
        if len(self) == MAX_TRACE_VEHICLES:
            raise InputError(f"over the limit of {MAX_TRACE_VEHICLES:,} vehicles")
        if not 0 < len(name) <= 200:
            raise InputError("a vehicle's id is empty, or longer than 200 characters")
        number = self[name] = len(self)
        return number


def check_sample_count(count: int) -> None:
    if count > MAX_SAMPLES:
        raise InputError(f"over the limit of {MAX_SAMPLES:,} positions")


def clock_seconds(text: str) -> float:
    """From [days:]hours:minutes:seconds, or an ISO date and time. Anything else raises ValueError."""
    if "-" in text[1:] and ":" in text:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    parts = text.replace(",", ".").split(":")
    if not 3 <= len(parts) <= len(_CLOCK_UNITS_S):
        raise ValueError(text)
    return sum(float(part) * unit_s for part, unit_s in zip(reversed(parts), _CLOCK_UNITS_S, strict=False))
