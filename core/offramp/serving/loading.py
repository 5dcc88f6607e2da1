"""Opens a model that is to be served: an ONNX file, or a pipeline's folder."""

import dataclasses
import math
import threading
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.inputs.opening import errors_in
from offramp.pipelines import Tensors
from offramp.pipelines.pipeline import load_pipeline
from offramp.pipelines.running import OpenStage, check_provider, file_session, open_stages, release_freed_memory
from offramp.serving.specs import FREE, WHOLE, ModelSpec, StageSpec, TensorSpec, uncut_spec
from offramp.serving.tensors import BYTES, DATATYPES, DTYPES, MAX_REQUEST_BYTES, sizes_of

LONGEST_WARM_UP_S = 2.0

_ONNX_NAMES = {"float32": "float", "float64": "double", "object": "string"}
_DATATYPES = {f"tensor({_ONNX_NAMES.get(dtype.name, dtype.name)})": datatype for datatype, dtype in DTYPES.items()}


class LoadedModel:
    """A model whose stages any number of threads may run at a time.

    All stages have run once on the inputs in `sample`. It is None if they failed on those, or took too long.
    If it `is_steady`, its time follows from its inputs' shapes alone.
    """

    def __init__(self, spec: ModelSpec, stages: Mapping[str, OpenStage], pictures: Collection[str] = ()) -> None:
        self.spec = spec
        self.sample: Tensors | None = None
        self.is_steady = False
        self._stages = stages
        self._pictures = pictures
        self._inputs = {stage.id: stage.inputs for stage in spec.stages}

    def run(self, stage_id: str, tensors: Tensors, options: Any = None) -> Tensors:
        """Return a stage's outputs, or raise InputError. `options` are ONNX Runtime's RunOptions."""
        inputs = {name: self._as_taken(name, tensors[name]) for name in self._inputs[stage_id] if name in tensors}
        outputs = self._stages[stage_id].run(inputs, options)
        return {name: _encoded(tensor) if tensor.dtype.hasobject else tensor for name, tensor in outputs.items()}

    def _as_taken(self, name: str, tensor: NDArray[Any]) -> NDArray[Any]:
        if name not in self._pictures:
            return _decoded(name, tensor) if tensor.dtype.hasobject else tensor
        _picture_spec(name).check(tensor)
        return np.frombuffer(tensor[0], np.uint8)

    def warm_up(self, inputs: Tensors) -> None:
        """Run all stages. If that goes well, keep the inputs as the sample, and note in the spec what came of them."""
        options = onnxruntime.RunOptions()
        timer = threading.Timer(LONGEST_WARM_UP_S, setattr, (options, "terminate", True))
        timer.start()
        made = Tensors()
        try:
            for stage_id in self._stages:
                made |= self.run(stage_id, inputs | made, options)
        except InputError:
            return
        finally:
            timer.cancel()
        outputs = tuple(_corrected(spec, made[spec.name]) for spec in self.spec.outputs)
        self.spec = dataclasses.replace(self.spec, outputs=outputs, sample_bytes=sizes_of(made))
        self.sample = None if options.terminate else inputs


def load_model(name: str, path: Path, provider: str | None = None) -> LoadedModel:
    """Open a model on an execution provider, by default the CPU's, and warm it up. Raise InputError if that fails."""
    check_provider(provider)
    model = _load_pipeline(name, path, provider) if path.is_dir() else _load_file(name, path, provider)
    release_freed_memory()
    return model


def _load_file(name: str, path: Path, provider: str | None) -> LoadedModel:
    from offramp.onnx_models.model_file import read_model_file  # noqa: PLC0415  A pipeline needs no `onnx`.

    fingerprint, scalars, is_steady = read_model_file(path)
    session = file_session(path, provider)
    with errors_in(path):
        inputs = tuple(_spec_of(one, scalars) for one in session.get_inputs())
        outputs = tuple(dict.fromkeys(_spec_of(one, scalars) for one in session.get_outputs()))
    spec = uncut_spec(name, fingerprint, inputs, outputs, {one.name: 0 for one in outputs})
    stage = OpenStage(f"model `{name}`", session, spec.stages[0].inputs, spec.stages[0].outputs, {})
    model = LoadedModel(spec, {WHOLE: stage})
    # Strings differ in length, and another provider's time is not the thread's own.
    model.is_steady = is_steady and not provider and all(one.datatype != BYTES for one in inputs)
    if sum(math.prod(_least_shape(one)) * DTYPES[one.datatype].itemsize for one in inputs) <= MAX_REQUEST_BYTES:
        model.warm_up({one.name: _zeros(one) for one in inputs})
    return model


