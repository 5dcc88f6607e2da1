"""Spares a serving process the page faults of fresh buffers."""

import ctypes

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_KEPT_BYTES = 32_000_000
_LARGEST_KEPT_BYTES = 8_000_000


def reuse_freed_memory() -> None:
    """Make glibc keep some freed memory, for the whole process.

    Otherwise it hands each request's buffers back to the kernel. To fault them in again is over half of the work that
    a 602 kB request takes.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BYTES)
