"""Reads a few fields of a table's rows, several times as fast as NumPy gives whole rows to ordinary Python."""

import struct
from typing import Any

import numpy as np

from offramp.model.tables import new_table


def fields_of(record: type[Any], names: str) -> struct.Struct:
    """Return what unpacks those fields from `bytes_of` a table. They must be named in the record's own order."""
    row: Any = np.asarray(new_table(record, 0)).dtype
    layout = ""
    for name in names.split():
        kind, offset = row.fields[name]
        layout += f"{offset - struct.calcsize(layout)}x{kind.char}"
    return struct.Struct(f"{layout}{row.itemsize - struct.calcsize(layout)}x")


def bytes_of(table_or_row: Any) -> memoryview:
    """Return its bytes. They are not copied, so they follow its changes."""
    return np.frombuffer(table_or_row, np.uint8).data
