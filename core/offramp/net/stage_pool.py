"""A process's own copy of the run's pipelines, and the threads that run their stages."""

import asyncio
import functools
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
from offramp.pipelines import Tensors
from offramp.pipelines.pipeline import Pipeline, load_pipeline
from offramp.pipelines.running import LoadedPipeline
from offramp.runtime.stage_runner import Cancel, OnDone, StageRun
from offramp.wire.v1.base_station_pb2 import PipelineName

# A stage has hung when it has run this long, and this many times as long as `split` measured for as many bytes.
LEAST_HANG_S = 10.0
_HANG_OVER_USUAL = 100

_NICENESS = 10  # Messages and decisions go first. On Linux this is each thread's own.
# ONNX Runtime stops a run only between two nodes, so one that was given up may keep its thread for a while.
_THREADS_PER_CORE = 4

log = logging.getLogger(__name__)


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


@dataclass(eq=False)
class _Job:
    run: StageRun
    on_done: OnDone
    options: Any = field(default_factory=onnxruntime.RunOptions)


class StagePool:
    """A `StageRunner` that runs one stage a core at a time, in order. `poke` is told whose run has ended."""

    def __init__(self, wanted: Sequence[PipelineName], folders: Sequence[Path], poke: Callable[[str], None]) -> None:
        self.pipelines = {one.fingerprint: _own_copy(one, folders) for one in wanted}
        self._loaded = {key: LoadedPipeline(pipeline) for key, pipeline in self.pipelines.items()}
        self._poke = poke
        self._cores = os.cpu_count() or 1
        self._threads = ThreadPoolExecutor(_THREADS_PER_CORE * self._cores, "stage", os.nice, (_NICENESS,))
        self._waiting = OrderedDict[_Job, None]()
        self._running: dict[_Job, asyncio.TimerHandle] = {}

    def run(self, run: StageRun, on_done: OnDone) -> Cancel:
        job = _Job(run, on_done)
        self._waiting[job] = None
        self._start_next()
        return functools.partial(self._drop, job)

    def cancel_all(self) -> None:
        self._waiting.clear()
        for job in list(self._running):
            self._drop(job)

    def _start_next(self) -> None:
        if not self._waiting or len(self._running) >= self._cores:
            return
        job, _ = self._waiting.popitem(last=False)
        run = job.run
        loop = asyncio.get_running_loop()
        limit_s = self._limit_s(run)
        self._running[job] = loop.call_later(limit_s, self._give_up, job, limit_s)

        def hand_back(future: Future[Tensors]) -> None:
            if not job.options.terminate:  # Otherwise the loop may have closed.
                loop.call_soon_threadsafe(self._end, job, future.exception() or future.result())

        future = self._threads.submit(self._loaded[run.fingerprint].run, run.stage, run.tensors, job.options)
        future.add_done_callback(hand_back)

    def _limit_s(self, run: StageRun) -> float:
        pipeline = self.pipelines[run.fingerprint]
        stage = next(one for one in pipeline.stages if one.id == run.stage)
        sample_bytes = sum(pipeline.tensor_bytes[name] for name in stage.inputs)
        size_bytes = sum(one.nbytes for one in run.tensors.values())
        usual_s = stage.run_s * max(size_bytes / max(sample_bytes, 1), 1.0)
        return max(LEAST_HANG_S, _HANG_OVER_USUAL * usual_s, run.until_deadline_s)

    def _give_up(self, job: _Job, limit_s: float) -> None:
        stage = f"stage `{job.run.stage}` of `{self.pipelines[job.run.fingerprint].name}`"
        cause = f"{stage} was stopped after {limit_s:.3g} s; if it needs longer, give its task a later deadline"
        self._end(job, RunError(cause))

    def _end(self, job: _Job, outputs: Any) -> None:
        if job not in self._running:
            return
        self._drop(job)
        if isinstance(outputs, Exception):
            log.warning("%s, task %s: %s", job.run.member, job.run.task, outputs)
        job.on_done(outputs)
        self._poke(job.run.member)

    def _drop(self, job: _Job) -> None:
        self._waiting.pop(job, None)
        if timer := self._running.pop(job, None):
            timer.cancel()
            job.options.terminate = True
            self._start_next()
