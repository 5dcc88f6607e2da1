"""The I/O of a serving RSU: its gRPC service, its threads, and its backend."""

import asyncio
import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import grpc

from offramp.net.transport import Context, Endpoint, ip_of, listening, refusing_bad_messages, split_address
from offramp.runtime.loop_clock import LoopClock
from offramp.runtime.process import in_background
from offramp.runtime.stage_queue import StageQueue
from offramp.serving.allocator import reuse_freed_memory
from offramp.serving.computers import computer_for
from offramp.serving.loading import LoadedModel
from offramp.serving.offers import MAX_MODELS, host_id
from offramp.serving.streaming import carry
from offramp.wire.v1.serving_pb2_grpc import ServingServicer, add_ServingServicer_to_server
from offramp_rsu.serving.server import Server
from offramp_rsu.serving.session import Session

if TYPE_CHECKING:
    from offramp_rsu.serving.backend import Backend

MAX_SESSIONS = 1_000
_BACKEND_POLL_S = 0.5


@dataclass(frozen=True)
class RsuOptions:
    """The options of `offramp serve rsu`.

    `backend_names` are models that only the backend has. If no model is named at all, the backend is asked for those
    that vehicles serve.
    """

    id: str | None
    models: Mapping[str, LoadedModel]
    backend_names: list[str]
    backend: str | None
    cores: int
    lon: float | None
    lat: float | None
    at: Endpoint
    bs: str | None


class _Links(ServingServicer):
    """The gRPC service: a session for each vehicle's stream."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.sessions = set[Session]()
        self.has_greeted = asyncio.Event()

    async def Link(self, _: Any, context: Context) -> None:  # type: ignore[override]
        if len(self.sessions) >= MAX_SESSIONS:
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, f"it has {MAX_SESSIONS:,} vehicles already")
        has_news = asyncio.Event()
        # A moment later, a quick stage's answer can carry the acknowledgement.
        poke = functools.partial(asyncio.get_running_loop().call_soon, has_news.set)
        session = Session(self._server, poke, self.has_greeted.set)
        self.sessions.add(session)
        try:
            async with refusing_bad_messages(context):
                await carry(context, session, has_news)
        finally:
            self.sessions.remove(session)
            session.close()


async def serve_rsu(options: RsuOptions) -> None:
    """Serve until cancelled."""
    reuse_freed_memory()
    async with contextlib.AsyncExitStack() as stack:
        clock = LoopClock()
        backend = None
        own = options.models
        if options.backend:
            from offramp_rsu.serving.backend import Backend  # noqa: PLC0415

            backend = await stack.enter_async_context(contextlib.aclosing(Backend(options.backend)))
            own = {name: model for name, model in own.items() if len(model.spec.stages) > 1}
        queue = await stack.enter_async_context(computer_for(own, options.cores))
        backend_queue = StageQueue(clock, backend, options.cores) if backend else None
        server = Server(options.id or "", clock, queue, backend_queue, options.lon, options.lat)
        for name, model in own.items():
            server.set_model(name, model.spec)
        links = _Links(server)

        def register(grpc_server: grpc.aio.Server) -> list[str]:
            add_ServingServicer_to_server(links, grpc_server)
            return ["Serving"]

        listener = await stack.enter_async_context(listening(options.at, register))
        server.id = options.id or _default_id(listener.address)
        if backend:
            await stack.enter_async_context(in_background(_follow_backend(server, links, backend, options)))
        if options.bs:
            from offramp_rsu.serving.reporting import report_to_bs  # noqa: PLC0415

            reporting = report_to_bs(server, listener.address, options.bs, options.at.tls)
            await stack.enter_async_context(in_background(reporting))
        await listener.set_serving(True)
        await asyncio.Future()


def _default_id(address: str) -> str:
    """Return the address, with the host's name in place of one that every host has."""
    host, port = split_address(address, "--listen")
    ip = ip_of(host)
    return f"{host_id()}:{port}" if ip and ip.is_unspecified else address


async def _follow_backend(server: Server, links: _Links, backend: "Backend", options: RsuOptions) -> None:
    """Offer each uncut model for as long as the backend has it ready."""
    files = {name: model.spec for name, model in options.models.items() if len(model.spec.stages) == 1}
    pipelines = options.models.keys() - files.keys()
    while True:
        links.has_greeted.clear()
        names = {*files, *options.backend_names}
        if not names:
            names = {name for session in links.sessions for name in session.wanted}
        names = set(sorted(names - pipelines)[:MAX_MODELS])
        for name in server.specs.keys() - names - options.models.keys():
            server.set_model(name, None)
        described = await asyncio.gather(*map(backend.describe, names))
        for name, spec in zip(names, described, strict=True):
            # A file's own spec has a fingerprint, which the backend's lacks.
            server.set_model(name, files.get(name, spec) if spec else None)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(links.has_greeted.wait(), _BACKEND_POLL_S)
