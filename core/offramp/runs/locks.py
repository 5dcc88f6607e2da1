"""Locks on a run's folder and files, which end with their process however that ends."""

import contextlib
import fcntl
import os
from pathlib import Path


def lock(path: Path, access: int, mode: int, until: contextlib.ExitStack) -> bool:
    """False if another process holds it. Not every file system has locks."""
    descriptor = os.open(path, access)
    until.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, mode)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
