"""Finds an episode in a CSV file whose rows begin with their episodes, in order, without reading the rest."""

import csv
import itertools
import os
from collections.abc import Iterator
from typing import BinaryIO

_NEAR_BYTES = 65_536
_MOST_LINES_TRIED = 100


def lines_around(file: BinaryIO, episode: int) -> Iterator[bytes]:
    """The header, and whole rows among which are the episode's. Of a file that was sorted anew, those are all."""
    header = file.readline()
    yield header
    end = file.seek(0, os.SEEK_END)
    seen: dict[int, int] = {}
    for bound in (episode, episode + 1) if header.startswith(b"episode,") else ():
        low = len(header)
        high = end
        while high - low > _NEAR_BYTES:
            middle = (low + high) // 2
            found = _row_after(file, middle, header.count(b",") + 1)
            seen.update([found] if found else [])
            low, high = (middle, high) if found and found[1] < bound else (low, middle)
    numbers = [seen[at] for at in sorted(seen)]
    if numbers != sorted(numbers):
        seen = {}
    at = file.seek(max((at for at, number in seen.items() if number < episode), default=len(header)))
    end = min((at for at, number in seen.items() if number > episode), default=end)
    while at < end and (line := file.readline()):
        at += len(line)
        yield line


def _row_after(file: BinaryIO, offset: int, columns: int) -> tuple[int, int] | None:
    """Where a row begins, and its episode. An id may hold a line break, so not every line is a row."""
    at = file.seek(offset) + len(file.readline())
    for line in itertools.islice(file, _MOST_LINES_TRIED):
        cells = [] if line.count(b'"') % 2 else next(csv.reader([line.decode().replace("\r", "")]))
        if len(cells) == columns and cells[0].isdecimal():
            return at, int(cells[0])
        at += len(line)
    return None
