"""Tang and Wong's time is slotted: a device's computer and its link each take up one task at the start of a slot."""

import math

SLOT_S = 0.1


def _in_whole_slots(seconds):
    # A hair short, so that rounding never carries a task past a deadline that it meets exactly.
    return math.ceil(seconds / SLOT_S) * SLOT_S - 1e-9


def run_s(job):
    return _in_whole_slots(job.default) if job.is_local else job.default


def link_rate_bps(link):
    bits = 8 * link.size_bytes
    return bits / _in_whole_slots(bits / link.default) if bits else link.default


def task_cost(task):
    """The delay in slots, or twice the deadline for a dropped task."""
    return 20 if task.failed else math.ceil(task.delay_s / SLOT_S - 1e-6)
