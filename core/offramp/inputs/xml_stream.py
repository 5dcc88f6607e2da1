"""Streams a large XML file through expat, within limits. Each reader sets its own handlers on the parser."""

from collections.abc import Iterable, Iterator
from typing import IO
from xml.parsers import expat

from offramp.errors import InputError
from offramp.inputs.opening import check_limit

MAX_XML_DEPTH = 32
MAX_TAG_BYTES = 16_000_000
CHUNK_CHARACTERS = 1 << 17
XML_ENTITIES = "XML entities are not allowed"


def chunks_of(file: IO[str]) -> Iterator[str]:
    """Yield the rest of a file's text."""
    while chunk := file.read(CHUNK_CHARACTERS):
        yield chunk


def parse_chunks(parser: expat.XMLParserType, chunks: Iterable[str]) -> Iterator[int]:
    """Parse a document, and yield the number of bytes so far after each chunk.

    Raise InputError if it declares an entity, which could expand without end, or has a tag that is too long.
    """
    parser.EntityDeclHandler = _refuse_entity
    size_bytes = 0
    for chunk in chunks:
        text = chunk if size_bytes else chunk.lstrip()  # Expat allows nothing before `<?xml`, not even a blank line.
        size_bytes += len(text.encode())
        parser.Parse(text)
        yield size_bytes
        check_limit(size_bytes - parser.CurrentByteIndex, MAX_TAG_BYTES, "bytes a tag")
    parser.Parse("", True)


def _refuse_entity(*_: object) -> None:
    raise InputError(XML_ENTITIES)
