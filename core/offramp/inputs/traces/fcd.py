"""SUMO floating-car data as XML, streamed. Its time steps come in order, so only those that are needed are parsed."""

import contextlib
import math
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import IO
from xml.parsers import expat

import numpy as np

from offramp.errors import InputError
from offramp.inputs.numbers import number_or_nan
from offramp.inputs.opening import check_limit, opened_text
from offramp.inputs.traces.clock import Clock, clock_seconds
from offramp.inputs.traces.source import CHECKED_ROWS, MARGIN_S, MAX_MAGNITUDE, MAX_SAMPLES, Reading, Vehicles
from offramp.inputs.xml_stream import MAX_XML_DEPTH, chunks_of, parse_chunks

_GEOGRAPHIC = re.compile(r'fcd-output\.geo\s+value="(true|1|yes|on)"', re.IGNORECASE)
_TIME_STEP = re.compile(r"""<timestep\s+time=["']([^"'<]{1,40})["']""")
_LONGEST_MATCH = 100


class _PastWindow(Exception):
    """Stops the parser at the first time step that is not needed."""


def read_fcd(path: Path, start: float | str | None, length_s: float) -> Reading:
    """Read the time steps from `start`, or else from the first sample, for `length_s` and a margin."""
    reader = _Reader(None if start is None else Clock().seconds(start), length_s)
    try:
        with opened_text(path, newline="") as file, contextlib.suppress(_PastWindow):
            for _ in parse_chunks(reader.parser, reader.chunks_needed(file)):
                reader.convert()
    except (expat.ExpatError, LookupError) as error:
        raise InputError(f"expected the whole XML file of `sumo --fcd-output` ({error})") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"line {reader.parser.CurrentLineNumber + reader.skipped_lines}: {error}") from None
    reader.convert()
    reading = reader.reading
    reading.ids = list(reader.vehicles)
    reading.rows = np.frombuffer(reader.rows).reshape(-1, 4)
    reading.speeds = np.frombuffer(reader.speeds)
    reading.steps_s = np.sort(reader.steps_s)
    if reader.others:
        reading.assumed.append(f"{reader.others:,} positions of persons and containers are not those of vehicles.")
    return reading


