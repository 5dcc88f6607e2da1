"""Tells the BS of a server, for as long as that serves."""

import asyncio
import contextlib
import logging

import grpc

from offramp.net.tls import Tls
from offramp.net.transport import RETRY_S, Channels, ignoring_failure, split_address
from offramp.serving.listings import CALL_S, PERIOD_S, list_models
from offramp.wire.v1.serving_station_pb2 import ServerReport
from offramp.wire.v1.serving_station_pb2_grpc import ServingStationStub
from offramp_rsu.serving.server import Server

_LEAVING_S = 0.3

log = logging.getLogger(__name__)


def report_of(server: Server, address: str) -> ServerReport:
    report = ServerReport(id=server.id, address=address, lon=server.lon, lat=server.lat, load=server.queue_load())
    report.may_have_others = server.has_backend
    list_models(report, server.specs.values())
    return report


async def report_to_bs(server: Server, address: str, bs: str, tls: Tls | None) -> None:
    """Report the server as being at `address` until cancelled, and then say that it leaves."""
    split_address(bs, "--bs")
    async with contextlib.aclosing(Channels(tls)) as channels:
        try:
            await _keep_reporting(server, address, bs, channels)
        finally:
            last = ServerReport(id=server.id, address=address, is_leaving=True)
            await ignoring_failure(channels.stub(ServingStationStub, bs).Report(last, timeout=_LEAVING_S))


async def _keep_reporting(server: Server, address: str, bs: str, channels: Channels) -> None:
    told = None  # How the last call ended. Only a change is logged.
    while True:
        try:
            await channels.stub(ServingStationStub, bs).Report(report_of(server, address), timeout=CALL_S)
        except grpc.aio.AioRpcError as error:
            if told != error.code():
                log.warning("cannot report to the BS at %s, and will keep trying: %s", bs, error.details())
            told = error.code()
            channels.forget(bs)
        else:
            if told != grpc.StatusCode.OK:
                log.info("reporting to the BS at %s", bs)
            told = grpc.StatusCode.OK
        await asyncio.sleep(2 * RETRY_S if told == grpc.StatusCode.UNAVAILABLE else PERIOD_S)
