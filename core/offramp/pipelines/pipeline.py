"""A pipeline's folder, read and checked. It may come from anyone. docs/reference/pipelines.md describes its files."""

import functools
import hashlib
import math
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from offramp.errors import InputError
from offramp.inputs.graphs import parse_json
from offramp.inputs.opening import check_limit, errors_in
from offramp.pipelines import DTYPES, MAX_RANK, Tensors
from offramp.settings import Section, validate

PIPELINE_FORMAT = 2
MANIFEST_FILE = "pipeline.json"
SAMPLE_FILE = "sample.npz"
MAX_STAGES = 64
MAX_TENSORS = 4_096
MAX_CYCLES = 10**15
MAX_MANIFEST_BYTES = 4_000_000
MAX_MODEL_BYTES = 2_000_000_000
MAX_SAMPLE_BYTES = 1_000_000_000
MAX_PIXELS = 40_000_000
MAX_PICTURE_SIDE = 16_384

# How an ONNX tensor names another file, which the fingerprint would not cover: field 13, with the key `location`.
_OUTSIDE_KEY = b"\n\x08location\x12"
_OUTSIDE_MARK = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]" + _OUTSIDE_KEY)
_BLOCK_BYTES = 1 << 20
_OVERLAP_BYTES = 16

_Name = Annotated[str, Field(min_length=1, max_length=1000)]
_Names = Annotated[list[_Name], Field(max_length=MAX_TENSORS)]
_Size = Annotated[int, Field(ge=0, le=MAX_SAMPLE_BYTES)]
_Side = Annotated[int, Field(ge=1, le=MAX_PICTURE_SIDE)]

Wire = Literal["float16", "uint8"]


class Picture(Section):
    """How a picture's file becomes a tensor. A float is (pixel / 255 - `mean`) / `std`, with one of each a channel."""

    width: _Side
    height: _Side
    crop: bool
    layout: Literal["NCHW", "NHWC", "CHW", "HWC"]
    dtype: Literal["float16", "float32", "float64", "uint8"]
    mean: tuple[Annotated[float, Field(ge=-1e6, le=1e6)], ...]
    std: tuple[Annotated[float, Field(ge=1e-6, le=1e6)], ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.mean) not in (1, 3) or len(self.std) != len(self.mean):
            raise ValueError("`mean` and `std` must both have one number, or three")
        check_limit(self.width * self.height, MAX_PIXELS, "pixels")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = {"N": 1, "C": len(self.mean), "H": self.height, "W": self.width}
        return tuple(sizes[axis] for axis in self.layout)


class TensorSpec(Section):
    """A tensor's type and shape, in which None is a free dimension. With a `picture`, it holds a file's bytes."""

    dtype: Literal[DTYPES]  # type: ignore[valid-type]
    shape: Annotated[tuple[_Size | None, ...], Field(max_length=MAX_RANK)]
    picture: Picture | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.picture and (self.dtype, self.shape) != ("uint8", (None,)):
            raise ValueError("an input with a `picture` must be uint8, with the shape [null]")
        return self

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def __str__(self) -> str:
        if self.picture:
            return f"the bytes of a JPEG or PNG file, which is scaled to {self.picture.width}x{self.picture.height}"
        return f"{self.dtype} [{', '.join('any' if size is None else str(size) for size in self.shape)}]"

    def fits(self, array: NDArray[Any]) -> bool:
        has_sizes = all(size in (None, given) for size, given in zip(self.shape, array.shape, strict=False))
        return array.dtype.name == self.dtype and array.ndim == len(self.shape) and has_sizes


class Stage(Section):
    """One stage, whose model is the file `ID.onnx`."""

    id: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$")]
    inputs: _Names
    outputs: Annotated[_Names, Field(min_length=1)]
    run_s: Annotated[float, Field(ge=0, le=10**9)]
    cycles: Annotated[float, Field(ge=0, le=MAX_CYCLES)]
    output_bytes: Annotated[int, Field(ge=0)]


