"""Keeps a vehicle's servers and its policy in step with the BS. Requests never wait for any of this."""

import asyncio
import contextlib
import logging
import math
import time

import grpc

from offramp.errors import InputError
from offramp.net.bus import Bus
from offramp.net.tls import Tls
from offramp.net.transport import RETRY_S, Channels, split_address
from offramp.protocol.checks import BadMessage
from offramp.runtime.process import Changes, in_background
from offramp.serving.listings import CALL_S, CHECK_IN_S, LONGEST_TEXT, PERIOD_S
from offramp.wire.v1.base_station_pb2 import Arm
from offramp.wire.v1.serving_station_pb2 import ServerListing, VehicleReport
from offramp.wire.v1.serving_station_pb2_grpc import ServingStationStub
from offramp_vehicle.policies import fetch_policy
from offramp_vehicle.serving.dialling import Dialler
from offramp_vehicle.serving.known_servers import KnownServers
from offramp_vehicle.serving.vehicle import Vehicle

_CHOICE_PERIOD_S = 0.5
_NO_BROADCAST_S = 1.5 * PERIOD_S

log = logging.getLogger(__name__)


async def follow_bs(
    vehicle: Vehicle, dialler: Dialler, bs: str, redis_url: str | None, testbed: str, tls: Tls | None
) -> None:
    """Dial the servers that the BS lists, and use the policies that it rolls out, until cancelled."""
    split_address(bs, "--bs")
    async with contextlib.AsyncExitStack() as stack:
        channels = await stack.enter_async_context(contextlib.aclosing(Channels(tls)))
        follower = _Follower(vehicle, dialler, bs, channels)
        if redis_url:
            bus = await stack.enter_async_context(contextlib.aclosing(Bus(redis_url, testbed)))
            await stack.enter_async_context(in_background(follower.hear_broadcasts(bus)))
        await stack.enter_async_context(in_background(follower.keep_choosing()))
        await stack.enter_async_context(in_background(follower.take_rollouts()))
        await follower.keep_checking_in()


class _Follower:
    """The state that four loops share: they hear broadcasts, check in, choose servers and take rollouts."""

    def __init__(self, vehicle: Vehicle, dialler: Dialler, bs: str, channels: Channels) -> None:
        self._vehicle = vehicle
        self._dialler = dialler
        self._bs = bs
        self._channels = channels
        self._known = KnownServers(vehicle.id)
        self._dialled: list[str] = []
        self._changes = Changes()
        self._station: str | None = None  # As the BS gave it at the last check-in, with its count of rollouts.
        self._rollouts = 0
        self._broadcast_s = -math.inf
        self._has_news = False  # There is a reason to check in at once.
        self._ordered = Arm()
        self._report = VehicleReport(id=vehicle.id)

    async def keep_choosing(self) -> None:
        while True:
            self._choose()
            await asyncio.sleep(_CHOICE_PERIOD_S)

    def _choose(self) -> None:
        vehicle = self._vehicle
        models = {name: vehicle.specs.get(name) for name in vehicle.model_names}
        open_addresses = {address for address, link in vehicle.links.items() if link.is_open}
        chosen = self._known.choose(models, vehicle.position, open_addresses, time.monotonic())
        if set(chosen) != set(self._dialled):
            log.info("of %d known servers, dialling %s", len(self._known), ", ".join(chosen) or "none")
            self._dialled = chosen
            self._dialler.use(chosen)

    def _take(self, listing: ServerListing) -> None:
        self._known.take(listing, time.monotonic())
        if not self._dialled:
            self._choose()

    async def hear_broadcasts(self, bus: Bus) -> None:
        told = None
        while True:
            try:
                await bus.subscribe_to_listings(self._take_broadcast)
            except InputError as error:  # The BS can still be asked, so this is no reason to stop serving.
                if told != str(error):
                    log.warning("asking the BS for servers, since %s", error)
                told = str(error)
                await asyncio.sleep(CHECK_IN_S)

    def _take_broadcast(self, listing: ServerListing) -> None:
        # Another fleet's BS may share this Redis. If ours has started again, the next check-in says so.
        if listing.station != self._station:
            return
        self._take(listing)
        self._broadcast_s = time.monotonic()
        if listing.rollouts != self._rollouts:
            self._check_in_soon()

    def _check_in_soon(self) -> None:
        self._has_news = True
        self._changes.signal()

    def _lacks_broadcasts(self) -> bool:
        return time.monotonic() - self._broadcast_s > _NO_BROADCAST_S

    async def keep_checking_in(self) -> None:
        was_answered = None
        while True:
            failure = await self._check_in()
            if failure and was_answered is not False:
                log.warning("going on with the known servers, and without the BS at %s: %s", self._bs, failure)
            elif not failure and not was_answered:
                log.info("following the BS at %s", self._bs)
            was_answered = not failure
            await self._until_next_check_in()

    async def _until_next_check_in(self) -> None:
        due_s = time.monotonic() + CHECK_IN_S
        await asyncio.sleep(RETRY_S)  # However many broadcasts ask for one.
        while True:
            await self._changes.until(lambda: self._has_news, PERIOD_S - RETRY_S)
            if self._has_news or self._lacks_broadcasts() or time.monotonic() >= due_s:
                return

    async def _check_in(self) -> str | None:
        """Call the BS and act on its answer. Return what went wrong, if anything did."""
        self._has_news = False
        wants_servers = self._lacks_broadcasts()
        self._report.wants_servers = wants_servers
        try:
            orders = await self._channels.stub(ServingStationStub, self._bs).CheckIn(self._report, timeout=CALL_S)
            if wants_servers:
                self._take(orders.listing)
        except grpc.aio.AioRpcError as error:
            self._channels.forget(self._bs)
            return error.details() or error.code().name
        except BadMessage as error:
            return f"its list of servers was refused, because {error}"
        self._station = orders.listing.station
        self._rollouts = orders.listing.rollouts
        self._ordered = orders.arm
        self._changes.signal()
        return None

    async def take_rollouts(self) -> None:
        while True:
            await self._changes.until(lambda: self._ordered.fingerprint not in ("", self._report.fingerprint))
            arm = self._ordered
            failure = ""
            try:
                self._vehicle.use_policy(await fetch_policy(arm, self._channels.stub(ServingStationStub, self._bs)))
                log.info("policy %s decides from now on", arm.policy)
            except grpc.aio.AioRpcError as error:
                log.warning("cannot fetch policy %s yet: %s", arm.policy, error.details())
                self._ordered = Arm()  # Until the BS answers again.
                continue
            except InputError as error:
                log.warning("keeping the present policy, since %s", error)
                failure = str(error)[:LONGEST_TEXT]
            self._report.fingerprint = arm.fingerprint
            self._report.failure = failure
            self._check_in_soon()
