"""Tables as people save them: any usual separator, a title above the header, and headers in any style."""

import contextlib
import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from offramp.decoding import folded
from offramp.errors import InputError
from offramp.inputs.numbers import Parser, is_number, number_or_nan
from offramp.inputs.opening import check_limit, errors_in, lines_of
from offramp.inputs.unread import refuse_by_name

MAX_TITLE_LINES = 50
WHITESPACE = " "
# Groups for `Table.columns`. The last is in degrees.
POSITION_NAMES: dict[str, tuple[str, ...]] = {
    "x": (
        "x vehiclex posx xpos positionx xposition xcoord xcoordinate xcenter",
        "personx containerx",
        "lon lng long longitude gpslon gpslng gpslong gpslongitude locationlongitude longitudedegrees",
    ),
    "y": (
        "y vehicley posy ypos positiony yposition ycoord ycoordinate ycenter",
        "persony containery",
        "lat latitude gpslat gpslatitude locationlatitude latitudedegrees",
    ),
}

_SEPARATORS = (",", ";", "\t", "|", WHITESPACE)
_UNITS = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), "m"),
    **dict.fromkeys(("ft", "foot", "feet"), "ft"),
    **dict.fromkeys(("deg", "degree", "degrees", "°", "°e", "°n", "decimal degrees", "wgs84"), "degrees"),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
    **{unit: unit for unit in ("km", "ms", "us", "ns", "min", "h", "khz", "mhz", "ghz")},
    **{unit: unit for unit in ("m/s", "km/h", "ft/s", "mps", "kmh", "kph", "kmph", "mph", "fps", "kn", "knots")},
}
_UNIT_SUFFIX = re.compile(rf"(.+?)[_ /]({'|'.join(_UNITS)}|km_h|m_s)")
_NO_UNIT = re.compile(r"[-–—/1]?")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|average|mean", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """A file, with the line that is taken for its header and split at one separator. `units` is a row below it."""

    path: Path
    line: int
    separator: str
    header: list[str]
    units: Sequence[str] = ()

    @cached_property
    def names(self) -> list[str]:
        return [name_and_unit(cell)[0] for cell in self.header]

    def columns(self, *groups: str) -> list[int]:
        """Return the columns of the first group that has any. A group is names from `name_and_unit`, with spaces."""
        for group in groups:
            wanted = group.split()
            if found := [at for at, name in enumerate(self.names) if name in wanted]:
                return found
        return []

    def columns_given(self, wanted: str) -> list[int]:
        """Return the columns with just that header, or else the one at that position."""
        if exact := [at for at, cell in enumerate(self.header) if folded(cell) == folded(wanted)]:
            return exact
        return [int(wanted)] if wanted.isdecimal() and int(wanted) < len(self.header) else []

    def unit(self, column: int) -> str | None:
        """Return the unit in a column's header, or else in the row below it."""
        below = self.units[column] if column < len(self.units) else ""
        return name_and_unit(self.header[column])[1] or _UNITS.get(below, below) or None

    def number(self, cells: list[str], at: int, parse: Parser) -> float:
        if math.isfinite(value := number_or_nan(cells[at], parse)):
            return value
        raise InputError(f"`{self.header[at].strip()}` must be a finite number with no unit; got {cells[at][:40]!r}")

    def rows(self, numeric: Iterable[int], passed_over: Counter[str]) -> Iterator[tuple[int, list[str]]]:
        """Yield the rows of data, each with its line's number and at least the header's cells. Count the others."""
        passed_over["lines above the header"] = max(self.line - 1, 0)
        line = self.line
        width = len(self.header)
        total = None  # A row that begins like one of totals, held back until another follows.
        may_have_totals = True
        lines = lines_of(self.path)
        rows = _split(itertools.islice(lines, self.line, None), self.separator)
        try:
            for cells in rows:
                line = self.line + rows.line_num if hasattr(rows, "line_num") else line + 1
                if len(cells) > width and any(map(str.strip, cells[width:])) and not cells[0].startswith("#"):
                    raise InputError(
                        f"line {line}: {len(cells)} cells, where the header has {width}; do they hold the separator?"
                    )
                cells += [""] * (width - len(cells))
                first = cells[0].strip() or next(filter(None, map(str.strip, cells)), "")
                if not first:
                    passed_over["empty rows"] += 1
                elif self.units and line == self.line + 1:
                    passed_over["rows of units"] += 1
                # A spreadsheet's #VALUE! is no comment, and neither is an id such as #7.
                elif cells[0].startswith("#") and not all(any(map(str.isdigit, cells[at])) for at in numeric):
                    passed_over["comments"] += 1
                elif cells == self.header:
                    passed_over["repeats of the header"] += 1
                else:
                    if total:  # Only the last row can be one of totals, so that word was an id.
                        yield total
                        total = None
                        may_have_totals = False
                    if may_have_totals and _TOTAL.fullmatch(first):
                        total = line, cells
                    else:
                        yield line, cells
        except csv.Error as error:
            raise InputError(f"after line {line}: a quote is not closed, or a cell is too long ({error})") from None
        finally:
            lines.close()
        passed_over["rows of totals"] += total is not None

    def records(
        self, columns: dict[str, int], needed: Sequence[int], most: int, what: str, parse: Parser
    ) -> dict[int, dict[str, Any]]:
        """Return each line's `id` and numbers, of which only the needed may not be blank.

        An exact repeat counts once.
        """
        lines: dict[tuple[tuple[str, Any], ...], int] = {}
        for line, cells in self.rows(needed, Counter()):
            with errors_in(f"line {line}"):
                given = ((key, at) for key, at in columns.items() if at in needed or cells[at].strip())
                row = [(key, cells[at].strip() if key == "id" else self.number(cells, at, parse)) for key, at in given]
            lines.setdefault(tuple(row), line)
            check_limit(len(lines), most, what)
        return {line: dict(row) for row, line in lines.items()}


