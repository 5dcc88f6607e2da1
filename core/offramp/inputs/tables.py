"""Tables as people save them: any usual separator, a title above the header, and headers in any style."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from offramp.errors import InputError
from offramp.inputs.opening import opened_lines

MAX_TITLE_LINES = 50
WHITESPACE = " "

_SEPARATORS = (",", ";", "\t", "|", WHITESPACE)
_UNITS = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), "m"),
    **dict.fromkeys(("ft", "foot", "feet"), "ft"),
    **dict.fromkeys(("deg", "degree", "degrees", "°"), "degrees"),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
    **{unit: unit for unit in ("km", "ms", "us", "ns", "min", "h")},
}


class Line(NamedTuple):
    """A line that may be the header, split at one of the separators."""

    number: int
    separator: str
    cells: list[str]


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == WHITESPACE:
        return map(str.split, lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def possible_headers(path: Path) -> list[Line]:
    with opened_lines(path) as lines:
        first_lines, found = list(itertools.islice(lines, MAX_TITLE_LINES)), []
    for (number, text), separator in itertools.product(enumerate(first_lines, 1), _SEPARATORS):
        try:
            found += [Line(number, separator, cells) for cells in _split([text.lstrip("#")], separator) if cells]
        except csv.Error:
            continue
    return found


def name_and_unit(cell: str) -> tuple[str, str | None]:
    """The name without case, spaces or punctuation, from `Time (ms)`, `x [m]` or `time_s`."""
    text, unit = cell.strip().lower(), None
    if match := re.fullmatch(r"(.+?)[(\[]([^()\[\]]*)[)\]]", text):
        text, unit = match[1], _UNITS.get(match[2].strip(), match[2])
    elif (match := re.fullmatch(r"(.+)[_ /](\w+)", text)) and match[2] in _UNITS:
        text, unit = match[1], _UNITS[match[2]]
    return re.sub(r"[\W_]", "", text), unit


def rows_below(path: Path, header: Line) -> Iterator[tuple[int, list[str]]]:
    """Each with its line's number, and at least as many cells as the header."""
    line, width = header.number, len(header.cells)
    with opened_lines(path) as lines:
        rows = _split(itertools.islice(lines, header.number, None), header.separator)
        try:
            for cells in rows:
                line = header.number + rows.line_num if hasattr(rows, "line_num") else line + 1
                if len(cells) > width and any(map(str.strip, cells[width:])) and not cells[0].startswith("#"):
                    raise InputError(
                        f"line {line}: {len(cells)} cells, where the header has {width}; do they hold the separator?"
                    )
                yield line, cells + [""] * (width - len(cells))
        except csv.Error as error:
            raise InputError(f"after line {line}: a quote is not closed, or a cell is too long ({error})") from None
