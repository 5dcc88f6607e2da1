"""Traces as tables: SUMO's CSV, NGSIM, highD, and any other with a time, an id, an x and a y."""

import contextlib
import csv
import functools
import math
from array import array
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from offramp.errors import InputError
from offramp.inputs.numbers import Parser, read_either_way
from offramp.inputs.opening import opened_lines
from offramp.inputs.tables import rows_below
from offramp.inputs.traces.header import Header, find_header
from offramp.inputs.traces.source import (
    MAX_MAGNITUDE,
    Reading,
    TraceSource,
    Vehicles,
    check_sample_count,
    clock_seconds,
)

FOOT_M = 0.3048

_TIME_UNITS_S = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}
_NGSIM_FRAME_S, _HIGHD_FRAME_S = 0.1, 1 / 25
_SPEEDS = (("vehiclespeed",), ("vvel",), ("xvelocity", "yvelocity"), ("speed",))


@dataclass
class _Rows:
    vehicles: Vehicles = field(default_factory=Vehicles)
    values: "array[float]" = field(default_factory=lambda: array("d"))
    top_speed: float = -1.0
    has_clock_times: bool = False
    recordings: Counter[str] = field(default_factory=Counter)
    passed_over: Counter[str] = field(default_factory=Counter)


def read_table(source: TraceSource) -> Reading:
    header = find_header(source)
    read, decimal = read_either_way(functools.partial(_read_rows, source, header), source.decimal, "mobility.decimal")
    if source.recording not in read.recordings and (source.recording or len(read.recordings) > 1):
        known = ", ".join(f"{name} ({count:,} rows)" for name, count in read.recordings.most_common(8)) or "none"
        raise InputError(
            f"its recordings, whose ids and frames overlap, are {known}; pick one with `mobility.recording`"
        )
    rows = np.frombuffer(read.values).reshape(-1, 4)
    unit_s = 1.0 if read.has_clock_times else source.time_unit_s or _time_unit_s(source, header)
    rows[:, 1] = (
        rows[:, 1] / (1 / unit_s) if unit_s < 1 else rows[:, 1] * unit_s
    )  # 225 / 10 is exact; 225 × 0.1 is not.
    if np.abs(rows[:, 1]).max(initial=0) > MAX_MAGNITUDE:
        raise InputError("its times are too large to be seconds; set `mobility.time_unit_s`, to 0.001 for milliseconds")
    units = source.units or header.unit("x") or header.unit("y") or ("ft" if header.format == "ngsim" else None)
    if not source.units and (units not in (None, "m", "km", "ft", "degrees") or header.unit("y") not in (None, units)):
        raise InputError(f"x is in `{header.unit('x')}` and y in `{header.unit('y')}`; set `mobility.units`")
    names = {role: header.line.cells[at].strip() for role, at in header.roles.items()}
    assumed = [f"Columns: {', '.join(f'{role} is `{name}`' for role, name in names.items())}."]
    assumed += [f"A unit of `{names['time']}` is {unit_s:g} s. `mobility.time_unit_s` overrides that."] * (unit_s != 1)
    assumed += ["Its numbers have decimal commas."] * (decimal == "comma")
    assumed += ["A position is the corner of the vehicle's box, as written."] * (
        header.format == "highd" and names["x"] == "x"
    )
    assumed += [f"Passed over: {what}, {count:,}." for what, count in read.passed_over.items() if count]
    top_mps = read.top_speed * (FOOT_M if header.format == "ngsim" else 1.0) if read.top_speed >= 0 else None
    return Reading(header.format, list(read.vehicles), rows, units, top_mps, facts={"columns": names}, assumed=assumed)


def _time_unit_s(source: TraceSource, header: Header) -> float:
    unit = header.unit("time") or "s"
    if unit in _TIME_UNITS_S:
        return _TIME_UNITS_S[unit]
    if unit != "frame" or header.format == "csv":
        raise InputError(f"its time is in `{unit}`; set `mobility.time_unit_s` to the seconds in one")
    if header.format == "ngsim":
        return _NGSIM_FRAME_S
    meta = source.trace.with_name(source.trace.name.rpartition("tracks")[0] + "recordingMeta.csv")
    if not meta.exists():
        return _HIGHD_FRAME_S
    try:
        with opened_lines(meta) as lines:
            return 1 / abs(float(next(csv.DictReader(lines))["frameRate"]))
    except (ValueError, KeyError, StopIteration, ZeroDivisionError, TypeError):
        raise InputError(f"{meta} gives no `frameRate`; set `mobility.time_unit_s`") from None


def _read_rows(source: TraceSource, header: Header, number: Parser) -> _Rows:
    read = _Rows()
    read.passed_over["lines above the header"] = max(header.line.number - 1, 0)
    speeds = next(
        ([header.names[name] for name in names] for names in _SPEEDS if set(names) <= header.names.keys()), []
    )
    for line, cells in rows_below(source.trace, header.line):
        try:
            if reason := _why_no_position(cells, header) or _other_recording(cells, header, source, number, read):
                read.passed_over[reason] += 1
                continue
            _add_row(cells, header, number, read)
        except ValueError as error:
            raise InputError(f"line {line}: {error}") from None
        with contextlib.suppress(ValueError):  # Nothing rests on a speed.
            read.top_speed = max(read.top_speed, math.hypot(*(number(cells[at]) for at in speeds)) if speeds else -1)
    return read


def _why_no_position(cells: list[str], header: Header) -> str | None:
    name, x, y = (cells[header.roles[role]].strip() for role in ("id", "x", "y"))
    # A spreadsheet's #VALUE! is no comment, and neither is an id such as #7.
    if cells[0].startswith("#") and not all(any(map(str.isdigit, cell)) for cell in (x, y)):
        return "comments"
    if not (name or x or y):
        return "rows with no vehicle, such as empty time steps" if "".join(cells).strip() else "empty rows"
    return "repeats of the header" if x == header.line.cells[header.roles["x"]].strip() else None


def _other_recording(cells: list[str], header: Header, source: TraceSource, number: Parser, read: _Rows) -> str | None:
    """NGSIM's download joins several recordings. Within one, the clock less the frame's time is constant."""
    if header.format != "ngsim" or not {"globaltime", "frameid"} <= header.names.keys():
        return None
    clock_ms, frame = (_cell(cells, header, header.names[name], number, math.inf) for name in ("globaltime", "frameid"))
    name = f"{clock_ms - 100 * frame:.0f}"
    read.recordings[name] += 1
    return "rows of other recordings" if source.recording not in (None, name) else None


def _add_row(cells: list[str], header: Header, number: Parser, read: _Rows) -> None:
    roles = header.roles
    is_clock = ":" in cells[roles["time"]]
    read.has_clock_times |= is_clock
    time = _cell(cells, header, roles["time"], clock_seconds if is_clock else number, math.inf)
    x, y = (_cell(cells, header, roles[role], number, MAX_MAGNITUDE) for role in ("x", "y"))
    read.values.extend((read.vehicles[cells[roles["id"]].strip()], time, x, y))
    check_sample_count(len(read.values) // 4)


def _cell(cells: list[str], header: Header, column: int, parse: Parser, limit: float) -> float:
    try:
        if abs(value := parse(cells[column].strip())) < limit:
            return value
    except ValueError:
        pass
    kind = "hours:minutes:seconds or an ISO date and time" if parse is clock_seconds else "a finite number with no unit"
    raise ValueError(f"`{header.line.cells[column].strip()}` must be {kind}; got {cells[column][:40]!r}")
