"""Subtasks as a channel or a computer holds them, and the queue in which they wait.

A queue is a skew heap that is linked through its jobs, so it needs no memory of its own. It is known by its first job.
"""

import math
from dataclasses import dataclass

from offramp.model.episode import NOBODY
from offramp.model.jit import rule
from offramp.model.tables import Rows, Small


@dataclass(slots=True)
class Queued:
    """In a queue, the lowest `turn` goes first, and among equals the lowest `tie`."""

    turn: float = 0.0
    tie: int = 0
    left: Small = NOBODY
    right: Small = NOBODY


@dataclass(slots=True)
class Job(Queued):
    """It is its RV's decision `number`, and its task is `due_s`. `sent_s` is when its latest transfer began."""

    cycles: float = 0.0
    priority: float = 0.0
    due_s: float = 0.0
    sent_s: float = 0.0
    joined_s: float = math.inf
    compute_start_s: float = math.inf
    compute_end_s: float = math.inf
    rv: Small = 0
    number: Small = 0


@rule
def arrival_tie(job: Job) -> int:
    """Transfers that end together do so in their RVs' listed order, and then as they were decided."""
    return int(job.rv) * 2**32 + int(job.number)


@rule
def _goes_before(one: Queued, other: Queued) -> bool:
    return one.turn < other.turn or (one.turn == other.turn and one.tie < other.tie)


@rule
def _merged(jobs: Rows[Queued], one: int, other: int) -> int:
    first = last = NOBODY
    while one != NOBODY or other != NOBODY:
        if one == NOBODY or (other != NOBODY and _goes_before(jobs[other], jobs[one])):
            one, other = other, one
        if last == NOBODY:
            first = one
        else:
            jobs[last].left = one
        if other == NOBODY:
            break
        last, one = one, jobs[one].right
        jobs[last].right = jobs[last].left
    return first


@rule
def with_job(jobs: Rows[Queued], queue: int, job: int, turn: float, tie: int) -> int:
    jobs[job].turn, jobs[job].tie, jobs[job].left, jobs[job].right = turn, tie, NOBODY, NOBODY
    return _merged(jobs, queue, job)


@rule
def without_job(jobs: Rows[Queued], queue: int, job: int) -> int:
    """Quick for the first job. Those before any other are taken out, and put back."""
    before = NOBODY
    while queue != job:
        passed, queue = queue, _merged(jobs, jobs[queue].left, jobs[queue].right)
        before = with_job(jobs, before, passed, jobs[passed].turn, jobs[passed].tie)
    return _merged(jobs, before, _merged(jobs, jobs[job].left, jobs[job].right))
