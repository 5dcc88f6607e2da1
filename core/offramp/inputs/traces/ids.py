"""Tells the log of one vehicle, which needs no id, from a table of several."""

import itertools
from collections import Counter

from offramp.errors import InputError
from offramp.inputs.tables import Table

ONE_VEHICLE = "vehicle"

_ROWS_TO_TELL = 2000
_FEWEST_NUMBERED = 5
_PARTS_OF_A_SECOND = "ms msec millis millisecond milliseconds us ns nsec nsecs nanosec subsec fraction"


def numbers_its_rows(table: Table, time: int, id_column: int) -> bool:
    """Return whether the id counts up by one with each row, and most rows have a time of their own."""
    rows = _first_rows(table)
    ids = [cells[id_column].strip() for cells in rows]
    if len(rows) < _FEWEST_NUMBERED or not all(name.isdecimal() and len(name) < 20 for name in ids):
        return False
    counts_up = all(int(later) == int(earlier) + 1 for earlier, later in itertools.pairwise(ids))
    return counts_up and len({cells[time] for cells in rows}) > len(rows) / 2


def refuse_unnamed_id(table: Table, roles: dict[str, int]) -> None:
    """Raise an error if many rows share their times, and a column with few values tells those rows apart."""
    rows = set(map(tuple, _first_rows(table)))
    times = Counter(cells[roles["time"]] for cells in rows)
    if len(times) >= 0.75 * len(rows):
        return
    for at in sorted(set(range(len(table.header))) - {*roles.values(), *table.columns(_PARTS_OF_A_SECOND)}):
        tells_apart = len({(cells[roles["time"]], cells[at]) for cells in rows}) == len(rows)
        values = len({cells[at] for cells in rows})
        if tells_apart and values <= min(3 * max(times.values()), len(rows) / 2):
            raise InputError(
                f"line {table.line} has no column for id, and its times repeat; "
                f"if `{table.header[at].strip()}` names the vehicles, set `mobility.columns.id` to that"
            )


def _first_rows(table: Table) -> list[list[str]]:
    return [cells for _, cells in itertools.islice(table.rows((), Counter()), _ROWS_TO_TELL)]
