import json
from pathlib import Path
from typing import Annotated, Any

import typer

from offramp.defaults import DEFAULT_POLICY
from offramp.errors import InputError
from offramp_testbed.cli import options, services


def up(
    scenario: options.Scenario = None,
    policy: options.Policy = DEFAULT_POLICY,
    episodes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Play episodes 0 to N - 1.  [default: 1]")
    ] = None,
    forever: Annotated[bool, typer.Option("--forever", help="Play episodes until stopped.")] = False,
    seed: options.Seed = 0,
    overrides: options.Overrides = None,
    time_scale: options.TimeScale = 1.0,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="[default: a new folder under runs/]")] = None,
    redis: Annotated[str | None, typer.Option(metavar="URL", help="Use this Redis, and start none.")] = None,
    rsu_processes: options.Processes = 3,
    rv_processes: options.Processes = 2,
    sv_processes: options.Processes = 2,
    as_json: options.Json = False,
) -> None:
    """Run a scenario live across processes, and compare it with its simulated twin."""
    from offramp.files import claim_folder, new_folder_in
    from offramp.policies import check_script, load_policy
    from offramp.scenario import load_scenario

    if forever and episodes:
        raise InputError("give --episodes or --forever, not both")
    setting, chooser = load_scenario(scenario, overrides or ()), load_policy(policy)
    check_script(chooser.name, setting)
    if out:
        claim_folder(out)

    from offramp.wire.process import run_until_stopped
    from offramp_bs.run import Plan
    from offramp_testbed import terminal
    from offramp_testbed.cluster import Cluster
    from offramp_testbed.observer import Observer
    from offramp_testbed.precompile import precompile

    terminal.note_inputs(setting.inputs())
    plan = Plan(setting, seed, None if forever else episodes or 1, time_scale)
    cluster = Cluster(plan, chooser.name, {"rsu": rsu_processes, "rv": rv_processes, "sv": sv_processes}, redis)
    precompile(setting, seed, chooser)
    observer, folder = Observer(chooser, outlasts_bs=True), out or new_folder_in(Path("runs"))

    async def run() -> bool:
        async with cluster.running(folder, observer.is_over):
            await observer.watch(cluster.bus, folder)
        return True

    try:
        completed = run_until_stopped(run)
    finally:
        summary = observer.conclude()
        if not out and not any(folder.iterdir()):
            folder.rmdir()
    _print_report(summary, as_json)
    if not completed and not forever:
        raise typer.Exit(130)


def watch(
    policy: services.Policy = DEFAULT_POLICY,
    redis: services.Redis = services.REDIS_URL,
    testbed: services.Testbed = options.DEFAULT_TESTBED,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder, if it is not where the BS says.")
    ] = None,
    stop_redis: Annotated[bool, typer.Option("--stop-redis", help="Shut Redis down when the run is over.")] = False,
    as_json: options.Json = False,
) -> None:
    """Observe a live run: show its progress, simulate its twin and write its report."""
    from offramp.policies import load_policy
    from offramp.wire.bus import Bus
    from offramp.wire.process import run_until_stopped

    chooser, bus = load_policy(policy), Bus(redis, testbed)
    from offramp_testbed.observer import Observer

    observer = Observer(chooser)
    run_until_stopped(lambda: observer.watch(bus, out, stop_redis=stop_redis))
    _print_report(observer.conclude(), as_json)


def _print_report(summary: dict[str, Any] | None, as_json: bool) -> None:
    from offramp_testbed import terminal

    if summary is None:
        terminal.notes.print("Stopped before the first episode began.")
    elif as_json:
        print(json.dumps(summary))
    else:
        terminal.print_live_summary(summary)