class Manifest(Section):
    format: int = PIPELINE_FORMAT
    name: Annotated[str, Field(min_length=1, max_length=200)]
    host_hz: Annotated[float, Field(gt=0)]
    max_abs_difference: Annotated[float, Field(ge=0)]
    wire: Wire | None = None
    inputs: Annotated[dict[_Name, TensorSpec], Field(min_length=1, max_length=MAX_TENSORS)]
    outputs: Annotated[_Names, Field(min_length=1)]
    tensor_bytes: Annotated[dict[_Name, _Size], Field(max_length=MAX_TENSORS)]
    stages: Annotated[list[Stage], Field(min_length=1, max_length=MAX_STAGES)]


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A checked folder. `stages` are in topological order, and `outputs` come from those that feed no other.

    `tensor_bytes` are the sample's. `producer` has the stage that gives each tensor, and so not the model's inputs.
    """

    folder: Path
    name: str
    host_hz: float
    max_abs_difference: float
    wire: Wire | None
    inputs: dict[str, TensorSpec]
    outputs: list[str]
    tensor_bytes: dict[str, int]
    stages: list[Stage]
    producer: dict[str, str]

    def stage_file(self, stage_id: str) -> Path:
        return self.folder / f"{stage_id}.onnx"

    @property
    def pictures(self) -> dict[str, Picture]:
        """The inputs that are pictures' files. A stage that takes one decodes it first."""
        return {name: spec.picture for name, spec in self.inputs.items() if spec.picture}

    @property
    def files(self) -> list[Path]:
        return [self.folder / MANIFEST_FILE, *(self.stage_file(one.id) for one in self.stages), self.sample_file]

    @property
    def sample_file(self) -> Path:
        return self.folder / SAMPLE_FILE

    @functools.cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the manifest and the stages. It reads them all, which a simulation has no need to."""
        return hashlib.sha256(b"".join(_digest(path) for path in self.files if path != self.sample_file)).hexdigest()

    def listed_subtasks(self) -> list[dict[str, Any]]:
        """Return the stages, as a listed task has its subtasks."""
        subtasks = []
        for stage in self.stages:
            after: dict[str, int] = {}
            for name in stage.inputs:
                if source := self.producer.get(name):
                    after[source] = after.get(source, 0) + self.tensor_bytes[name]
            # An edge of no bytes is never fetched, and a stage needs even an empty tensor.
            after = {source: max(size, 1) for source, size in after.items()}
            input_bytes = sum(self.tensor_bytes[name] for name in stage.inputs if name in self.inputs)
            sizes = {"input_bytes": input_bytes, "cycles": stage.cycles, "output_bytes": stage.output_bytes}
            subtasks.append({"id": stage.id, **sizes, "after": after})
        return subtasks

    def sample(self) -> tuple[Tensors, Tensors]:
        """Return the sample's inputs, and what the whole model made of them."""
        arrays = read_arrays(self.sample_file)
        with errors_in(self.sample_file):
            inputs = self._sampled(arrays, "input", self.inputs)
            outputs = self._sampled(arrays, "output", self.outputs)
            for name, spec in self.inputs.items():
                if not spec.fits(inputs[name]):
                    raise InputError(f"its input `{name}` is not {self.inputs[name]}")
        return inputs, outputs

    def _sampled(self, arrays: Tensors, kind: str, names: Any) -> Tensors:
        for at, name in enumerate(names):
            if f"{kind}_{at}" not in arrays or arrays[f"{kind}_{at}"].nbytes != self.tensor_bytes[name]:
                raise InputError(f"it needs `{kind}_{at}`, with the {self.tensor_bytes[name]:,} bytes of `{name}`")
        return {name: arrays[f"{kind}_{at}"] for at, name in enumerate(names)}

    def facts(self) -> dict[str, Any]:
        listed = zip(self.listed_subtasks(), self.stages, strict=True)
        return {
            "folder": str(self.folder),
            "name": self.name,
            "fingerprint": self.fingerprint,
            "inputs": {name: spec.as_json() for name, spec in self.inputs.items()},
            "outputs": self.outputs,
            "input_bytes": sum(self.tensor_bytes[name] for name in self.inputs),
            "stages": [{"id": stage.id, "run_s": stage.run_s} | subtask for subtask, stage in listed],
            "host_hz": self.host_hz,
            "max_abs_difference": self.max_abs_difference,
            "wire": self.wire,
        }


