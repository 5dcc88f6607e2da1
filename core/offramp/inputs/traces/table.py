"""Traces as tables: SUMO's CSV, NGSIM, highD, and any other with a time, an id, an x and a y."""

import csv
import functools
import math
import re
from array import array
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from offramp.errors import InputError
from offramp.inputs.geography import FOOT_M, UNITS_M
from offramp.inputs.numbers import Parser, number_or_nan, read_either_way
from offramp.inputs.opening import check_limit, lines_of
from offramp.inputs.tables import (
    POSITION_NAMES,
    WHITESPACE,
    Table,
    find_header,
    name_and_unit,
    passed_over_in_words,
    possible_tables,
    table_by_position,
)
from offramp.inputs.traces import clock
from offramp.inputs.traces.ids import ONE_VEHICLE, is_one_track, merge_spellings, numbers_its_rows, refuse_unnamed_id
from offramp.inputs.traces.source import (
    MAX_MAGNITUDE,
    MAX_SAMPLES,
    SPEED_UNITS_MPS,
    Reading,
    TraceSource,
    Vehicles,
    highd_meta_file,
)
from offramp.inputs.unread import FORMATS_READ

# SUMO names its columns after whoever comes first, who may be a person or a container.
_NAMES = POSITION_NAMES | {
    "time": (
        "time t timestamp timesteptime timestep simtime simulationtime datetime",
        "gpstime utctime timeutc date",
        "frame frameid",
    ),
    "id": (
        "vehicleid vehid trackid carid nodeid",
        "id",
        "vehicle veh car node name taxiid busid",
        "personid containerid",
        "tripid trajectoryid trajid objectid agentid",
        "trip track trajectory agent taxi bus plate licenseplate numberplate vin callsign",
        "deviceid device imei unitid driverid userid",
    ),
}
_NGSIM = {
    "time": ("frameid", "globaltime"),
    "id": ("vehicleid",),
    "x": ("localx", "globalx"),
    "y": ("localy", "globaly"),
}
# NGSIM's text files have no header. Its freeways have 18 columns and its streets 24, of which these come first.
_NGSIM_TEXT = ("Vehicle_ID", "Frame_ID", "Total_Frames", "Global_Time", "Local_X", "Local_Y", *"_" * 5, "v_Vel")
_NGSIM_WIDTHS = (18, 24)
_TIME_UNITS_S = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}
_NGSIM_FRAME_S = 0.1
_HIGHD_FRAME_S = 1 / 25
# The columns that give a speed, and its unit in m/s where a format fixes it.
_SPEEDS = {"vvel": FOOT_M, "xvelocity yvelocity": 1.0} | dict.fromkeys(
    ("vehiclespeed", "personspeed", "containerspeed", "speed", "velocity")
)
_NO_VALUE = re.compile(r"|-+|#?n/?a|nan|null|none|no fix", re.IGNORECASE)
_SUMO_WALKERS = ("DEFAULT_PEDTYPE", "DEFAULT_CONTAINERTYPE")


def read_table(source: TraceSource) -> Reading:
    table, roles = find_roles(source)
    is_id_given = bool(source.columns and source.columns.id)
    if "id" not in roles:
        refuse_unnamed_id(table, roles)
    elif not is_id_given and table.names[roles["id"]] == "id" and numbers_its_rows(table, roles["time"], roles["id"]):
        del roles["id"]
    read = functools.partial(_read, source, table, roles)
    reading, decimal = read_either_way(read, source.decimal, "mobility.decimal")
    # In a phone's log of a drive test, `node` is the base station.
    if "id" in roles and not is_id_given and table.names[roles["id"]] == "node" and is_one_track(reading.rows):
        del roles["id"]
        reading.ids = [ONE_VEHICLE]
        reading.rows[:, 0] = 0
    merge_spellings(reading)
    x_unit, y_unit = (_unit_of(table, role, roles[role]) for role in ("x", "y"))
    reading.units = source.units or x_unit or y_unit or ("ft" if reading.format == "ngsim" else None)
    if not source.units and (reading.units not in (None, "degrees", *UNITS_M) or y_unit not in (None, reading.units)):
        raise InputError(f"x is in `{x_unit}` and y in `{y_unit}`; set `mobility.units`")
    reading.facts["columns"] = names = {role: table.header[at].strip() for role, at in roles.items()}
    reading.assumed.insert(0, f"Columns: {', '.join(f'{role} is `{name}`' for role, name in names.items())}.")
    if "id" not in roles:
        reading.assumed.append(
            "No column names vehicles, so it is the log of one. `mobility.columns.id` overrides that."
        )
    if decimal == "comma":
        reading.assumed.append("Its numbers have decimal commas.")
    if reading.format == "highd" and names["x"] == "x":
        reading.assumed.append("A position is the corner of the vehicle's box, as written.")
    return reading


