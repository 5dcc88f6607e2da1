"""Lets a small job run its kernels as Python, with the same numbers, where they would first have to be compiled."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

MOST_SUBTASKS = 4_000
"""Of a small job. Python plays about a thousand a second."""
_MOST_S = 15.0


class Job:
    """Use it in a `with` block around work on so many subtasks.

    A process that has spent some seconds in uncompiled kernels compiles them after all, since more may follow.
    """

    is_small = False
    spent_s = 0.0

    def __init__(self, subtasks: float) -> None:
        self._is_small = subtasks <= MOST_SUBTASKS

    def __enter__(self) -> None:
        self._was_small = Job.is_small
        Job.is_small = self._is_small

    def __exit__(self, *_: object) -> None:
        Job.is_small = self._was_small


def is_allowed() -> bool:
    """Return whether a kernel that is not yet compiled may run as Python now."""
    return Job.is_small and Job.spent_s < _MOST_S


def run(function: Callable[..., Any], *arguments: object) -> Any:
    """Run a kernel as Python, and count the time that it takes."""
    began_s = time.process_time()
    with np.errstate(all="ignore"):  # Compiled code overflows and divides by zero in silence.
        result = function(*arguments)
    Job.spent_s += time.process_time() - began_s
    return result