def load_pipeline(folder: Path) -> Pipeline:
    """Return the pipeline in a folder, or raise InputError. Its models are not opened yet."""
    path = folder / MANIFEST_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a pipeline's folder: it has no {MANIFEST_FILE}; `offramp split` makes one")
    with errors_in(path):
        check_limit(_size_of(path), MAX_MANIFEST_BYTES, "bytes")
        try:
            keys = parse_json(path.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(str(getattr(error, "strerror", error))) from None
        found = keys.get("format") if isinstance(keys, dict) else None
        if found not in range(1, PIPELINE_FORMAT + 1):
            raise InputError(f"its format is {str(found)[:40]}, and this offramp reads 1 to {PIPELINE_FORMAT}")
    manifest = validate(Manifest, keys, str(path))
    with errors_in(path):
        given = {key: value for key, value in manifest if key != "format"}
        pipeline = Pipeline(folder=folder, producer=_producers(manifest), **given)
    with errors_in(folder):
        check_limit(sum(map(_size_of, pipeline.files)), MAX_MODEL_BYTES + MAX_SAMPLE_BYTES, "bytes")
    return pipeline


def _producers(manifest: Manifest) -> dict[str, str]:
    """Return the stage that gives each tensor. Raise InputError unless the stages fit together."""
    producer: dict[str, str] = {}
    sizes = manifest.tensor_bytes
    for names in ([one.id for one in manifest.stages], manifest.outputs, *(one.inputs for one in manifest.stages)):
        if len(set(names)) < len(names):
            raise InputError("it has a stage, an output or a stage's input twice")
    for stage in manifest.stages:
        for name in stage.inputs:
            if name not in producer and name not in manifest.inputs:
                raise InputError(f"stage `{stage.id}` takes `{name}`, which is no input, and no earlier stage gives it")
        for name in stage.outputs:
            if name in producer or name in manifest.inputs:
                raise InputError(f"stage `{stage.id}` gives `{name}`, which is there already")
            producer[name] = stage.id
    if differing := sizes.keys() ^ {*producer, *manifest.inputs}:
        raise InputError(f"`tensor_bytes` must have the inputs and what stages give, and differs in `{min(differing)}`")
    for stage in manifest.stages:
        if stage.output_bytes != sum(sizes[name] for name in stage.outputs):
            raise InputError(f"the `output_bytes` of stage `{stage.id}` are not the sum of its outputs' `tensor_bytes`")
    # A server sends back only what an exit gives.
    feeding = {producer.get(name) for stage in manifest.stages for name in stage.inputs}
    given_by_exits = {name for name, stage in producer.items() if stage not in feeding}
    if differing := given_by_exits ^ set(manifest.outputs):
        raise InputError(
            f"`outputs` must be what the stages that feed no other give, and differs in `{min(differing)}`"
        )
    return producer


def _size_of(path: Path) -> int:
    if path.is_symlink() or not path.is_file():
        raise InputError(f"{path.name} is missing, or is a link and not a file of the folder's own")
    return path.stat().st_size


def _digest(path: Path) -> bytes:
    """Return a file's SHA-256, or raise InputError if it names weights outside itself."""
    digest = hashlib.sha256()
    tail = b""
    try:
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                both = tail + block
                if _OUTSIDE_KEY in both and _OUTSIDE_MARK.search(both):
                    raise InputError(f"{path}: it names weights in another file, and a stage must hold its own")
                digest.update(block)
                tail = block[-_OVERLAP_BYTES:]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return digest.digest()


def read_arrays(path: Path) -> Tensors:
    """Return the arrays of an .npz file. Sizes are checked before any memory is taken, and nothing is unpickled."""
    arrays = Tensors()
    total_bytes = 0
    try:
        with zipfile.ZipFile(path) as archive:
            check_limit(len(archive.namelist()), 2 * MAX_TENSORS, "arrays")
            for member in archive.namelist():
                with archive.open(member) as file:
                    if np.lib.format.read_magic(file) == (1, 0):
                        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
                    else:
                        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
                    if dtype.name not in DTYPES:
                        raise InputError(f"`{member}` holds {dtype.name}, and not plain numbers")
                    total_bytes += abs(math.prod(shape)) * dtype.itemsize
                    check_limit(total_bytes, MAX_SAMPLE_BYTES, "bytes of arrays")
                    file.seek(0)
                    array = np.lib.format.read_array(file, allow_pickle=False)
                    arrays[member.removesuffix(".npy")] = array.astype(dtype.name, order="C", copy=False)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or f"it is not a file of `numpy.savez` ({error})"
        raise InputError(f"{path}: {reason}") from None
    return arrays
