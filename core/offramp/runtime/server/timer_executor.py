"""The executor that computes nothing, and ends each run when the model's computer does."""

from collections.abc import Callable
from dataclasses import dataclass

from offramp.model.computing import join_computer
from offramp.model.episode import NOBODY
from offramp.model.resource import Job, Resource
from offramp.model.user_rules import QueuedComputation
from offramp.runtime.executor import Executor
from offramp.runtime.server.agenda import Agenda, TimedJob
from offramp.runtime.server.member import Server


@dataclass(eq=False, slots=True)
class TimedRun:
    """A computation for the timers. `on_start` is called when it gets a core. Once submitted, it has a `job`."""

    what: QueuedComputation
    precedence: int
    on_start: Callable[[], None]
    job: TimedJob | None = None


class TimerExecutor(Executor[TimedRun, Job]):
    def __init__(self, server: Server, agenda: Agenda) -> None:
        self._server = server
        self._computer = agenda.computer
        self._waiting: dict[int, TimedRun] = {}

    def submit(self, run: TimedRun, on_end: Callable[[Job], None]) -> None:
        def end(job: TimedJob) -> None:
            on_end(job)
            self._announce_start()

        computer = self._computer
        run.job = computer.new_job(run.precedence, end)
        self._waiting[run.job.row] = run
        join_computer(self._server.world.constants, computer.resource, computer.jobs, run.job.row, run.what)
        self._announce_start()

    def cancel(self, run: TimedRun) -> None:
        if run.job and run.job.row in self._computer.jobs:
            self._waiting.pop(run.job.row, None)
            self._computer.withdraw(run.job, self._server.now_s)
            self._announce_start()

    def load(self) -> Resource:
        return self._computer.resource

    def _announce_start(self) -> None:
        """Tell the run that started last, unless it knows."""
        started = self._computer.resource.started
        if started != NOBODY and started in self._waiting:
            self._waiting.pop(started).on_start()