class _Reader:
    """Parses with expat. Its handler runs for millions of tags, so it only gathers text to `convert` in chunks."""

    def __init__(self, start_s: float | None, length_s: float) -> None:
        self.reading = Reading("fcd", [], np.zeros((0, 4)), speed_unit_mps=1.0)
        self.vehicles = Vehicles()
        self.rows = array("d")
        self.speeds = array("d")
        self.steps_s = array("d")
        self.others = 0
        self.skipped_lines = 0
        self._depth = 0
        self._start_s = start_s
        self._length_s = length_s
        self._until_s = math.inf
        self._texts: list[str] = []  # Four for each position: its id, x, y and speed.
        self._ended: list[str] = []  # The names of closed tags, which only serve to count the depth.
        self._steps: list[tuple[float, int]] = [(math.nan, 0)]  # Each one's time, and where its texts begin.
        self.parser = expat.ParserCreate(intern=None)
        self.parser.ordered_attributes = True  # A list of names and values is far quicker to make than a dictionary.
        self.parser.StartElementHandler = self._start_root
        self.parser.EndElementHandler = self._ended.append
        self.parser.CommentHandler = self._comment

    def chunks_needed(self, file: IO[str]) -> Iterator[str]:
        """Yield the file's text, but for the time steps before the window."""
        if self._start_s is not None:
            yield from self._up_to_window(file, self._start_s)
        yield from chunks_of(file)

    def _up_to_window(self, file: IO[str], start_s: float) -> Iterator[str]:
        """Read up to the chunk in which the window begins. Yield the header, and the window's part of that chunk."""
        is_skipping = False
        waiting = ""
        for chunk in chunks_of(file):
            waiting += chunk
            steps = [(step.start(), step_seconds(step[1])) for step in _TIME_STEP.finditer(waiting)]
            needed = next((at for at, time_s in steps if time_s >= start_s - MARGIN_S), None)
            # The text from `begin` to `end` is skipped. A chunk may end within a step's tag, so its tail waits.
            end = max(len(waiting) - _LONGEST_MATCH, 0) if needed is None else needed
            first_step = steps[0][0] if steps else end
            begin = 0 if is_skipping else min(first_step, end)
            yield waiting[:begin]
            is_skipping = is_skipping or begin < end
            self.skipped_lines += waiting.count("\n", begin, end)
            waiting = waiting[end:]
            self.reading.is_whole = not is_skipping
            if needed is not None:
                break
        else:
            if is_skipping:
                raise InputError(f"it ends before {start_s:.15g} s, so `start_s` cannot be that")
        yield waiting

    def _start_root(self, name: str, _: list[str]) -> None:
        """Check the root, and set the handler for all other tags. That is a closure, since locals are quickest."""
        if name != "fcd-export":
            raise ValueError(f"expected <fcd-export>, as `sumo --fcd-output` writes, and found <{name}>")
        gather = self._texts.extend
        start_other = self._start_other
        names: list[str] | None = None
        pick: Callable[[list[str]], Sequence[str]]

        def start(name: str, attributes: list[str]) -> None:
            nonlocal names, pick
            try:
                if name != "vehicle":
                    return start_other(name, dict(zip(attributes[::2], attributes[1::2], strict=True)))
                if attributes[::2] != names:
                    names = attributes[::2]
                    pick = _picker(names)
                gather(pick(attributes))
            except KeyError as error:
                raise ValueError(f"<{name}> has no {error} attribute") from None

        self.parser.StartElementHandler = start

    def _start_other(self, name: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if name == "timestep":
            time_s = step_seconds(attributes["time"])
            if time_s > self._until_s:
                self.reading.is_whole = False
                raise _PastWindow
            if self._until_s == math.inf and (self._texts or self.rows):
                first_s = self.rows[1] if self.rows else self._steps[-1][0]
                self._until_s = (first_s if self._start_s is None else self._start_s) + self._length_s + MARGIN_S
            self._steps.append((time_s, len(self._texts)))
            self.steps_s.append(time_s)
            if ":" in attributes["time"]:
                self.reading.clock.written[time_s] = attributes["time"]
        elif name in ("person", "container"):
            self.others += 1
        elif name == "fcd-output.geo":  # With --write-metadata, the options are elements.
            self._comment(f'{name} value="{attributes.get("value")}"')
        elif name.lower() in ("timestep", "vehicle"):
            raise ValueError(f"XML names are case-sensitive; write <{name.lower()}> for <{name}>")

    def convert(self) -> None:
        """Turn the texts gathered so far into rows of numbers."""
        texts = self._texts
        times_s, begins = zip(*self._steps, strict=True)
        self._depth += len(texts) // 4 - len(self._ended)
        check_limit(self._depth, MAX_XML_DEPTH, "levels of nesting")
        rows = np.empty((len(texts) // 4, 4))
        rows[:, 0] = list(map(self.vehicles.__getitem__, texts[::4]))
        rows[:, 1] = np.repeat(times_s, np.diff([*begins, len(texts)]) // 4)
        try:
            rows[:, 2] = texts[1::4]
            rows[:, 3] = texts[2::4]
            speeds_mps = np.array(texts[3::4], float)
        except ValueError:
            rows[:, 2], rows[:, 3], speeds_mps = (np.array(list(map(number_or_nan, texts[at::4]))) for at in (1, 2, 3))
        is_sound = (np.abs(rows) <= MAX_MAGNITUDE).all(axis=1)
        if not is_sound.all():
            row = is_sound.argmin()
            name, x, y = texts[4 * row : 4 * row + 3]
            if math.isnan(rows[row, 1]):
                raise InputError(f"vehicle `{name}` is outside any <timestep>")
            raise InputError(
                f"vehicle `{name}` at {self.reading.clock.show(rows[row, 1])} has x `{x[:40]}` and y `{y[:40]}`; "
                f"each must be a number with a decimal point, of size at most {MAX_MAGNITUDE:g}"
            )
        speeds_mps[np.isinf(speeds_mps)] = math.nan
        top_mps = np.fmax.reduce(speeds_mps, initial=-math.inf)
        if top_mps > (self.reading.top_speed or -1.0):
            self.reading.top_speed = float(top_mps)
        if len(self.speeds) < CHECKED_ROWS:
            self.speeds.frombytes(speeds_mps.tobytes())
        self.rows.frombytes(rows.tobytes())
        check_limit(len(self.rows) // 4, MAX_SAMPLES, "positions")
        self._steps = [(times_s[-1], 0)]
        texts.clear()
        self._ended.clear()

    def _comment(self, text: str) -> None:
        """Note if SUMO's header says that degrees were asked for. A network with no projection gives metres anyway."""
        if _GEOGRAPHIC.search(text):
            self.reading.units = "degrees"
            self.reading.doubts_units = True


def _picker(names: list[str]) -> Callable[[list[str]], Sequence[str]]:
    """Return a function that picks the id, x, y and speed from attributes with these names."""
    values = {name: 2 * at + 1 for at, name in enumerate(names)}
    wanted = [values["id"], values["x"], values["y"]]
    if "speed" in values:
        return itemgetter(*wanted, values["speed"])
    position = itemgetter(*wanted)
    return lambda attributes: (*position(attributes), "nan")


def step_seconds(text: str) -> float:
    """Read a step's time, plain or as `--human-readable-time` writes it."""
    with contextlib.suppress(ValueError):
        time_s = clock_seconds(text) if ":" in text else float(text)
        if abs(time_s) <= MAX_MAGNITUDE:
            return time_s
    raise ValueError(f"`{text[:40]}` is not a time in seconds, with a decimal point")
