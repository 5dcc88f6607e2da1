"""SUMO floating-car data, as XML or gzipped XML."""

import gzip
import math
import re
import zlib
from array import array
from pathlib import Path
from xml.parsers import expat

import numpy as np

from offramp.errors import InputError
from offramp.inputs.trace import MAX_SAMPLES, MAX_TRACE_VEHICLES, Trace

MAX_XML_BYTES = 4_000_000_000
MAX_TAG_BYTES = 16_000_000
MAX_XML_DEPTH = 32
MAX_MAGNITUDE = 1e10

_GZIP_MAGIC = b"\x1f\x8b"
_GEOGRAPHIC = re.compile(r'fcd-output\.geo\s+value="(true|1|yes|on)"', re.IGNORECASE)
_CLOCK_UNITS_S = (1, 60, 3600, 86400)


def read_fcd(path: Path) -> Trace:
    reader = _Reader()
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
            size = 0
            while chunk := file.read(1 << 20):
                size += len(chunk)
                reader.parser.Parse(chunk)
                if size > MAX_XML_BYTES or size - reader.parser.CurrentByteIndex > MAX_TAG_BYTES:
                    raise InputError(f"over the limit of {MAX_XML_BYTES:,} bytes of XML, or {MAX_TAG_BYTES:,} a tag")
            reader.parser.Parse(b"", True)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(getattr(error, "strerror", None) or f"the gzip file is damaged ({error})") from None
    except (expat.ExpatError, LookupError) as error:
        raise InputError(f"expected the whole XML file of `sumo --fcd-output` ({error})") from None
    except ValueError as error:
        raise InputError(f"line {reader.parser.CurrentLineNumber}: {error}") from None
    return Trace.from_rows(list(reader.vehicles), np.frombuffer(reader.rows).reshape(-1, 4))


class _Reader:
    """Streams the file. Persons and containers have positions too, and are not vehicles."""

    def __init__(self) -> None:
        self.vehicles: dict[str, int] = {}
        self.rows = array("d")
        self.time_s: float | None = None
        self.depth = 0
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CommentHandler = self._comment
        self.parser.EntityDeclHandler = self._refuse_entity

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        try:
            if self.depth == 1 and name != "fcd-export":
                raise ValueError(f"expected <fcd-export>, as `sumo --fcd-output` writes, and found <{name}>")
            if name == "vehicle":
                self._add_sample(attributes["id"], _number(attributes["x"]), _number(attributes["y"]))
            elif name == "timestep":
                self.time_s = _seconds(attributes["time"])
            elif self.depth == 2 or name.lower() == "vehicle":
                _refuse_other_case(name)
        except KeyError as error:
            raise ValueError(f"<{name}> has no {error} attribute") from None
        if self.depth > MAX_XML_DEPTH:
            raise ValueError(f"over the limit of {MAX_XML_DEPTH} levels of nesting")

    def _end(self, name: str) -> None:
        self.depth -= 1
        if name == "timestep":
            self.time_s = None

    def _add_sample(self, vehicle: str, x_m: float, y_m: float) -> None:
        if self.time_s is None:
            raise ValueError(f"vehicle `{vehicle}` is outside any <timestep>")
        self.rows.extend((self.vehicles.setdefault(vehicle, len(self.vehicles)), self.time_s, x_m, y_m))
        if len(self.rows) > 4 * MAX_SAMPLES or len(self.vehicles) > MAX_TRACE_VEHICLES:
            raise ValueError(f"over the limit of {MAX_SAMPLES:,} positions or {MAX_TRACE_VEHICLES:,} vehicles")

    def _comment(self, text: str) -> None:
        # Only SUMO's header comment tells degrees from metres.
        if _GEOGRAPHIC.search(text):
            raise ValueError("positions are in degrees; export the trace without --fcd-output.geo")

    def _refuse_entity(self, *_: object) -> None:
        raise ValueError("XML entities are not allowed")


def _refuse_other_case(name: str) -> None:
    if name.lower() in ("timestep", "vehicle"):
        raise ValueError(f"XML names are case-sensitive; write <{name.lower()}> for <{name}>")


def _number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) <= MAX_MAGNITUDE:
        raise ValueError(f"`{text[:40]}` is not a number with a decimal point, of size at most {MAX_MAGNITUDE:g}")
    return value


def _seconds(text: str) -> float:
    """Plain seconds, or [days:]hours:minutes:seconds as `--human-readable-time` writes."""
    parts = reversed(text.split(":", maxsplit=3))
    return sum(_number(part) * unit_s for part, unit_s in zip(parts, _CLOCK_UNITS_S, strict=False))
