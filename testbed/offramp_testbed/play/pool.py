"""The pool of worker processes, for a long run's episodes and for a sweep's jobs.

The workers are loky's: fresh interpreters that import only what they are sent. `multiprocessing` would run the user's
script again in each, or else fork, which is not safe beside the threads of gRPC or a notebook. When a process dies,
loky fails every call of its executor. So each worker has an executor of its own, and fails only its own calls.
"""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import Any, TypeVar

from offramp.errors import InputError
from offramp_testbed.signals import STOP_SIGNALS, deferred_signals

Returned = TypeVar("Returned")

_PARENT_POLL_S = 0.2
_SAFE_PATH = "PYTHONSAFEPATH"


def check_workers(workers: int | None) -> None:
    """Raise InputError unless `workers` is None or a number of processes."""
    if workers is not None and (isinstance(workers, bool) or not hasattr(workers, "__index__") or workers < 1):
        raise InputError(f"`workers` must be a whole number, and at least 1; got {workers!r:.80}")


class WorkerPool:
    """Worker processes that are started one by one, as they are needed. A `silent` pool's workers print nothing.

    A worker leaves the pool if it dies, or if one of its calls raises.
    """

    def __init__(self, *, silent: bool = False) -> None:
        self._silent = silent
        self._open_calls: dict[Any, list[Future[Any]]] = {}  # By executor.

    @property
    def size(self) -> int:
        return len(self._open_calls)

    def add_worker(self) -> None:
        """Start one more process, without waiting for it."""
        from multiprocessing import resource_tracker  # noqa: PLC0415

        from loky import ProcessPoolExecutor  # noqa: PLC0415

        variables = {
            "OPENBLAS_NUM_THREADS": os.environ.get("OPENBLAS_NUM_THREADS", "1"),  # As the command sets it.
            "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky would take the import of PyTorch for a leak.
        }
        with _without_current_folder():
            with deferred_signals():  # Apart from the worker's start, since it unblocks the signals.
                resource_tracker.ensure_running()
            with deferred_signals():
                executor = ProcessPoolExecutor(
                    1, initializer=_set_up_worker, initargs=(os.getpid(), self._silent), env=variables
                )
                self._open_calls[executor] = []
                executor.submit(os.getpid)  # The first call starts the process.

    def shortest_queue(self) -> float:
        """Return the number of open calls of the least busy worker, or infinity if there is no worker."""
        for executor, calls in list(self._open_calls.items()):
            ended = [call for call in calls if call.done()]
            if any(call.exception() for call in ended):
                self._remove(executor)
            else:
                self._open_calls[executor] = [call for call in calls if call not in ended]
        return min(map(len, self._open_calls.values()), default=math.inf)

    def submit(self, function: Callable[..., Returned], *arguments: Any) -> Future[Returned]:
        """Queue a call at the worker that `shortest_queue` found. Raise BrokenExecutor if that has died since."""
        executor = min(self._open_calls, key=lambda executor: len(self._open_calls[executor]))
        try:
            call: Future[Returned] = executor.submit(function, *arguments)
        except BrokenExecutor:
            self._remove(executor)
            raise
        self._open_calls[executor].append(call)
        return call

    def close(self) -> None:
        """Kill the workers, and wait until they have ended."""
        for executor in list(self._open_calls):
            self._remove(executor)

    def _remove(self, executor: Any) -> None:
        executor.shutdown(kill_workers=True)
        del self._open_calls[executor]


@contextlib.contextmanager
def _without_current_folder() -> Iterator[None]:
    """Start Python as with `-P`, so that a user's random.py does not replace a library while a process starts."""
    if _SAFE_PATH in os.environ:
        yield
        return
    os.environ[_SAFE_PATH] = "1"
    try:
        yield
    finally:
        del os.environ[_SAFE_PATH]


def _set_up_worker(parent_id: int, silent: bool) -> None:
    # Ctrl-C and a hang-up reach the whole group of processes, and are for the parent to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    os.environ.pop(_SAFE_PATH, None)  # A user's policy may start scripts of its own.
    if silent:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
    threading.Thread(target=_exit_with_parent, args=(parent_id,), daemon=True).start()


def _exit_with_parent(parent_id: int) -> None:
    """End this process once its parent is gone. loky's worker would wait for the next call for ever."""
    while os.getppid() == parent_id:
        time.sleep(_PARENT_POLL_S)
    os._exit(1)
