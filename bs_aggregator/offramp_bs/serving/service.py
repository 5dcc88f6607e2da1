"""The serving BS's process: gRPC and Redis around the directory and the rollouts."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import AsyncIterator
from pathlib import Path

import grpc
from google.protobuf.empty_pb2 import Empty
from redis.exceptions import RedisError

from offramp.errors import InputError
from offramp.net.bus import Bus
from offramp.net.transport import PART_BYTES, RETRY_S, Context, Endpoint, listening, reachable, refusing_bad_messages
from offramp.policies import shipped_policies
from offramp.runtime.process import Changes
from offramp.serving.listings import CHECK_IN_S, PERIOD_S, check_report
from offramp.wire.v1.base_station_pb2 import Arm, PolicyPart
from offramp.wire.v1.serving_station_pb2 import (
    FleetRolledOut,
    ServerListing,
    ServerReport,
    VehicleOrders,
    VehicleReport,
)
from offramp.wire.v1.serving_station_pb2_grpc import add_ServingStationServicer_to_server
from offramp_bs.rollouts import policy_fingerprint, received_policy, refusing_bad_rollouts
from offramp_bs.serving.directory import Directory, Full
from offramp_bs.serving.kept import load_rollouts, save_rollouts
from offramp_bs.serving.rollouts import Rollout, arm_for, check_arm, progress_of, with_rollout
from offramp_bs.serving.trial import try_out

_CONFIRMING_S = 2 * CHECK_IN_S
_GATHERING_S = 2 * PERIOD_S  # After a start, so that a share is not taken of a fleet that has yet to check in.

log = logging.getLogger(__name__)


class ServingStation:
    """Serves the BS's calls, and broadcasts the list of servers once a period, or sooner when it changes.

    Without a `bus`, vehicles have to ask for the servers. Without `keep`, rollouts end with the process.
    """

    def __init__(self, bus: Bus | None, keep: Path | None) -> None:
        self._bus = bus
        self._keep = keep
        self._rollouts = load_rollouts(keep) if keep else []
        self._directory = Directory()
        self._listing = ServerListing(station=secrets.token_hex(8))  # As it was last published.
        self._listed: dict[str, ServerReport] = {}
        self._changes = Changes()
        self._has_news = False
        self._redis_trouble = ""
        self._one_at_a_time = asyncio.Lock()
        self._started_s = time.monotonic()

    async def run(self, endpoint: Endpoint) -> None:
        """Serve until cancelled."""
        async with contextlib.AsyncExitStack() as stack:
            if self._bus:
                stack.push_async_callback(self._bus.aclose)
                with contextlib.suppress(RedisError):  # Redis may come later. A wrong password ends the BS now.
                    await self._bus.ping()
            listener = await stack.enter_async_context(listening(endpoint, self._register))
            self._started_s = time.monotonic()
            await listener.set_serving(True)
            while True:
                self._has_news = False
                self._list_servers()
                await self._broadcast()
                await asyncio.sleep(RETRY_S)
                await self._changes.until(lambda: self._has_news, PERIOD_S - RETRY_S)

    def _register(self, server: grpc.aio.Server) -> list[str]:
        add_ServingStationServicer_to_server(self, server)  # type: ignore[arg-type]
        return ["ServingStation"]

    def _list_soon(self) -> None:
        self._has_news = True
        self._changes.signal()

    def _list_servers(self) -> None:
        servers = self._directory.servers(time.monotonic())
        for address in servers.keys() - self._listed.keys():
            log.info("server %r has joined from %s", servers[address].id, address)
        for address in self._listed.keys() - servers.keys():
            log.info("server %r at %s has left", self._listed[address].id, address)
        self._listed = servers
        self._listing = self._empty_listing()
        self._listing.servers.extend(servers.values())

    def _empty_listing(self) -> ServerListing:
        return ServerListing(station=self._listing.station, rollouts=self._listing.rollouts)

    async def _broadcast(self) -> None:
        if not self._bus:
            return
        trouble = ""
        try:
            await self._bus.publish_listing(self._listing)
        except (RedisError, InputError) as error:
            trouble = str(error) or "Redis cannot be reached"
        if trouble and not self._redis_trouble:
            log.warning("cannot broadcast, so vehicles will ask for the servers: %s", trouble)
        elif self._redis_trouble and not trouble:
            log.info("broadcasting again")
        self._redis_trouble = trouble

    async def Report(self, report: ServerReport, context: Context) -> Empty:
        async with refusing_bad_messages(context):
            check_report(report)
            report.address = reachable(report.address, context.peer())
            try:
                self._directory.take_server(report, time.monotonic())
            except Full as error:
                await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(error))
        if report.is_leaving or report.address not in self._listed:
            self._list_soon()
        return Empty()

    async def CheckIn(self, report: VehicleReport, context: Context) -> VehicleOrders:
        async with refusing_bad_messages(context):
            self._directory.take_vehicle(report, time.monotonic())
        listing = self._listing if report.wants_servers else self._empty_listing()
        return VehicleOrders(listing=listing, arm=arm_for(self._rollouts, report.id))

    async def GetPolicy(self, arm: Arm, context: Context) -> None:
        model = next((one.model for one in self._rollouts if one.arm.fingerprint == arm.fingerprint), b"")
        if not model:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "no such policy is in force")
        for at in range(0, len(model), PART_BYTES):
            await context.write(PolicyPart(model=model[at : at + PART_BYTES]))

    async def RollOut(self, parts: AsyncIterator[PolicyPart], context: Context) -> FleetRolledOut:
        async with self._one_at_a_time, refusing_bad_rollouts(context):
            arm, model = await received_policy(parts)
            arm, model = await _checked(arm, model)
            await asyncio.sleep(max(self._started_s + _GATHERING_S - time.monotonic(), 0))
            rollout = self._put_in_force(arm, model)
        return await self._confirmed(rollout)

    def _put_in_force(self, arm: Arm, model: bytes) -> Rollout:
        """Add a rollout. Nothing is awaited, so a caller who hangs up cannot part what is saved from what is served."""
        rollouts = with_rollout(self._rollouts, arm, model, self._directory.vehicles(time.monotonic()))
        if self._keep:
            save_rollouts(self._keep, rollouts)
        self._rollouts = rollouts
        self._listing.rollouts += 1
        self._list_soon()
        log.info("policy %r goes to %g%% of the vehicles", arm.policy, 100 * arm.share)
        return rollouts[-1]

    async def _confirmed(self, rollout: Rollout) -> FleetRolledOut:
        """Wait some seconds for the vehicles to act on a rollout, and return how far it has come."""
        end_s = time.monotonic() + _CONFIRMING_S
        while True:
            progress = progress_of(rollout, self._directory.vehicles(time.monotonic()))
            if len(progress.unconfirmed) == len(progress.failures) or time.monotonic() >= end_s:
                return progress
            await asyncio.sleep(RETRY_S)


async def _checked(arm: Arm, model: bytes) -> tuple[Arm, bytes]:
    """Return the arm with its fingerprint, and its model, which is empty only for a built-in rule."""
    check_arm(arm)
    if model:
        await try_out(arm.policy, model)
    elif path := shipped_policies().get(arm.policy):
        model = path.read_bytes()
    arm.fingerprint = await policy_fingerprint(arm.policy, model)
    return arm, model
