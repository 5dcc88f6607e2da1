"""The one machine that computers, radio links and wires all are (eq. 2, 4, 7, 8, 13).

A resource has units, such as cores, and a discipline. A job brings the seconds that it needs of one unit. Three
things happen to it: it joins, and then it either ends or is withdrawn. Whoever drives a resource calls `end_job`
when its `end_s` has come, and before any job joins at that time or later.

Under `shared`, all n jobs run at once, each at a pace of min(1, units / n). Under any other discipline, a free unit
takes the waiting job with the lowest key, and runs it to its end. Under `reserved`, a job holds only its *share* of a
unit, and the first in the queue starts when that much is free. With whole shares, it is `fifo`.
"""

import math
from dataclasses import dataclass

from offramp.model.episode import NOBODY, UNLIMITED
from offramp.model.jit import rule
from offramp.model.queues import Queued, pop, push, remove
from offramp.model.tables import Rows, Small

DISCIPLINES = ("fifo", "priority", "deadline", "shared", "reserved", "custom")
"""What a scenario's `discipline` may be. A resource holds the position of its own."""
FIFO = DISCIPLINES.index("fifo")
PRIORITY = DISCIPLINES.index("priority")
DEADLINE = DISCIPLINES.index("deadline")
SHARED = DISCIPLINES.index("shared")
RESERVED = DISCIPLINES.index("reserved")
CUSTOM = DISCIPLINES.index("custom")

_SHARE_TOLERANCE = 1e-9


@dataclass(slots=True)
class Job(Queued):
    """Work for one unit. Of those that end together, the lowest `precedence` ends first.

    `start_s` and `end_s` are infinite until they are known. It is expected to take `excess_s` beyond its `seconds`.
    Its `share` counts only under `reserved`. On a link that follows a trace, it had `bits` of that `vehicle`'s to move
    at `timed_s`.
    """

    seconds: float = 0.0
    excess_s: float = 0.0
    share: float = 1.0
    precedence: int = 0
    joined_s: float = math.inf
    start_s: float = math.inf
    end_s: float = math.inf
    bits: float = 0.0
    timed_s: float = 0.0
    vehicle: Small = NOBODY


@dataclass(slots=True)
class Load:
    """What others may know of a resource. Its `jobs` have joined, and would end by `empty_s` at the present pace.

    Jobs that share the units are all served equally fast, and a job that had always been there would have had
    `served_s` by the time `at_s`. What is left of the jobs' excess is `excess_s` less `excess_rate` times the clock.
    Under `reserved`, the jobs that run hold `held_shares`, and those that wait ask for `waiting_shares`.

    The fields from `cpu_hz` on are a computer's alone. Its `incoming` jobs have been decided for it, and are still on
    their way. They would fill a core for `incoming_cycles`, and under `reserved` they leave `incoming_spare` of their
    units to others. Live, it `is_silent` if it has not been heard of lately.
    """

    units: Small = 1
    discipline: Small = FIFO
    jobs: Small = 0
    capacity: Small = UNLIMITED
    empty_s: float = 0.0
    at_s: float = 0.0
    served_s: float = 0.0
    excess_s: float = 0.0
    excess_rate: float = 0.0
    held_shares: float = 0.0
    waiting_shares: float = 0.0
    cpu_hz: float = 0.0
    incoming_cycles: float = 0.0
    incoming_spare: float = 0.0
    incoming: Small = 0
    is_silent: bool = False


@dataclass(slots=True)
class Resource(Load):
    """A load, with its jobs. Those `running` are queued by their ends, of which `end_s` is the next.

    `started` is the job that began last, and `joined` counts all that ever came. `work_s` is the expected seconds
    of the jobs that run or wait, counted whole until they leave. A link that follows a trace had `timed_jobs` when
    their seconds were last revised.
    """

    running: Small = NOBODY
    waiting: Small = NOBODY
    started: Small = NOBODY
    timed_jobs: Small = 0
    joined: int = 0
    work_s: float = 0.0
    end_s: float = math.inf


@rule
def queue_key(resource: Resource, priority: float, due_s: float) -> float:
    """Return a job's key under the discipline. Among equal keys, the job that joined first goes first."""
    if resource.discipline == PRIORITY:
        return -priority
    if resource.discipline == DEADLINE:
        return due_s
    return 0.0


@rule
def reset(resource: Resource, units: int, discipline: int, cpu_hz: float, capacity: int) -> None:
    """Make it an idle resource at time 0."""
    resource.units = units
    resource.discipline = discipline
    resource.cpu_hz = cpu_hz
    resource.capacity = capacity
    resource.jobs = 0
    resource.empty_s = 0.0
    resource.excess_s = 0.0
    resource.excess_rate = 0.0
    resource.held_shares = 0.0
    resource.waiting_shares = 0.0
    resource.incoming = 0
    resource.incoming_spare = 0.0
    resource.incoming_cycles = 0.0
    resource.running = NOBODY
    resource.waiting = NOBODY
    resource.started = NOBODY
    resource.timed_jobs = 0
    resource.joined = 0
    resource.work_s = 0.0
    resource.end_s = math.inf
    resource.at_s = 0.0
    resource.served_s = 0.0


