"""A cell's file: its keys, its devices as CSV, and the slots that it gives."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from offramp.cell.problem import CELL_FIELDS, DEVICE_FIELDS, Cell
from offramp.errors import InputError
from offramp.inputs.numbers import Parser, read_either_way
from offramp.inputs.opening import errors_in
from offramp.inputs.tables import Table, find_header, name_and_unit, possible_tables
from offramp.model import randomness
from offramp.overrides import override
from offramp.scenario.schema import ByForm, Drawn, Hertz, Id, Listed, member_ids, refuse_repeats
from offramp.scenario.values import Amount, Span
from offramp.settings import AnyCase, Overrides, Section, Whole, expanded, read_settings, validate

MAX_DEVICES = 100_000

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz")
_BASE_UNITS = {"bit", "bits", "cycle", "cycles", "hz", "j", "per"}
_EACH_SLOT = ("input_bits", "cycles_per_bit")

CyclesPerBit = Annotated[float, Field(ge=1e-6, le=10**12)]
Joules = Annotated[float, Field(ge=0, le=1)]
Gain = Annotated[float, Field(ge=1e-30, le=1)]


class DrawnDevices(Section):
    count: Annotated[Whole, Field(ge=1, le=MAX_DEVICES)] = 30
    input_bits: Span[Amount] = (50e3, 250e3)
    cycles_per_bit: Span[CyclesPerBit] = (500.0, 1500.0)
    cpu_hz: Span[Hertz] = (0.1e9, 1e9)
    energy_j_per_cycle: Span[Joules] = (0.0, 2e-10)
    channel_gain: Span[Gain] = (1e-6, 1e-6)


class ListedDevice(Section):
    id: Id
    input_bits: Amount
    cycles_per_bit: CyclesPerBit
    cpu_hz: Hertz
    energy_j_per_cycle: Joules
    channel_gain: Gain = 1e-6


class CellFile(Section):
    version: Annotated[Literal["1"], BeforeValidator(str)] = "1"
    deadline_s: Annotated[float, Field(ge=1e-6, le=10**6)] = 0.1
    server_cycles: Amount = 6e9
    bandwidth_hz: Hertz = 10e6
    noise_w: Annotated[float, Field(ge=1e-30, le=1)] = 1e-9
    decimal: Annotated[Literal["point", "comma"] | None, AnyCase] = None
    devices: ByForm[
        Drawn[DrawnDevices] | Annotated[Listed[ListedDevice], Field(min_length=1, max_length=MAX_DEVICES)]
    ] = DrawnDevices()

    def keys(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"decimal"})

    def slot(self, seed: int, number: int = 0) -> Cell:
        """Return a slot. Drawn devices keep their hardware and get a new task in each; listed ones repeat theirs."""
        devices = self.devices
        ids = member_ids(devices, "ue")
        if isinstance(devices, list):
            return self.with_devices(ids, devices)
        cell_key = randomness.fold(np.full(1, seed, np.uint64), 0)
        device_keys = randomness.fold(cell_key, np.arange(devices.count, dtype=np.uint64))
        columns = {}
        for position, name in enumerate(DEVICE_FIELDS):
            counter = number if name in _EACH_SLOT else 0
            columns[name] = randomness.between(randomness.fold(device_keys, position), counter, getattr(devices, name))
        return self._cell(ids, columns)

    def with_devices(self, ids: list[str], devices: Sequence[Any]) -> Cell:
        """Return a slot of these devices, which may be listed ones or their requests."""
        return self._cell(ids, {name: np.array([getattr(one, name) for one in devices]) for name in DEVICE_FIELDS})

    def _cell(self, ids: list[str], columns: dict[str, Any]) -> Cell:
        return Cell(ids=ids, **columns, **{name: getattr(self, name) for name in CELL_FIELDS})


def load_cell(source: str | os.PathLike[str] | dict[str, Any] | None = None, overrides: Overrides = ()) -> CellFile:
    """Return the cell in a YAML or JSON file, a CSV file of devices, or a dictionary. With none, the default cell."""
    if isinstance(source, dict | None):
        keys = dict(source or {})
        name = "cell"
    else:
        path = Path(source)
        name = os.fspath(source)
        keys = {"devices": path} if path.suffix.lower() in _TABLE_SUFFIXES else read_settings(path)
        if isinstance(keys.get("devices"), str):
            keys["devices"] = path.parent / expanded(keys["devices"])
    origins = override(keys, overrides, "--set")
    table = keys.get("devices")
    if isinstance(table, str | Path):
        decimal = validate(CellFile, keys | {"devices": {}}, name).decimal
        with errors_in(Path(table)):
            keys["devices"] = _read_devices(expanded(table), decimal)
    cell = validate(CellFile, keys, name, origins)
    with errors_in(name):
        refuse_repeats(member_ids(cell.devices, "ue"), "devices")
    return cell


def _read_devices(path: Path, decimal: str | None) -> list[ListedDevice]:
    table, columns = _find_columns(path)
    numeric = [columns[field] for field in DEVICE_FIELDS]

    def read(parse: Parser) -> list[ListedDevice]:
        records = table.records(columns, numeric, MAX_DEVICES, "devices", parse)
        return [validate(ListedDevice, keys, f"line {line}") for line, keys in records.items()]

    devices, mark = read_either_way(read, decimal, "decimal")
    if not devices:
        raise InputError("it lists no device")
    if not decimal and mark == "point" and table.separator != ",":
        _refuse_ambiguous_points(table, columns)
    return devices


def _find_columns(path: Path) -> tuple[Table, dict[str, int]]:
    """Return the table of devices, and the column of each of their keys. A column may not have a unit of its own."""
    wanted = {key: name_and_unit(key) for key in ("id", *DEVICE_FIELDS)}

    def matches_in(table: Table) -> dict[str, list[int]]:
        names = [name_and_unit(cell) for cell in table.header]
        return {key: [column for column, name in enumerate(names) if name == wanted[key]] for key in wanted}

    table, columns = find_header(
        ((table, matches_in(table)) for table in possible_tables(path)),
        lambda keys: f"its header must have `{keys[0]}` once; the columns are {', '.join(wanted)}",
    )
    for key, column in columns.items():
        unit = table.unit(column)
        if unit and not set(re.split(r"[/ ]+", unit)) <= _BASE_UNITS:
            raise InputError(f"line {table.line + 1}: `{key}` is in {unit}; give it in the unit of its name")
    return table, columns


def _refuse_ambiguous_points(table: Table, columns: dict[str, int]) -> None:
    """Raise InputError for a column in which every point could also set off thousands, as in 120.000."""
    numeric = [columns[field] for field in DEVICE_FIELDS]
    for key in DEVICE_FIELDS:
        texts = (cells[columns[key]].strip() for _, cells in table.rows(numeric, Counter()))
        with_points = [text for text in texts if "." in text]
        if with_points and all(re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text) for text in with_points):
            raise InputError(f"a point in `{key}` could mark decimals or thousands; set `decimal` to point or comma")
