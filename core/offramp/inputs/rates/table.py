"""Measured rates as a table with a time and a rate column."""

import functools
import math
import re
from collections import Counter
from pathlib import Path

import numpy as np

from offramp.decoding import folded
from offramp.errors import InputError
from offramp.inputs.geography import Floats
from offramp.inputs.links.source import usual_gap_s
from offramp.inputs.links.table import time_cell, time_columns, times_of_rows_s
from offramp.inputs.numbers import Parser, number_or_nan, read_either_way
from offramp.inputs.opening import check_limit
from offramp.inputs.rates.source import MAX_STEPS, RateColumns, RateFormat, Steps
from offramp.inputs.tables import (
    WHITESPACE,
    Table,
    find_header,
    passed_over_in_words,
    possible_tables,
    table_by_position,
)

_RATE = r"(?:bit|data)?rate|throughput|goodput|tput|bandwidth|bw|capacity"
_WAYS = {"uplink": r"up(?:load|link|stream)?|ul|tx", "downlink": r"down(?:load|link|stream)?|dl|rx"}
_UNIT_LAST = re.compile(
    r"(?P<name>.*?)(?:[\W_]+in)?[\W_]*(?P<unit>(?P<prefix>[kmg]i?|kilo|mega|giga)?(?P<what>bits?|bytes?|b)"
    r"(?:ps|(?:/|[_ ]per[_ ]|_)(?:s|sec|second)))[\W_]*",
    re.IGNORECASE,
)
_FACTORS = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "ki": 2.0**10, "mi": 2.0**20, "gi": 2.0**30}
_FACTORS |= {"kilo": 1e3, "mega": 1e6, "giga": 1e9}
_UNMEASURED = re.compile(r"|[-–—]|#?n/?a|nan|null|none")
_LONGEST_HEADING = 100


def names_a_rate(path: Path) -> bool:
    """Return whether any line that may be the file's header names a rate."""
    return any(_rate_columns(None, table, way) for table in possible_tables(path) for way in _WAYS)


def read_table(path: Path, keys: RateFormat, direction: str) -> Steps:
    section = f"rsus.{direction}"
    table, columns = _find_columns(path, keys.columns or RateColumns(), direction)
    read = functools.partial(_read, table, columns["time"], columns["rate"], keys, section)
    steps, decimal = read_either_way(read, keys.decimal, f"{section}.decimal")
    if decimal == "comma":
        steps.assumed.append("Its numbers have decimal commas.")
    return steps


def _find_columns(path: Path, given: RateColumns, direction: str) -> tuple[Table, dict[str, int]]:
    tables = possible_tables(path)
    if given.time and given.rate and (given.time + given.rate).isdecimal():
        tables = [table_by_position(tables, max(int(given.time), int(given.rate)) + 1, [int(given.rate)])]
    tables.sort(key=lambda table: table.separator == WHITESPACE)
    options = (
        (table, {"time": time_columns(given.time, table), "rate": _rate_columns(given.rate, table, direction)})
        for table in tables
    )
    return find_header(
        options, lambda roles: f"set `rsus.{direction}.columns.{roles[0]}` to a name, or to a position from 0"
    )


def _rate_columns(wanted: str | None, table: Table, direction: str) -> list[int]:
    """Return the columns that could be the rate. Those that name the direction come before those that name none."""
    if wanted:
        return table.columns_given(wanted)
    way = _WAYS[direction]
    names = [_name_of(heading) for heading in table.header]
    for pattern in (rf"(?:{way})(?:{_RATE}|speed)?|(?:{_RATE})(?:{way})", rf"(?:avg|mean)?(?:{_RATE})"):
        if found := [at for at, name in enumerate(names) if re.fullmatch(pattern, name)]:
            return found
    return []


