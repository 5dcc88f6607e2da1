"""A process's own copy of the run's pipelines, and the threads that run their stages."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from offramp.cores import available_cores
from offramp.errors import InputError
from offramp.net.stage_threads import StageThreads
from offramp.pipelines import Tensors
from offramp.pipelines.pipeline import Pipeline, load_pipeline
from offramp.pipelines.running import LoadedPipeline
from offramp.runtime.loop_clock import LoopClock
from offramp.runtime.pipeline_executor import PipelineExecutor
from offramp.runtime.stage_times import StageKey
from offramp.wire.v1.base_station_pb2 import PipelineName

_NICENESS = 10  # Messages and decisions go first.


def _own_copy(wanted: PipelineName, folders: Sequence[Path]) -> Pipeline:
    """Return a pipeline from those folders, or else from where the BS has it. No model is ever sent."""
    problems = []
    for folder in folders or [Path(wanted.folder)]:
        try:
            if (pipeline := load_pipeline(folder)).fingerprint == wanted.fingerprint:
                return pipeline
            problems.append(f"{folder} has another fingerprint")
        except InputError as error:
            problems.append(str(error))
    raise InputError(f"the run's pipeline `{wanted.name}` is not here ({'; '.join(problems)}); give --pipeline DIR")


class StagePool(PipelineExecutor):
    """The executor that runs stages in ONNX Runtime, one at a time on each of the host's cores."""

    def __init__(self, wanted: Sequence[PipelineName], folders: Sequence[Path], poke: Callable[[str], None]) -> None:
        pipelines = {one.fingerprint: _own_copy(one, folders) for one in wanted}
        self._loaded = {fingerprint: LoadedPipeline(pipeline) for fingerprint, pipeline in pipelines.items()}
        cores = available_cores()
        self._threads = StageThreads(self._run_stage, cores, _NICENESS)
        super().__init__(pipelines, LoopClock(), self._threads, cores, poke)

    def _run_stage(self, key: StageKey, tensors: Tensors, options: Any) -> Tensors:
        return self._loaded[key.model].run(key.stage, tensors, options)
