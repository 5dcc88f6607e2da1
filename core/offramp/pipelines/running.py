"""Runs a pipeline's stages in ONNX Runtime."""

import ctypes
from collections.abc import Mapping
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.onnx_models.sessions import reason_of, session_options
from offramp.pipelines import Tensors
from offramp.pipelines.pipeline import Pipeline


def stage_session(model: str | bytes, options: Any = None) -> Any:
    """Return a session for a model's file or bytes, which keeps no memory between runs."""
    options = options or session_options()
    # An arena would keep, for each stage, the most that it ever needed.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class LoadedPipeline:
    """A session for each stage, which has run once on the sample. Any number of threads may call `run` at a time."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self.fingerprint = pipeline.fingerprint  # This also refuses a stage that names other files.
        self._stages = {stage.id: stage for stage in pipeline.stages}
        self._sessions = {stage.id: self._open(stage.id) for stage in pipeline.stages}
        self.run_all(pipeline.sample()[0])
        # Loading leaves freed copies of the weights, which glibc would keep: 70 MB for ResNet-18.
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)

    def _open(self, stage_id: str) -> Any:
        path = self.pipeline.stage_file(stage_id)
        try:
            return stage_session(str(path))
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(f"{path}: not an ONNX model that this ONNX Runtime can run ({reason_of(error)})") from None

    def run(self, stage_id: str, tensors: Mapping[str, NDArray[Any]], options: Any = None) -> Tensors:
        """Return the stage's outputs. It takes the tensors that it needs, and raises InputError if it cannot use them.

        Another thread can stop it by setting `terminate` in the `options`, which are ONNX Runtime's RunOptions.
        """
        stage = self._stages[stage_id]
        try:
            inputs = {name: tensors[name] for name in stage.inputs}
            outputs = self._sessions[stage_id].run(stage.outputs, inputs, options)
        except Exception as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else reason_of(error)
            raise InputError(f"stage `{stage_id}` of `{self.pipeline.name}` failed: {reason}") from None
        return dict(zip(stage.outputs, outputs, strict=True))

    def run_all(self, inputs: Mapping[str, NDArray[Any]]) -> Tensors:
        """Run one stage after another, and return the model's outputs."""
        tensors = dict(inputs)
        for stage_id in self._stages:
            tensors |= self.run(stage_id, tensors)
        return {name: tensors[name] for name in self.pipeline.outputs}