def passed_over_in_words(passed_over: Counter[str]) -> list[str]:
    return [f"Passed over: {what}, {count:,}." for what, count in passed_over.items() if count]


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == WHITESPACE:
        return map(str.split, lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def possible_tables(path: Path) -> list[Table]:
    """Return a table for each line that may be the header, and each separator."""
    first_lines = itertools.islice(lines_of(path), MAX_TITLE_LINES)
    found = {}
    for (line, text), separator in itertools.product(enumerate(first_lines, 1), _SEPARATORS):
        with contextlib.suppress(csv.Error):
            found[line, separator] = next(_split([text.lstrip("#")], separator), [])
    return [
        Table(path, line, separator, cells, _as_units(found.get((line + 1, separator), [])))
        for (line, separator), cells in found.items()
        if cells
    ] or [Table(path, 1, ",", [])]


def table_by_position(tables: Iterable[Table], width: int, numeric: Sequence[int]) -> Table:
    """Return the table whose header is above the first line with numbers in those columns, or else a made-up one."""
    above: dict[tuple[str, int], Table] = {}
    for table in (table for table in tables if len(table.header) >= width):
        shape = (table.separator, len(table.header))
        positions = [str(at) for at in range(len(table.header))]
        is_numbered = len(positions) > 2 and table.header == positions  # pandas' header for columns with no names.
        if all(is_number(table.header[at]) for at in numeric) and not is_numbered:
            made_up = replace(table, line=table.line - 1, header=[f"column {at}" for at in positions], units=())
            return above.get(shape, made_up)
        above[shape] = table
    which = " and ".join(f"column {at}" for at in numeric)
    raise InputError(f"no line has {width} cells with a number in {which}; `columns` counts from 0")


def find_header(
    options: Iterable[tuple[Table, dict[str, list[int]]]],
    remedy: Callable[[list[str]], str],
    optional: Sequence[str] = (),
) -> tuple[Table, dict[str, int]]:
    """Return the first table that has a column for each key, and those columns.

    Each option is a table with the columns that could be each key. A key must have just one, but an `optional` key that
    has none is left out.
    """
    table, found = max(options, key=lambda option: sum(map(bool, option[1].values())))
    found = {key: columns for key, columns in found.items() if columns or key not in optional}
    if missing := [key for key, columns in found.items() if not columns]:
        refuse_by_name(table.path)
        if len(found) - len(missing) < 2:
            raise InputError(f"its format is not read, or no header names {', '.join(found)}; {remedy(missing)}")
        among = f"{', '.join(missing)}, among {table.separator.join(table.header)[:200]!r}"
        raise InputError(f"line {table.line} has no column for {among}; {remedy(missing)}")
    for key, columns in found.items():
        if len(columns) > 1:
            which = " and ".join(f"`{table.header[at].strip()}`" for at in columns)
            raise InputError(f"line {table.line}: {which} could each be the {key}; {remedy([key])}")
    return table, {key: columns[0] for key, columns in found.items()}


def _as_units(cells: list[str]) -> list[str]:
    """Return the cells as units, or nothing if they are none. Such a row has no digits, and a unit, bracket or dash."""
    texts = [folded(cell) for cell in cells]
    if any(re.search(r"\d", text) and not _NO_UNIT.fullmatch(text.strip("[]()")) for text in texts) or "1" in texts:
        return []
    if not any(text in (*_UNITS, "-", "hz") or text.startswith(("[", "(")) for text in texts):
        return []
    return ["" if _NO_UNIT.fullmatch(unit := text.strip("[]() ")) else unit for text in texts]


def name_and_unit(cell: str) -> tuple[str, str | None]:
    """Return a header's name without case, spaces or punctuation, and its unit: as in `Time (ms)`, or `time_s`."""
    text = folded(cell)
    unit = None
    if match := re.fullmatch(r"(.+?)[(\[]([^()\[\]]*)[)\]]", text):
        text = match[1]
        unit = _UNITS.get(match[2].strip(), match[2])
    elif match := _UNIT_SUFFIX.fullmatch(text):
        text = match[1]
        unit = _UNITS[match[2].replace("_", "/")]
    return re.sub(r"[\W_]", "", text), unit
