from pathlib import Path
from typing import Annotated, Any

import typer

from offramp.cell.files import load_cell
from offramp.runtime.process import run_until_stopped
from offramp_scm.devices import Devices
from offramp_scm.manager import Manager
from offramp_scm.run import CellPlan
from offramp_scm.station import Station
from offramp_testbed.cli import options, services
from offramp_testbed.run_kinds.cell import LiveCellKind

STATION_ADDRESS = "127.0.0.1:50060"

FILE_HELP = "A cell in YAML or JSON, or its devices as CSV. Without one, the default cell."
SET_HELP = "Override a key of the cell, such as server_cycles=4e9. Repeatable."
SCHEDULER_HELP = "optimal, minimum, or the actor.onnx of `offramp cell train`."


def print_summary(summary: dict[str, Any] | None, as_json: bool) -> None:
    if summary:
        options.print_result(summary, LiveCellKind().print, as_json)
    else:
        typer.echo("Stopped before the first slot began.", err=True)


def station(
    file: Annotated[Path | None, typer.Argument(envvar="OFFRAMP_CELL", help=FILE_HELP)] = None,
    overrides: Annotated[list[str] | None, services.option("set", SET_HELP, metavar="KEY=VALUE")] = None,
    seed: services.Seed = 0,
    slots: Annotated[
        int | None,
        services.option("slots", "How many to play. Without it, until stopped.", min=1, max=10**9, metavar="N"),
    ] = None,
    time_scale: services.TimeScale = 1,
    out: services.Out = None,
    runs: services.Runs = Path("runs"),
    listen: services.Listen = STATION_ADDRESS,
    *,
    service: services.Service,
) -> None:
    at = service.start("station", listen)
    plan = CellPlan(load_cell(file, overrides or ()), seed, slots, time_scale)
    running = Station(plan, at, out, runs)
    run_until_stopped(running.run)
    if not out:  # Whoever names the folder reads it.
        print_summary(running.summary, as_json=False)


def manager(
    scheduler: Annotated[str, services.option("scheduler", SCHEDULER_HELP, metavar="NAME|FILE")] = "optimal",
    scheduler_name: Annotated[str | None, typer.Option(hidden=True)] = None,
    bs: services.Bs = STATION_ADDRESS,
    listen: services.Listen = services.ANY_PORT,
    advertise: services.Advertise = None,
    *,
    service: services.Service,
) -> None:
    where = services.shard_options("0/1", bs, service.start("manager", listen, advertise))
    run_until_stopped(Manager(where, scheduler, scheduler_name).run)


def devices(
    shard: services.Shard = "0/1",
    bs: services.Bs = STATION_ADDRESS,
    listen: services.Listen = services.ANY_PORT,
    *,
    service: services.Service,
) -> None:
    run_until_stopped(Devices(services.shard_options(shard, bs, service.start(f"devices {shard}", listen))).run)
