"""Named columns, as dictionaries, CSV and JSON.

Turning numbers into text is most of the work. orjson does that for a whole array, to the shortest digits that read back
as the same number, in under half the time that Arrow takes.
"""

import csv
import functools
import io
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from offramp.files import as_cell

_CACHED_TEXTS = 8192
_TRUTHS = (False, True)


class Labels(NamedTuple):
    """A column with few different values. Each row has the position of its own."""

    values: Sequence[Any]
    codes: NDArray[np.integer[Any]]


Column = Labels | NDArray[Any]
"""NaN stands for no value: None, null, or an empty cell."""
Columns = Mapping[str, Column]
_Spelling = Callable[[Any], bytes]


def as_dictionaries(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*map(as_list, columns.values()), strict=True)]


def as_list(column: Column) -> list[Any]:
    if isinstance(column, Labels):
        column = np.array(column.values, object)[column.codes]
    elif column.dtype == float and np.isnan(column).any():
        column = np.where(np.isnan(column), np.array(None), column)
    values: list[Any] = column.tolist()
    return values


def as_csv(columns: Columns) -> tuple[bytes, bytes]:
    """Return the header and the rows, as CSV."""
    template = b",".join([b"%b"] * len(columns)) + b"\r\n"
    return template % tuple(map(_in_csv, columns)), _filled(template, list(columns.values()), _in_csv)


def as_nested_json(
    keys: Labels, outer: Columns, name: str, inner_keys: Column, inner: Columns, ends: list[int]
) -> bytes:
    """Return the members of a JSON object, one for each row of `outer`.

    Under `name`, each has an object of `inner`'s rows, up to its place in `ends`.
    """
    template = b"}}, " + _json_template(outer) + b", " + _in_json(name) + b": {\n"
    openings = _filled(template, [keys, *outer.values()], _in_json).splitlines()
    openings[0] = openings[0].removeprefix(b"}}, ")
    before = [b", "] * ends[-1]
    for first, opening in zip([0, *ends], openings, strict=False):
        before[first] = opening
    return _filled(b"%b" + _json_template(inner) + b"}", [before, inner_keys, *inner.values()], _in_json, b"}}")


def _json_template(columns: Columns) -> bytes:
    return b"%b: {" + b", ".join([_in_json(name) + b": %b" for name in columns])


def _filled(template: bytes, columns: Sequence[Column | list[bytes]], spell: _Spelling, ending: bytes = b"") -> bytes:
    """Return the template, filled in for each row. A column with one value throughout is filled in only once."""
    count = len(columns[0].codes if isinstance(columns[0], Labels) else columns[0])
    if not count:
        return ending
    texts = [column if isinstance(column, list) else _texts(column, spell) for column in columns]
    template %= tuple([own[0].replace(b"%", b"%%") if len(own) == 1 else b"%b" for own in texts])
    varying = [own for own in texts if len(own) > 1]
    cells = [b""] * (count * len(varying))
    for at, own in enumerate(varying):
        cells[at :: len(varying)] = own
    del texts, varying
    return (template * count + ending) % tuple(cells)


def _texts(column: Column, spell: _Spelling) -> list[bytes]:
    """Return the text of each row, or a single text if all rows have the same."""
    if not isinstance(column, Labels) and column.dtype == bool:
        column = Labels(_TRUTHS, column.astype(np.int8))
    if isinstance(column, Labels):
        texts = list(map(spell, column.values))
        return texts if len(texts) == 1 else as_list(Labels(texts, column.codes))
    is_constant = column[0] == column[-1] and (column == column[0]).all()
    numbers = np.ascontiguousarray(column[:1] if is_constant else column)
    text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)
    if b"n" in text:  # It has null for infinity.
        return list(map(spell, as_list(numbers)))
    return text[1:-1].split(b",")


@functools.lru_cache(_CACHED_TEXTS, typed=True)
def _in_csv(value: Any) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow((as_cell(value), ""))
    return line.getvalue().removesuffix(",\r\n").encode()


@functools.lru_cache(_CACHED_TEXTS, typed=True)
def _in_json(value: Any) -> bytes:
    return json.dumps(value).encode()
