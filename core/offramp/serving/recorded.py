"""Reads the records that `record_files` wrote, also while a vehicle is still writing."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from offramp.errors import InputError
from offramp.runs.manifest import read_manifest
from offramp.serving.record_files import MAX_LINE_BYTES, RECORDS_FORMAT, SERVING, record_files
from offramp.serving.records import RequestRecord


@dataclass(frozen=True)
class RecordedStage:
    """A stage, with the names of the tensors that it takes and gives."""

    id: str
    inputs: list[str]
    outputs: list[str]


@dataclass(frozen=True)
class RecordedModel:
    stages: list[RecordedStage]


@dataclass(frozen=True)
class RecordedVehicle:
    """What heads a file. A model that only servers hold is not among the `models`."""

    id: str
    policy: str
    cores: Annotated[int, Field(ge=1)]
    rescue: bool
    delay_weight: float
    compute_w: float | None
    radio_w: float | None
    models: dict[str, RecordedModel]


@dataclass(frozen=True)
class _Format:
    format: int


@dataclass(frozen=True)
class _Header:
    vehicle: RecordedVehicle


@dataclass(frozen=True)
class _Loss:
    lost: Annotated[int, Field(ge=0)]


_FORMAT = TypeAdapter(_Format)
_HEADER = TypeAdapter(_Header)
_LINE = TypeAdapter[RequestRecord | _Loss](
    Annotated[RequestRecord | _Loss, Field(union_mode="left_to_right")],
    config=ConfigDict(allow_inf_nan=False),
)


class Recording:
    """A folder's records. To iterate reads them from the disk, in the order in which the requests ended.

    That also sets `vehicle`, as of the newest file so far, and counts the records that were `lost` before they reached
    the disk and the `damaged` lines. A last line that is not whole is skipped.
    """

    def __init__(self, folder: Path) -> None:
        if read_manifest(folder).get("mode") != SERVING:
            raise InputError(f"{folder} has no records of serving; give a folder of `offramp serve vehicle --out`")
        self.folder = folder
        self.vehicle: RecordedVehicle | None = None
        self.lost = 0
        self.damaged = 0

    def __iter__(self) -> Iterator[RequestRecord]:
        self.lost = self.damaged = 0
        try:
            for path in record_files(self.folder).values():
                # The vehicle may have just removed it, to make room.
                with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                    yield from self._records_in(path, _whole_lines(file))
        except OSError as error:
            raise InputError(f"cannot read {error.filename or self.folder}: {error.strerror}") from None

    def _records_in(self, path: Path, lines: Iterator[bytes]) -> Iterator[RequestRecord]:
        first = next(lines, None)
        if first is not None:
            self.vehicle = _vehicle_in(path, first)
        for line in lines:
            try:
                entry = _LINE.validate_json(line)
            except ValidationError:
                self.damaged += 1
                continue
            if isinstance(entry, _Loss):
                self.lost += entry.lost
            else:
                yield entry


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    """Yield the lines that have an end and are not blank. Of one that is too long, that is its last part."""
    while line := file.readline(MAX_LINE_BYTES):
        if line.endswith(b"\n"):
            if not line.isspace():
                yield line
        elif len(line) < MAX_LINE_BYTES:  # To read on would give the rest of a line that is being written.
            return


def _vehicle_in(path: Path, header: bytes) -> RecordedVehicle:
    header = header.removeprefix(b"\xef\xbb\xbf")  # An editor's byte order mark.
    try:
        found = _FORMAT.validate_json(header).format
        if found != RECORDS_FORMAT:
            raise InputError(f"{path} has records of format {found}, and this offramp reads {RECORDS_FORMAT}")
        return _HEADER.validate_json(header).vehicle
    except ValidationError:
        raise InputError(f"the first line of {path} is damaged; mend it, or remove the file") from None
