"""The life of a service's process."""

import asyncio
import contextlib
import io
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, TypeVar

import uvloop

Result = TypeVar("Result")

stopping = threading.Event()
"""Set as soon as the process is told to stop, even while its event loop is held up."""


class _Unfailing(io.FileIO):
    """A file whose failed writes count as done."""

    def write(self, data: Any) -> int | None:  # type: ignore[override]
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _outlive_the_terminal() -> None:
    """Make writes to a closed terminal do nothing. They must not end a run, or keep it from being saved."""
    for name in ("stderr", "stdout"):
        stream = getattr(sys, name)
        if stream and stream is getattr(sys, f"__{name}__") and (name == "stderr" or stream.isatty()):
            file = io.BufferedWriter(_Unfailing(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(file, stream.encoding, stream.errors, line_buffering=True))


@contextlib.contextmanager
def _stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()

    def take(*_: object) -> None:
        stopping.set()
        loop.call_soon_threadsafe(stop)

    before = {number: signal.signal(number, take) for number in (signal.SIGINT, signal.SIGTERM)}
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, take)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        # All that is left is to save the run, and a closing terminal may send SIGHUP more than once.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)


def run_until_stopped(main: Callable[[], Coroutine[Any, Any, Result]]) -> Result | None:
    """Run `main`, and return its result, or None if Ctrl-C, SIGTERM or SIGHUP cancelled it.

    An error in any callback cancels it too, and is raised once `main` has cleaned up.
    """

    async def supervise() -> Result | None:
        loop = asyncio.get_running_loop()
        task = asyncio.create_task(main())
        errors = []

        def stop() -> None:
            if not task.cancelling():
                task.cancel()

        def fail(_: object, context: dict[str, Any]) -> None:
            if "exception" in context and not task.cancelling():
                errors.append(context["exception"])
                stopping.set()
                stop()

        loop.set_exception_handler(fail)
        result = None
        with _stopped_by_signals(stop), contextlib.suppress(asyncio.CancelledError):
            result = await task
        if errors:
            raise errors[0]
        return result

    _outlive_the_terminal()
    stopping.clear()
    return uvloop.run(supervise())


def spawn(job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """Start a task whose failure ends the service, and is not lost for want of anyone awaiting it."""

    def report(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            task.get_loop().call_exception_handler({"message": "the service cannot go on", "exception": error})

    task = asyncio.create_task(job)
    task.add_done_callback(report)
    return task


@contextlib.asynccontextmanager
async def in_background(job: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run a job as a task for as long as the block lasts."""
    task = spawn(job)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


class Changes:
    """Lets tasks wait for a condition on state that others change."""

    def __init__(self) -> None:
        self.next = asyncio.Event()

    def signal(self) -> None:
        """Wake everyone who is waiting, to test their conditions again."""
        self.next.set()
        self.next = asyncio.Event()

    async def until(self, condition: Callable[[], object], timeout_s: float | None = None) -> None:
        """Wait until the condition holds, or the time is up."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    await self.next.wait()
