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
    """Each is a name in the header, or a position counted from 0."""

    time: str | None = None
    id: str | None = None
    x: str | None = None
    y: str | None = None


class TraceSource(Section):
    """A trace's file, and how to read it. What is left out is told from the file."""

    trace: UserPath
    start_s: Annotated[Time | tuple[Time, Time] | None, BeforeValidator(_time_or_range)] = None
    format: Annotated[Literal["fcd", "ns2", "csv", "ngsim", "highd"] | None, AnyCase] = None
    units: Annotated[Literal["m", "km", "ft", "degrees"] | None, AnyCase] = None
    origin: tuple[Longitude, Latitude] | None = None
    setdest: Annotated[Literal["position", "destination"] | None, AnyCase] = None
    columns: Columns | None = None
    decimal: Annotated[Literal["point", "comma"] | None, AnyCase] = None
    time_unit_s: Annotated[float, Field(gt=0, le=10**6)] | None = None
    recording: str | None = None
    day_first: bool | None = None
    max_gap_s: Annotated[float, Field(gt=0)] | None = None
    check_speeds: bool | None = None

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
