"""What a reader of measured round trips is given, and what it gives back."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from offramp.inputs.geography import Floats
from offramp.settings import AnyCase, Section

MAX_PROBES = 500_000
MAX_DELAY_S = 3600

# A table of fewer rows was written by hand, and each of them holds until the next.
_FEWEST_LOGGED = 20
_GAP_STEPS = 10
_SHORTEST_GAP_S = 1.0


class LinkColumns(Section):
    """Each is a name in the header, or a position counted from 0."""

    time: str | None = None
    delay: str | None = None


class LogFormat(Section):
    """How to read the times and the numbers of a log."""

    time_unit_s: Annotated[float, Field(gt=0, le=10**6)] | None = None
    decimal: Annotated[Literal["point", "comma"] | None, AnyCase] = None
    day_first: bool | None = None
    max_gap_s: Annotated[float, Field(gt=0)] | None = None


class LinkFormat(LogFormat):
    """How to read a trace. What is left out is told from the file."""

    columns: LinkColumns | None = None
    delay_unit_s: Annotated[float, Field(gt=0, le=10**6)] | None = None


@dataclass
class Probes:
    """When each was sent, and its round trip, which is not a number if it had no reply.

    `interval_s` is the longest time between probes, for a log that accounts for every probe. A gap in it is no outage.
    """

    sent_s: Floats
    round_trips_s: Floats
    facts: dict[str, Any]
    assumed: list[str] = field(default_factory=list)
    interval_s: float | None = None


def gap_after_s(step_s: float) -> float:
    """Return how long a log with that step must have no row, for that to count as a gap."""
    return max(_GAP_STEPS * step_s, _SHORTEST_GAP_S)


def usual_gap_s(rows: int, step_s: float) -> float:
    """Return `gap_after_s` for a table of so many rows. One that was written by hand has no gaps."""
    return gap_after_s(step_s) if rows >= _FEWEST_LOGGED else math.inf
