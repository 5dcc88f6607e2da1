import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from offramp.errors import InputError
from offramp.net.transport import check_loopback, split_address
from offramp.policies import load_policy
from offramp.runtime.process import run_until_stopped
from offramp.serving.offers import check_id, host_id
from offramp_testbed.cli import options, serve_options, services
from offramp_testbed.cli.services import option
from offramp_vehicle.serving.placing_tables import Costs
from offramp_vehicle.serving.vehicle import Habits

if TYPE_CHECKING:
    from offramp.serving.loading import LoadedModel

_MAX_RSUS = 64

Models = Annotated[
    list[str] | None, option("model", "An ONNX file or a pipeline's folder. Repeatable.", metavar="NAME=PATH")
]
RemoteOnly = Annotated[
    list[str] | None, option("remote-only", "A model that only servers have. Repeatable.", metavar="NAME")
]
Fallbacks = Annotated[
    list[str] | None,
    option("fallback", "A lighter model, for when that one cannot be in time. Repeatable.", metavar="NAME=PATH"),
]
Rsus = Annotated[list[str] | None, option("rsu", "A server of `offramp serve rsu`. Repeatable.", metavar="HOST:PORT")]
Deadline = Annotated[float | None, option("deadline-s", "For requests that give no deadline.", metavar="SECONDS")]
LatestOnly = Annotated[bool, option("latest-only", "A newer request replaces one of its model that still waits.")]
NoRescue = Annotated[bool, option("no-rescue", "Never start a request here while a server has it.")]
DelayWeight = Annotated[float, option("delay-weight", "The cost is this × seconds + the rest × joules.", metavar="X")]
ComputeW = Annotated[float | None, option("compute-w", "What the vehicle draws for each busy core.", metavar="WATTS")]
RadioW = Annotated[float | None, option("radio-w", "What the vehicle draws while it sends.", metavar="WATTS")]
Name = Annotated[
    str | None, option("id", "Its name for policies and rollouts. By default, its host's.", metavar="NAME")
]


def vehicle(
    models: Models = None,
    remote_only: RemoteOnly = None,
    fallbacks: Fallbacks = None,
    rsus: Rsus = None,
    bs: serve_options.Bs = None,
    redis: Annotated[str | None, option("redis", "Where the BS broadcasts.", metavar="URL")] = None,
    testbed: services.Testbed = options.DEFAULT_TESTBED,
    policy: services.Policy = "greedy",
    deadline_s: Deadline = None,
    latest_only: LatestOnly = False,
    no_rescue: NoRescue = False,
    grpc: Annotated[str, option("grpc", "Where clients reach it by gRPC.", metavar="HOST:PORT")] = "127.0.0.1:8001",
    http: Annotated[str, option("http", "The same by HTTP, or `off`.", metavar="HOST:PORT")] = "127.0.0.1:8000",
    cores: serve_options.Cores = None,
    provider: serve_options.Provider = None,
    delay_weight: DelayWeight = 1.0,
    compute_w: ComputeW = None,
    radio_w: RadioW = None,
    out: Annotated[Path | None, option("out", "Record each request here, but for its tensors.", metavar="DIR")] = None,
    keep_mb: Annotated[float, option("keep-mb", "The most that the records take.", metavar="MB")] = 100.0,
    name: Name = None,
    *,
    service: services.Service,
) -> None:
    from offramp_vehicle.serving.service import VehicleOptions, serve_vehicle  # noqa: PLC0415  It imports ONNX Runtime.

    if not models and not remote_only:
        raise InputError("give a model to serve, as --model NAME=PATH")
    if remote_only and not rsus and not bs:
        raise InputError("--remote-only needs servers: give --rsu or --bs")
    if deadline_s is not None and not 0 < deadline_s < math.inf:
        raise InputError(f"--deadline-s must be more than 0, not {deadline_s}")
    if policy.lower() == "scripted":
        raise InputError("policy `scripted` needs a scenario that lists its tasks, and serving has none")
    has_http = http.lower() != "off"
    _check_addresses({"--grpc": grpc} | ({"--http": http} if has_http else {}), rsus or [], bs, service)
    costs = _costs(delay_weight, compute_w, radio_w)
    name = f"vehicle-{host_id()}" if name is None else name
    check_id(name)
    grpc_at = service.start(name, grpc)
    chosen_policy = load_policy(policy)
    if chosen_policy.is_joint:
        raise InputError(f"policy `{policy}` is joint, and a serving vehicle decides alone; run it with `offramp up`")
    held = serve_options.load_models(models or [], "--model", provider)
    names = [*held, *(remote_only or ())]
    serve_options.check_model_names(names)
    lighter = serve_options.load_models(fallbacks or [], "--fallback", provider)
    _check_fallbacks(lighter, held, names)
    given = VehicleOptions(
        id=name,
        models=held,
        fallbacks=lighter,
        remote_only=remote_only or [],
        cores=serve_options.cores_or_all(cores),
        policy=chosen_policy,
        costs=costs,
        habits=Habits(deadline_s, latest_only, rescues=not no_rescue),
        grpc_at=grpc_at,
        http_at=replace(grpc_at, listen=http, status_port=None) if has_http else None,
        rsus=rsus or [],
        bs=bs,
        redis=redis,
        testbed=testbed,
        out=out,
        keep_mb=keep_mb,
        has_metrics=bool(service.metrics),
    )
    run_until_stopped(functools.partial(serve_vehicle, given))


def _check_addresses(fronts: Mapping[str, str], rsus: list[str], bs: str | None, service: services.Service) -> None:
    if len(rsus) > _MAX_RSUS:
        raise InputError(f"give at most {_MAX_RSUS} of --rsu; `offramp serve bs` finds the nearest among more")
    dialled = [("--rsu", address) for address in rsus] + ([("--bs", bs)] if bs else [])
    for flag, address in [*fronts.items(), *dialled]:
        split_address(address, flag)
        if not service.insecure and not service.tls:
            check_loopback(address, flag, "give --tls, or --insecure if the network is private")


def _costs(delay_weight: float, compute_w: float | None, radio_w: float | None) -> Costs:
    if not 0 <= delay_weight <= 1:
        raise InputError(f"--delay-weight is from 0 to 1, not {delay_weight}")
    if delay_weight < 1 and (compute_w is None or radio_w is None):
        raise InputError("a --delay-weight below 1 counts energy, so give the vehicle's --compute-w and --radio-w")
    if not all(0 <= watts < math.inf for watts in (compute_w or 0, radio_w or 0)):
        raise InputError("--compute-w and --radio-w must be 0 or more")
    return Costs(delay_weight, compute_w or 0.0, radio_w or 0.0)


def _check_fallbacks(lighter: Mapping[str, "LoadedModel"], held: Mapping[str, "LoadedModel"], names: list[str]) -> None:
    for name, model in lighter.items():
        if name not in names:
            raise InputError(f"--fallback {name}: no model of that name is served; there are {', '.join(names)}")
        if name in held:
            held[name].spec.check_stand_in(model.spec)
