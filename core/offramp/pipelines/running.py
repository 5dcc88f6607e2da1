"""Runs a pipeline's stages in ONNX Runtime."""

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.inputs.opening import errors_in
from offramp.onnx_models.sessions import reason_of, session_options
from offramp.pipelines import Tensors
from offramp.pipelines.pipeline import Picture, Pipeline

_CPU = "CPUExecutionProvider"


def stage_session(model: str | bytes, options: Any = None, provider: str | None = None) -> Any:
    """Return a session for a model's file or bytes, which keeps no memory between runs."""
    options = options or session_options()
    # An arena would keep, for each stage, the most that it ever needed.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=[provider or _CPU], enable_fallback=False)


def check_provider(provider: str | None) -> None:
    """Raise InputError unless this ONNX Runtime has that execution provider."""
    available = onnxruntime.get_available_providers()
    if provider is not None and provider not in available:
        raise InputError(f"this ONNX Runtime has no provider `{provider}`; it has {', '.join(available)}")


def file_session(path: Path, provider: str | None = None) -> Any:
    """Return a session for a model's file, or raise InputError."""
    try:
        session = stage_session(str(path), provider=provider)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise InputError(f"{path}: not an ONNX model that this ONNX Runtime can run ({reason_of(error)})") from None
    started = session.get_providers()
    if provider and provider not in started:  # Without its driver, ONNX Runtime goes on with the CPU.
        raise InputError(f"the provider `{provider}` did not start; only {', '.join(started)} did")
    return session


def release_freed_memory() -> None:
    """Hand back the copies of the weights that loading has freed, which glibc would keep: 70 MB for ResNet-18."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class OpenStage:
    """A session, with the decoding of those of its inputs that are `pictures`. Errors call it by its `title`."""

    def __init__(
        self, title: str, session: Any, inputs: Sequence[str], outputs: Sequence[str], pictures: Mapping[str, Picture]
    ) -> None:
        self._title = title
        self.session = session
        self._inputs = inputs
        self._outputs = list(outputs)
        self._decoders = {name: _decoder(pictures[name]) for name in inputs if name in pictures}

    def run(self, tensors: Mapping[str, NDArray[Any]], options: Any = None) -> Tensors:
        """Return the stage's outputs. It takes the tensors that it needs, and raises InputError if it cannot use them.

        Another thread can stop it by setting `terminate` in the `options`, which are ONNX Runtime's RunOptions.
        """
        try:
            inputs = {name: tensors[name] for name in self._inputs}
            for name, decode in self._decoders.items():
                with errors_in(f"input `{name}`"):
                    inputs[name] = decode(inputs[name].tobytes())
            outputs = self.session.run(self._outputs, inputs, options)
        except Exception as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else reason_of(error)
            raise InputError(f"{self._title} failed: {reason}") from None
        return dict(zip(self._outputs, outputs, strict=True))


def _decoder(picture: Picture) -> Callable[[bytes], NDArray[Any]]:
    from offramp.pipelines.pictures import decoded  # noqa: PLC0415  Most models need no Pillow.

    return functools.partial(decoded, picture=picture)


def open_stages(pipeline: Pipeline, provider: str | None = None) -> dict[str, OpenStage]:
    """Return a pipeline's stages by their ids, in the order in which they run."""
    _ = pipeline.fingerprint  # This refuses a stage that names other files.
    stages = {}
    for stage in pipeline.stages:
        session = file_session(pipeline.stage_file(stage.id), provider)
        title = f"stage `{stage.id}` of `{pipeline.name}`"
        stages[stage.id] = OpenStage(title, session, stage.inputs, stage.outputs, pipeline.pictures)
    return stages


class LoadedPipeline:
    """A session for each stage, which has run once on the sample. Any number of threads may call `run` at a time."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.fingerprint = pipeline.fingerprint
        self._stages = open_stages(pipeline)
        self.run_all(pipeline.sample()[0])
        release_freed_memory()

    def run(self, stage_id: str, tensors: Mapping[str, NDArray[Any]], options: Any = None) -> Tensors:
        """Return a stage's outputs, as `OpenStage.run` does."""
        return self._stages[stage_id].run(tensors, options)

    def run_all(self, inputs: Mapping[str, NDArray[Any]]) -> Tensors:
        """Run one stage after another, and return the model's outputs."""
        tensors = dict(inputs)
        for stage_id in self._stages:
            tensors |= self.run(stage_id, tensors)
        return {name: tensors[name] for name in self.pipeline.outputs}
