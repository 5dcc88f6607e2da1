"""A real computer's queue: stages wait here for a core, and are timed as they run.

The highest priority goes first, and then the earliest deadline. A run that `drops` is not started once it can no longer
be in time. So that an unused computer's times stay true, it runs a stage again now and then, as a *trial*. A trial
gives way to any real run.
"""

import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from offramp.model.resource import DEADLINE, Load
from offramp.pipelines import Tensors
from offramp.runtime.executor import Executor
from offramp.runtime.executor import StageEnd as StageEnd
from offramp.runtime.stage_times import StageKey, StageTimes
from offramp.runtime.timers import Clock, Timer

TRIAL_SHARE = 0.03
"""The most of one core's time that a stage's trials take."""
_LEAST_TRIAL_GAP_S = 1.0
_DOUBTFUL_GAP_S = 0.1
_FORGET_AFTER_GAPS = 10
_LONGEST_KEPT_S = 60.0
_LONGEST_TRIAL_S = 30.0

OnEnd = Callable[[StageEnd], None]


class TooLate(Exception):
    """A run was not started, since it could no longer be in time."""


@dataclass(eq=False, slots=True)
class Run:
    """One stage on its inputs. Among those with one `priority` and `due_s`, the lowest `order` goes first.

    The queue sets the fields from `joined_s` on. It has not started while `start_s` is infinite.
    """

    key: StageKey
    tensors: Tensors
    due_s: float = math.inf
    drops: bool = False
    priority: float = 0.0
    order: float = 0.0
    joined_s: float = math.inf
    expected_s: float = 0.0
    start_s: float = math.inf
    end_s: float = math.inf


class Workers(Protocol):
    """What really runs stages: threads with ONNX Runtime, or a backend."""

    def start(self, run: Run, on_end: OnEnd) -> Callable[[], None]:
        """Start a run at once, and return what stops it. `on_end` is called later, and may be even after a stop."""


