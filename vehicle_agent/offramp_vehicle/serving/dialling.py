"""Keeps a gRPC stream open to each of a vehicle's servers."""

import asyncio
import contextlib
import logging
from collections.abc import Iterable

import grpc

from offramp.net.tls import Tls
from offramp.net.transport import CHANNEL_OPTIONS, MAX_MESSAGE_BYTES, RETRY_S
from offramp.protocol.checks import BadMessage
from offramp.runtime.process import spawn
from offramp.runtime.telemetry import Recurring
from offramp.serving.streaming import carry
from offramp.wire.v1.serving_pb2_grpc import ServingStub
from offramp_vehicle.serving.server_link import ServerLink
from offramp_vehicle.serving.vehicle import Vehicle

_OPTIONS = tuple(
    (
        dict(CHANNEL_OPTIONS)
        # Otherwise a new channel would take over the old one's connection, with all that is stuck in it.
        | {"grpc.use_local_subchannel_pool": 1, "grpc.max_receive_message_length": MAX_MESSAGE_BYTES}
    ).items()
)
_LOOK_UP_AGAIN_S = 1.5  # gRPC's own wait before it looks a name up again grows.

log = logging.getLogger(__name__)


class Dialler:
    """The `fixed` addresses are always dialled."""

    def __init__(self, vehicle: Vehicle, fixed: Iterable[str], tls: Tls | None) -> None:
        self._vehicle = vehicle
        self._fixed = list(fixed)
        self._tls = tls
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self.use(())

    def use(self, addresses: Iterable[str]) -> None:
        """Dial these servers besides the fixed ones. Any other finishes its open work, and is then dropped."""
        wanted = dict.fromkeys([*self._fixed, *addresses])
        links = self._vehicle.links
        for address in wanted:
            if address not in links:
                self._tasks[address] = spawn(self._keep_dialling(self._vehicle.add_link(address)))
        self._vehicle.places.leaving = {link for address, link in links.items() if address not in wanted}

    async def aclose(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _has_left(self, link: ServerLink) -> bool:
        return link in self._vehicle.places.leaving and not link.calls

    async def _keep_dialling(self, link: ServerLink) -> None:
        failures = Recurring()
        while not self._has_left(link):
            async with self._open_channel(link.address) as channel:
                cause = await self._hold_session(link, channel)
            if cause and failures.add() and not self._has_left(link):
                log.warning("server %s: %s; dialling again", link.address, cause)
        del self._vehicle.links[link.address]
        del self._tasks[link.address]
        self._vehicle.places.leaving.discard(link)

    def _open_channel(self, address: str) -> grpc.aio.Channel:
        if self._tls:
            return self._tls.channel(grpc.aio.secure_channel, address, _OPTIONS)
        return grpc.aio.insecure_channel(address, _OPTIONS)

    async def _hold_session(self, link: ServerLink, channel: grpc.aio.Channel) -> str:
        """Carry one session, and return why it ended."""
        try:
            await asyncio.wait_for(channel.channel_ready(), _LOOK_UP_AGAIN_S)
        except TimeoutError:
            return "it does not answer; if it is there, check that both or neither use TLS"
        stream = ServingStub(channel).Link()
        has_news = asyncio.Event()
        is_silent = asyncio.Event()
        link.connect(has_news.set, is_silent.set)
        carrying = asyncio.create_task(carry(stream, link, has_news))
        try:
            while not (carrying.done() or is_silent.is_set() or self._has_left(link)):
                await asyncio.wait([carrying], timeout=RETRY_S / 2)
            if not carrying.done():
                return "it has fallen silent"
            cause = await self._why_ended(carrying, stream)
        finally:
            link.disconnect()
            carrying.cancel()
            stream.cancel()
            await asyncio.gather(carrying, return_exceptions=True)
        await asyncio.sleep(RETRY_S)
        return cause

    @staticmethod
    async def _why_ended(carrying: asyncio.Task[None], stream: grpc.aio.Call) -> str:
        try:
            carrying.result()
        except BadMessage as error:
            return f"it breaks the protocol: {error}"
        with contextlib.suppress(TimeoutError):
            if await asyncio.wait_for(stream.code(), RETRY_S) == grpc.StatusCode.UNIMPLEMENTED:
                return "what listens there is no `offramp serve rsu`"
            return f"the link has ended ({await stream.details()})"
        return "the link has ended"