@rule
def join(resource: Resource, jobs: Rows[Job], row: int, now_s: float, key: float) -> None:
    """Start the job in that row, or else queue it by that key."""
    job = jobs[row]
    _serve_until(resource, now_s)
    busy = busy_units(resource, resource.jobs)
    if resource.discipline == RESERVED:
        starts = resource.waiting == NOBODY and has_room_for(resource.units, resource.held_shares, job.share)
        resource.held_shares += job.share * starts
        resource.waiting_shares += job.share * (not starts)
    else:
        job.share = 1.0
        starts = resource.jobs < resource.units or resource.discipline == SHARED
    resource.jobs += 1
    _spread_work(resource, busy, job.share * job.seconds)
    resource.joined += 1
    resource.work_s += job.seconds + job.excess_s
    resource.excess_s += job.share * job.excess_s
    job.joined_s = resource.at_s
    if starts:
        _start(resource, jobs, row)
        _find_next_end(resource, jobs)
    else:
        job.start_s = math.inf
        job.end_s = math.inf
        resource.waiting = push(jobs, resource.waiting, row, key, resource.joined)


@rule
def end_job(resource: Resource, jobs: Rows[Job]) -> int:
    """End the job that is due at `end_s`, start those that then have room, and return the row of the one that ended."""
    row = resource.running
    now_s = resource.end_s
    jobs[row].end_s = now_s
    resource.at_s = now_s
    resource.served_s = jobs[row].key
    resource.running = pop(jobs, row)
    _leave(resource, jobs, row, 0.0)
    return row


@rule
def withdraw(resource: Resource, jobs: Rows[Job], row: int, now_s: float) -> float:
    """Take back a job that runs or waits, and return the seconds that it had left."""
    job = jobs[row]
    _serve_until(resource, now_s)
    left_s = seconds_left(resource, job, now_s)
    if job.start_s == math.inf:
        resource.waiting = remove(jobs, resource.waiting, row)
    else:
        resource.running = remove(jobs, resource.running, row)
    _leave(resource, jobs, row, left_s if left_s < math.inf else 0.0)
    return left_s


@rule
def take_running(resource: Resource) -> int:
    """Return the queue of the jobs that run. The caller must `revise` each, in turn."""
    running = resource.running
    resource.running = NOBODY
    return running


@rule
def revise(resource: Resource, jobs: Rows[Job], row: int, left_s: float) -> None:
    """Put back a job that runs, and that turns out to need so much more of a unit. No more is expected of it."""
    job = jobs[row]
    key = _clock_s(resource, resource.at_s) + left_s
    longer_s = key - job.key
    _forget_excess(resource, job)
    job.seconds = max(job.seconds + longer_s, left_s)
    job.excess_s -= longer_s
    if resource.discipline != SHARED:
        job.end_s = key
    resource.running = push(jobs, resource.running, row, key, job.precedence)
    resource.excess_s += job.share * job.excess_s
    _let_excess_fall(resource, job)
    _spread_work(resource, busy_units(resource, resource.jobs), job.share * longer_s)
    _find_next_end(resource, jobs)


@rule
def has_room_for(units: int, shares: float, share: float) -> bool:
    """Return whether one more share fits beside those."""
    return shares + share <= units + _SHARE_TOLERANCE


@rule
def busy_units(load: Load, jobs: int) -> float:
    """Return how many units are at work on the load's jobs, of which there are so many."""
    if load.discipline == RESERVED and load.held_shares and jobs:
        return load.held_shares
    return float(min(jobs, load.units))


@rule
def seconds_left(resource: Resource, job: Job, now_s: float) -> float:
    """Return what a job that runs or waits still needs of one unit."""
    if job.start_s == math.inf:
        return job.seconds
    return max(job.key - _clock_s(resource, now_s), 0.0)


@rule
def expected_seconds_left(resource: Resource, job: Job, now_s: float) -> float:
    """Return `seconds_left` as it is expected, with what is left of the job's excess."""
    left_s = seconds_left(resource, job, now_s)
    return left_s * (1.0 + job.excess_s / job.seconds) if job.excess_s and job.seconds else left_s


@rule
def present_jobs(load: Load, now_s: float) -> int:
    """Return the jobs that run or wait now. Live, a load may be old news, or come without a count."""
    return max(load.jobs, 1) if load.empty_s > now_s else 0


@rule
def joined_work_s(load: Load, now_s: float) -> float:
    """Return the time that one unit is expected to need for the jobs that run or wait, each by its share."""
    busy = busy_units(load, present_jobs(load, now_s))
    work_s = max(load.empty_s - now_s, 0.0) * busy
    if load.excess_s or load.excess_rate:
        work_s = max(work_s + load.excess_s - load.excess_rate * _clock_s(load, now_s), 0.0)
    return work_s