def find_roles(source: TraceSource) -> tuple[Table, dict[str, int]]:
    """Return the table, and its column for each of time, x and y, and for the id if it has one."""
    tables = possible_tables(source.trace)
    given = dict(source.columns or dict.fromkeys(("time", "id", "x", "y")))
    places = {role: int(wanted) for role, wanted in given.items() if wanted and wanted.isdecimal()}
    if all(role in places for role in given if role != "id" or given[role]):
        tables = [table_by_position(tables, max(places.values()) + 1, [places["x"], places["y"]])]
    tables = [_as_ngsim_text(table) if table.line == tables[0].line else table for table in tables]
    options = ((one, {role: _columns_of(role, given[role], one, source) for role in given}) for one in tables)
    return find_header(options, _remedy, optional=() if given["id"] else ("id",))


def _remedy(roles: list[str]) -> str:
    by_position = "give columns by position from 0, as in `mobility.columns: {time: 0, id: 1, x: 2, y: 3}`"
    formats = f" ({FORMATS_READ})" if len(roles) > 1 else ""
    return f"set `mobility.columns.{roles[0]}` to a name, or {by_position}{formats}"


def _format_of(table: Table, source: TraceSource) -> str:
    if source.format:
        return source.format
    if {"frame", "xvelocity"} <= set(table.names):
        return "highd"
    return "ngsim" if all(table.columns(*groups) for groups in _NGSIM.values()) else "csv"


def _unit_of(table: Table, role: str, column: int) -> str | None:
    """Return the unit that a column's name gives or implies, such as `frame`. An unknown one is as it is written."""
    name = table.names[column]
    if unit := table.unit(column):
        return unit
    if name == "globaltime":
        return "ms"
    if name in _NAMES[role][-1].split():
        return "frame" if role == "time" else "degrees"
    return None


def _as_ngsim_text(table: Table) -> Table:
    """Return the table with NGSIM's header if its line is a row of such a text file, and else as it is."""
    cells = table.header
    is_bare = table.separator == WHITESPACE and len(cells) in _NGSIM_WIDTHS
    if is_bare and cells[0].isdecimal() and cells[3].isdecimal() and len(cells[3]) >= 10:
        return Table(table.path, 0, WHITESPACE, [*_NGSIM_TEXT, *"_" * (len(cells) - len(_NGSIM_TEXT))])
    return table


def _columns_of(role: str, wanted: str | None, table: Table, source: TraceSource) -> list[int]:
    if not wanted:
        return table.columns(*(_NGSIM if _format_of(table, source) == "ngsim" else _NAMES)[role])
    return table.columns_given(wanted) or table.columns(name_and_unit(wanted)[0])


