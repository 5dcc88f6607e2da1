"""Carries a session's frames on a gRPC stream, at either end."""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

import grpc

from offramp.net.transport import STREAM_ENDED
from offramp.wire.v1.serving_pb2 import LinkFrame


class Session(Protocol):
    def next_frame(self) -> LinkFrame | None:
        """Return what there is to send now, if anything."""

    def receive(self, frame: LinkFrame) -> None:
        """Take in a frame. Raise BadMessage if it breaks the protocol."""


async def carry(stream: Any, session: Session, has_news: asyncio.Event) -> None:
    """Read and write until the other end closes the stream. `has_news` is set when there may be something to send."""
    writing = asyncio.create_task(_write(stream, session.next_frame, has_news))
    reading = asyncio.create_task(_read(stream, session.receive))
    try:
        done, _ = await asyncio.wait([writing, reading], return_when=asyncio.FIRST_COMPLETED)
        errors = [task.exception() for task in done if not task.cancelled()]
    finally:
        writing.cancel()
        reading.cancel()
        await asyncio.gather(writing, reading, return_exceptions=True)
    for error in errors:
        if error and not isinstance(error, STREAM_ENDED):
            raise error


async def _read(stream: Any, receive: Callable[[LinkFrame], None]) -> None:
    while (frame := await stream.read()) is not grpc.aio.EOF:
        receive(frame)


async def _write(stream: Any, next_frame: Callable[[], LinkFrame | None], has_news: asyncio.Event) -> None:
    while True:
        has_news.clear()
        while (frame := next_frame()) is not None:
            await stream.write(frame)
        await has_news.wait()
