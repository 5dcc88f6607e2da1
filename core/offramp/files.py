"""Writes results without losing what was there."""

import contextlib
import csv
import hashlib
import itertools
import json
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

from offramp.errors import InputError, RunError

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
    """Yield the folder that was asked for, or else a new one, which is removed again if nothing came of the run."""
    path = out or new_folder_in(parent)
    claim_folder(path, may_hold=may_hold)
    try:
        yield path
    finally:
        if not out and not any(path.iterdir()):
            path.rmdir()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write, which then replaces `path`. Readers see the old content or the new, and never a part."""
    # Threads share a process's id, and so do containers that share a volume.
    partial = path.with_name(f".{secrets.token_hex(8)}.partial{path.suffix}")
    try:
        with _naming(path):
            yield partial
            partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            if partial.is_dir():
                shutil.rmtree(partial)
            else:
                partial.unlink()


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Turn an OSError into a RunError that names the file."""
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}") from None


def replace_file(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


@contextlib.contextmanager
def appending(*paths: Path) -> Iterator[None]:
    """Cut the files back to what they held before the block, if it fails or is interrupted."""
    sizes = sizes_of(paths)
    try:
        yield
    except BaseException:
        cut_back(sizes)
        raise


def sizes_of(paths: Iterable[Path]) -> dict[Path, int]:
    return {path: path.stat().st_size if path.exists() else 0 for path in paths}


def cut_back(sizes: Mapping[Path, int]) -> None:
    """Truncate the files to those sizes, where that is possible."""
    for path, size in sizes.items():
        with contextlib.suppress(OSError):
            os.truncate(path, size)


def write_json(path: Path, content: object) -> None:
    replace_file(path, (json.dumps(content, indent=2) + "\n").encode())


def write_csv(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        _write_rows(file, rows)


def append_csv(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with _naming(path), appending(path), path.open("a", newline="", encoding="utf-8") as file:
        _write_rows(file, rows)


def append_lines(path: Path, header: bytes, lines: bytes) -> None:
    """Append lines to a file, after the header if it is empty."""
    with _naming(path), appending(path), path.open("ab") as file:
        file.writelines((lines,) if file.tell() else (header, lines))


def _write_rows(file: TextIO, rows: Iterable[dict[str, Any]]) -> None:
    writer = csv.writer(file)
    has_header = file.tell() > 0
    for row in rows:
        if not has_header:
            writer.writerow(row)
            has_header = True
        writer.writerow(map(as_cell, row.values()))


def as_cell(value: Any) -> Any:
    """Return a value for a CSV file. Text that a spreadsheet would run as a formula gets a quote in front."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def file_digest(path: Path) -> str:
    """Return a file's SHA-256, or raise InputError."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
