"""The keys of a map, and what the readers of its two files share."""

import math
from array import array
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Self
from xml.parsers import expat

from pydantic import BeforeValidator, Field, model_validator

from offramp.errors import InputError
from offramp.inputs.geography import FARTHEST_M, Projection
from offramp.inputs.opening import check_limit, format_of, opened_text
from offramp.inputs.xml_stream import MAX_XML_DEPTH, chunks_of, parse_chunks
from offramp.settings import Section, Several, UserPath, none_if_off

MAX_MAP_BYTES = 1_000_000_000
MAX_POINTS = 2_000_000
MAP_FILES = ("roads", "buildings")

_EXPECTED = {"sumo-net": "the <net> that SUMO's netconvert writes", "sumo-shapes": "the <poly> shapes of polyconvert"}

Attributes = dict[str, str]


class MapSource(Section):
    """A SUMO network, SUMO's polygons, or both."""

    roads: Annotated[UserPath | None, BeforeValidator(none_if_off)] = Field(
        default=None, description="The network's file. It needs a trace, or listed vehicles."
    )
    buildings: Annotated[UserPath | None, BeforeValidator(none_if_off)] = Field(
        default=None,
        description="The polygons' file. Under `3gpp-urban` they hide links, and otherwise they are only drawn.",
    )
    building_types: Annotated[Several[str], Field(min_length=1, max_length=100)] = Field(
        default=["building"],
        description="A polygon is a building if its type begins with one of these, in any letter case, or if it has "
        "none.",
    )

    @model_validator(mode="after")
    def _has_a_file(self) -> Self:
        if not self.roads and not self.buildings:
            raise ValueError("needs `roads`, `buildings` or both")
        return self


def read_elements(path: Path, kind: str, handlers: Mapping[str, Callable[[Attributes], None]]) -> None:
    """Stream a file of that kind, and give each element's attributes to the handler of its name."""
    found = format_of(path)
    if found != kind:
        raise InputError(f"expected {_EXPECTED[kind]}, and it is {_EXPECTED.get(found, found.upper())}")
    check_limit(path.stat().st_size, MAX_MAP_BYTES, "bytes of a map")
    depth = 0

    def start(name: str, attributes: Attributes) -> None:
        nonlocal depth
        depth += 1
        check_limit(depth, MAX_XML_DEPTH, "levels of nesting")
        try:
            if name in handlers:
                handlers[name](attributes)
        except KeyError as error:
            raise InputError(f"<{name}> has no {error} attribute") from None

    def end(_: str) -> None:
        nonlocal depth
        depth -= 1

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.EndElementHandler = end
    with opened_text(path, newline="") as file:
        try:
            for size_bytes in parse_chunks(parser, chunks_of(file)):
                check_limit(size_bytes, MAX_MAP_BYTES, "bytes of a map")
        except expat.ExpatError as error:
            raise InputError(f"it is not whole and sound XML ({error})") from None
        except InputError as error:
            raise InputError(f"line {parser.CurrentLineNumber}: {error}") from None


def point_of(text: str) -> tuple[float, float]:
    """Return the x and y of `x,y` or `x,y,z`."""
    try:
        x, y, *height = map(float, text.split(","))
    except ValueError:
        x = y = math.nan
        height = []
    if len(height) > 1 or not (abs(x) <= FARTHEST_M and abs(y) <= FARTHEST_M):
        raise InputError(f"`{text[:60]}` is not a point x,y of numbers with a decimal point, up to {FARTHEST_M:g}")
    return x, y


def add_shape(points: "array[float]", shape: str) -> int:
    """Append the x and y of a shape's points, and return how many it has."""
    texts = shape.replace(", ", ",").split()
    check_limit(len(points) // 2 + len(texts), MAX_POINTS, "points; cut the map down to where the traffic is")
    for text in texts:
        points.extend(point_of(text))
    return len(texts)


def projection_of(location: Attributes) -> Projection | None:
    """Return the projection of a <location>. SUMO writes ! or another word for a map that has none."""
    parameters = location.get("projParameter", "").strip()
    if "proj=" not in parameters and "epsg:" not in parameters.lower():
        return None
    projection = Projection(parameters, point_of(location.get("netOffset", "0,0")))
    projection.check()
    return projection
