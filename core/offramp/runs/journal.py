"""A live run's journal: its station appends a line of JSON for each thing that happens, and others read along."""

import contextlib
import fcntl
import functools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from pydantic_core import from_json, to_json

from offramp.errors import InputError, RunError
from offramp.files import appending
from offramp.runs.locks import lock
from offramp.runs.migration import upgrade_journal_entry
from offramp.wire.v1.base_station_pb2 import JournalEntry

Entry = TypeVar("Entry", bound=Message)


class JournalError(RunError):
    """The journal cannot be written, so nothing more can be put on record."""


class Journal(Generic[Entry]):
    """A file with a line of protobuf's JSON for each entry.

    A line that is not whole was never acknowledged, and does not count.
    """

    def __init__(self, path: Path, kind: type[Entry]) -> None:
        self.path = path
        self._kind = kind
        self._read_bytes = 0

    def append(self, **fields: Any) -> Entry:
        """Write an entry with those fields, and return it."""
        entry = self._kind(**fields)
        line = to_json({name: getattr(entry, name) for name in fields}, fallback=_plain, inf_nan_mode="strings")
        try:
            with appending(self.path), self.path.open("ab") as file:
                file.write(line + b"\n")
        except OSError as error:
            raise JournalError(f"cannot write {self.path}: {error.strerror}") from None
        return entry

    def new_entries(self) -> Iterator[Entry]:
        """Yield the entries that this object has not read yet."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self.path.open("rb") as file:
            file.seek(self._read_bytes)
            while (line := file.readline()).endswith(b"\n"):
                try:
                    entry = self._parse(line)
                except (json_format.ParseError, ValueError, DecodeError) as error:
                    raise InputError(f"{self.path} is damaged at byte {self._read_bytes}: {error}") from None
                self._read_bytes += len(line)
                yield entry

    def _parse(self, line: bytes) -> Entry:
        # The constructor is many times quicker, but takes no number or bytes that are written as text.
        with contextlib.suppress(TypeError, ValueError):
            return self._kind(**from_json(line))
        entry = json_format.Parse(line, self._kind())
        if isinstance(entry, JournalEntry):
            upgrade_journal_entry(entry)
        return entry

    def take_over(self, refusal: str) -> Iterator[Entry]:
        """Become the one writer until the process ends, however it ends, and read what earlier ones wrote."""
        self.path.touch()
        self.attend()
        if not lock(self.path, os.O_WRONLY, fcntl.LOCK_EX | fcntl.LOCK_NB, contextlib.ExitStack()):
            raise InputError(refusal)
        yield from self.new_entries()
        os.truncate(self.path, self._read_bytes)

    def attend(self) -> None:
        """Keep the run from counting as abandoned until this process ends. Wait for any `abandoned` block first."""
        lock(self.path.parent, os.O_RDONLY, fcntl.LOCK_SH, contextlib.ExitStack())

    @contextlib.contextmanager
    def abandoned(self) -> Iterator[bool]:
        """Give whether no station or observer is at work in the folder. If so, none begins during the block."""
        with contextlib.ExitStack() as block:
            paths = self.path.parent, self.path
            yield all(lock(path, os.O_RDONLY, fcntl.LOCK_EX | fcntl.LOCK_NB, block) for path in paths)


def _plain(message: Any) -> dict[str, Any]:
    """Return a message's fields that are set or have a default. json_format would take several times as long."""
    simple, others = _fields(message.DESCRIPTOR)
    plain = {name: getattr(message, name) for name in simple}
    for field in others:
        value = getattr(message, field.name)
        if isinstance(value, Mapping):
            plain[field.name] = dict(value)
        elif field.is_repeated:
            plain[field.name] = list(map(_plain, value) if field.message_type else value)
        elif message.HasField(field.name):
            plain[field.name] = _plain(value) if field.message_type else value
    return plain


@functools.cache
def _fields(descriptor: Any) -> tuple[list[str], list[Any]]:
    """Return the names of a message's plain fields, and the descriptors of its repeated and optional ones."""
    others = [field for field in descriptor.fields if field.is_repeated or field.has_presence]
    return [field.name for field in descriptor.fields if field not in others], others
