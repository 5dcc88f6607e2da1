"""Measured round trips as a table with a time and a delay column."""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from offramp.decoding import folded
from offramp.errors import InputError
from offramp.inputs.geography import Floats
from offramp.inputs.links.losses import Status, lose_markers, skipped_probes_s
from offramp.inputs.links.source import MAX_DELAY_S, MAX_PROBES, LinkColumns, LinkFormat, LogFormat, Probes
from offramp.inputs.numbers import Parser, is_number, number_or_nan, read_either_way
from offramp.inputs.opening import check_limit
from offramp.inputs.tables import (
    WHITESPACE,
    Table,
    find_header,
    passed_over_in_words,
    possible_tables,
    table_by_position,
)
from offramp.inputs.traces import clock

# A group counts only if the earlier ones are absent. The last group of times is when the reply came.
_NAMES = {
    "time": (
        r"(pub|publish|send|sent|tx|request)(time|timestamp|at)?",
        r"(unix|epoch|utc|elapsed|local)?(time|timestamp|datetime|t|ts)(utc|unix|epoch)?|epoch|elapsed",
        r"date|seconds",
        r"(sub|recv|receive|received|rx|reply)(time|timestamp|at)",
    ),
    "delay": (
        r"(ping)?(rtt|roundtrip)(time|delay|latency)?",
        r"(ping|e2e|network)?(delay|latency)|ping(time)?|responsetime",
        r"(avg|average|mean)(rtt|delay|latency|ping)|(rtt|delay|latency|ping)(avg|average|mean)",
    ),
}
_DELAY_WORD = re.compile(r"(?<![a-z])(rtt|delay|latency|ping|round.?trip)", re.IGNORECASE)
_DELAY_UNITS_S = {
    f"{prefix}{second}": unit_s
    for prefixes, unit_s in ((("",), 1.0), (("m", "milli"), 1e-3), (("u", "μ", "micro"), 1e-6), (("n", "nano"), 1e-9))
    for prefix in prefixes
    for second in ("s", "sec", "secs", "second", "seconds")
}
_UNITS_S = {
    "time": _DELAY_UNITS_S | {"min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0},
    "delay": _DELAY_UNITS_S,
}
_UNIT_LAST = re.compile(rf"(.+?)(?:in)?({'|'.join(_UNITS_S['time'])})")
_NUMBER_AND_UNIT = re.compile(rf"(.*\d) ?({'|'.join(_DELAY_UNITS_S)})")
_NO_REPLY = re.compile(r"|[-–—*?]|#?n/?a|nan|null|none|inf|lost|loss|(request )?timed? ?out\.?|no reply|fail(ed)?")
_SEQUENCE_NAMES = "seq icmpseq seqno seqnum sequence sequencenumber"
# Seconds since 1970, from 2001 to 2096.
_RECENT_S = (1e9, 4e9)


def names_a_delay(path: Path) -> bool:
    """Return whether any line that may be the file's header names a delay."""
    headers = (table.header for table in possible_tables(path) if table.separator != WHITESPACE)
    if any(len(header) > 1 and any(map(_DELAY_WORD.search, header)) for header in headers):
        return True
    return any(_columns_of("delay", None, table) for table in possible_tables(path))


def read_table(path: Path, keys: LinkFormat, section: str) -> Probes:
    table, roles = _find_roles(path, dict(keys.columns or LinkColumns()), section)
    read = functools.partial(_read, table, roles, keys, section)
    probes, decimal = read_either_way(read, keys.decimal, f"{section}.decimal")
    if decimal == "comma":
        probes.assumed.append("Its numbers have decimal commas.")
    return probes


def _find_roles(path: Path, given: dict[str, str | None], section: str) -> tuple[Table, dict[str, int]]:
    tables = possible_tables(path)
    if all((wanted or "").isdecimal() for wanted in given.values()):
        time, delay = (int(str(place)) for place in given.values())
        tables = [table_by_position(tables, max(time, delay) + 1, [delay])]
    # A title has words with spaces between too, and seldom a unit.
    tables.sort(key=lambda one: (one.separator == WHITESPACE, not _has_delay_unit(one)))

    def remedy(roles: list[str]) -> str:
        return (
            f"set `{section}.columns.{roles[0]}` to a name, or to a position from 0 (or give the output of `ping -D`)"
        )

    return find_header(((one, {role: _columns_of(role, given[role], one) for role in given}) for one in tables), remedy)


def _name_and_unit(role: str, table: Table, column: int) -> tuple[str, str | None]:
    """Return a column's name and unit, also from `rttMs`, `rtt in milliseconds` and `latency-us`.

    `pings` is a plural, and `rtt_min` a minimum.
    """
    name = folded(table.names[column])
    unit = table.unit(column)
    if unit is not None:
        unit = folded(unit).removeprefix("in ").rstrip(".")
        if (role, unit) == ("delay", "min"):
            return name + unit, None
        return name.removesuffix("in"), unit
    match = _UNIT_LAST.fullmatch(name)
    if match and match[2] in _UNITS_S[role] and any(re.fullmatch(group, match[1]) for group in _NAMES[role]):
        stem, suffix = match.groups()
        is_plural = suffix == "s" and not re.search(r"\Ws$|[a-z]S$", table.header[column])
        return stem, None if is_plural else suffix
    return name, "s" if name == "seconds" else None


def _columns_of(role: str, wanted: str | None, table: Table) -> list[int]:
    """Return the columns that could be the `time` or the `delay`: those that the user `wanted`, or else by name."""
    names = [_name_and_unit(role, table, at)[0] for at in range(len(table.header))]
    if not wanted:
        found = ([at for at, name in enumerate(names) if re.fullmatch(group, name)] for group in _NAMES[role])
        return next(filter(None, found), [])
    bare = re.sub(r"[\W_]", "", folded(wanted))
    return table.columns_given(wanted) or [at for at, name in enumerate(names) if name == bare]


def _has_delay_unit(table: Table) -> bool:
    return any(_name_and_unit("delay", table, at)[1] for at in _columns_of("delay", None, table))


def _read(table: Table, roles: dict[str, int], keys: LinkFormat, section: str, parse: Parser) -> Probes:
    time, delay = roles.values()
    names = {role: table.header[at].strip() for role, at in roles.items()}
    unit = _name_and_unit("delay", table, delay)[1]
    unit_s = keys.delay_unit_s or _DELAY_UNITS_S.get(unit or "")
    time_of = time_cell(table, time)
    lines: list[int] = []
    times: list[str] = []
    round_trips_s: list[float] = []
    passed_over = Counter[str]()
    status = Status(table)
    sequence = table.columns(_SEQUENCE_NAMES)[:1]
    is_vouched: list[bool] = []
    numbers: list[float] = []
    for line, cells in table.rows((time, delay), passed_over):
        is_answered = status.is_answered(cells)
        is_vouched.append(bool(is_answered))
        numbers += [number_or_nan(cells[at]) for at in sequence]
        try:
            written = "" if is_answered is False else folded(cells[delay])
            round_trips_s.append(_round_trip_s(written, unit_s, parse))
        except LookupError:
            found = f"is in `{unit}`, a unit that is not known" if unit else "has no unit"
            remedy = f"name it like `rtt_ms`, or set `{section}.delay_unit_s` to the seconds in one, such as 0.001"
            raise InputError(f"`{names['delay']}` {found}; {remedy}") from None
        except InputError as error:
            raise InputError(f"line {line}: `{names['delay']}` {error}; got {cells[delay][:40]!r}") from None
        times.append(time_of(cells))
        lines.append(line)
        check_limit(len(lines), MAX_PROBES, "samples")
    assumed = [f"Columns: time is `{names['time']}`, and the round trip is `{names['delay']}`."]
    delays_s = np.array(round_trips_s)
    lose_markers(delays_s, is_vouched, unit_s, assumed)
    is_too_long = delays_s > MAX_DELAY_S
    if is_too_long.any():
        row = is_too_long.argmax()
        raise InputError(f"line {lines[row]}: `{names['delay']}` is over the limit of {MAX_DELAY_S:,} s")
    sent_s = times_of_rows_s(table, time, times, lines, keys, section, parse, assumed)
    if re.fullmatch(_NAMES["time"][-1], _name_and_unit("time", table, time)[0]):
        sent_s = sent_s - np.nan_to_num(delays_s)
        assumed.append("A time is when the reply came, so its request left a round trip earlier.")
    skipped_s = skipped_probes_s(sent_s, np.array(numbers)) if sequence else np.zeros(0)
    if len(skipped_s):
        sent_s = np.append(sent_s, skipped_s)
        delays_s = np.append(delays_s, np.full(len(skipped_s), np.nan))
        assumed.append(f"The probes whose sequence numbers it skips had no reply: {len(skipped_s):,} of them.")
    assumed += passed_over_in_words(passed_over)
    return Probes(sent_s, delays_s, {"format": "table", "columns": names}, assumed)


def _round_trip_s(text: str, unit_s: float | None, parse: Parser) -> float:
    """Return a cell's round trip, or NaN for no reply. Raise LookupError if neither it nor its column has a unit."""
    if _NO_REPLY.fullmatch(text):
        return math.nan
    if match := _NUMBER_AND_UNIT.fullmatch(text):
        text = match[1]
        unit_s = _DELAY_UNITS_S[match[2]]
    if math.isnan(value := number_or_nan(text, parse)):
        raise InputError("must be a number, or empty where no reply came")
    if value < 0:
        raise InputError("cannot be negative (leave it empty where no reply came)")
    if unit_s is None:
        raise LookupError
    return value * unit_s


def time_columns(wanted: str | None, table: Table) -> list[int]:
    """Return the columns that could be a log's time."""
    return _columns_of("time", wanted, table)


def time_cell(table: Table, time: int) -> Callable[[list[str]], str]:
    """Return what gives a row's time as text, with its date if that has a column of its own."""
    date = next(iter(table.columns("date")), time)
    if date == time:
        return lambda cells: cells[time].strip()
    return lambda cells: clock.with_date(cells[date], cells[time].strip())


def times_of_rows_s(
    table: Table,
    time: int,
    texts: list[str],
    lines: list[int],
    keys: LogFormat,
    section: str,
    parse: Parser,
    assumed: list[str],
) -> Floats:
    """Return the times on those lines in seconds, or raise InputError for the first that is none."""
    unit = _name_and_unit("time", table, time)[1]
    times_s = _times_s(texts, unit, keys, section, parse, assumed) if texts else np.zeros(0)
    is_no_time = ~np.isfinite(times_s)
    if is_no_time.any():
        row = is_no_time.argmax()
        name = table.header[time].strip()
        expected = f"{clock.NUMBERS}, {clock.TIMES_OF_DAY}, or {clock.DATES}, like the first"
        raise InputError(f"line {lines[row]}: `{name}` must be {expected}; got {texts[row][:40]!r}")
    return times_s


def _times_s(
    texts: list[str], unit: str | None, keys: LogFormat, section: str, parse: Parser, assumed: list[str]
) -> Floats:
    """Return the times in seconds. Any that is not of the first one's kind is not a number."""
    first = _NUMBER_AND_UNIT.fullmatch(folded(texts[0]))
    if first and is_number(first[1]):
        texts = [folded(text).removesuffix(first[2]) for text in texts]
        unit = first[2]
    has_unit = keys.time_unit_s or unit
    one_log = np.zeros(len(texts))
    key = f"`{section}.time_unit_s`"
    kind, values, _ = clock.read_times(
        texts, parse, assumed, section, has_unit=bool(has_unit), day_first=keys.day_first
    )
    if kind == clock.DATES or not np.isfinite(values).all():
        return values
    if kind == clock.TIMES_OF_DAY:
        return clock.over_midnight(one_log, values)
    if not has_unit and (from_days_s := clock.from_day_numbers(one_log, values)) is not None:
        assumed.append(f"Its times are a spreadsheet's day numbers. {key} overrides that.")
        return from_days_s
    if not has_unit:
        since_1970 = (
            one for one in ("ms", "us", "ns") if _RECENT_S[0] < values[0] * _DELAY_UNITS_S[one] < _RECENT_S[1]
        )
        unit = next(since_1970, "s")
        assumed.append(f"Its times are in {unit}. {key} overrides that.")
    unit_s = keys.time_unit_s or _UNITS_S["time"].get(unit or "")
    if not unit_s:
        raise InputError(f"its time is in `{unit}`, a unit that is not known; set {key} to the seconds in one")
    return np.asarray((values - values.min()) * unit_s)
