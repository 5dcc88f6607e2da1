"""Numba's cache on disk, and the wait where it lacks a kernel. tests/test_jit.py and test_compose.py try them."""

import contextlib
import fcntl
import functools
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from numba.core import caching, event

from offramp.progress import progress_bar

_LONGEST_WAIT_S = 60.0  # The other process may have been suspended.
_POLL_S = 0.05


class _Filled(caching.UserProvidedCacheLocator):
    """NUMBA_CACHE_DIR, if it has the kernel. Numba's own passes over a read-only folder, such as an image's."""

    def ensure_cache_path(self) -> None:
        pass

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> Any:
        found = super().from_function(py_func, py_file)  # type: ignore[no-untyped-call]
        return found if found and any(Path(found.get_cache_path()).glob(f"*.{py_func.__qualname__}-*.nbi")) else None


class _Places(caching.CompileResultCacheImpl):
    _locator_classes = (_Filled, *caching.CacheImpl._locator_classes)  # type: ignore[assignment]


@functools.cache
def _say_why_it_waits() -> None:
    print("offramp is compiling a part of its model. That takes about twenty seconds, and only once.", file=sys.stderr)


class _RuleCounter(event.Listener):
    def __init__(self, advance: Callable[[], None]) -> None:
        self._advance = advance

    def on_start(self, _: Any) -> None:
        pass

    def on_end(self, _: Any) -> None:
        self._advance()


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    """Say that a kernel is being compiled, and on a terminal count its rules meanwhile."""
    _say_why_it_waits()
    with progress_bar() as bar:
        row = bar.add_task("compiling, rules", total=None)
        with event.install_listener("numba:compile", _RuleCounter(lambda: bar.advance(row))):
            yield


def _try_to_take(lock: IO[str]) -> bool:
    """Return whether the lock was free. It is then held until its file is closed."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _wait_for(lock: IO[str]) -> None:
    deadline_s = time.monotonic() + _LONGEST_WAIT_S
    while not _try_to_take(lock) and time.monotonic() < deadline_s:
        _say_why_it_waits()
        time.sleep(_POLL_S)


class KernelCache(caching.FunctionCache):
    _impl_class = _Places

    @property
    def is_filled(self) -> bool:
        return bool(self._cache_file._load_index())

    @contextlib.contextmanager
    def taking_turns(self) -> Iterator[None]:
        """Enclose the compiling. If another process is at it, wait for that, since its result will do."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # The folder is read-only.
                if not self.is_filled:
                    lock = Path(self.cache_path, f"{self._impl.filename_base}.lock")
                    _wait_for(stack.enter_context(lock.open("a")))
            yield

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first set up its whole compiler and allocator: 45 MB that kernels never use."""
        return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # The folder is read-only or full, and the kernel runs all the same.
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
