"""Passes jobs and results between processes in temporary files, so that a block of any size takes no memory."""

import functools
import itertools
import pickle
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

_ITEMS_AT_ONCE = 16


class SpoolFolder:
    """A temporary folder. If this process is killed, loky's resource tracker removes it."""

    def __init__(self) -> None:
        from loky.backend import resource_tracker  # noqa: PLC0415

        self._path = Path(tempfile.mkdtemp(prefix="offramp-spool-"))
        self._numbers = itertools.count()
        resource_tracker.register(str(self._path), "folder")
        self._unregister = functools.partial(resource_tracker.unregister, str(self._path), "folder")

    def new_file(self) -> Path:
        """Return a path that has not been used."""
        return self._path / str(next(self._numbers))

    def close(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)
        self._unregister()


def write_items(path: Path, items: Iterable[Any]) -> int:
    """Pickle the items into the file as they come, and return its size in bytes."""
    remaining = iter(items)
    with path.open("wb") as file:
        while some := list(itertools.islice(remaining, _ITEMS_AT_ONCE)):
            pickle.dump(some, file, pickle.HIGHEST_PROTOCOL)
        return file.tell()


def read_items(path: Path) -> Iterator[Any]:
    """Yield the items that `write_items` wrote."""
    with path.open("rb") as file:
        while file.peek(1):
            yield from pickle.load(file)
