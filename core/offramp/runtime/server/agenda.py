"""What happens next on a server: the ends at its resources, and its timers."""

import heapq
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import as_compiled
from offramp.model.resource import RESERVED, SHARED, Job, Resource, end_job, join, queue_key, withdraw
from offramp.model.throughput import Span, follow_trace, time_by_trace
from offramp.runtime.server.member import Server


@dataclass(slots=True)
class TimedJob(Job):
    """A job that has that `row` at its resource. `on_start` is called when it gets a unit, and `on_end` at its end."""

    row: int = NOBODY
    on_start: Callable[["TimedJob"], None] | None = None
    on_end: Callable[["TimedJob"], None] = lambda _: None


class TimedResource:
    """One of the model's resources, with the jobs that are there."""

    def __init__(self, agenda: "Agenda", resource: Resource) -> None:
        self._agenda = agenda
        self.resource = resource
        self.jobs: dict[int, TimedJob] = {}
        self._rows = itertools.count()

    def new_job(self, precedence: int, on_end: Callable[[TimedJob], None]) -> TimedJob:
        """Return a job that has a row here, and has yet to join."""
        job = TimedJob(precedence=precedence, row=next(self._rows), on_end=on_end)
        self.jobs[job.row] = job
        return job

    def transfer(self, job: TimedJob, seconds: float, at_s: float, priority: float, due_s: float) -> None:
        """Have a new job join then, unless the link has already been accounted for beyond that."""
        job.seconds = seconds
        join(self.resource, self.jobs, job.row, at_s, queue_key(self.resource, priority, due_s))
        self.note_change()
        self.announce_start(self.resource.started)

    def withdraw(self, job: TimedJob, at_s: float) -> None:
        """Take back a job, unless it has ended. The one that gets its unit hears of that once the caller is done."""
        if job.row in self.jobs:
            withdraw(self.resource, self.jobs, job.row, at_s)
            del self.jobs[job.row]
            self.note_change()
            job.end_s = min(job.end_s, self.resource.at_s)
            started = self.resource.started  # It may be withdrawn next, with the rest of its task.
            self._agenda.call_at(at_s, job.precedence, lambda: self.announce_start(started))

    def end_next(self) -> None:
        job = self.jobs.pop(end_job(self.resource, self.jobs))
        self.note_change()
        started = self.resource.started
        job.on_end(job)
        self.announce_start(started)

    def note_change(self) -> None:
        """Hear that a job has joined or left."""

    def announce_start(self, row: int) -> None:
        """Tell the job in that row that it has started, and any that started with it, unless they know or have left."""
        started = [self.jobs[row]] if row in self.jobs else []
        if self.resource.discipline == RESERVED:  # One end may make room for several. They start as they came.
            started = list(itertools.takewhile(lambda job: job.start_s < math.inf, self.jobs.values()))
        for job in started:
            if on_start := job.on_start:
                job.on_start = None
                on_start(job)


class TracedLink(TimedResource):
    """An RSU's link that follows measured rates. Its jobs' `bits` and `vehicle` decide their seconds."""

    def __init__(self, agenda: "Agenda", resource: Resource, tables: Episode, span: Span) -> None:
        super().__init__(agenda, resource)
        self._tables = tables
        self._span = span

    def transfer(self, job: TimedJob, seconds: float, at_s: float, priority: float, due_s: float) -> None:
        if job.bits:
            with as_compiled():
                time_by_trace(self._tables, self._span, job, max(at_s, self.resource.at_s))
        super().transfer(job, job.seconds, at_s, priority, due_s)

    def note_change(self) -> None:
        with as_compiled():
            follow_trace(self._tables, self._span, self.resource, self.jobs)


class Agenda:
    """At one instant computing ends first. Timers and transfers follow, by their precedence."""

    def __init__(self, server: Server, computer: Resource) -> None:
        self._server = server
        self.computer = TimedResource(self, computer)
        self._links: list[TimedResource] = []
        self._timers: list[tuple[float, int, int, Callable[[], None]]] = []
        self._tickets = itertools.count()
        server.keep_time(self)

    def add_link(self, resource: Resource, span: Span | None = None) -> TimedResource:
        if span and span.rows:
            self._links.append(TracedLink(self, resource, self._server.world.plain_tables, span))
        else:
            self._links.append(TimedResource(self, resource))
        return self._links[-1]

    def call_at(self, time_s: float, precedence: int, callback: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (time_s, precedence, next(self._tickets), callback))

    @property
    def due_s(self) -> float:
        computer = self.computer.resource
        event_s = self._next_event()[0]
        if computer.waiting == NOBODY and computer.discipline != SHARED:
            return event_s  # The results have left ahead, and an end matters to nobody.
        return min(computer.end_s, event_s)

    def wake(self) -> None:
        self.catch_up(self._server.now_s)

    def catch_up(self, until_s: float) -> None:
        """Let all happen that is due by then, in order."""
        while True:
            event_s, _, link = self._next_event()
            if self.computer.resource.end_s <= min(event_s, until_s):
                self.computer.end_next()
            elif event_s > until_s:
                return
            elif link:
                link.end_next()
            else:
                *_, callback = heapq.heappop(self._timers)
                callback()

    def _next_event(self) -> tuple[float, int, TimedResource | None]:
        """Return the time and precedence of the next timer or transfer's end, and the link of the latter."""
        time_s, precedence = self._timers[0][:2] if self._timers else (math.inf, 0)
        first = None
        for link in self._links:
            if link.jobs:
                end = link.resource.end_s, link.jobs[link.resource.running].precedence
                if end < (time_s, precedence):
                    time_s, precedence = end
                    first = link
        return time_s, precedence, first
