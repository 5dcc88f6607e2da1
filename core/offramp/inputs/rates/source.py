"""What a reader of measured rates is given, and what it gives back."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from offramp.inputs.geography import Floats
from offramp.inputs.links.source import LogFormat
from offramp.settings import Section

MAX_STEPS = 1_000_000
MAX_RATE_BPS = 1e13


class RateColumns(Section):
    """The columns of a table. Each is a name in the header, or a position counted from 0."""

    time: str | None = Field(default=None, description="The column of the times.")
    rate: str | None = Field(default=None, description="The column of the rates.")


class RateFormat(LogFormat):
    """How to read a table of rates. What is left out is told from the file."""

    columns: RateColumns | None = Field(
        default=None, description="Which column of the trace is which. By default they go by their names."
    )
    rate_unit_bps: Annotated[float, Field(gt=0, le=MAX_RATE_BPS)] | None = Field(
        default=None,
        description="The bits a second in one unit of the trace's rate, such as `1e6`. By default the heading gives "
        "it.",
    )


@dataclass
class Steps:
    """Rates, each of which holds for so long before the next."""

    lengths_s: Floats
    rates_bps: Floats
    facts: dict[str, Any]
    assumed: list[str] = field(default_factory=list)
