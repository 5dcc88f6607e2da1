"""From a task graph's file, of any format, to a checked `TaskGraph`."""

import io
import json
from pathlib import Path
from typing import Any, cast
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from offramp.decoding import text_of
from offramp.errors import InputError
from offramp.inputs import opening
from offramp.inputs.graphs.dot import read_dot
from offramp.inputs.graphs.formats import JSON_READERS, XML_READERS
from offramp.inputs.graphs.graph import TaskGraph
from offramp.inputs.unread import FORMATS_READ, refuse_by_name
from offramp.inputs.xml_stream import MAX_XML_DEPTH, XML_ENTITIES

MAX_GRAPH_BYTES = 64_000_000

# The key that marks each kind of JSON.
JSON_FORMATS = {"workflow": "wfformat", "task_graph": "dagbench", "dependencies": "dagbench", "nodes": "node-link"}


def read_graph(path: Path, kind: str | None = None) -> TaskGraph:
    """Return the graph in a file, checked for cycles. Without a `kind`, its format is told from its content."""
    try:
        graph = _read(path, kind or opening.format_of(path))
        graph.in_order()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except KeyError as error:
        raise InputError(f"{path}: an item lacks {error}, which its format requires") from None
    except (TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{path}: it is not laid out as its format requires ({error})") from None
    return graph


def _read(path: Path, kind: str) -> TaskGraph:
    with opening.opened(path) as file:
        content = file.read(MAX_GRAPH_BYTES + 1)
        opening.check_limit(len(content), MAX_GRAPH_BYTES, "bytes for a task graph")
        if kind == "dot":
            return read_dot(text_of(content))
        if kind in XML_READERS:
            return XML_READERS[kind](_parse_xml(content))
        if kind in JSON_READERS:
            return JSON_READERS[kind](parse_json(content))
        document = parse_json(content) if kind == "json" else {}
        for key, json_format in JSON_FORMATS.items():
            if key in document:
                return JSON_READERS[json_format](document)
    refuse_by_name(path)
    raise InputError(f"it is no task graph, or its format is not read; {FORMATS_READ}")


def parse_json(content: bytes) -> Any:
    try:
        return json.loads(text_of(content))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and error.colno == 1:
            raise InputError(f"line {error.lineno} begins a second value, and JSON Lines is not read") from None
        raise InputError(f"line {error.lineno}: not JSON ({error.msg})") from None
    except RecursionError:
        raise InputError("over the limit of about 1,000 levels of nesting") from None


def _parse_xml(content: bytes) -> Element:
    """Return a document's root."""
    text = io.StringIO(text_of(content).lstrip())
    depth = 0
    try:
        for event, element in iterparse(text, ("start", "end")):  # noqa: B007 - the last is the root
            depth += 1 if event == "start" else -1
            opening.check_limit(depth, MAX_XML_DEPTH, "levels of nesting")
    except DefusedXmlException:
        raise InputError(XML_ENTITIES) from None
    except (ParseError, LookupError) as error:
        raise InputError(f"not a whole XML file ({error})") from None
    return cast(Element, element)