@rule
def slowdown(jobs: int, units: int) -> float:
    """Return how many times as long as alone each of so many jobs takes, if they share the units."""
    return max(1.0, jobs / units)


@rule
def _serve_until(resource: Resource, now_s: float) -> None:
    """Move a resource's clock on to now. No job may end before then."""
    now_s = max(now_s, resource.at_s)  # Live, a job may be heard of late.
    if resource.discipline == SHARED and resource.jobs:
        resource.served_s = _clock_s(resource, now_s)
    resource.at_s = now_s


@rule
def _clock_s(load: Load, now_s: float) -> float:
    """Return the reading that a running job's key is set by. The job ends when this reaches its key."""
    now_s = max(now_s, load.at_s)
    if load.discipline == SHARED:
        return load.served_s + (now_s - load.at_s) / slowdown(load.jobs, load.units)
    return now_s


@rule
def _start(resource: Resource, jobs: Rows[Job], row: int) -> None:
    """Give a job a unit, and queue it among those that run by when it will end."""
    job = jobs[row]
    key = job.seconds + (resource.served_s if resource.discipline == SHARED else resource.at_s)
    job.start_s = resource.at_s
    job.end_s = math.inf if resource.discipline == SHARED else key
    resource.running = push(jobs, resource.running, row, key, job.precedence)
    resource.started = row
    _let_excess_fall(resource, job)


@rule
def _let_excess_fall(resource: Resource, job: Job) -> None:
    """Have the excess of a job that runs, and was counted whole, fall evenly to nothing at its end."""
    if job.excess_s and job.seconds:
        excess_s = job.share * job.excess_s
        resource.excess_rate += excess_s / job.seconds
        resource.excess_s += excess_s / job.seconds * job.key - excess_s


@rule
def _forget_excess(resource: Resource, job: Job) -> None:
    """Take what is left of a job's excess out of its resource's."""
    if not job.excess_s:
        return
    excess_s = job.share * job.excess_s
    if job.start_s < math.inf and job.seconds:
        resource.excess_rate -= excess_s / job.seconds
        resource.excess_s -= excess_s / job.seconds * job.key
    else:
        resource.excess_s -= excess_s


@rule
def _leave(resource: Resource, jobs: Rows[Job], row: int, left_s: float) -> None:
    """Count out a job that is in neither queue any more, and had so long left. Start those that now have room."""
    job = jobs[row]
    has_run = job.start_s < math.inf
    busy = busy_units(resource, resource.jobs)
    _forget_excess(resource, job)
    resource.jobs -= 1
    resource.work_s -= job.seconds + job.excess_s
    if resource.discipline == RESERVED:
        resource.held_shares -= job.share * has_run
        resource.waiting_shares -= job.share * (not has_run)
        if resource.running == NOBODY:
            resource.held_shares = 0.0
    while _has_room_for_next(resource, jobs, has_run):
        following = resource.waiting
        resource.waiting = pop(jobs, following)
        _start(resource, jobs, following)
        has_run = False
        if resource.discipline == RESERVED:
            resource.held_shares += jobs[following].share
            resource.waiting_shares -= jobs[following].share
    if resource.jobs:
        _spread_work(resource, busy, -job.share * left_s)
    else:  # Starting afresh keeps rounding errors from adding up.
        resource.empty_s = resource.at_s
        resource.served_s = 0.0
        resource.work_s = 0.0
        resource.excess_s = 0.0
        resource.excess_rate = 0.0
        resource.waiting_shares = 0.0
    _find_next_end(resource, jobs)


@rule
def _has_room_for_next(resource: Resource, jobs: Rows[Job], has_free_unit: bool) -> bool:
    if resource.waiting == NOBODY:
        return False
    if resource.discipline == RESERVED:
        return has_room_for(resource.units, resource.held_shares, jobs[resource.waiting].share)
    return has_free_unit


@rule
def _spread_work(resource: Resource, busy_before: float, added_s: float) -> None:
    """Set `empty_s`, now that so much work has come or gone, and other units may be busy than before."""
    busy = busy_units(resource, resource.jobs)
    if busy == busy_before:
        resource.empty_s += added_s / busy
    else:
        left_s = max(resource.empty_s - resource.at_s, 0.0) * busy_before
        resource.empty_s = resource.at_s + (left_s + added_s) / busy


@rule
def _find_next_end(resource: Resource, jobs: Rows[Job]) -> None:
    """Set `end_s` to when the first of the running jobs ends, at the present pace."""
    if resource.running == NOBODY:
        resource.end_s = math.inf
    elif resource.discipline == SHARED:
        left_s = max(jobs[resource.running].key - resource.served_s, 0.0)
        resource.end_s = resource.at_s + left_s * slowdown(resource.jobs, resource.units)
    else:
        resource.end_s = jobs[resource.running].key
