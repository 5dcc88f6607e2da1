"""A varied key as an axis or a heading says it: `rsus.cpu_hz` at 5e9 is "RSU CPU speed (GHz)" at 5."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from offramp_testbed.reporting.view import WHOLE, View, with_unit
from offramp_testbed.reporting.words import capitalized

_KEYS = {
    "request_vehicles.count": "request vehicles",
    "service_vehicles.count": "service vehicles",
    "rsus.count": "roadside units",
    "tasks.subtasks": "subtasks per task",
    "tasks.rate_hz": "task arrival rate",
    "tasks.input_bytes": "subtask input",
    "tasks.output_bytes": "subtask output",
    "tasks.cycles": "subtask cycles",
    "tasks.cycles_per_byte": "cycles per byte",
    "network.radio.delay_s": "one-way radio delay",
    "decide_every_s": "decision interval",
    "slot_s": "slot length",
    "radio.v2v_loss_at_1m_1ghz_db": "V2V loss at 1 m and 1 GHz",
}
_SECTIONS = {
    "rsus": "RSU",
    "request_vehicles": "request vehicle",
    "service_vehicles": "service vehicle",
    "tasks": "task",
    "classes": "class",
    "training": "",
}
_WORDS = {"cpu": "CPU speed", "tx": "transmit", "v2v": "V2V", "v2i": "V2I", "gae": "GAE", "rician": "Rician"}

_Multiples = Mapping[float, str]
_UNITS: dict[str, _Multiples] = {
    "s": {1e-3: "ms", 1: "s"},
    "m": {1: "m"},
    "mps": {1: "m/s"},
    "w": {1: "W"},
    "j": {1: "J"},
    "db": {1: "dB"},
    "dbm": {1: "dBm"},
    "hz": {1: "Hz", 1e3: "kHz", 1e6: "MHz", 1e9: "GHz"},
    "bps": {1: "bit/s", 1e3: "kbit/s", 1e6: "Mbit/s", 1e9: "Gbit/s"},
    "bytes": {1: "bytes", 1e3: "kB", 1e6: "MB", 1e9: "GB"},
}
_CYCLES: _Multiples = {1: "", 1e6: "millions", 1e9: "billions"}


class KeyWords(NamedTuple):
    """A key's name, its unit, and each of its values in that unit."""

    name: str
    unit: str
    values: dict[str, str]

    @property
    def heading(self) -> str:
        return with_unit(self.name, self.unit)

    def at(self, value: str) -> str:
        """Return, for example, `RSU CPU speed: 5 GHz`."""
        return f"{self.name}: {self.values[value]} {self.unit}".rstrip()


def key_words(key: str, values: Sequence[str], view: View = WHOLE) -> KeyWords:
    """Return the words for a key that takes those values, which are YAML."""
    *sections, last = key.split(".")
    stem, _, suffix = last.rpartition("_")
    multiples: _Multiples = _CYCLES if last == "cycles" else {1: ""}
    if stem and suffix in _UNITS:
        last = stem
        multiples = _UNITS[suffix]
    parts = [*(_SECTIONS.get(one, one) for one in sections), *(_WORDS.get(one, one) for one in last.split("_"))]
    words = _KEYS.get(key) or " ".join(filter(None, parts))
    name = view.labels.get(key, capitalized(words))
    return KeyWords(name, *_in_one_unit(values, multiples))


def _in_one_unit(values: Sequence[str], multiples: _Multiples) -> tuple[str, dict[str, str]]:
    """Return the largest unit of which the largest value is at least one, and each value in it."""
    as_given = multiples[1], {value: value for value in values}
    try:
        numbers = {value: float(value) for value in values}
    except ValueError:
        return as_given
    largest = max(map(abs, numbers.values()))
    factor = max((one for one in multiples if one <= largest), default=min(multiples))
    shown = {value: f"{number / factor:.10g}" for value, number in numbers.items()}
    if not math.isfinite(largest) or len(set(shown.values())) < len(shown):
        return as_given
    return multiples[factor], shown
