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
    """The columns of a table. Each is a name in the header, or a position counted from 0."""

    time: str | None = Field(default=None, description="The column of the probes' times.")
    delay: str | None = Field(default=None, description="The column of the round trips.")


class LogFormat(Section):
    """How to read the times and the numbers of a log."""

    time_unit_s: Annotated[float, Field(gt=0, le=10**6)] | None = Field(
        default=None,
        description="The seconds in one unit of the trace's time column. By default it is told from the file.",
    )
    decimal: Annotated[Literal["point", "comma"] | None, AnyCase] = Field(
        default=None, description="The trace's decimal mark. By default it is told from the file."
    )
    day_first: bool | None = Field(
        default=None, description="Whether 01/05/2019 in the trace is in May. By default it is told from the file."
    )
    max_gap_s: Annotated[float, Field(gt=0)] | None = Field(
        default=None,
        description="A longer time with no row is an outage in a trace of round trips, and a pause that is left out "
        "in one of rates. For a table of 20 rows or more, it is by default ten usual steps, and at least 1 s.",
    )


class LinkFormat(LogFormat):
    """How to read a trace. What is left out is told from the file."""

    columns: LinkColumns | None = Field(
        default=None, description="Which column of the trace is which. By default they go by their names."
    )
    delay_unit_s: Annotated[float, Field(gt=0, le=10**6)] | None = Field(
        default=None,
        description="The seconds in one unit of the trace's delay column. By default it is told from the file.",
    )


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
