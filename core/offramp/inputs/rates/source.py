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
    """Each is a name in the header, or a position counted from 0."""

    time: str | None = None
    rate: str | None = None


class RateFormat(LogFormat):
    """How to read a table of rates. What is left out is told from the file."""

    columns: RateColumns | None = None
    rate_unit_bps: Annotated[float, Field(gt=0, le=MAX_RATE_BPS)] | None = None


@dataclass
class Steps:
    """Rates, each of which holds for so long before the next."""

    lengths_s: Floats
    rates_bps: Floats
    facts: dict[str, Any]
    assumed: list[str] = field(default_factory=list)
