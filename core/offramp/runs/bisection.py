"""Finds an episode in a CSV file whose rows begin with their episodes, in order, without reading the rest."""

import csv
import itertools
import os
from collections.abc import Iterator
from typing import BinaryIO

_NEAR_BYTES = 65_536
_MOST_LINES_TRIED = 100


def lines_around(file: BinaryIO, episode: int) -> Iterator[bytes]:
    """Yield the header, and whole rows among which are the episode's. If the file was sorted anew, yield all."""
    header = file.readline()
    yield header
    end = file.seek(0, os.SEEK_END)
    probed: dict[int, int] = {}  # The episodes of some rows, by their offsets.
    if header.startswith(b"episode,"):
        probed = _bisect(file, header, end, episode) | _bisect(file, header, end, episode + 1)
    numbers = [probed[offset] for offset in sorted(probed)]
    if numbers != sorted(numbers):
        probed = {}
    at = file.seek(max((offset for offset, number in probed.items() if number < episode), default=len(header)))
    end = min((offset for offset, number in probed.items() if number > episode), default=end)
    while at < end and (line := file.readline()):
        at += len(line)
        yield line


def _bisect(file: BinaryIO, header: bytes, end: int, episode: int) -> dict[int, int]:
    """Close in on the episode's first row. Return the episode of each row that was looked at, by its offset."""
    probed = {}
    low = len(header)
    high = end
    while high - low > _NEAR_BYTES:
        middle = (low + high) // 2
        found = _row_after(file, middle, header.count(b",") + 1)
        if found:
            offset, number = found
            probed[offset] = number
        if found and number < episode:
            low = middle
        else:
            high = middle
    return probed


def _row_after(file: BinaryIO, offset: int, columns: int) -> tuple[int, int] | None:
    """Return where the next row begins, and its episode. An id may hold a line break, so not every line is a row."""
    at = file.seek(offset) + len(file.readline())
    for line in itertools.islice(file, _MOST_LINES_TRIED):
        cells = [] if line.count(b'"') % 2 else next(csv.reader([line.decode().replace("\r", "")]))
        if len(cells) == columns and cells[0].isdecimal():
            return at, int(cells[0])
        at += len(line)
    return None
