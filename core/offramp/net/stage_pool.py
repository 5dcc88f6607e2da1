"""A process's own copy of the run's pipelines, and the threads that run their stages."""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from offramp.errors import InputError
from offramp.pipelines import Tensors
from offramp.pipelines.pipeline import Pipeline, load_pipeline
from offramp.pipelines.running import LoadedPipeline
from offramp.runtime.stage_runner import OnDone
from offramp.wire.v1.base_station_pb2 import PipelineName

_NICENESS = 10  # Messages and decisions go first. On Linux this is each thread's own.


def _own_copy(wanted: PipelineName, folders: Sequence[Path]) -> Pipeline:
    """No model is ever sent. Without folders of its own, a process looks where the BS has it."""
    problems = []
    for folder in folders or [Path(wanted.folder)]:
        try:
            if (pipeline := load_pipeline(folder)).fingerprint == wanted.fingerprint:
                return pipeline
            problems.append(f"{folder} has another fingerprint")
        except InputError as error:
            problems.append(str(error))
    raise InputError(f"the run's pipeline `{wanted.name}` is not here ({'; '.join(problems)}); give --pipeline DIR")


class StagePool:
    """A `StageRunner`. `poke` is told whose run has ended."""

    def __init__(self, wanted: Sequence[PipelineName], folders: Sequence[Path], poke: Callable[[str], None]) -> None:
        self.pipelines = {one.fingerprint: _own_copy(one, folders) for one in wanted}
        self._loaded = {key: LoadedPipeline(pipeline) for key, pipeline in self.pipelines.items()}
        self._threads, self._poke = ThreadPoolExecutor(os.cpu_count(), "stage", os.nice, (_NICENESS,)), poke

    def run(self, member: str, fingerprint: str, stage: str, tensors: Tensors, on_done: OnDone) -> None:
        loop = asyncio.get_running_loop()

        def tell(outputs: Tensors | Exception) -> None:
            on_done(outputs)
            self._poke(member)

        def work() -> None:
            outputs: Tensors | Exception
            try:
                outputs = self._loaded[fingerprint].run(stage, tensors)
            except Exception as error:
                outputs = error
            loop.call_soon_threadsafe(tell, outputs)

        self._threads.submit(work)