class StageQueue(Executor[Run, StageEnd]):
    """Keeps up to `cores` runs going on its `workers`. `times` has what their stages have lately taken."""

    def __init__(self, clock: Clock, workers: Workers, cores: int) -> None:
        self._clock = clock
        self._workers = workers
        self.cores = cores
        self.times = StageTimes()
        self._on_end: dict[Run, OnEnd] = {}  # Of each run that waits or is under way.
        self._heap: list[tuple[float, float, float, int, Run]] = []
        self._numbers = itertools.count()
        self._waiting = 0
        self._waiting_s = 0.0
        self._stops: dict[Run, Callable[[], None]] = {}  # Of each run that is under way.
        self._skipped: dict[Run, Timer] = {}  # The timers that will tell them so.
        self._samples: dict[tuple[str, str], tuple[StageKey, Tensors]] = {}  # By model and stage.
        self._next_trial_s: dict[tuple[str, str], float] = {}
        self._trial: tuple[Run, Timer] | None = None

    @property
    def jobs(self) -> int:
        """The runs that wait or are under way."""
        return len(self._on_end) - bool(self._trial)

    def submit(self, run: Run, on_end: OnEnd) -> None:
        self._stop_trial()
        run.joined_s = self._clock.now_s()
        run.expected_s = self.times.usual_s(run.key)
        self._on_end[run] = on_end
        self._waiting += 1
        self._waiting_s += run.expected_s
        heapq.heappush(self._heap, (-run.priority, run.due_s, run.order, next(self._numbers), run))
        self._start_next()

    def cancel(self, run: Run) -> None:
        if run in self._skipped:
            self._skipped.pop(run).cancel()
        if not self._on_end.pop(run, None):
            return
        if run in self._stops:
            self._stops.pop(run)()
            self._note_cut_short(run)
            self._start_next()
            return
        self._stop_waiting(run)
        run.tensors = {}  # It stays in the heap for a while.
        if len(self._heap) > 2 * self._waiting:
            self._heap = [entry for entry in self._heap if entry[-1] in self._on_end]
            heapq.heapify(self._heap)

    def cancel_all(self) -> None:
        self._stop_trial()
        # Those under way go last, or each freed core would start one that waits.
        for run in sorted([*self._on_end, *self._skipped], key=lambda run: run in self._stops):
            self.cancel(run)

    def load(self) -> Load:
        """Return its load, in which a cycle is a second. A run that is overdue is expected to take as long again."""
        return self._load_with(self._waiting, self._waiting_s)

    def load_ahead_of(self, priority: float, due_s: float) -> Load:
        """Return its load without the waiting runs that one of this priority and deadline would overtake."""
        ahead = [entry[-1] for entry in self._heap if entry[:2] <= (-priority, due_s) and entry[-1] in self._on_end]
        return self._load_with(len(ahead), sum(run.expected_s for run in ahead))

    def _load_with(self, waiting: int, waiting_s: float) -> Load:
        now_s = self._clock.now_s()
        jobs = waiting + len(self._stops) - bool(self._trial)
        if not jobs:
            return Load(units=self.cores, discipline=DEADLINE, cpu_hz=1.0)
        work_s = waiting_s + sum(abs(run.start_s + run.expected_s - now_s) for run in self._stops)
        return Load(self.cores, DEADLINE, jobs, empty_s=now_s + work_s / min(jobs, self.cores), cpu_hz=1.0)

    def keep_sample(self, key: StageKey, tensors: Tensors) -> None:
        """Keep a stage's inputs for its trials, in place of any earlier ones."""
        self._samples[key.model, key.stage] = key, tensors

    def refresh_times(self) -> None:
        """If it is idle, start a trial of a stage whose time is old. Forget an old time that no trial can renew."""
        now_s = self._clock.now_s()
        samples = dict(self._samples.values())
        for key in [key for key in self.times.runs if key not in samples and self._is_old(key, _FORGET_AFTER_GAPS)]:
            del self.times.runs[key]
        untried = (key for key in samples if now_s >= self._next_trial_s.get(key[:2], -math.inf))
        stale = next((key for key in untried if self._is_old(key)), None)
        if stale and not self._on_end:
            run = Run(stale, samples[stale])
            self.submit(run, lambda end: self._end_trial(run, end))
            self._trial = run, self._clock.call_at(now_s + _LONGEST_TRIAL_S, self._stop_trial)

    def _is_old(self, key: StageKey, gaps: int = 1) -> bool:
        """Return whether a stage has gone unmeasured for so many gaps between trials. A slow one's gaps are longer."""
        runs = self.times.runs.get(key)
        if not runs:
            return True
        gap_s = _DOUBTFUL_GAP_S if runs.is_doubtful else max(_LEAST_TRIAL_GAP_S, runs.usual_s / TRIAL_SHARE)
        return self._clock.now_s() - runs.measured_s >= min(gaps * gap_s, max(gap_s, _LONGEST_KEPT_S))

    def _stop_trial(self) -> None:
        if self._trial:
            run, timer = self._trial
            self._trial = None
            timer.cancel()
            if run in self._on_end:  # What it has taken counts against the share.
                self._next_trial_s[run.key[:2]] = run.start_s + (self._clock.now_s() - run.start_s) / TRIAL_SHARE
            self.cancel(run)

    def _end_trial(self, run: Run, end: StageEnd) -> None:
        self._stop_trial()
        if isinstance(end, Exception):
            self._samples.pop((run.key.model, run.key.stage), None)

    def _stop_waiting(self, run: Run) -> None:
        self._waiting -= 1
        self._waiting_s = self._waiting_s - run.expected_s if self._waiting else 0.0

    def _start_next(self) -> None:
        while self._waiting and len(self._stops) < self.cores:
            run = heapq.heappop(self._heap)[-1]
            if run not in self._on_end:
                continue
            self._stop_waiting(run)
            now_s = self._clock.now_s()
            if run.drops and now_s + self._needed_s(run) > run.due_s:
                self._skip(run, now_s)
            else:
                self._start(run, now_s)

    def _needed_s(self, run: Run) -> float:
        """Return the time that a run must have left. If the core has nothing else to do, a chance is enough."""
        runs = self.times.runs.get(run.key)
        if not runs or self._is_old(run.key):  # Or a stage that was once slow would never be measured again.
            return 0.0
        return runs.usual_s if self._waiting else runs.least_s

    def _skip(self, run: Run, now_s: float) -> None:
        on_end = self._on_end.pop(run)

        def tell() -> None:
            del self._skipped[run]
            on_end(TooLate())

        self._skipped[run] = self._clock.call_at(now_s, tell)

    def _start(self, run: Run, now_s: float) -> None:
        run.start_s = now_s
        self._stops[run] = self._workers.start(run, lambda end: self._end(run, end))

    def _end(self, run: Run, end: StageEnd) -> None:
        if not self._stops.pop(run, None):
            return
        run.end_s = self._clock.now_s()
        if not isinstance(end, Exception):
            self._note_time(run, run.end_s)
        on_end = self._on_end.pop(run)
        self._start_next()
        on_end(end)

    def _note_cut_short(self, run: Run) -> None:
        """Count a cancelled run if it had already taken longer than expected."""
        now_s = self._clock.now_s()
        if now_s - run.start_s > run.expected_s:
            self._note_time(run, now_s)

    def _note_time(self, run: Run, now_s: float) -> None:
        is_old = self._is_old(run.key)
        runs = self.times.of(run.key)
        if is_old:
            runs.replace(now_s, now_s - run.start_s)
        else:
            runs.add(now_s, now_s - run.start_s)
