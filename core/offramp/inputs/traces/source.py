"""What a reader of traces is given, and what it gives back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, FiniteFloat, TypeAdapter

from offramp.errors import InputError
from offramp.inputs.geography import FOOT_M, Floats
from offramp.inputs.opening import check_limit
from offramp.inputs.traces.clock import Clock, is_date, usually_spelled
from offramp.settings import AnyCase, Section, UserPath

MAX_SAMPLES = 20_000_000
MAX_TRACE_VEHICLES = 100_000
MAX_MAGNITUDE = 1e10

MARGIN_S = 30.0
"""How much of a trace is kept before the scenario's start and after its last release."""

CHECKED_ROWS = 100_000
"""From how many rows the units are judged."""

UNCHECKED = "`mobility.check_speeds: false` takes it as it is"
FASTEST_MPS = 150.0
SPEED_UNITS_MPS = {
    **dict.fromkeys(("ms", "mps"), 1.0),
    **dict.fromkeys(("kmh", "kph", "kmph", "kmhr"), 1 / 3.6),
    **dict.fromkeys(("mph", "mih"), 0.44704),
    **dict.fromkeys(("fts", "fps"), FOOT_M),
    **dict.fromkeys(("kn", "kt", "kts", "knots"), 1852 / 3600),
}

Time = float | str
Longitude = Annotated[float, Field(ge=-180, le=180)]
Latitude = Annotated[float, Field(ge=-90, le=90)]
_SECONDS = TypeAdapter(FiniteFloat)


def _seconds_or_text(value: Any) -> Any:
    if value is None:
        return None
    text = str(value).strip()
    if is_date(text) or ":" in usually_spelled(text):
        return text
    return _SECONDS.validate_python(value)


def _time_or_range(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return _seconds_or_text(value)
    if len(value) != 2 or None in value:
        raise ValueError("must be one time, or [earliest, latest]")
    return tuple(map(_seconds_or_text, value))


def highd_meta_file(trace: Path) -> Path:
    return trace.with_name(trace.name.rpartition("tracks")[0] + "recordingMeta.csv")


class Columns(Section):
    """The columns of a table. Each is a name in the header, or a position counted from 0."""

    time: str | None = Field(default=None, description="The column of the times.")
    id: str | None = Field(default=None, description="The column of the vehicles' ids.")
    x: str | None = Field(default=None, description="The column of x, or of the longitude.")
    y: str | None = Field(default=None, description="The column of y, or of the latitude.")


class TraceSource(Section):
    """A trace's file, and how to read it. What is left out is told from the file."""

    trace: UserPath = Field(description="The trace's file.")
    start_s: Annotated[Time | tuple[Time, Time] | None, BeforeValidator(_time_or_range)] = Field(
        default=None,
        description="The trace's time at which the scenario's clock reads 0: seconds, a time of day, or a date and "
        "time. `[earliest, latest]` draws it for each episode. By default it is the first sample's.",
    )
    format: Annotated[Literal["fcd", "ns2", "csv", "ngsim", "highd"] | None, AnyCase] = Field(
        default=None,
        description="The file's format. `fcd` is SUMO's floating-car XML. By default it is told from the file.",
    )
    units: Annotated[Literal["m", "km", "ft", "degrees"] | None, AnyCase] = Field(
        default=None, description="The unit of its positions. By default it is told from the file, or else `m`."
    )
    origin: tuple[Longitude, Latitude] | None = Field(
        default=None, description="The longitude and latitude of x = y = 0. By default it is the first position."
    )
    setdest: Annotated[Literal["position", "destination"] | None, AnyCase] = Field(
        default=None,
        description="What that ns-2 command gives: a `position`, as SUMO's traceExporter writes it, or a "
        "`destination`, as in ns-2, ns-3 and BonnMotion. By default it is told from the file.",
    )
    columns: Columns | None = Field(
        default=None, description="Which column is which. By default they go by their names."
    )
    decimal: Annotated[Literal["point", "comma"] | None, AnyCase] = Field(
        default=None, description="The decimal mark, also of a file of sites. By default it is told from the file."
    )
    time_unit_s: Annotated[float, Field(gt=0, le=10**6)] | None = Field(
        default=None,
        description="The seconds in one unit of the time column. By default the header gives it, or else it is 1.",
    )
    recording: str | None = Field(
        default=None,
        description="Which recording to read, where an NGSIM file joins several. Its number is `Global_Time` less 100 "
        "times `Frame_ID`.",
    )
    day_first: bool | None = Field(
        default=None, description="Whether 01/05/2019 is in May. By default it is told from the file."
    )
    max_gap_s: Annotated[float, Field(gt=0)] | None = Field(
        default=None,
        description="A vehicle that is missing for longer is off the road. By default it is five usual steps, and at "
        "least 2 s.",
    )
    check_speeds: bool | None = Field(
        default=None, description="The positions must give likely speeds, unless this is `false`."
    )

    @property
    def earliest_start(self) -> Time | None:
        return self.start_s[0] if isinstance(self.start_s, tuple) else self.start_s

    def spread_s(self, clock: Clock, first_s: float = 0.0) -> float:
        """Return how much later than the earliest an episode may start. The file begins at `first_s`."""
        if not isinstance(self.start_s, tuple):
            return 0.0
        earliest_s, latest_s = (clock.seconds(time, first_s) for time in self.start_s)
        if latest_s < earliest_s:
            raise InputError(f"`start_s` is a reversed range; write [{self.start_s[1]}, {self.start_s[0]}]")
        return latest_s - earliest_s


@dataclass
class Reading:
    """A file's samples as it has them.

    Rows are (position in `ids`, t_s, x, y), in the file's order and `units`. None is a unit not stated.

    `speeds` are as written, for `CHECKED_ROWS` at least, and `lines` are the rows' own. Either may be empty.
    `steps_s` are the times, in order, at which a file of time steps lists everyone on the road.
    With `doubts_units`, the file only asked for `units`, and may not have got them.
    With `has_waypoints`, the file itself says that vehicles drive straight from each row to the next.
    """

    format: str
    ids: list[str]
    rows: Floats
    units: str | None = None
    top_speed: float | None = None
    speed_unit_mps: float | None = None
    speeds: Floats = field(default_factory=lambda: np.zeros(0))
    lines: Floats = field(default_factory=lambda: np.zeros(0))
    steps_s: Floats = field(default_factory=lambda: np.zeros(0))
    clock: Clock = field(default_factory=Clock)
    doubts_units: bool = False
    has_waypoints: bool = False
    is_whole: bool = True
    facts: dict[str, Any] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)

    @property
    def may_hold_fixes(self) -> bool:
        """Whether a logger may have written it. The other formats come from simulators and cameras."""
        return self.format == "csv"

    def when(self, vehicle: str, time_s: float) -> str:
        """Return a vehicle's time as the file has it, with its lines, for a message."""
        if not len(self.lines):
            return self.clock.show(time_s)
        lines = self.lines[(self.rows[:, 0] == self.ids.index(vehicle)) & (self.rows[:, 1] == time_s)]
        return f"{self.clock.show(time_s)} ({' and '.join(f'line {line:.0f}' for line in lines[:3])})"


class Vehicles(dict[str, int]):
    """Numbers ids as they appear."""

    def __missing__(self, name: str) -> int:
        check_limit(len(self) + 1, MAX_TRACE_VEHICLES, "vehicles")
        if not 0 < len(name) <= 200:
            raise InputError("a vehicle's id is empty, or longer than 200 characters")
        number = self[name] = len(self)
        return number
