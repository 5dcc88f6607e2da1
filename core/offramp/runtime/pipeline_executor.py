"""A live run's stages on a `StageQueue`, without any I/O. They start in the order of their coming, however late."""

import logging
from collections.abc import Callable

from offramp.errors import RunError
from offramp.model.resource import Load
from offramp.pipelines.pipeline import Pipeline
from offramp.runtime.executor import StageEnd, StageExecutor, StageRun
from offramp.runtime.stage_queue import OnEnd, Run, StageQueue, Workers
from offramp.runtime.stage_times import StageKey, size_class
from offramp.runtime.timers import Clock

# A stage has hung when it has run this long, and this many times as long as `split` measured for as many bytes.
LEAST_HANG_S = 10.0
_HANG_OVER_USUAL = 100

log = logging.getLogger(__name__)


class PipelineExecutor(StageExecutor, Workers):
    """Queues a live run's stages, and stops those that hang. `poke` is told whose run has ended.

    Its queue takes it for the `workers`, so that it can put a time limit on each run that starts.
    """

    def __init__(
        self, pipelines: dict[str, Pipeline], clock: Clock, workers: Workers, cores: int, poke: Callable[[str], None]
    ) -> None:
        self._pipelines = pipelines
        self._clock = clock
        self._workers = workers
        self._poke = poke
        self._queue = StageQueue(clock, self, cores)
        self._queued: dict[StageRun, Run] = {}
        self._limits_s: dict[Run, float] = {}

    @property
    def pipelines(self) -> dict[str, Pipeline]:
        return self._pipelines

    def submit(self, run: StageRun, on_end: OnEnd) -> None:
        queued = Run(StageKey(run.fingerprint, run.stage, size_class(run.tensors)), run.tensors)
        self._queued[run] = queued
        self._limits_s[queued] = self._limit_s(run)
        self._queue.submit(queued, lambda end: self._end(run, end, on_end))

    def cancel(self, run: StageRun) -> None:
        if queued := self._queued.pop(run, None):
            del self._limits_s[queued]
            self._queue.cancel(queued)

    def cancel_all(self) -> None:
        self._queue.cancel_all()
        self._queued.clear()
        self._limits_s.clear()

    def load(self) -> Load:
        return self._queue.load()

    def wait_s(self) -> float:
        if self._queue.jobs < self._queue.cores:
            return 0.0
        return max(self._queue.load().empty_s - self._clock.now_s(), 0.0)

    def start(self, run: Run, on_end: OnEnd) -> Callable[[], None]:
        limit_s = self._limits_s[run]

        def give_up() -> None:
            stop_worker()
            stage = f"stage `{run.key.stage}` of `{self._pipelines[run.key.model].name}`"
            remedy = "if it needs longer, give its task a later deadline"
            on_end(RunError(f"{stage} was stopped after {limit_s:.3g} s; {remedy}"))

        def end_in_time(end: StageEnd) -> None:
            timer.cancel()
            on_end(end)

        def stop() -> None:
            timer.cancel()
            stop_worker()

        timer = self._clock.call_at(self._clock.now_s() + limit_s, give_up)
        stop_worker = self._workers.start(run, end_in_time)
        return stop

    def _limit_s(self, run: StageRun) -> float:
        pipeline = self._pipelines[run.fingerprint]
        stage = next(one for one in pipeline.stages if one.id == run.stage)
        sample_bytes = sum(pipeline.tensor_bytes[name] for name in stage.inputs)
        size_bytes = sum(one.nbytes for one in run.tensors.values())
        usual_s = stage.run_s * max(size_bytes / max(sample_bytes, 1), 1.0)
        return max(LEAST_HANG_S, _HANG_OVER_USUAL * usual_s, run.until_deadline_s)

    def _end(self, run: StageRun, end: StageEnd, on_end: OnEnd) -> None:
        del self._limits_s[self._queued.pop(run)]
        if isinstance(end, Exception):
            log.warning("%s, task %s: %s", run.member, run.task, end)
        on_end(end)
        self._poke(run.member)
