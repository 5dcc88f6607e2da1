"""Writes a vehicle's records into a folder, for `recorded` to read. See docs/reference/serving-records.md."""

import contextlib
import fcntl
import logging
import math
import os
import re
import threading
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import orjson

from offramp.errors import InputError, RunError
from offramp.files import append_lines, claim_folder, write_json
from offramp.runs.locks import lock
from offramp.runs.manifest import MANIFEST, RUN_FORMAT, read_manifest
from offramp.serving.records import RequestRecord

SERVING = "serving"
"""The `mode` in the folder's run.json."""
RECORDS_FORMAT = 1
MAX_LINE_BYTES = 1_000_000
MAX_UNWRITTEN_BYTES = 8_000_000

_NAME = re.compile(r"requests-([0-9]{1,18})\.jsonl")
_FILES_KEPT = 8
_MIN_KEEP_MB = 0.1
_WRITE_EVERY_S = 0.2
_CLOSE_WITHIN_S = 2.0
_AS_LINE = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY

log = logging.getLogger(__name__)


def record_files(folder: Path) -> dict[int, Path]:
    """Return the folder's files of records by their numbers, the oldest first."""
    matches = ((_NAME.fullmatch(path.name), path) for path in folder.iterdir())
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


class RotatingFiles:
    """Appends lines to numbered files that each begin with `header`, and removes the oldest to stay in `keep_bytes`."""

    def __init__(self, folder: Path, keep_bytes: int, header: bytes) -> None:
        self.room_bytes = keep_bytes // _FILES_KEPT - len(header)
        """What one file holds after its header."""
        self._folder = folder
        self._keep_bytes = keep_bytes
        self._header = header
        found = record_files(folder)
        self._older = deque((path, path.stat().st_size) for path in found.values())
        self._older_bytes = sum(size for _, size in self._older)
        # A new file, since the last one may end in a torn line, or have another header.
        self._number = max(found, default=0) + 1
        self._used_bytes = 0

    def append(self, lines: deque[bytes]) -> None:
        """Write the lines, each of at most `room_bytes`. On a RunError, those that were not written are left."""
        while lines:
            if self._used_bytes + len(lines[0]) > self.room_bytes:
                self._begin_next()
            fitting = self._fitting(lines)
            content = b"".join(fitting)
            self._make_room(len(self._header) + self._used_bytes + len(content))
            append_lines(self._path, self._header, content)
            self._used_bytes += len(content)
            for _ in fitting:
                lines.popleft()

    @property
    def _path(self) -> Path:
        return self._folder / f"requests-{self._number:06}.jsonl"

    def _fitting(self, lines: deque[bytes]) -> list[bytes]:
        left_bytes = self.room_bytes - self._used_bytes
        fitting = []
        for line in lines:
            left_bytes -= len(line)
            if left_bytes < 0:
                break
            fitting.append(line)
        return fitting

    def _begin_next(self) -> None:
        size = len(self._header) + self._used_bytes
        self._older.append((self._path, size))
        self._older_bytes += size
        self._number += 1
        self._used_bytes = 0

    def _make_room(self, newest_bytes: int) -> None:
        while self._older and self._older_bytes + newest_bytes > self._keep_bytes:
            path, size = self._older[0]
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise RunError(f"cannot remove {path}: {error.strerror}") from None
            self._older.popleft()
            self._older_bytes -= size


class RecordWriter:
    """Keeps the newest `keep_mb` of records. A thread writes them, so that no request waits for the disk.

    `about` describes the vehicle, and heads each file. Records that cannot be written are lost, and counted in the
    files. Entering raises InputError if the folder holds something else, or another vehicle is writing there.
    """

    def __init__(self, folder: Path, keep_mb: float, about: Mapping[str, Any]) -> None:
        self._folder = folder
        self._keep_mb = keep_mb
        self._about = about
        self._lines = deque[bytes]()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write_until_closed, name="records", daemon=True)
        # Only `add` changes these two, and only the thread the others, so they need no lock.
        self._added_bytes = 0
        self._refused = 0
        self._taken_bytes = 0
        self._unwritten = 0
        self._lost_on_record = 0
        self._is_failing = False

    def __enter__(self) -> Self:
        header = orjson.dumps({"format": RECORDS_FORMAT, "vehicle": dict(self._about)}, option=_AS_LINE)
        least_mb = max(_MIN_KEEP_MB, 4 * _FILES_KEPT * len(header) / 1e6)
        if not least_mb <= self._keep_mb < math.inf:
            raise InputError(f"--keep-mb must be a number of at least {least_mb:g}, not {self._keep_mb:g}")
        with contextlib.ExitStack() as held:
            try:
                self._claim(held)
                keep_bytes = int(self._keep_mb * 1e6) - (self._folder / MANIFEST).stat().st_size
                self._files = RotatingFiles(self._folder, keep_bytes, header)
            except OSError as error:
                raise InputError(f"cannot keep records in {self._folder}: {error.strerror}") from None
            self._held = held.pop_all()
        self._longest_bytes = min(self._files.room_bytes, MAX_LINE_BYTES)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join(_CLOSE_WITHIN_S)
        if self._thread.is_alive():
            log.warning("the disk of %s does not answer, so the last records may be lost", self._folder)
        else:
            self._held.close()

    def add(self, record: RequestRecord) -> None:
        """Have a record written soon. This never waits, and never fails."""
        try:
            line = orjson.dumps(record, option=_AS_LINE)
        except orjson.JSONEncodeError:  # Such as a stream's name that is not Unicode.
            self._refused += 1
            return
        if len(line) > self._longest_bytes or self._added_bytes - self._taken_bytes > MAX_UNWRITTEN_BYTES:
            self._refused += 1
            return
        self._added_bytes += len(line)
        # orjson's bytes keep the whole buffer that they were written in, which is several times their length.
        self._lines.append(bytes(memoryview(line)))

    def _claim(self, held: contextlib.ExitStack) -> None:
        folder = self._folder
        folder.mkdir(parents=True, exist_ok=True)
        if not lock(folder, os.O_RDONLY, fcntl.LOCK_EX | fcntl.LOCK_NB, held):
            raise InputError(f"another process is writing to {folder}; give each vehicle a folder of its own")
        if not (folder / MANIFEST).exists():
            claim_folder(folder, may_hold="lost+found")  # A volume of its own has that.
        elif read_manifest(folder).get("mode") != SERVING:
            raise InputError(f"{folder} holds another kind of run; choose another folder, or remove it first")
        facts = {"vehicle": self._about["id"], "policy": self._about["policy"]}
        write_json(folder / MANIFEST, {"format": RUN_FORMAT, "mode": SERVING, **facts})

    def _write_until_closed(self) -> None:
        while not self._closing.wait(_WRITE_EVERY_S):
            self._write()
        self._write()

    def _write(self) -> None:
        lines = deque(self._lines.popleft() for _ in range(len(self._lines)))
        taken_bytes = sum(map(len, lines))
        if lines or self._refused + self._unwritten > self._lost_on_record:
            try:
                self._files.append(lines)
                self._note_losses()
                self._is_failing = False
            except RunError as error:
                self._unwritten += len(lines)
                if not self._is_failing:
                    log.warning("%s. Serving goes on, but its records are lost until that is mended", error)
                self._is_failing = True
        self._taken_bytes += taken_bytes

    def _note_losses(self) -> None:
        lost = self._refused + self._unwritten - self._lost_on_record
        if lost:
            self._files.append(deque([orjson.dumps({"lost": lost}, option=_AS_LINE)]))
            self._lost_on_record += lost
