"""A process's own copy of the run's pipelines, and the threads that run their stages."""

import asyncio
import logging
import os
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnxruntime

from offramp.errors import InputError, RunError
from offramp.model.resource import Load
from offramp.pipelines import Tensors
from offramp.pipelines.pipeline import Pipeline, load_pipeline
from offramp.pipelines.running import LoadedPipeline
from offramp.runtime.executor import StageEnd, StageExecutor, StageRun
from offramp.wire.v1.base_station_pb2 import PipelineName

# A stage has hung when it has run this long, and this many times as long as `split` measured for as many bytes.
LEAST_HANG_S = 10.0
_HANG_OVER_USUAL = 100

_NICENESS = 10  # Messages and decisions go first. On Linux this is each thread's own.
# ONNX Runtime stops a run only between two nodes, so one that was given up may keep its thread for a while.
_THREADS_PER_CORE = 4

log = logging.getLogger(__name__)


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


@dataclass
class _Started:
    """A run on a thread. `timer` gives it up if it hangs, and `options` stop it."""

    on_end: Callable[[StageEnd], None]
    timer: asyncio.TimerHandle
    options: Any = field(default_factory=onnxruntime.RunOptions)


class StagePool(StageExecutor):
    """The executor that runs stages in ONNX Runtime: one a core at a time, in order. `poke` is told whose has ended."""

    def __init__(self, wanted: Sequence[PipelineName], folders: Sequence[Path], poke: Callable[[str], None]) -> None:
        self._pipelines = {one.fingerprint: _own_copy(one, folders) for one in wanted}
        self._loaded = {key: LoadedPipeline(pipeline) for key, pipeline in self._pipelines.items()}
        self._poke = poke
        self._cores = os.cpu_count() or 1
        self._threads = ThreadPoolExecutor(_THREADS_PER_CORE * self._cores, "stage", os.nice, (_NICENESS,))
        self._waiting = OrderedDict[StageRun, Callable[[StageEnd], None]]()
        self._running: dict[StageRun, _Started] = {}

    @property
    def pipelines(self) -> dict[str, Pipeline]:
        return self._pipelines

    def submit(self, run: StageRun, on_end: Callable[[StageEnd], None]) -> None:
        self._waiting[run] = on_end
        self._start_next()

    def cancel(self, run: StageRun) -> None:
        self._waiting.pop(run, None)
        started = self._running.pop(run, None)
        if started:
            started.timer.cancel()
            started.options.terminate = True
            self._start_next()

    def load(self) -> Load:
        return Load(units=self._cores, jobs=len(self._waiting) + len(self._running))

    def cancel_all(self) -> None:
        self._waiting.clear()
        for run in list(self._running):
            self.cancel(run)

    def _start_next(self) -> None:
        if not self._waiting or len(self._running) >= self._cores:
            return
        run, on_end = self._waiting.popitem(last=False)
        loop = asyncio.get_running_loop()
        limit_s = self._limit_s(run)
        started = _Started(on_end, loop.call_later(limit_s, self._give_up, run, limit_s))
        self._running[run] = started

        def hand_back(future: Future[Tensors]) -> None:
            if not started.options.terminate:  # Otherwise the loop may have closed.
                loop.call_soon_threadsafe(self._end, run, future.exception() or future.result())

        future = self._threads.submit(self._loaded[run.fingerprint].run, run.stage, run.tensors, started.options)
        future.add_done_callback(hand_back)

    def _limit_s(self, run: StageRun) -> float:
        pipeline = self.pipelines[run.fingerprint]
        stage = next(one for one in pipeline.stages if one.id == run.stage)
        sample_bytes = sum(pipeline.tensor_bytes[name] for name in stage.inputs)
        size_bytes = sum(one.nbytes for one in run.tensors.values())
        usual_s = stage.run_s * max(size_bytes / max(sample_bytes, 1), 1.0)
        return max(LEAST_HANG_S, _HANG_OVER_USUAL * usual_s, run.until_deadline_s)

    def _give_up(self, run: StageRun, limit_s: float) -> None:
        stage = f"stage `{run.stage}` of `{self.pipelines[run.fingerprint].name}`"
        cause = f"{stage} was stopped after {limit_s:.3g} s; if it needs longer, give its task a later deadline"
        self._end(run, RunError(cause))

    def _end(self, run: StageRun, outputs: Any) -> None:
        started = self._running.get(run)
        if not started:
            return
        self.cancel(run)
        if isinstance(outputs, Exception):
            log.warning("%s, task %s: %s", run.member, run.task, outputs)
        started.on_end(outputs)
        self._poke(run.member)
