"""Locks on a run's folder and files, which end with their process however that ends."""

import contextlib
import fcntl
import os
from pathlib import Path


def lock(path: Path, access: int, mode: int, until: contextlib.ExitStack) -> bool:
    """Lock the path until the stack closes, and return False if another process holds it.

    On a file system that has no locks, return True.
    """
    descriptor = os.open(path, access)
    until.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, mode)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
