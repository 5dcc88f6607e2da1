"""Which rows of a table belong to one vehicle, where its id is missing, is a row's number, or is misspelt."""

import itertools
from collections import Counter, defaultdict

import numpy as np

from offramp.decoding import folded
from offramp.errors import InputError
from offramp.inputs.geography import Floats
from offramp.inputs.tables import Table
from offramp.inputs.traces.source import Reading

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


def merge_spellings(reading: Reading) -> None:
    """Give one id to the rows whose ids differ only as `Car` and `car.` do, if together they make one smooth track."""
    alike = defaultdict[str, list[int]](list)
    for vehicle, name in enumerate(reading.ids):
        alike[folded(name).rstrip(".")].append(vehicle)
    if len(alike) == len(reading.ids):
        return
    vehicles = reading.rows[:, 0].astype(np.int64)
    counts = np.bincount(vehicles)
    rows_of = np.split(np.argsort(vehicles, kind="stable"), np.cumsum(counts)[:-1])
    merged = np.arange(len(reading.ids))
    for spellings in (spellings for spellings in alike.values() if len(spellings) > 1):
        if is_one_track(reading.rows[np.concatenate([rows_of[vehicle] for vehicle in spellings])]):
            merged[spellings] = max(spellings, key=counts.__getitem__)
    is_merged = merged != np.arange(len(merged))
    if is_merged.any():
        vehicle = int(is_merged.argmax())
        example = f"`{reading.ids[vehicle]}` and `{reading.ids[merged[vehicle]]}`"
        reading.assumed.append(f"Ids such as {example} are spellings of one, since their rows make one track.")
    kept, renumbered = np.unique(merged, return_inverse=True)
    reading.ids = [reading.ids[vehicle] for vehicle in kept]
    reading.rows[:, 0] = renumbered[vehicles]


def is_one_track(rows: Floats) -> bool:
    """Return whether there are steps from one id to another, and they are like the steps within an id."""
    steps = np.diff(rows[np.argsort(rows[:, 1])], axis=0)
    is_change = steps[:, 0] != 0
    if is_change.all() or not is_change.any():
        return False
    lengths = np.hypot(steps[:, 2], steps[:, 3])
    is_prompt = (steps[is_change, 1] > 0) & (steps[is_change, 1] <= 2 * np.median(steps[~is_change, 1]))
    return bool(is_prompt.all() and lengths[is_change].max() <= 2 * lengths[~is_change].max())


def _first_rows(table: Table) -> list[list[str]]:
    return [cells for _, cells in itertools.islice(table.rows((), Counter()), _ROWS_TO_TELL)]
