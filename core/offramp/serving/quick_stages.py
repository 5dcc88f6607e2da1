"""Runs the very quickest stages on the event loop, since handing one to a thread would take longer than it does."""

import asyncio
import time
from collections.abc import Callable, Collection, Hashable
from typing import Any

from offramp.net.stage_threads import RunStage, StageThreads, outputs_or_error
from offramp.pipelines import Tensors
from offramp.runtime.stage_queue import OnEnd, Run, Workers
from offramp.runtime.stage_times import StageKey

QUICK_S = 0.0003
_MOST_SHAPES = 1_000


class QuickOrThreads(Workers):
    """Runs a stage on the event loop if it is known to be quick, and else on a thread.

    Nothing can stop a run on the loop. So it must be of a `steady` model, and have been quick on the same shapes.
    """

    def __init__(self, run_stage: RunStage, cores: int, steady: Collection[str]) -> None:
        self._run_stage = run_stage
        self._threads = StageThreads(self._run_timed, cores)
        self._steady = steady
        self._quick = set[Hashable]()

    def start(self, run: Run, on_end: OnEnd) -> Callable[[], None]:
        if self._quick and _shapes_of(run.key, run.tensors) in self._quick:
            return asyncio.get_running_loop().call_soon(self._run_here, run, on_end).cancel
        return self._threads.start(run, on_end)

    def _run_here(self, run: Run, on_end: OnEnd) -> None:
        on_end(outputs_or_error(self._run_timed, run, None))

    def _run_timed(self, key: StageKey, tensors: Tensors, options: Any) -> Tensors:
        began_s = time.thread_time()
        outputs = self._run_stage(key, tensors, options)
        if key.model in self._steady:
            shapes = _shapes_of(key, tensors)
            if time.thread_time() - began_s > QUICK_S:
                self._quick.discard(shapes)
            elif len(self._quick) < _MOST_SHAPES:
                self._quick.add(shapes)
        return outputs


def _shapes_of(key: StageKey, tensors: Tensors) -> Hashable:
    return key, *[(name, tensor.shape) for name, tensor in tensors.items()]
