"""Takes evenly spread time steps from a whole floating-car file, for little more than the cost of scanning it.

A scenario may play a small part of such a file, and a fault outside that part does not stop it. So each time step is
parsed on its own, and what cannot be read is left out.
"""

import contextlib
from array import array
from collections.abc import Iterator
from pathlib import Path
from xml.parsers import expat

import numpy as np

from offramp.inputs.opening import opened_text
from offramp.inputs.traces.fcd import step_seconds
from offramp.inputs.traces.source import Reading

MAX_SURVEYED_CHARACTERS = 20_000_000

_CHUNK_CHARACTERS = 1 << 17
_STEP_START = "<timestep"


def spread_steps(path: Path) -> tuple[list[str], int]:
    """Return the text of every n-th time step that has vehicles, and n, which is 1 for a small file."""
    kept: list[str] = []
    characters = 0
    stride = 1
    for number, step in enumerate(step for step in _steps(path) if "<vehicle" in step):
        if number % stride:
            continue
        kept.append(step)
        characters += len(step)
        # The size of a gzipped file is not known in advance, so the stride grows on the way.
        if characters > MAX_SURVEYED_CHARACTERS:
            kept = kept[::2]
            characters = sum(map(len, kept))
            stride *= 2
    return kept, stride


def read_steps(steps: list[str]) -> Reading:
    """Return the vehicles' positions in time steps from `spread_steps`."""
    vehicles: dict[str, int] = {}
    rows = array("d")
    time_s = 0.0

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal time_s
        if name == "timestep":
            time_s = step_seconds(attributes["time"])
        elif name == "vehicle":
            x = float(attributes["x"])
            y = float(attributes["y"])
            rows.extend((vehicles.setdefault(attributes["id"], len(vehicles)), time_s, x, y))

    for step in steps:
        parser = expat.ParserCreate()
        parser.StartElementHandler = start
        with contextlib.suppress(expat.ExpatError, KeyError, ValueError):
            parser.Parse(_STEP_START + step)
    return Reading("fcd", list(vehicles), np.frombuffer(rows).reshape(-1, 4))


def _steps(path: Path) -> Iterator[str]:
    """Yield the text between one step's opening and the next one's."""
    unfinished = ""
    # A gzip file that SUMO is still writing has no end.
    with opened_text(path, newline="") as file, contextlib.suppress(EOFError):
        while chunk := file.read(_CHUNK_CHARACTERS):
            *finished, unfinished = (unfinished + chunk).split(_STEP_START)
            yield from finished
            if len(unfinished) > MAX_SURVEYED_CHARACTERS:
                yield unfinished
                unfinished = ""
    yield unfinished