def _load_pipeline(name: str, folder: Path, provider: str | None) -> LoadedModel:
    pipeline = load_pipeline(folder)
    stages = open_stages(pipeline, provider)
    sample, expected = pipeline.sample()
    inputs = {
        one: TensorSpec(one, DATATYPES[np.dtype(spec.dtype)], tuple(map(_size_of, spec.shape)))
        for one, spec in pipeline.inputs.items()
    }
    for one in pipeline.pictures:
        inputs[one] = _picture_spec(one)
        sample[one] = np.array([sample[one].tobytes()], object)
    scalars = {one for one, tensor in expected.items() if not tensor.ndim}
    with errors_in(folder):
        given = {one.name: _spec_of(one, scalars) for stage in stages.values() for one in stage.session.get_outputs()}
        if missing := pipeline.producer.keys() - given.keys():
            raise InputError(f"none of its stages gives `{min(missing)}`")
    spec = ModelSpec(
        name,
        pipeline.fingerprint,
        tuple(inputs.values()),
        tuple(_corrected(given[one], tensor) for one, tensor in expected.items()),
        tuple(StageSpec(stage.id, tuple(stage.inputs), tuple(stage.outputs)) for stage in pipeline.stages),
        {one: pipeline.tensor_bytes[one] for one in pipeline.producer},
    )
    model = LoadedModel(spec, stages, pipeline.pictures)
    model.warm_up(sample)
    return model


def _picture_spec(name: str) -> TensorSpec:
    return TensorSpec(name, BYTES, (1,))


def _spec_of(argument: Any, scalars: Collection[str]) -> TensorSpec:
    """Return the spec of a session's input or output. ONNX Runtime gives an unknown shape as it does a scalar's."""
    if argument.type not in _DATATYPES:
        raise InputError(f"`{argument.name}` is a {argument.type}, and only tensors of {', '.join(DTYPES)} are served")
    shape = tuple(map(_size_of, argument.shape))
    return TensorSpec(argument.name, _DATATYPES[argument.type], shape if shape or argument.name in scalars else None)


def _size_of(dimension: int | str | None) -> int:
    return dimension if isinstance(dimension, int) and dimension >= 0 else FREE


def _corrected(spec: TensorSpec, seen: NDArray[Any]) -> TensorSpec:
    """Return an output's spec, without what a run has disproved. Nothing checks the shapes that a model declares."""
    if spec.shape is None or len(spec.shape) != seen.ndim:
        return dataclasses.replace(spec, shape=None)
    shape = tuple(size if size == found else FREE for size, found in zip(spec.shape, seen.shape, strict=True))
    return dataclasses.replace(spec, shape=shape)


def _least_shape(spec: TensorSpec) -> list[int]:
    return [1] if spec.shape is None else [1 if size == FREE else size for size in spec.shape]


def _zeros(spec: TensorSpec) -> NDArray[Any]:
    return np.full(_least_shape(spec), b"" if spec.datatype == BYTES else 0, DTYPES[spec.datatype])


def _decoded(name: str, tensor: NDArray[Any]) -> NDArray[Any]:
    """Return the strings as text. Given `bytes`, ONNX Runtime would take their `repr`."""
    try:
        return np.array([string.decode() for string in tensor.flat], object).reshape(tensor.shape)
    except UnicodeDecodeError:
        raise InputError(f"input `{name}` is not UTF-8, and an ONNX model's strings must be") from None


def _encoded(tensor: NDArray[Any]) -> NDArray[Any]:
    return np.array([string.encode() for string in tensor.flat], object).reshape(tensor.shape)
