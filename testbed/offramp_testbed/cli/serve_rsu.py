import functools
from typing import Annotated

from offramp.errors import InputError
from offramp.net.transport import split_address
from offramp.runtime.process import run_until_stopped
from offramp.serving.geography import check_position
from offramp.serving.offers import check_id
from offramp_testbed.cli import serve_options, services
from offramp_testbed.cli.services import option

_MODEL_HELP = "An ONNX file or a pipeline's folder. With --backend, NAME alone will do. Repeatable."
_BACKEND_HELP = "A Triton, MLServer or OpenVINO server's gRPC port. It runs the uncut models."


def rsu(
    models: Annotated[list[str] | None, option("model", _MODEL_HELP, metavar="NAME=PATH")] = None,
    listen: services.Listen = "127.0.0.1:8101",
    advertise: services.Advertise = None,
    name: Annotated[str | None, option("id", "Its name in answers. By default, its address.", metavar="NAME")] = None,
    cores: serve_options.Cores = None,
    provider: serve_options.Provider = None,
    backend: Annotated[str | None, option("backend", _BACKEND_HELP, metavar="HOST:PORT")] = None,
    bs: serve_options.Bs = None,
    lon: Annotated[float | None, option("lon", "Where it stands.", metavar="DEGREES")] = None,
    lat: Annotated[float | None, option("lat", "Where it stands.", metavar="DEGREES")] = None,
    *,
    service: services.Service,
) -> None:
    from offramp_rsu.serving.service import RsuOptions, serve_rsu  # noqa: PLC0415  Help needs no ONNX Runtime.

    if not models and not backend:
        raise InputError("give a model to serve, as --model NAME=PATH, or a --backend")
    if name is not None:
        check_id(name)
    check_position(lon, lat)
    for flag, address in (("--backend", backend), ("--bs", bs)):
        if address:
            split_address(address, flag)
    at = service.start(name or "rsu", listen, advertise)
    backend_names = [one for one in models or () if backend and "=" not in one]
    loaded = serve_options.load_models([one for one in models or () if one not in backend_names], "--model", provider)
    serve_options.check_model_names([*loaded, *backend_names])
    options = RsuOptions(name, loaded, backend_names, backend, serve_options.cores_or_all(cores), lon, lat, at, bs)
    run_until_stopped(functools.partial(serve_rsu, options))
