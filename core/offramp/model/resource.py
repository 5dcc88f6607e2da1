"""A computer and its queue (eq. 4, 7, 8, 13). Every RSU, SV and RV has one, and the cloud, in the simulator and live.

Two things happen to it: a job joins, and the computing of one ends. Whoever drives it calls `end_computing` when
`end_s` has come, and before any job joins at that time or later.
"""

import math
from dataclasses import dataclass

from offramp.model.episode import NOBODY
from offramp.model.jit import rule
from offramp.model.jobs import Job, with_job, without_job
from offramp.model.tables import Rows, Small

DISCIPLINES = ("fifo", "priority", "deadline", "shared")
"""What a scenario's `discipline` may be. A computer has the position of its own."""
PRIORITY, DEADLINE, SHARED = map(DISCIPLINES.index, ("priority", "deadline", "shared"))


@dataclass(slots=True)
class Load:
    """What others may know of a computer. Its `jobs` have joined, and would end by `empty_s` at the present pace.

    The `incoming` ones have been decided for it and are still on their way.
    """

    cpu_hz: float
    cores: Small = 1
    discipline: Small = 0
    jobs: Small = 0
    incoming: Small = 0
    empty_s: float = 0.0
    incoming_cycles: float = 0.0
    is_silent: bool = False


@dataclass(slots=True)
class Computer(Load):
    """Those `running` are queued by their ends, of which `end_s` is the next. `started` is the one that began last.

    Jobs that share the cores all gain on their run times equally fast, and had gained `served_s` by `at_s`.
    """

    running: Small = NOBODY
    waiting: Small = NOBODY
    started: Small = NOBODY
    joined: int = 0
    end_s: float = math.inf
    at_s: float = 0.0
    served_s: float = 0.0


@rule
def _turn(computer: Computer, job: Job) -> float:
    """The discipline: a free core takes the job with the lowest turn, and of those the one that joined first."""
    if computer.discipline == PRIORITY:
        return -job.priority
    if computer.discipline == DEADLINE:
        return job.due_s
    return 0.0


@rule
def run_s(cycles: float, cpu_hz: float) -> float:
    return cycles / cpu_hz


@rule
def _slowdown(jobs: int, cores: int) -> float:
    return max(1.0, jobs / cores)


@rule
def present_jobs(load: Load, now_s: float) -> int:
    """Live, a load may be old news, or come without a count."""
    return max(load.jobs, 1) if load.empty_s > now_s else 0


@rule
def load_count(load: Load, now_s: float) -> int:
    return present_jobs(load, now_s) + load.incoming


@rule
def work_left_s(load: Load, now_s: float) -> float:
    """For one core, with the incoming jobs."""
    joined_s = max(load.empty_s - now_s, 0.0) * min(present_jobs(load, now_s), load.cores)
    return joined_s + run_s(load.incoming_cycles, load.cpu_hz) if load.incoming else joined_s


@rule
def expected_wait_and_speed(load: Load, now_s: float) -> tuple[float, float]:
    """The seconds and hertz that one more job may expect. It does not allow for overtaking."""
    jobs = load_count(load, now_s)
    if jobs < load.cores:
        return 0.0, load.cpu_hz
    if load.discipline == SHARED:
        return 0.0, load.cpu_hz / _slowdown(jobs + 1, load.cores)
    return work_left_s(load, now_s) / load.cores, load.cpu_hz


@rule
def clear_computer(computer: Computer, cpu_hz: float, cores: int, discipline: int) -> None:
    computer.cpu_hz, computer.cores, computer.discipline = cpu_hz, cores, discipline
    computer.jobs = computer.incoming = computer.joined = 0
    computer.running = computer.waiting = computer.started = NOBODY
    computer.empty_s = computer.incoming_cycles = computer.at_s = computer.served_s = 0.0
    computer.end_s = math.inf


@rule
def await_job(load: Load, cycles: float) -> None:
    load.incoming += 1
    load.incoming_cycles += cycles


@rule
def stop_awaiting(load: Load, cycles: float) -> None:
    load.incoming -= 1
    load.incoming_cycles = max(load.incoming_cycles - cycles, 0.0) if load.incoming else 0.0


@rule
def join_computer(computer: Computer, jobs: Rows[Job], job: int, now_s: float) -> None:
    now_s = max(now_s, computer.at_s)  # Live, a job may be heard of late.
    own_s, busy = run_s(jobs[job].cycles, computer.cpu_hz), min(computer.jobs, computer.cores)
    if busy == computer.cores:
        computer.empty_s += own_s / busy
    else:
        computer.empty_s = now_s + (max(computer.empty_s - now_s, 0.0) * busy + own_s) / (busy + 1)
    if computer.discipline == SHARED and busy:
        computer.served_s += (now_s - computer.at_s) / _slowdown(computer.jobs, computer.cores)
    computer.jobs, computer.joined = computer.jobs + 1, computer.joined + 1
    computer.at_s = jobs[job].joined_s = now_s
    if busy < computer.cores or computer.discipline == SHARED:
        _start(computer, jobs, job)
        _find_next_end(computer, jobs)
    else:
        computer.waiting = with_job(jobs, computer.waiting, job, _turn(computer, jobs[job]), computer.joined)


@rule
def end_computing(computer: Computer, jobs: Rows[Job]) -> int:
    """Return the job that has ended, and start the next."""
    ended, following, now_s = computer.running, computer.waiting, computer.end_s
    computer.running, computer.jobs = without_job(jobs, ended, ended), computer.jobs - 1
    computer.at_s = jobs[ended].compute_end_s = now_s
    computer.served_s = jobs[ended].turn
    if computer.jobs == 0:  # Starting afresh keeps rounding errors from adding up.
        computer.empty_s, computer.served_s = now_s, 0.0
    elif computer.jobs < computer.cores:
        computer.empty_s = now_s + (computer.empty_s - now_s) * (computer.jobs + 1) / computer.jobs
    if following != NOBODY:
        computer.waiting = without_job(jobs, following, following)
        _start(computer, jobs, following)
    _find_next_end(computer, jobs)
    return ended


@rule
def _start(computer: Computer, jobs: Rows[Job], job: int) -> None:
    """A job with a core to itself knows its end from its start."""
    own_s, is_shared = run_s(jobs[job].cycles, computer.cpu_hz), computer.discipline == SHARED
    turn = (computer.served_s if is_shared else computer.at_s) + own_s
    jobs[job].compute_start_s, jobs[job].compute_end_s = computer.at_s, math.inf if is_shared else turn
    computer.running, computer.started = with_job(jobs, computer.running, job, turn, computer.joined), job


@rule
def _find_next_end(computer: Computer, jobs: Rows[Job]) -> None:
    if computer.running == NOBODY:
        computer.end_s = math.inf
    elif computer.discipline == SHARED:
        left_s = max(jobs[computer.running].turn - computer.served_s, 0.0)
        computer.end_s = computer.at_s + left_s * _slowdown(computer.jobs, computer.cores)
    else:
        computer.end_s = jobs[computer.running].turn
