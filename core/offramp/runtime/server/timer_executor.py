"""The executor that computes nothing, and ends each run when the model's computer does."""

from collections.abc import Callable
from dataclasses import dataclass

from offramp.model.computing import join_computer
from offramp.model.resource import RESERVED, Job, Resource
from offramp.model.user_rules import QueuedComputation
from offramp.protocol.shares import tell_shares
from offramp.runtime.executor import Backlog, Executor, StageExecutor, real_backlog, timers_backlog
from offramp.runtime.server.agenda import Agenda, TimedJob
from offramp.runtime.server.member import Server
from offramp.wire.v1.offloading_pb2 import Outlook, SvStatus


@dataclass(eq=False, slots=True)
class TimedRun:
    """A computation for the timers. `on_start` is called when it gets a core.

    Once submitted it has a `job`, unless the computer has rejected it.
    """

    what: QueuedComputation
    precedence: int
    on_start: Callable[[Job], None] | None = None
    job: TimedJob | None = None


class TimerExecutor(Executor[TimedRun, Job]):
    """Puts runs on the agenda's computer.

    In a run with a pipeline, `real` is the executor that really does the same work.
    """

    def __init__(self, server: Server, agenda: Agenda) -> None:
        self._server = server
        self._computer = agenda.computer
        self.real: StageExecutor | None = None

    def submit(self, run: TimedRun, on_end: Callable[[Job], None]) -> None:
        computer = self._computer
        job = computer.new_job(run.precedence, on_end)
        job.on_start = run.on_start
        if join_computer(self._server.world.constants, computer.resource, computer.jobs, job.row, run.what):
            run.job = job
            computer.announce_start(computer.resource.started)
        else:
            del computer.jobs[job.row]

    def cancel(self, run: TimedRun) -> None:
        if run.job:
            self._computer.withdraw(run.job, self._server.now_s)

    def load(self) -> Resource:
        return self._computer.resource

    def backlog(self) -> Backlog:
        """Return what others are told of its jobs: the timers', or the real ones if those wait longer."""
        return self.real_backlog() or timers_backlog(self.load(), self._server.now_s)

    def tell_jobs(self, message: Outlook | SvStatus) -> None:
        """Put its backlog into a message. Real work has no shares."""
        message.jobs, message.free_s = self.backlog()
        if self.load().discipline == RESERVED and not self.real_backlog():
            tell_shares(self.load(), message.shares)

    def real_backlog(self) -> Backlog | None:
        """Return the real work's backlog, if it is the longer one."""
        if not self.real:
            return None
        return real_backlog(self.real, self.load(), self._server.now_s, self._server.world.time_scale)
