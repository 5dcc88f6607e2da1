import dataclasses
import functools
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from offramp.files import new_folder_in
from offramp.net.bus import Bus
from offramp.runs.journal import JournalError
from offramp.runs.study import load_study
from offramp.runtime.process import run_until_stopped
from offramp.runtime.watchdog import watching_decisions
from offramp.scenario import ResolvedScenario
from offramp.scenario.schema import Network
from offramp_bs.run import Plan, Run
from offramp_bs.service import BaseStation, crashed_run
from offramp_testbed.cli import options, services
from offramp_testbed.launch.run_policy import policy_of_bs


def _with_real_links(resolved: ResolvedScenario) -> ResolvedScenario:
    """Return the scenario with a network. Without one, the services hide the time that their messages take."""
    if resolved.scenario.network is not None:
        return resolved
    return dataclasses.replace(resolved, scenario=resolved.scenario.model_copy(update={"network": Network()}))


def bs(
    scenario: Annotated[Path | None, typer.Argument(envvar="OFFRAMP_SCENARIO", help=options.SCENARIO_HELP)] = None,
    overrides: Annotated[list[str] | None, services.option("set", options.SET_HELP, metavar="KEY=VALUE")] = None,
    rules: services.Rules = None,
    policy: Annotated[
        str | None, services.option("policy", "The RVs' policy. It is read only if it is joint.", metavar="NAME|FILE")
    ] = None,
    keep: Annotated[
        Path | None, services.option("keep", "Keep a copy of that here, for a restart in the same run.", metavar="DIR")
    ] = None,
    seed: services.Seed = 0,
    episodes: Annotated[
        int | None, services.option("episodes", "How many to play. Without it, until stopped.", min=1, metavar="N")
    ] = None,
    time_scale: services.TimeScale = 1,
    out: services.Out = None,
    runs: services.Runs = Path("runs"),
    redis: services.Redis = services.REDIS_URL,
    testbed: services.Testbed = options.DEFAULT_TESTBED,
    listen: services.Listen = services.BS_ADDRESS,
    advertise: services.Advertise = None,
    stay: Annotated[
        bool, services.option("stay", "Remain after the run, and tell processes that start late to exit.")
    ] = False,
    one_host: Annotated[
        bool, services.option("one-host", "All services are on this host, so their messages' delay is not to count.")
    ] = False,
    *,
    service: services.Service,
) -> None:
    at = service.start("bs", listen, advertise)
    resolved = load_study(scenario, overrides or (), rules)
    if not one_host:
        resolved = _with_real_links(resolved)
    bus = Bus(redis, testbed)

    async def serve() -> None:
        plan = Plan(resolved, seed, episodes, time_scale)
        folder = out or await crashed_run(bus, plan, runs.absolute()) or new_folder_in(runs)
        load_policy = functools.partial(policy_of_bs, policy, keep, folder.absolute()) if policy else None
        await BaseStation(Run(plan, folder.absolute()), at, bus, load_policy).run(stays=stay)

    try:
        with watching_decisions(lambda: time_scale):
            run_until_stopped(serve)
    except JournalError as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(os.EX_IOERR) from None  # Tells a launcher that a restart is of no use.
