"""Sorted lists of (value, index), in tables made beforehand. Ties go to the lower index."""

import math
from dataclasses import dataclass

from offramp.model.episode import NOBODY, Rsu
from offramp.model.jit import rule
from offramp.model.mobility import Motion, distance_m
from offramp.model.tables import Rows, Table, new_table

_FEW_RSUS = 8  # Up to here, a look at each is quicker than a search.


@dataclass(slots=True)
class Entry:
    value: float
    index: int


@rule
def insert_sorted(entries: Rows[Entry], count: int, value: float, index: int) -> int:
    """Insert among the first `count` entries and return their new count. A full list drops its last."""
    at = count
    while at > 0:
        before = entries[at - 1]
        if before.value < value or (before.value == value and before.index < index):
            break
        if at < len(entries):
            entries[at].value = before.value
            entries[at].index = before.index
        at -= 1
    if at < len(entries):
        entries[at].value = value
        entries[at].index = index
    return min(count + 1, len(entries))


@rule
def sort_entries(entries: Table[Entry]) -> None:
    """Sort in place by Shell's method, which needs no memory. A short table gets plain insertion."""
    gap = 1
    while 9 * gap < len(entries):
        gap = 3 * gap + 1
    while gap:
        for first in range(gap):
            spaced = entries[first::gap]
            for at in range(1, len(spaced)):
                insert_sorted(spaced, at, spaced[at].value, spaced[at].index)
        gap //= 3


@rule
def first_at_least(entries: Rows[Entry], value: float) -> int:
    """Return the position of the first sorted entry with at least that value, or else their number."""
    low = 0
    high = len(entries)
    while low < high:
        middle = (low + high) // 2
        if entries[middle].value < value:
            low = middle + 1
        else:
            high = middle
    return low


@rule
def step_outward(by_x: Rows[Entry], x_m: float, left: int, right: int) -> tuple[int, float, int, int]:
    """Return the index and gap of whichever of the entries `left` and `right` is closer to x, and the next two."""
    left_gap_m = x_m - by_x[left].value if left >= 0 else math.inf
    right_gap_m = by_x[right].value - x_m if right < len(by_x) else math.inf
    if left_gap_m < right_gap_m:
        return by_x[left].index, left_gap_m, left - 1, right
    if right_gap_m < math.inf:
        return by_x[right].index, right_gap_m, left, right + 1
    return NOBODY, math.inf, left, right


def sorted_by_x(rsus: Table[Rsu]) -> Table[Entry]:
    by_x = new_table(Entry, len(rsus))
    by_x["index"] = rsus["x_m"].argsort(kind="stable")
    by_x["value"] = rsus["x_m"][by_x["index"]]
    return by_x


@rule
def nearest_rsu(rsus: Rows[Rsu], by_x: Rows[Entry], motion: Motion) -> int:
    """Return the row of the RSU that is nearest to that point, and of several the first."""
    nearest = 0
    nearest_m = math.inf
    if len(rsus) <= _FEW_RSUS:
        for row in range(len(rsus)):
            away_m = distance_m(motion, rsus[row].x_m, rsus[row].y_m)
            nearest = row if away_m < nearest_m else nearest
            nearest_m = min(nearest_m, away_m)
        return nearest
    right = first_at_least(by_x, motion.x_m)
    left = right - 1
    while True:
        index, gap_m, left, right = step_outward(by_x, motion.x_m, left, right)
        if index == NOBODY or gap_m > nearest_m:
            return nearest
        away_m = distance_m(motion, rsus[index].x_m, rsus[index].y_m)
        if away_m < nearest_m or (away_m == nearest_m and index < nearest):
            nearest = index
            nearest_m = away_m
