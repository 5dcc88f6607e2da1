"""The threads on which ONNX Runtime runs stages."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import onnxruntime

from offramp.pipelines import Tensors
from offramp.runtime.stage_queue import OnEnd, Run, StageEnd, Workers
from offramp.runtime.stage_times import StageKey

# ONNX Runtime stops a run only between two nodes, so one that was given up may keep its thread for a while.
_THREADS_PER_CORE = 4

RunStage = Callable[[StageKey, Tensors, Any], Tensors]
"""Runs a stage on its inputs, with ONNX Runtime's RunOptions."""


def outputs_or_error(run_stage: RunStage, run: Run, options: Any) -> StageEnd:
    """Run a stage on this thread. Any error is returned, so that it ends the run and not the service."""
    try:
        return run_stage(run.key, run.tensors, options)
    except Exception as error:
        return error


class StageThreads(Workers):
    """Runs each stage on a thread of a pool. On Linux, the `niceness` is each thread's own."""

    def __init__(self, run_stage: RunStage, cores: int, niceness: int = 0) -> None:
        self._run_stage = run_stage
        self._threads = ThreadPoolExecutor(_THREADS_PER_CORE * cores, "stage", os.nice, (niceness,))

    def start(self, run: Run, on_end: OnEnd) -> Callable[[], None]:
        options = onnxruntime.RunOptions()
        self._threads.submit(self._work, run, options, asyncio.get_running_loop(), on_end)
        return lambda: setattr(options, "terminate", True)

    def _work(self, run: Run, options: Any, loop: asyncio.AbstractEventLoop, on_end: OnEnd) -> None:
        end = outputs_or_error(self._run_stage, run, options)
        if not options.terminate:  # Otherwise the loop may have closed.
            loop.call_soon_threadsafe(on_end, end)
