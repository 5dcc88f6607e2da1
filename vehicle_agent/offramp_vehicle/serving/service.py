"""The I/O of a serving vehicle: its fronts, its threads, its links and its records."""

import asyncio
import contextlib
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from offramp.net.transport import Endpoint
from offramp.policies.policy import Policy
from offramp.runtime.loop_clock import LoopClock
from offramp.runtime.process import in_background
from offramp.serving.computers import computer_for
from offramp.serving.loading import LoadedModel
from offramp.serving.records import CANCELLED
from offramp.serving.specs import ModelSpec
from offramp_vehicle.serving.compiling import compile_rules
from offramp_vehicle.serving.dialling import Dialler
from offramp_vehicle.serving.grpc_front import grpc_front
from offramp_vehicle.serving.placer import Placer
from offramp_vehicle.serving.placing_tables import Costs
from offramp_vehicle.serving.requests import Answer, Request, Unanswered
from offramp_vehicle.serving.vehicle import TICK_S, Habits, Models, Vehicle

_FIRST_LINKS_S = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class VehicleOptions:
    """The options of `offramp serve vehicle`."""

    id: str
    models: Mapping[str, LoadedModel]
    fallbacks: Mapping[str, LoadedModel]
    remote_only: list[str]
    cores: int
    policy: Policy
    costs: Costs
    habits: Habits
    grpc_at: Endpoint
    http_at: Endpoint | None
    rsus: list[str]
    bs: str | None
    redis: str | None
    testbed: str
    out: Path | None
    keep_mb: float
    has_metrics: bool


class VehicleEndpoint:
    """The vehicle, for the fronts to await."""

    def __init__(self, vehicle: Vehicle) -> None:
        self._vehicle = vehicle

    @property
    def model_names(self) -> list[str]:
        return self._vehicle.model_names

    def is_ready(self, name: str) -> bool:
        return self._vehicle.is_ready(name)

    def spec(self, name: str) -> ModelSpec:
        return self._vehicle.spec(name)

    async def infer(self, request: Request) -> Answer:
        ended = asyncio.Future[Answer | Unanswered]()
        race = self._vehicle.submit(request, lambda result: None if ended.done() else ended.set_result(result))
        try:
            result = await ended
        except asyncio.CancelledError:
            race.give_up(Unanswered(CANCELLED, "its caller has gone"))
            raise
        if isinstance(result, Unanswered):
            raise result
        return result


async def serve_vehicle(options: VehicleOptions) -> None:
    """Serve until cancelled."""
    async with contextlib.AsyncExitStack() as stack:
        queue = await stack.enter_async_context(computer_for(options.models, options.cores))
        fallback_queue = await stack.enter_async_context(computer_for(options.fallbacks, 1))
        models = Models(_specs_of(options.models), _specs_of(options.fallbacks), options.remote_only)
        placer = Placer(options.id, options.policy, options.costs)
        vehicle = Vehicle(options.id, LoopClock(), models, options.habits, queue, fallback_queue, placer)
        _keep_records(vehicle, options, stack)
        dialler = Dialler(vehicle, options.rsus, options.grpc_at.tls)
        stack.push_async_callback(dialler.aclose)
        if options.bs:
            from offramp_vehicle.serving.following import follow_bs  # noqa: PLC0415

            following = follow_bs(vehicle, dialler, options.bs, options.redis, options.testbed, options.grpc_at.tls)
            await stack.enter_async_context(in_background(following))
        await _first_links(vehicle)
        await _open_fronts(vehicle, options, stack)
        stack.callback(vehicle.close)
        if options.rsus or options.bs:
            await compile_rules(placer)
        await asyncio.Future()


def _specs_of(models: Mapping[str, LoadedModel]) -> dict[str, ModelSpec]:
    return {name: model.spec for name, model in models.items()}


def _keep_records(vehicle: Vehicle, options: VehicleOptions, stack: contextlib.AsyncExitStack) -> None:
    if options.out:
        from offramp.serving.record_files import RecordWriter  # noqa: PLC0415

        writer = stack.enter_context(RecordWriter(options.out, options.keep_mb, _about(options)))
        vehicle.listeners.append(writer.add)
    if options.has_metrics:
        from offramp_vehicle.serving.metrics import VehicleMetrics  # noqa: PLC0415

        vehicle.listeners.append(VehicleMetrics(vehicle).add)


def _about(options: VehicleOptions) -> dict[str, Any]:
    """Return what a folder of records says of its vehicle."""
    models = {
        name: {
            "fingerprint": spec.fingerprint,
            "stages": [asdict(stage) for stage in spec.stages],
            "sample_bytes": spec.sample_bytes,
        }
        for name, spec in _specs_of(options.models).items()
    }
    about = {"id": options.id, "policy": options.policy.name, "cores": options.cores, "rescue": options.habits.rescues}
    return about | options.costs._asdict() | {"models": models}


async def _first_links(vehicle: Vehicle) -> None:
    """Wait a moment for the servers that are there, so that the first requests can use them."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_FIRST_LINKS_S):
            while not all(link.is_open and link.specs and link.is_measured for link in vehicle.links.values()):  # noqa: ASYNC110
                await asyncio.sleep(TICK_S / 2)


async def _open_fronts(vehicle: Vehicle, options: VehicleOptions, stack: contextlib.AsyncExitStack) -> None:
    endpoint = VehicleEndpoint(vehicle)
    if options.http_at:
        from offramp_vehicle.serving.http_front import http_front  # noqa: PLC0415
        from offramp_vehicle.serving.page import LivePage  # noqa: PLC0415

        page = LivePage()
        vehicle.listeners.append(page.add)
        address = await stack.enter_async_context(http_front(endpoint, options.http_at, page.routes))
        log.info(
            "HTTP, and a page of the latest requests, at %s://%s/", "https" if options.http_at.tls else "http", address
        )
    address = await stack.enter_async_context(grpc_front(endpoint, options.grpc_at))
    log.info("gRPC at %s, serving %s", address, ", ".join(vehicle.model_names))
