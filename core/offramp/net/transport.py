"""gRPC servers and channels, set up the same way for every service."""

import asyncio
import contextlib
import copy
import gc
import ipaddress
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from offramp.errors import InputError, RunError
from offramp.net.status import telling_status
from offramp.net.tls import Tls
from offramp.protocol.checks import BadMessage

MAX_MESSAGE_BYTES = 4_000_000
PART_BYTES = 1_000_000
MAX_BRIEFING_BYTES = 1_000_000_000
MAX_OPEN_CALLS = 20_000
RETRY_S = 0.2
NEWS_TIMEOUT_S = 5.0
"""For reports and heartbeats, which go one at a time. A busy BS would never catch up with calls that expired sooner."""
STREAM_ENDED = (grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError)
"""The errors by which gRPC says that a stream has ended."""
FINAL_CODES = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.UNIMPLEMENTED)
"""A call that fails with one of these would fail again."""

_CALL_TASK = "_schedule_rpc_coro"
_CALLS_END_S = 0.5
_PING_TIMEOUT = (("grpc.keepalive_timeout_ms", 2000), ("grpc.http2.ping_timeout_ms", 2000))
DIALLING_OPTIONS = (
    # By default the wait between attempts grows to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.min_reconnect_backoff_ms", 1000),  # Despite its name, how long an attempt may take.
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
)
"""Fit for others' servers too, which hang up on a client that pings often."""
CHANNEL_OPTIONS = (
    *DIALLING_OPTIONS,
    # A cut cable or a frozen peer sends no reset. Only pings find them out.
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.http2.max_pings_without_data", 0),
    *_PING_TIMEOUT,
    ("grpc.max_receive_message_length", MAX_BRIEFING_BYTES),
)
_SERVER_OPTIONS = (
    # Otherwise two servers can bind one port, and silently share its traffic.
    ("grpc.so_reuseport", 0),
    ("grpc.keepalive_time_ms", 5000),
    ("grpc.http2.max_ping_strikes", 0),
    *_PING_TIMEOUT,
)

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[Any, Any]


def in_parts(message: Any, *fields: str) -> Iterator[Any]:
    """Yield the message or, if it is large, copies that share those repeated fields' items between them, in order."""
    if message.ByteSize() <= PART_BYTES or all(len(getattr(message, field)) < 2 for field in fields):
        yield message
        return
    first = copy.copy(message)
    second = copy.copy(message)
    for field in fields:
        half = len(getattr(message, field)) // 2
        del getattr(first, field)[half:]
        del getattr(second, field)[:half]
    yield from in_parts(first, *fields)
    yield from in_parts(second, *fields)


def split_address(address: str, option: str) -> tuple[str, int]:
    """Return the host and the port, or raise an InputError that names the `option`."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"{option} {address}: write it as HOST:PORT")
    return host, int(port)


def ip_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Return the IP address that a host spells, or None if it is a name other than localhost."""
    try:
        return ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
    except ValueError:
        return None


def is_by_address(host_header: str) -> bool:
    """Return whether an HTTP request names an IP address or localhost. Any web site could point another name here."""
    return ip_of(re.sub(r":\d+$", "", host_header)) is not None


def cannot_listen(address: str) -> RunError:
    return RunError(f"cannot listen on {address}: the port is taken, or the host is not this one")


def check_loopback(address: str, option: str, remedy: str) -> None:
    ip = ip_of(split_address(address, option)[0])
    if not (ip and ip.is_loopback):
        raise InputError(f"{option} {address} is beyond loopback, where anyone who reaches it could use it; {remedy}")


def reachable(address: str, peer: str) -> str:
    """Return the address, with a host of all interfaces replaced by the one that gRPC saw the call come from."""
    host, port = split_address(address, "its address")
    ip = ip_of(host)
    if ip and ip.is_unspecified:
        host = unquote(peer).partition(":")[2].rpartition(":")[0]
    return f"{host}:{port}"


@dataclass(frozen=True)
class Endpoint:
    """Where a service listens, and where others are told to find it. Port 0 is any free one."""

    listen: str = "127.0.0.1:0"
    advertise: str | None = None
    insecure: bool = False
    tls: Tls | None = None
    status_port: int | None = None

    def __post_init__(self) -> None:
        if not self.insecure and not self.tls:
            check_loopback(self.listen, "--listen", "give --tls, or --insecure if the network is private")
        if self.advertise:
            split_address(self.advertise, "--advertise")

    def address(self, port: int) -> str:
        return self.advertise or f"{split_address(self.listen, '--listen')[0]}:{port}"


