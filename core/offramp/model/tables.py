"""Tables: NumPy arrays whose rows have the fields of a dataclass or a named tuple."""

import functools
import mmap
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

_SPARSE_FROM_BYTES = 2**20  # A smaller table is quicker to zero than to map.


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


class _Row(np.void):  # type: ignore[misc]
    """A table's row in ordinary Python. NumPy's own `record` takes seven times as long to read a field."""

    __setattr__ = np.void.__setitem__

    def __getattr__(self, name: str) -> Any:
        """Give all rows a property of this name, when a field that has it is first read."""
        if name not in (self.dtype.names or ()):
            raise AttributeError(name)
        setattr(_Row, name, property(operator.itemgetter(name)))
        return self[name]


@functools.cache
def _dtype(record: Any) -> np.dtype[np.void]:
    fields = [(name, _FIELD_TYPES[kind]) for name, kind in get_type_hints(record, include_extras=True).items()]
    return np.dtype((_Row, np.dtype(fields, align=True)))


def new_table(record: type[Row], rows: int) -> Table[Row]:
    """Return a table of zeros."""
    return cast(Table[Row], np.zeros(rows, _dtype(cast(Any, record))))


def new_tables(record: type[Row], tables: int, rows: int) -> Table[Table[Row]]:
    """Return a stack of tables of zeros, one for each episode of a batch."""
    return cast(Table[Table[Row]], np.zeros((tables, rows), _dtype(cast(Any, record))))


def new_sparse_tables(record: type[Row], tables: int, rows: int) -> Table[Table[Row]]:
    """Return a stack of tables of zeros that are sized for the worst case. If large, only used rows take memory."""
    dtype = _dtype(cast(Any, record))
    size_bytes = tables * rows * dtype.itemsize
    if size_bytes < _SPARSE_FROM_BYTES:
        return new_tables(record, tables, rows)
    # NumPy would zero it, or ask for pages of 2 MB, each of which one used row would fill.
    memory = mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE)
    return cast(Table[Table[Row]], np.ndarray((tables, rows), dtype, memory))


def new_sparse_table(record: type[Row], rows: int) -> Table[Row]:
    return new_sparse_tables(record, 1, rows)[0]


def table_of(record: type[Row], rows: list[Any]) -> Table[Row]:
    """Return a table of the items' fields of the same names. They may be dataclasses, rows or messages."""
    dtype = _dtype(cast(Any, record))
    return cast(Table[Row], np.array(list(map(operator.attrgetter(*dtype.names or ()), rows)), dtype))


def table_of_columns(record: type[Row], values: NDArray[Any]) -> Table[Row]:
    """Return the table whose fields are the columns of these values, in their order."""
    table = new_table(record, len(values))
    for name, column in zip(get_type_hints(record), values.T, strict=True):
        table[name] = column
    return table


def record_at(record: type[Row], table: Table[Row], row: int) -> Row:
    return record(*table.item(row))


def as_record(record: type[Row], row: Row) -> Row:
    return record(*np.void.item(cast(np.void, row)))


def records_of(record: type[Row], table: Table[Row]) -> list[Row]:
    """Return the rows as dataclasses, whose fields ordinary Python reads far faster."""
    return [record(*values) for values in table.tolist()]


def first_rows(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return where runs of those lengths begin, if they are laid end to end."""
    return np.cumsum(counts, axis=0) - counts


def child_rows(firsts: NDArray[np.int64], counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the rows of all the runs that begin at `firsts`, one run after another."""
    return np.repeat(firsts - first_rows(counts), counts) + np.arange(counts.sum())


def take_children(children: Table[Any], parents: Table[Any], first: str, count: str) -> Table[Any]:
    """Return the rows that the parents point to, and change the parents to point into them."""
    rows = child_rows(parents[first], parents[count])
    parents[first] = first_rows(parents[count])
    return children[rows]


def joined(tables: Sequence[Table[Row]]) -> Table[Row]:
    """Concatenate tables. NumPy alone would drop their alignment, which makes them another type in compiled code."""
    arrays = list(map(np.asarray, tables))
    return cast(Table[Row], np.concatenate(arrays, dtype=arrays[0].dtype))
