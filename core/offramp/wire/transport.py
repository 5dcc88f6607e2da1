"""gRPC servers and channels, set up the same way for every service."""

import asyncio
import contextlib
import ipaddress
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from offramp.errors import InputError, RunError
from offramp.wire.member import BadMessage

MAX_MESSAGE_BYTES = 4_000_000
MAX_BRIEFING_BYTES = 1_000_000_000
RETRY_S = 0.2

_CHANNEL_OPTIONS = (
    # By default the wait between attempts grows to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", MAX_BRIEFING_BYTES),
)
_SERVER_OPTIONS = (
    # Otherwise two servers can bind one port, and silently share its traffic.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
)

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]


def split_address(address: str, option: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"{option} {address}: write it as HOST:PORT")
    return host, int(port)


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
    except ValueError:
        return None


@dataclass(frozen=True)
class Endpoint:
    """Where a service listens, and where others are told to find it. Port 0 is any free one."""

    listen: str = "127.0.0.1:0"
    advertise: str | None = None
    insecure: bool = False

    def __post_init__(self) -> None:
        ip = _ip(split_address(self.listen, "--listen")[0])
        if not self.insecure and not (ip and ip.is_loopback):
            raise InputError(
                f"--listen {self.listen} is beyond loopback, where anyone who reaches it could read and send "
                "messages; add --insecure if the network is private"
            )
        if self.advertise:
            split_address(self.advertise, "--advertise")

    def address(self, port: int) -> str:
        return self.advertise or f"{split_address(self.listen, '--listen')[0]}:{port}"


@dataclass(frozen=True)
class Listener:
    address: str
    _health: Any

    async def set_serving(self, serving: bool) -> None:
        status = health_pb2.HealthCheckResponse
        await self._health.set("", status.SERVING if serving else status.NOT_SERVING)


@contextlib.asynccontextmanager
async def listening(endpoint: Endpoint, register: Callable[[grpc.aio.Server], None]) -> AsyncIterator[Listener]:
    """A server with the standard health service, which starts as NOT_SERVING."""
    server, health_service = grpc.aio.server(options=_SERVER_OPTIONS), health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    register(server)
    try:
        port = server.add_insecure_port(endpoint.listen)
    except RuntimeError:
        raise RunError(f"cannot listen on {endpoint.listen}: the port is taken, or the host is not this one") from None
    listener = Listener(endpoint.address(port), health_service)
    await listener.set_serving(False)
    await server.start()
    log.info("listening on %s", listener.address)
    try:
        yield listener
    finally:
        await server.stop(grace=0.2)


@contextlib.asynccontextmanager
async def refusing_bad_messages(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except BadMessage as error:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))


class Channels:
    """A process's channels by address, and its calls that nobody waits for."""

    def __init__(self) -> None:
        self._channels: dict[str, grpc.aio.Channel] = {}
        self._stubs: dict[tuple[Any, str], Any] = {}
        self._calls: set[asyncio.Task[None]] = set()

    def stub(self, kind: Any, address: str) -> Any:
        if address not in self._channels:
            self._channels[address] = grpc.aio.insecure_channel(address, options=_CHANNEL_OPTIONS)
        if (kind, address) not in self._stubs:
            self._stubs[kind, address] = kind(self._channels[address])
        return self._stubs[kind, address]

    def post(self, call: Awaitable[Any]) -> None:
        """Let a call run on. If it fails, the next report or the RV's own deadline makes up for it."""
        task = asyncio.create_task(_ignoring_failure(call))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)

    async def aclose(self) -> None:
        for task in self._calls:
            task.cancel()
        await asyncio.gather(*(channel.close() for channel in self._channels.values()))


async def _ignoring_failure(call: Awaitable[Any]) -> None:
    try:
        await call
    except grpc.aio.AioRpcError as error:
        log.debug("a call failed: %s", error.details())
