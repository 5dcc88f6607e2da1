"""A walk takes a request through a model's stages, one after another. A `LocalWalk` runs them all on the vehicle."""

from collections.abc import Callable
from dataclasses import dataclass

from offramp.errors import InputError
from offramp.pipelines import Tensors
from offramp.runtime.stage_queue import Run, StageEnd, StageQueue, TooLate
from offramp.runtime.stage_times import StageKey
from offramp.runtime.timers import Clock
from offramp.serving.link import urgency
from offramp.serving.records import DEADLINE, INVALID, LOCAL, UNAVAILABLE, StageRecord
from offramp.serving.specs import ModelSpec, StageSpec
from offramp.serving.tensors import sizes_of
from offramp_vehicle.serving.requests import Request, Unanswered

OnWalkEnd = Callable[["LocalWalk", Unanswered | None], None]


@dataclass(slots=True)
class Admitted:
    """A request that the vehicle has taken. `sizes` has its tensors' bytes, as far as they are known.

    Its work is due a little before its deadline. It has the `order` of any request that it replaced, so that a stream
    keeps its place in a queue.
    """

    request: Request
    number: int
    order: int
    due_s: float
    size_class: int
    sizes: dict[str, int]

    def key_of(self, stage: StageSpec) -> StageKey:
        return StageKey(self.request.model, stage.id, self.size_class)


def _outcome_of(failure: Exception) -> str:
    if isinstance(failure, InputError):
        return INVALID
    return DEADLINE if isinstance(failure, TooLate) else UNAVAILABLE


class LocalWalk:
    """Runs a request's stages in the vehicle's queue.

    `near` has the tensors that are on the vehicle, and `done` a record of each stage that has run. `on_end` is called
    once, unless it is stopped: with None if its `outputs` are there, and else with the cause.
    """

    def __init__(self, clock: Clock, queue: StageQueue, spec: ModelSpec, admitted: Admitted, on_end: OnWalkEnd) -> None:
        self._clock = clock
        self._queue = queue
        self.spec = spec
        self._admitted = admitted
        self._on_end = on_end
        self.near = dict(admitted.request.inputs)
        self.done: list[StageRecord] = []
        self._run: Run | None = None
        self._decided_s = 0.0
        self._expected_s: float | None = None

    @property
    def stage(self) -> StageSpec:
        """The stage that is due."""
        return self.spec.stages[len(self.done)]

    @property
    def outputs(self) -> Tensors:
        return {spec.name: self.near[spec.name] for spec in self.spec.outputs}

    @property
    def has_begun(self) -> bool:
        """Whether it does more than wait."""
        return bool(self.done) or (self._run is not None and self._run.start_s <= self._clock.now_s())

    def go_on(self) -> None:
        """Begin the stage that is due, or end."""
        if len(self.done) == len(self.spec.stages):
            self._on_end(self, None)
            return
        self._decided_s = self._clock.now_s()
        self._expected_s = None
        self._begin_stage()

    def stop(self) -> None:
        if self._run:
            self._queue.cancel(self._run)
            self._run = None

    def _begin_stage(self) -> None:
        self._run_here()

    def _run_here(self) -> None:
        admitted = self._admitted
        inputs = {name: self.near[name] for name in self.stage.inputs}
        priority = urgency(admitted.request.priority)
        key = admitted.key_of(self.stage)
        self._run = Run(key, inputs, admitted.due_s, drops=True, priority=priority, order=admitted.order)
        self._queue.submit(self._run, self._end_here)

    def _end_here(self, end: StageEnd) -> None:
        run = self._run
        assert run, "a run that was cancelled has no end"
        self._run = None
        if isinstance(end, Exception):
            self._on_end(self, Unanswered(_outcome_of(end), str(end)))
            return
        self._queue.keep_sample(run.key, run.tensors)
        self.near |= end
        self._note_stage(LOCAL, run.start_s - run.joined_s, run.end_s - run.start_s, self._queue.cores, sizes_of(end))
        self.go_on()

    def _note_stage(self, place: str, waited_s: float, run_s: float, cores: int, sizes: dict[str, int]) -> StageRecord:
        """Count the stage that was due as done. Its outputs have those sizes."""
        stage = self.stage
        admitted = self._admitted
        input_bytes = sum(admitted.sizes[name] for name in stage.inputs if name in admitted.request.inputs)
        admitted.sizes |= sizes
        took_s = self._clock.now_s() - self._decided_s
        record = StageRecord(stage.id, place, took_s, waited_s, run_s, cores, input_bytes, sum(sizes.values()))
        record.expected_s = self._expected_s
        record.local_run_s = self._queue.times.usual_s(admitted.key_of(stage)) or None
        self.done.append(record)
        return record
