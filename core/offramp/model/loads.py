"""What an RV reads from a resource's load: how much work is there, and what one more job may expect."""

from offramp.model.computing import run_s
from offramp.model.jit import rule
from offramp.model.resource import (
    RESERVED,
    SHARED,
    Load,
    busy_units,
    has_room_for,
    joined_work_s,
    present_jobs,
    slowdown,
)


@rule
def load_count(load: Load, now_s: float) -> int:
    """Return the jobs that run, wait or are on their way."""
    return present_jobs(load, now_s) + load.incoming


@rule
def work_left_s(load: Load, now_s: float) -> float:
    """Return the time that one unit would need for all those jobs."""
    joined_s = joined_work_s(load, now_s)
    if not load.incoming:
        return joined_s
    return joined_s + run_s(load.incoming_cycles, load.cpu_hz)


@rule
def load_shares(load: Load, jobs: int) -> float:
    """Return how many units the load's jobs ask for, of which there are so many."""
    if load.discipline != RESERVED:
        return float(jobs)
    joined = jobs - load.incoming
    joined_shares = load.held_shares + load.waiting_shares if load.held_shares and joined else float(joined)
    return joined_shares + load.incoming - load.incoming_spare


@rule
def expected_wait_and_slowdown(load: Load, jobs: int, now_s: float, share: float = 1.0) -> tuple[float, float]:
    """Return how long a job waits behind so many, and what its seconds are multiplied by. It expects no overtaking."""
    if load.discipline == RESERVED:
        shares = load_shares(load, jobs)
        if has_room_for(load.units, shares, share):
            return 0.0, 1.0
        return work_left_s(load, now_s) / min(load.units, shares), 1.0
    if jobs < load.units:
        return 0.0, 1.0
    if load.discipline == SHARED:
        return 0.0, slowdown(jobs + 1, load.units)
    return work_left_s(load, now_s) / load.units, 1.0


@rule
def expected_transfer_s(link: Load, alone_s: float, now_s: float) -> float:
    """Return the wait and the seconds of one more transfer on a link, which would take so long by itself."""
    wait_s, slower = expected_wait_and_slowdown(link, link.jobs, now_s)
    return wait_s + alone_s * slower if alone_s else 0.0


@rule
def expected_free_s(load: Load, now_s: float) -> float:
    """Return when others may expect its jobs to have ended. They do not know the real seconds of a user's rule."""
    if not (load.excess_s or load.excess_rate):
        return load.empty_s
    return now_s + joined_work_s(load, now_s) / busy_units(load, load.jobs)


@rule
def reported_load(load: Load, now_s: float) -> tuple[int, float, float, float]:
    """Return a computer's jobs, when they will have ended, and the shares that are held and awaited, for a snapshot.

    By the time that it is read, those on their way will have joined.
    """
    jobs = load_count(load, max(now_s, 0.0))  # A network leads in before time 0.
    if not jobs:
        return 0, 0.0, 0.0, 0.0
    shares = load_shares(load, jobs)
    busy = min(shares, float(load.units))
    return jobs, now_s + work_left_s(load, now_s) / busy, busy, shares - busy
