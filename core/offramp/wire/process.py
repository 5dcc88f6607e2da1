"""The life of a service's process."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

import uvloop

Result = TypeVar("Result")


def run_until_stopped(main: Callable[[], Coroutine[Any, Any, Result]]) -> Result | None:
    """SIGTERM and Ctrl-C cancel `main`, which cleans up. So does an error in a callback, which is then raised."""

    async def supervise() -> Result | None:
        loop, task, errors = asyncio.get_running_loop(), asyncio.create_task(main()), []

        def stop() -> None:
            if not task.cancelling():
                task.cancel()

        def fail(_: object, context: dict[str, Any]) -> None:
            if "exception" in context and not task.cancelling():
                errors.append(context["exception"])
                stop()

        loop.set_exception_handler(fail)
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop)
        result = None
        with contextlib.suppress(asyncio.CancelledError):
            result = await task
        if errors:
            raise errors[0]
        return result

    return uvloop.run(supervise())


def spawn(job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """A task whose failure ends the service, and is not lost for want of anyone awaiting it."""

    def report(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and task.exception():
            task.get_loop().call_exception_handler({"message": "a task failed", "exception": task.exception()})

    task = asyncio.create_task(job)
    task.add_done_callback(report)
    return task


@contextlib.asynccontextmanager
async def in_background(job: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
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
        self.next.set()
        self.next = asyncio.Event()

    async def until(self, condition: Callable[[], object], timeout_s: float | None = None) -> None:
        """Or until the time is up."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    await self.next.wait()
