"""Keeps a simulation's summary in step with its rows, so that a run which is stopped has what it played."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from offramp.errors import RunError
from offramp.files import cut_back, sizes_of, write_json
from offramp.runs.folder import RunFolder

_PAUSE_OVER_WRITING = 30
"""A summary can take longer to write than an episode to play. Only a run that is killed loses those since the last."""


class Recording:
    """Writes a summary now and then. `summary` gives that of the episodes so far, or None if they have no task."""

    def __init__(self, folder: RunFolder, summary: Callable[[], dict[str, Any] | None]) -> None:
        self._folder = folder
        self._summary = summary
        self._due_s = 0.0
        self._files = folder.tasks_file, folder.subtasks_file, folder.hops_file, folder.journal_file
        # The files' sizes after the episodes that are counted, and after those that the written summary has.
        self._summarised = sizes_of(self._files)
        self._counted: dict[Path, int] | None = self._summarised

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        """Wrap the block that adds an episode to what `summary` gives. Its rows must all be written by then."""
        self._counted = None
        yield
        self._counted = sizes_of(self._files)
        began_s = time.monotonic()
        if began_s >= self._due_s:
            busy_s = time.thread_time()
            self._write_summary(self._counted)
            self._due_s = began_s + _PAUSE_OVER_WRITING * (time.thread_time() - busy_s)

    def close(self) -> None:
        """Leave the rows of just those episodes that the summary has."""
        cut_back(self._counted or self._summarised)
        if self._counted and self._counted is not self._summarised:
            try:
                self._write_summary(self._counted)
            except RunError:
                cut_back(self._summarised)
                raise

    def _write_summary(self, sizes: dict[Path, int]) -> None:
        summary = self._summary()
        if summary:
            write_json(self._folder.summary_file, summary)
        self._summarised = sizes
