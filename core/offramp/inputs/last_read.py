"""Keeps what a large file gave, since a sweep loads its scenario anew for every point and job."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

Found = TypeVar("Found")

_SLOW_S = 0.1


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:  # The reader says why, if it needs the file.
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


class LastRead(Generic[Found]):
    """Holds one result. Only a slow one is kept, so a later edit of its files cannot bear the same time as theirs."""

    def __init__(self) -> None:
        self._kept: tuple[object, Found] | None = None

    def get(self, files: Sequence[Path], options: object, read: Callable[[], Found]) -> Found:
        """Return what `read` gives. It must depend on nothing but those files and options."""
        key = [_stamp(file) for file in files], options
        if (kept := self._kept) and kept[0] == key:
            return kept[1]
        kept = self._kept = None  # The old result may be large, so it goes before the new one is read.
        began_s = time.monotonic()
        found = read()
        if time.monotonic() - began_s > _SLOW_S and key[0] == [_stamp(file) for file in files]:
            self._kept = key, found
        return found
