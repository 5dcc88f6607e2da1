"""Writes results without losing what was there."""

import contextlib
import csv
import io
import itertools
import json
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from offramp.errors import InputError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def claim_folder(path: Path, *, may_hold: str = "") -> None:
    """Create the folder, or make sure that it is empty: nothing is ever overwritten."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        if any(child.name != may_hold for child in path.iterdir()):
            raise InputError(f"{path} is not empty; choose another folder, or remove it first")
    except OSError as error:
        raise InputError(f"cannot use {path} as a folder: {error.strerror}") from None


def new_folder_in(parent: Path) -> Path:
    """Create a folder named after the time."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    try:
        parent.mkdir(parents=True, exist_ok=True)
        for attempt in itertools.count(1):
            with contextlib.suppress(FileExistsError):
                path = parent / (stamp if attempt == 1 else f"{stamp}-{attempt}")
                path.mkdir()
                break
    except OSError as error:
        raise InputError(f"cannot create a run folder in {parent}: {error.strerror}") from None
    return path


@contextlib.contextmanager
def folder_for_run(out: Path | None, parent: Path = Path("runs"), *, may_hold: str = "") -> Iterator[Path]:
    """The folder that was asked for, or else a new one, which is removed again if nothing came of the run."""
    path = out or new_folder_in(parent)
    claim_folder(path, may_hold=may_hold)
    try:
        yield path
    finally:
        if not out and not any(path.iterdir()):
            path.rmdir()


def replace_file(path: Path, content: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def write_json(path: Path, content: object) -> None:
    replace_file(path, (json.dumps(content, indent=2) + "\n").encode())


def write_csv(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    text = io.StringIO(newline="")
    _write_rows(text, rows)
    replace_file(path, text.getvalue().encode())


def append_csv(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with path.open("a", newline="", encoding="utf-8") as file:
        _write_rows(file, rows)


def _write_rows(file: TextIO, rows: Iterable[dict[str, Any]]) -> None:
    writer, has_header = csv.writer(file), file.tell() > 0
    for row in rows:
        if not has_header:
            writer.writerow(row)
            has_header = True
        writer.writerow(map(_as_text, row.values()))


def _as_text(value: Any) -> Any:
    """A spreadsheet would run an id that looks like a formula, unless a quote comes first."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
