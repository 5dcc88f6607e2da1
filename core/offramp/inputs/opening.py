"""Opens a user's file, gzipped or not, and tells its format from its first bytes."""

import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import cast

from offramp.decoding import UNDECODABLE, encoding_of, tidy
from offramp.errors import InputError
from offramp.inputs.unread import refuse_binary, refuse_by_content
from offramp.progress import progress_bar

MAX_INPUT_BYTES = 8_000_000_000
MAX_LINE_CHARACTERS = 100_000

_GZIP_MAGIC = b"\x1f\x8b"
_HEAD_CHARACTERS = 1 << 18
_ENCODING_BYTES = 1 << 22
_MEGABYTE = 10**6
_SLOW_BYTES = 5_000_000
_XML_ROOTS = {"fcd-export": "fcd", "adag": "dax", "graphml": "graphml", "net": "sumo-net"}
_XML_ROOTS |= dict.fromkeys(("shapes", "additional", "additionals", "polygons", "add"), "sumo-shapes")


@contextlib.contextmanager
def errors_in(where: object) -> Iterator[None]:
    """Put the file or key in front of any InputError's message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def check_limit(count: int, most: int, what: str) -> None:
    """Raise InputError if the count is over the most. `what` ends the message: the things counted, and any remedy."""
    if count > most:
        raise InputError(f"over the limit of {most:,} {what}")


class _Counted(io.RawIOBase):
    """Counts the unpacked bytes, so that a small gzip file cannot expand without end, and reports each read."""

    def __init__(self, file: io.BufferedIOBase, on_read: Callable[[], None]) -> None:
        self._file = file
        self._on_read = on_read
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "memoryview | bytearray") -> int:  # type: ignore[override]
        """Fill the buffer. Where a gzip file breaks off, only the read that can give nothing fails."""
        view = memoryview(buffer)
        count = 0
        try:
            while count < len(view) and (more := self._file.readinto1(view[count:])):
                count += more
        except EOFError:
            if not count:
                raise
        self._size += count
        check_limit(self._size, MAX_INPUT_BYTES, "bytes")
        self._on_read()
        return count


@contextlib.contextmanager
def opened(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file's bytes, unpacked if it is gzipped, with a progress bar if it is large."""
    try:
        size = path.stat().st_size
        check_limit(size, MAX_INPUT_BYTES, "bytes")
        with path.open("rb") as raw, progress_bar(shown=size > _SLOW_BYTES) as bar:
            row = bar.add_task(f"reading {path.name}, MB", total=size // _MEGABYTE)
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
            counted = _Counted(file, lambda: bar.update(row, completed=raw.tell() // _MEGABYTE))
            yield io.BufferedReader(counted, _ENCODING_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(getattr(error, "strerror", None) or f"the gzip file is damaged ({error})") from None


@contextlib.contextmanager
def opened_text(path: Path, newline: str | None = None) -> Iterator[io.TextIOWrapper]:
    """Open a file as a stream of text, in the encoding of its first megabytes."""
    with opened(path) as file:
        encoding = encoding_of(file.peek(), _ENCODING_BYTES - 1)
        yield io.TextIOWrapper(file, encoding, UNDECODABLE, newline)


def lines_of(path: Path) -> Generator[str, None, None]:
    """Yield a file's lines, decoded and tidied."""
    with opened_text(path) as text:
        while line := text.readline(MAX_LINE_CHARACTERS):
            if len(line) == MAX_LINE_CHARACTERS:
                raise InputError(f"a line is over the limit of {MAX_LINE_CHARACTERS:,} characters")
            yield tidy(line)


def head_of(path: Path) -> str:
    """Return enough of a file's text to tell its format by, also where the rest turns out not to be readable."""
    with opened_text(path) as text:
        refuse_binary(cast(io.BufferedReader, text.buffer).peek())
        return tidy(text.read(_HEAD_CHARACTERS))


def format_of(path: Path) -> str:
    """Return `fcd`, `ns2`, `dot`, `dax`, `graphml`, `sumo-net`, `sumo-shapes`, `json`, or else `csv`."""
    head = head_of(path).strip()
    if not head:
        raise InputError("it is empty")
    if head.startswith("<"):
        root = re.search(r"<(?:[\w.-]+:)?(\w[\w.-]*)", re.sub(r"<!--.*?(?:-->|\Z)", "", head, flags=re.DOTALL))
        if root and root[1] in _XML_ROOTS:
            return _XML_ROOTS[root[1]]
        if root and root[1] == "osm":
            raise InputError("it is an OpenStreetMap file; SUMO's netconvert and polyconvert make a map of that")
        found = f"<{root[1]}>" if root else "no element"
        raise InputError(
            f"its kind of XML is not read: expected the <fcd-export> of `sumo --fcd-output`, a map's <net> or "
            f"<additional>, or a task graph's <adag> or <graphml>, and found {found}"
        )
    refuse_by_content(head)
    if head.startswith(("{", "[")):
        return "json"
    code = re.sub(r"/\*.*?(?:\*/|\Z)|(?://|#)[^\r\n]*", "", head, flags=re.DOTALL).lstrip()
    if re.match(r'\{\s*"', code):  # Its reader then says that JSON has no comments.
        return "json"
    if re.match(r"(strict\s+)?(di)?graph\b[^{;]{0,1000}\{", code, re.IGNORECASE):
        return "dot"
    return "ns2" if "$node_(" in code else "csv"
