"""One stretch of open-loop load.

Decisions fall due at a fixed rate, whatever became of the earlier ones, and each is timed from when it
was due. A stall therefore shows as latency, and never as a lower rate.
"""

import asyncio
import signal
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from offramp.model.polling import ANSWER_TIMEOUT_S
from offramp.summary.percentiles import Latencies

MAX_IN_FLIGHT = 5_000

_SHORTEST_TICK_S = 0.0002
_AT_ONCE_S = 1e-6  # At 0, an alarm is off.
_COUNTED_TOGETHER = 200
_POLL_S = 0.01
_MOST_LAG_MS = 10.0


class Trial:
    """Holds one rate for so many seconds. Its target reports each decision as finished, failed or skipped."""

    def __init__(self, rate: float, seconds: float) -> None:
        self.rate = rate
        self.count = max(1, round(rate * seconds))
        self.started_s = time.perf_counter()
        self._latencies = Latencies()
        self._stages: dict[str, Latencies] = defaultdict(Latencies)
        self._stage_names: tuple[str, ...] = ()
        self._uncounted_s = list[tuple[float, ...]]()
        self._failed_s = list[float]()
        self._started = self._finished = self._errors = self._skipped = 0
        self._last_s = self.started_s

    @property
    def in_flight(self) -> int:
        return self._started - self._finished - self._errors - self._skipped

    def finish(self, *times_s: float) -> None:
        """Count a decision. The times are when it was due, and then when each of the target's stages ended."""
        if times_s[-1] - times_s[0] > ANSWER_TIMEOUT_S:
            self.fail(times_s[0])
            return
        self._finished += 1
        self._last_s = times_s[-1]
        self._uncounted_s.append(times_s)
        if len(self._uncounted_s) == _COUNTED_TOGETHER:
            self._count()

    def _count(self) -> None:
        times_s = np.reshape(self._uncounted_s, (-1, len(self._stage_names) + 1)).T
        self._uncounted_s = []
        self._latencies.add(np.append(times_s[-1] - times_s[0], self._failed_s))
        self._failed_s = []
        for name, took_s in zip(self._stage_names, np.diff(times_s, axis=0), strict=True):
            self._stages[name].add(took_s)

    def fail(self, due_s: float) -> None:
        """Count a decision that got no answer while an RV would wait. The percentiles have it as at least that long."""
        self._errors += 1
        self._failed_s.append(max(time.perf_counter() - due_s, ANSWER_TIMEOUT_S))
        if len(self._failed_s) == _COUNTED_TOGETHER:
            self._count()

    def skip(self) -> None:
        self._skipped += 1

    async def run(self, target: "Target") -> dict[str, Any]:
        self._stage_names = target.stages

        def start_due() -> None:
            due_count = min(self.count, int((time.perf_counter() - self.started_s) * self.rate) + 1)
            while self._started < due_count:
                due_s = self.started_s + self._started / self.rate
                self._started += 1
                if self.in_flight > MAX_IN_FLIGHT:
                    self.fail(due_s)
                else:
                    target.start(self, due_s)

        await _tick(self, start_due)
        deadline_s = time.perf_counter() + ANSWER_TIMEOUT_S
        while self.in_flight and time.perf_counter() < deadline_s:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_S)
        target.give_up()
        return self._summary()

    def _summary(self) -> dict[str, Any]:
        self._count()
        stages_ms = {name: self._stages[name].percentiles_ms() for name in self._stage_names}
        lag_ms = stages_ms["waiting"]["p99"]
        return {
            "rate": self.rate,
            "achieved_rate": self._finished / max(self._last_s - self.started_s, self.count / self.rate),
            "decisions": self._finished,
            "errors": self._errors,
            "skipped": self._skipped,
            "latency_ms": self._latencies.percentiles_ms(),
            "stages_ms": stages_ms,
            "generator": {"kept_up": lag_ms <= _MOST_LAG_MS, "lag_p99_ms": lag_ms},
        }


class Target(Protocol):
    @property
    def stages(self) -> tuple[str, ...]:
        """The names of a decision's stages. The first is `waiting`, from when it is due until its request is made."""

    def start(self, trial: Trial, due_s: float) -> None: ...

    def give_up(self) -> None:
        """Fail whatever is still in flight."""


async def _tick(trial: Trial, callback: Callable[[], None]) -> None:
    """Call back as decisions fall due.

    An alarm keeps the time. The loop's timers are to the millisecond, and a thread would fight it for the interpreter.
    """
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()
    period_s = 1 / trial.rate
    end_s = trial.started_s + (trial.count - 1) / trial.rate

    def ring() -> None:
        now_s = time.perf_counter()
        callback()
        if now_s > end_s:
            ended.set()
        else:
            next_s = now_s + max(period_s - (now_s - trial.started_s) % period_s, _SHORTEST_TICK_S)
            signal.setitimer(signal.ITIMER_REAL, max(next_s - time.perf_counter(), _AT_ONCE_S))

    handler = signal.getsignal(signal.SIGALRM)
    timer = signal.setitimer(signal.ITIMER_REAL, 0)
    loop.add_signal_handler(signal.SIGALRM, ring)
    try:
        ring()
        await ended.wait()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        loop.remove_signal_handler(signal.SIGALRM)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)