def _name_of(heading: str) -> str:
    """Return a heading's letters without its unit. A unit of rate alone stands for `rate`."""
    heading = heading.strip()[:_LONGEST_HEADING]
    if match := _UNIT_LAST.fullmatch(heading):
        heading = match["name"] or "rate"
    return re.sub(r"[(\[].*|[\W_]", "", folded(heading))


def _unit_bps(table: Table, column: int, section: str) -> float:
    """Return the bits a second in one unit of a column. Raise InputError unless its heading leaves no doubt."""
    heading = table.header[column].strip()
    remedy = f"name it like `rate_mbps`, or set `{section}.rate_unit_bps` to the bits a second in one, such as 1e6"
    match = _UNIT_LAST.fullmatch(heading[:_LONGEST_HEADING])
    if not match:
        raise InputError(f"`{heading}` has no unit of rate that is known; {remedy}")
    factor = _FACTORS[(match["prefix"] or "").lower()]
    what = match["what"]
    unit = match["unit"]
    if len(what) > 1:
        return 8 * factor if what.lower().startswith("byte") else factor
    if not (unit.islower() or unit.isupper()):
        return 8 * factor if what == "B" else factor
    # With all letters in one case, only `bps` is sure to mean bits.
    if not unit.lower().endswith("bps"):
        raise InputError(f"`{heading}` could be in bits or in bytes; {remedy}")
    return factor


def _read(table: Table, time: int, rate: int, keys: RateFormat, section: str, parse: Parser) -> Steps:
    names = {"time": table.header[time].strip(), "rate": table.header[rate].strip()}
    unit_bps = keys.rate_unit_bps or _unit_bps(table, rate, section)
    lines: list[int] = []
    times: list[str] = []
    rates: list[float] = []
    passed_over = Counter[str]()
    time_of = time_cell(table, time)
    for line, cells in table.rows((time, rate), passed_over):
        if _UNMEASURED.fullmatch(folded(cells[rate])):
            passed_over["rows with no rate"] += 1
            continue
        value = number_or_nan(cells[rate], parse)
        if not 0 <= value < math.inf:
            raise InputError(f"line {line}: `{names['rate']}` must be a number from 0 up; got {cells[rate][:40]!r}")
        lines.append(line)
        times.append(time_of(cells))
        rates.append(value)
        check_limit(len(lines), MAX_STEPS, "rates")
    if not lines:
        raise InputError("it holds no rates")

    assumed = [f"Columns: time is `{names['time']}`, and the rate is `{names['rate']}`, in {unit_bps:,.10g} bit/s."]
    times_s = times_of_rows_s(table, time, times, lines, keys, section, parse, assumed)
    times_s = (times_s - times_s.min()).round(6)
    # A coarse clock gives several rows one time.
    starts_s, start_of_row, counts = np.unique(times_s, return_inverse=True, return_counts=True)
    rates_bps = unit_bps * np.bincount(start_of_row, rates) / counts
    lengths_s = _lengths_s(starts_s, keys, section, assumed)
    assumed += passed_over_in_words(passed_over)
    return Steps(lengths_s, rates_bps, {"format": "table", "columns": names, "samples": len(lines)}, assumed)


def _lengths_s(starts_s: Floats, keys: RateFormat, section: str, assumed: list[str]) -> Floats:
    """Return how long each rate holds: until the next, but only for the usual step at the end and before a pause."""
    steps_s = np.diff(starts_s)
    step_s = float(np.median(steps_s)) if len(steps_s) else 1.0
    max_gap_s = keys.max_gap_s or usual_gap_s(len(starts_s), step_s)
    is_pause = steps_s > max_gap_s
    if is_pause.any():
        assumed.append(
            f"Pauses with no row for over {max_gap_s:g} s are left out: {is_pause.sum():,}, of "
            f"{steps_s[is_pause].sum():,.6g} s in all. An outage is a rate of 0. `{section}.max_gap_s` overrides that."
        )
    return np.append(np.where(is_pause, min(step_s, max_gap_s), steps_s), step_s)
