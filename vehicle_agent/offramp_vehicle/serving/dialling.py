"""Keeps a gRPC stream open to each of a vehicle's servers."""

import asyncio
import contextlib
import logging
from collections.abc import Iterable

import grpc

from offramp.net.tls import Tls
from offramp.net.transport import CHANNEL_OPTIONS, MAX_MESSAGE_BYTES, RETRY_S, aio_channel
from offramp.protocol.checks import BadMessage
from offramp.runtime.process import spawn
from offramp.runtime.telemetry import Recurring
from offramp.serving.streaming import carry
from offramp.wire.v1.serving_pb2_grpc import ServingStub
from offramp_vehicle.serving.server_link import ServerLink
from offramp_vehicle.serving.vehicle import Vehicle

_OPTIONS = dict(CHANNEL_OPTIONS) | {
    # Otherwise a new channel would take over the old one's connection, with all that is stuck in it.
    "grpc.use_local_subchannel_pool": 1,
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
}
# An attempt to connect is short, since TCP's own waits grow, and so does gRPC's before it looks a name up again.
_ATTEMPT_S = 1.0
_LONGEST_ATTEMPT_S = 6.0
_ROUND_TRIPS_AN_ATTEMPT = 6

log = logging.getLogger(__name__)


def _attempt_s(link: ServerLink, failures: int) -> float:
    """Return how long an attempt to connect may take. Until a round trip is known, every fourth is long."""
    if link.last_round_trip_s is None:
        return _LONGEST_ATTEMPT_S if failures % 4 == 3 else _ATTEMPT_S
    return min(max(_ATTEMPT_S, _ROUND_TRIPS_AN_ATTEMPT * link.last_round_trip_s), _LONGEST_ATTEMPT_S)


class Dialler:
    """Dials each of the vehicle's servers, and again whenever its link ends.

    The `fixed` addresses are always dialled.
    """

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
            attempt_s = _attempt_s(link, failures.count)
            async with self._open_channel(link.address, attempt_s) as channel:
                cause = await self._hold_session(link, channel, attempt_s)
            if cause and failures.add() and not self._has_left(link):
                log.warning("server %s: %s; dialling again", link.address, cause)
        del self._vehicle.links[link.address]
        del self._tasks[link.address]
        self._vehicle.places.leaving.discard(link)

    def _open_channel(self, address: str, attempt_s: float) -> grpc.aio.Channel:
        options = list((_OPTIONS | {"grpc.min_reconnect_backoff_ms": round(1000 * attempt_s)}).items())
        return aio_channel(address, self._tls, options)

    async def _hold_session(self, link: ServerLink, channel: grpc.aio.Channel, attempt_s: float) -> str:
        """Carry one session, and return why it ended."""
        try:
            await asyncio.wait_for(channel.channel_ready(), attempt_s + RETRY_S)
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
