"""Priority queues whose items are rows of a table.

A queue is a skew heap that is linked through its items, so it needs no memory of its own. It is known by the row of
its first item, which is NOBODY if it is empty.
"""

from dataclasses import dataclass

from offramp.model.episode import NOBODY
from offramp.model.jit import rule
from offramp.model.tables import Rows, Small


@dataclass(slots=True)
class Queued:
    """An item of a queue. The lowest `key` goes first, and among equals the lowest `tie`."""

    key: float = 0.0
    tie: int = 0
    left: Small = NOBODY
    right: Small = NOBODY
    parent: Small = NOBODY


@rule
def push(items: Rows[Queued], queue: int, row: int, key: float, tie: int) -> int:
    """Return the queue with that row added."""
    item = items[row]
    item.key = key
    item.tie = tie
    item.left = NOBODY
    item.right = NOBODY
    return _merge(items, queue, row)


@rule
def pop(items: Rows[Queued], queue: int) -> int:
    """Return the queue without its first item."""
    return _merge(items, items[queue].left, items[queue].right)


@rule
def remove(items: Rows[Queued], queue: int, row: int) -> int:
    """Return the queue without that row."""
    rest = pop(items, row)
    if row == queue:
        return rest
    parent = items[row].parent
    if items[parent].left == row:
        items[parent].left = rest
    else:
        items[parent].right = rest
    if rest != NOBODY:
        items[rest].parent = parent
    return queue


@rule
def _goes_before(one: Queued, other: Queued) -> bool:
    return one.key < other.key or (one.key == other.key and one.tie < other.tie)


@rule
def _merge(items: Rows[Queued], one: int, other: int) -> int:
    """Return the queue that has the items of both."""
    first = NOBODY
    last = NOBODY
    while one != NOBODY or other != NOBODY:
        if one == NOBODY or (other != NOBODY and _goes_before(items[other], items[one])):
            one, other = other, one
        if last == NOBODY:
            first = one
        else:
            items[last].left = one
            items[one].parent = last
        if other == NOBODY:
            break
        last = one
        one = items[last].right
        items[last].right = items[last].left
    return first
