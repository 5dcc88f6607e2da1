"""A service's health as a line on a loopback port. A shell can read that, where a gRPC probe must start Python."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any

from offramp.errors import RunError


@contextlib.asynccontextmanager
async def telling_status(port: int | None, is_serving: Callable[[], bool]) -> AsyncIterator[None]:
    """Answer on that port, if any, while the block lasts. The event loop does it, so a hung process gives no line."""

    class Teller(asyncio.Protocol):
        def connection_made(self, transport: Any) -> None:
            transport.write(b"serving\n" if is_serving() else b"waiting\n")
            transport.close()

    if not port:
        yield
        return
    try:
        server = await asyncio.get_running_loop().create_server(Teller, "127.0.0.1", port)
    except OSError:
        raise RunError(f"cannot use --status-port {port}: it is taken, or only root may") from None
    with contextlib.closing(server):
        yield