def _read(source: TraceSource, table: Table, roles: dict[str, int], parse: Parser) -> Reading:
    """Read the table's rows with one kind of decimal mark.

    Each gives six `values`: its vehicle, the position of its time among `times`, x, y, its speed and its line.
    """
    kind = _format_of(table, source)
    named = {name: at for at, name in enumerate(table.names)}
    time, x, y = (roles[role] for role in ("time", "x", "y"))
    vehicle = roles.get("id")
    speed_names = next((names for names in _SPEEDS if set(names.split()) <= named.keys()), "")
    speeds = [named[name] for name in speed_names.split()]
    date = named.get("date", time)
    # NGSIM's download joins several recordings. Within one, the clock less the frame's time is constant.
    clocks = [named[name] for name in ("globaltime", "frameid") if kind == "ngsim" and name in named]
    is_walker = _walker_test(table, named, vehicle)
    recordings = Counter[str]()
    passed_over = Counter[str]()
    vehicles = Vehicles()
    times: dict[str, int] = {}
    values = array("d")
    for line, cells in table.rows((x, y), passed_over):
        try:
            name = ONE_VEHICLE if vehicle is None else cells[vehicle].strip()
            if _NO_VALUE.fullmatch(cells[x].strip()) and _NO_VALUE.fullmatch(cells[y].strip()):
                passed_over["rows with no position" if name else "rows with no vehicle, such as empty time steps"] += 1
                continue
            if is_walker(cells):
                passed_over["positions of persons and containers"] += 1
                continue
            if len(clocks) == 2:
                clock_ms, frame = (table.number(cells, at, parse) for at in clocks)
                recording = f"{clock_ms - 100 * frame:.0f}"
                recordings[recording] += 1
                if source.recording not in (None, recording):
                    passed_over["rows of other recordings"] += 1
                    continue
            text = cells[time].strip() if date == time else clock.with_date(cells[date], cells[time].strip())
            # A speed only serves as a check, so it may be missing.
            speed = math.hypot(*[number_or_nan(cells[at], parse) for at in speeds]) if speeds else math.nan
            position = (table.number(cells, x, parse), table.number(cells, y, parse))
            values.extend((vehicles[name], times.setdefault(text, len(times)), *position))
            values.extend((speed if speed < MAX_MAGNITUDE else math.nan, line))
            check_limit(len(values) // 6, MAX_SAMPLES, "positions")
        except InputError as error:
            raise InputError(f"line {line}: {error}") from None
    if source.recording not in recordings and (source.recording or len(recordings) > 1):
        known = ", ".join(f"{name} ({count:,} rows)" for name, count in recordings.most_common(8)) or "none"
        raise InputError(f"its recordings, whose ids and frames overlap, are {known}; pick a `mobility.recording`")
    rows = np.frombuffer(values).reshape(-1, 6)
    reading = Reading(kind, list(vehicles), rows[:, :4], speeds=rows[:, 4], lines=rows[:, 5])
    if times:
        _read_times(source, list(times), table.header[time].strip(), _unit_of(table, "time", time), parse, reading)
    if not np.isnan(reading.speeds).all():
        reading.top_speed = float(np.nanmax(reading.speeds))
        unit = re.sub(r"\W|per", "", table.unit(speeds[0]) or "")
        reading.speed_unit_mps = SPEED_UNITS_MPS.get(unit) or _SPEEDS[speed_names]
    reading.assumed += passed_over_in_words(passed_over)
    return reading


def _walker_test(table: Table, named: dict[str, int], id_column: int | None) -> Callable[[list[str]], bool]:
    """Return a function that tells the rows of persons and containers in SUMO's CSV.

    A person has an edge and no lane, but so has every vehicle of a mesoscopic run.
    """
    if "timesteptime" not in named or id_column is None:
        return lambda _: False
    prefix = table.header[id_column].strip().lower().removesuffix("_id")
    kind, lane, edge = (named.get(prefix + name) for name in ("type", "lane", "edge"))
    rows = table.rows((), Counter())
    by_edge = prefix != "vehicle" or (lane is not None and any(cells[lane].strip() for _, cells in rows))

    def is_walker(cells: list[str]) -> bool:
        if lane is not None and cells[lane].strip():
            return False
        by_type = kind is not None and cells[kind].strip() in _SUMO_WALKERS
        return by_type or (by_edge and edge is not None and bool(cells[edge].strip()))

    return is_walker


def _read_times(
    source: TraceSource, written: list[str], name: str, unit: str | None, parse: Parser, reading: Reading
) -> None:
    """Put seconds into the reading's rows. Each spelling of a time is read once."""
    vehicles = reading.rows[:, 0]
    which = reading.rows[:, 1].astype(np.int64)
    assumed = reading.assumed
    has_unit = source.time_unit_s or unit
    overrides = "`mobility.time_unit_s` overrides that."
    texts = written if has_unit else clock.with_colons(written)
    kind, values, reading.clock = clock.read_times(
        texts, parse, assumed, "mobility", has_unit=bool(has_unit), day_first=source.day_first
    )
    are_numbers = kind == clock.NUMBERS
    times_s = values[which]
    is_no_time = ~np.isfinite(times_s)
    if is_no_time.any():
        row = is_no_time.argmax()
        expected = f"{kind} with no unit, {clock.TIMES_OF_DAY}, or {clock.DATES}" if are_numbers else kind
        got = written[which[row]][:40]
        raise InputError(f"line {reading.lines[row]:.0f}: `{name}` must be {expected}; got {got!r}")
    if kind == clock.TIMES_OF_DAY:
        times_s = clock.over_midnight(vehicles, times_s)
        if (times_s != values[which]).any():
            assumed.append("Its times pass midnight.")
        if texts is not written:
            assumed.append(f"Its times are HHMMSS. {overrides}")
    elif are_numbers and not has_unit and (from_days_s := clock.from_day_numbers(vehicles, times_s)) is not None:
        times_s = from_days_s
        assumed.append(f"Its times are a spreadsheet's day numbers. {overrides}")
    elif are_numbers:
        unit_s = source.time_unit_s or _time_unit_s(unit or "s", reading.format, source.trace)
        times_s = times_s / (1 / unit_s) if unit_s < 1 else times_s * unit_s  # 225 / 10 is exact; 225 × 0.1 is not.
        if unit_s != 1:
            assumed.append(f"A unit of `{name}` is {unit_s:g} s. {overrides}")
    if not are_numbers or (times_s != values[which]).any():
        values = values.copy()
        values[which] = times_s
        reading.clock.written = dict(zip(values.tolist(), written, strict=True))
    reading.rows[:, 1] = times_s


def _time_unit_s(unit: str, kind: str, trace: Path) -> float:
    if unit in _TIME_UNITS_S:
        return _TIME_UNITS_S[unit]
    if unit != "frame" or kind == "csv":
        raise InputError(f"its time is in `{unit}`; set `mobility.time_unit_s` to the seconds in one")
    if kind == "ngsim":
        return _NGSIM_FRAME_S
    meta = highd_meta_file(trace)
    if not meta.exists():
        return _HIGHD_FRAME_S
    try:
        return 1 / abs(float(next(csv.DictReader(lines_of(meta)))["frameRate"]))
    except (ValueError, KeyError, StopIteration, ZeroDivisionError, TypeError):
        raise InputError(f"{meta} gives no `frameRate`; set `mobility.time_unit_s`") from None