@dataclass
class Listener:
    """A running server: the `address` that others are told, and the health that it reports."""

    address: str
    _health: Any
    is_serving: bool = False

    async def set_serving(self, serving: bool) -> None:
        self.is_serving = serving
        status = health_pb2.HealthCheckResponse
        await self._health.set("", status.SERVING if serving else status.NOT_SERVING)


@contextlib.asynccontextmanager
async def listening(
    endpoint: Endpoint,
    register: Callable[[grpc.aio.Server], Sequence[str]],
    largest_bytes: int = MAX_MESSAGE_BYTES,
    more_options: Sequence[tuple[str, int]] = (),
) -> AsyncIterator[Listener]:
    """Serve with reflection, and with health that starts as NOT_SERVING.

    `register` adds the services, and names them.
    """
    options = (*_SERVER_OPTIONS, ("grpc.max_receive_message_length", largest_bytes), *more_options)
    server = grpc.aio.server(options=options, maximum_concurrent_rpcs=MAX_OPEN_CALLS)
    health_service = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    own = [f"offramp.wire.v1.{name}" for name in register(server)]
    reflection.enable_server_reflection([*own, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    try:
        if endpoint.tls:
            port = server.add_secure_port(endpoint.listen, endpoint.tls.server_credentials())
        else:
            port = server.add_insecure_port(endpoint.listen)
    except RuntimeError:
        raise cannot_listen(endpoint.listen) from None
    listener = Listener(endpoint.address(port), health_service)
    await listener.set_serving(False)
    starting = asyncio.create_task(server.start())
    try:
        await asyncio.shield(starting)  # gRPC takes a start that is cancelled for a crash.
        gc.freeze()  # A full collection of all that start-up made would stall the service.
        log.info("listening on %s", listener.address)
        async with telling_status(endpoint.status_port, lambda: listener.is_serving):
            yield listener
    finally:
        await starting
        await server.stop(grace=0.2)
        await _let_calls_end()


async def _let_calls_end() -> None:
    """Wait a moment for gRPC's own task of each call. It prints a traceback for one that the loop's end cancels.

    gRPC has no public way to await them, so they are found by their coroutine's name. If that changes, nothing is
    awaited, and a test in tests/test_wire.py fails.
    """
    calls = [task for task in asyncio.all_tasks() if getattr(task.get_coro(), "__name__", "") == _CALL_TASK]
    if calls:
        await asyncio.wait(calls, timeout=_CALLS_END_S)


@contextlib.asynccontextmanager
async def refusing_bad_messages(context: Context) -> AsyncIterator[None]:
    """Turn a BadMessage into the call's INVALID_ARGUMENT."""
    try:
        yield
    except BadMessage as error:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))


def aio_channel(
    address: str, tls: Tls | None, options: Sequence[tuple[str, Any]] = CHANNEL_OPTIONS
) -> grpc.aio.Channel:
    """Return a new channel for the event loop, which is plain without `tls`."""
    if tls:
        return tls.channel(grpc.aio.secure_channel, address, options)
    return grpc.aio.insecure_channel(address, options)


class Channels:
    """A process's channels by address, and its calls that nobody waits for."""

    def __init__(self, tls: Tls | None = None) -> None:
        self._tls = tls
        self._channels: dict[str, grpc.aio.Channel] = {}
        self._stubs: dict[tuple[Any, str], Any] = {}
        self._calls: set[asyncio.Task[None]] = set()

    def stub(self, kind: Any, address: str) -> Any:
        """Return the stub of that class for an address. It and its channel are made at their first use."""
        if address not in self._channels:
            self._channels[address] = aio_channel(address, self._tls)
        if (kind, address) not in self._stubs:
            self._stubs[kind, address] = kind(self._channels[address])
        return self._stubs[kind, address]

    def forget(self, address: str) -> None:
        """Drop a channel, so that the next call looks its name up at once. gRPC's own wait for that grows."""
        self._stubs = {key: stub for key, stub in self._stubs.items() if key[1] != address}
        self._channels.pop(address, None)  # It closes when its last call has ended.

    def post(self, call: Awaitable[Any]) -> None:
        """Let a call run on. If it fails, the next report or the RV's own deadline makes up for it."""
        task = asyncio.create_task(ignoring_failure(call))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)

    async def aclose(self) -> None:
        for task in self._calls:
            task.cancel()
        await asyncio.gather(*(channel.close() for channel in self._channels.values()))


async def ignoring_failure(call: Awaitable[Any]) -> None:
    try:
        await call
    except grpc.aio.AioRpcError as error:
        log.debug("a call failed: %s", error.details())
