"""Tables: NumPy arrays whose rows have the fields of a dataclass or a named tuple."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NewType, Protocol, TypeVar, cast, get_type_hints, overload

import numpy as np
from numpy.typing import NDArray

Key = NewType("Key", int)
"""64 random bits that stand for one thing in one episode; see `randomness.py`."""

Small = Annotated[int, "32 bits"]
"""For the longest tables, whose size sets the simulator's speed."""
Tiny = Annotated[int, "8 bits"]

Row = TypeVar("Row")
Row_co = TypeVar("Row_co", covariant=True)

_FIELD_TYPES: dict[object, type] = {float: np.float64, bool: np.bool_, Key: np.uint64}
_FIELD_TYPES |= {int: np.int64, Small: np.int32, Tiny: np.int8}


class Rows(Protocol[Row_co]):
    """What a rule needs of a table, which a list or dictionary of dataclasses offers too."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Row_co: ...


class Table(Protocol[Row_co]):
    """A structured array as the type checker should see it: a number gives a row, a name a column."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Row_co]: ...
    @overload
    def __getitem__(self, index: int, /) -> Row_co: ...
    @overload
    def __getitem__(self, index: str, /) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, index: slice | NDArray[Any], /) -> "Table[Row_co]": ...
    def __setitem__(self, index: Any, value: Any, /) -> None: ...
    def item(self, index: int, /) -> tuple[Any, ...]: ...
    def tolist(self) -> list[tuple[Any, ...]]: ...


@functools.cache
def _dtype(record: Any) -> np.dtype[np.void]:
    fields = [(name, _FIELD_TYPES[kind]) for name, kind in get_type_hints(record, include_extras=True).items()]
    return np.dtype((np.record, np.dtype(fields, align=True)))


def new_table(record: type[Row], rows: int) -> Table[Row]:
    """A table of zeros."""
    return cast(Table[Row], np.zeros(rows, _dtype(cast(Any, record))))


def new_tables(record: type[Row], tables: int, rows: int) -> Table[Table[Row]]:
    """A stack of tables of zeros, one for each episode of a batch."""
    return cast(Table[Table[Row]], np.zeros((tables, rows), _dtype(cast(Any, record))))


def table_of(record: type[Row], rows: list[Any]) -> Table[Row]:
    """A table of the rows' fields of the same names. They may be dataclasses, rows or messages."""
    dtype = _dtype(cast(Any, record))
    return cast(Table[Row], np.array(list(map(operator.attrgetter(*dtype.names or ()), rows)), dtype))


def record_at(record: type[Row], table: Table[Row], row: int) -> Row:
    return record(*table.item(row))


def as_record(record: type[Row], row: Row) -> Row:
    return record(*np.void.item(cast(np.void, row)))  # A record's own attributes are slow to look up.


def records_of(record: type[Row], table: Table[Row]) -> list[Row]:
    """The rows as dataclasses, whose fields ordinary Python reads far faster."""
    return [record(*values) for values in table.tolist()]


def first_rows(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where runs of those lengths begin, if they are laid end to end."""
    return np.cumsum(counts, axis=0) - counts


def child_rows(firsts: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """The rows of each run in turn."""
    return np.repeat(firsts - first_rows(counts), counts) + np.arange(counts.sum())


def take_children(children: Table[Any], parents: Table[Any], first: str, count: str) -> Table[Any]:
    """The rows that the parents point to, with the parents changed to point into them."""
    rows = child_rows(parents[first], parents[count])
    parents[first] = first_rows(parents[count])
    return children[rows]


def joined(tables: Sequence[Table[Row]]) -> Table[Row]:
    """NumPy's own would drop the rows' alignment, and compiled code would take them for another type."""
    arrays = list(map(np.asarray, tables))
    return cast(Table[Row], np.concatenate(arrays, dtype=arrays[0].dtype))


def with_row(stack: Any, at: int, new: Any) -> Any:
    """The stack, with the one table of the stack `new` at that position. It is changed in place unless that is longer.

    Shorter tables are padded with zeros. All is copied as bytes, since NumPy copies records slowly, field by field.
    """
    if new.shape[1:] > stack.shape[1:]:
        old, stack = _as_bytes(stack), np.zeros((len(stack), *new.shape[1:]), stack.dtype)
        _as_bytes(stack)[:, : old.shape[1]] = old
    row = _as_bytes(stack)[at]
    row[: new.nbytes], row[new.nbytes :] = _as_bytes(new)[0], 0
    return stack


def _as_bytes(stack: Any) -> Any:
    return np.ndarray((len(stack), stack.nbytes // len(stack)), np.uint8, stack)
