"""How many cores this process may use."""

import os


def available_cores() -> int:
    """Return the cores that this process may run on, which `taskset` or a cpuset can make fewer than the host's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
