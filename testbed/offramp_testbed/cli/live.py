from pathlib import Path
from typing import Annotated, Any

import typer

from offramp.defaults import DEFAULT_POLICY
from offramp.errors import RunError
from offramp.files import claim_folder, folder_for_run
from offramp.net.bus import Bus
from offramp.policies import check_scripts, load_others, load_policy, mixed
from offramp.progress import notes
from offramp.runs.study import load_study
from offramp.runtime.watchdog import watching_decisions
from offramp_bs.run import Plan
from offramp_testbed.cli import options, services
from offramp_testbed.launch.cluster import Cluster
from offramp_testbed.launch.precompile import precompile
from offramp_testbed.launch.run_policy import policy_of_run
from offramp_testbed.launch.run_rules import rules_of_run
from offramp_testbed.launch.supervisor import Monitoring
from offramp_testbed.observe.dashboard import serving
from offramp_testbed.observe.observer import Observer, is_of_end, is_unreported
from offramp_testbed.reporting import terminal
from offramp_testbed.run_kinds.live import LiveKind

_DASHBOARD_HELP = "Where the dashboard listens, or off. Port 0 is any free one."


def _dashboard_address(text: str, remedy: str | None) -> tuple[str, int] | None:
    return None if text.lower() == "off" else services.plain_http_address(text, "--dashboard", remedy)


def up(
    scenario: options.Scenario = None,
    policy: options.Policy = DEFAULT_POLICY,
    share: options.Share = None,
    others: options.Others = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Play episodes 0 to N - 1.  [default: 1]")
    ] = None,
    forever: Annotated[bool, typer.Option("--forever", help="Play episodes until stopped.")] = False,
    seed: options.Seed = 0,
    overrides: options.Overrides = None,
    rules: options.Rules = None,
    time_scale: options.TimeScale = 1.0,
    out: options.RunFolder = None,
    dashboard: Annotated[str, typer.Option(metavar="HOST:PORT", help=_DASHBOARD_HELP)] = services.ANY_PORT,
    redis: Annotated[str | None, typer.Option(metavar="URL", help="Use this Redis, and start none.")] = None,
    rsu_processes: options.Processes = 3,
    rv_processes: options.Processes = 2,
    sv_processes: options.Processes = 2,
    log_format: options.LogFormat = "text",
    metrics: options.Metrics = False,
    as_json: options.Json = False,
) -> None:
    options.refuse_both(episodes=episodes, forever=forever)
    with watching_decisions():
        resolved = load_study(scenario, overrides or (), rules)
        loaded = mixed(load_policy(policy), share, load_others(share, others))
    check_scripts(loaded, resolved)
    address = _dashboard_address(dashboard, "use 127.0.0.1, and an SSH tunnel from elsewhere")
    if out:
        claim_folder(out)

    terminal.note_inputs(resolved.inputs())
    plan = Plan(resolved, seed, None if forever else episodes or 1, time_scale)
    cluster = Cluster(plan, loaded, {"rsu": rsu_processes, "rv": rv_processes, "sv": sv_processes}, redis)
    precompile(resolved, seed, loaded, time_scale, plan.episodes)
    observer = Observer(loaded, resolved.rules, outlasts_bs=True)

    async def run() -> bool:
        async with (
            serving(observer, address),
            cluster.running(folder, Monitoring(log_format, metrics), observer.is_over),
        ):
            await observer.watch(cluster.bus, folder)
        return True

    with folder_for_run(out) as folder:
        completed, summary = observer.observe(run)
    _print_report(summary, as_json)
    if not completed and not forever:
        raise KeyboardInterrupt


def watch(
    policy: services.Policy = DEFAULT_POLICY,
    share: services.Share = None,
    others: services.Others = None,
    rules: services.Rules = None,
    keep: services.Keep = None,
    redis: services.Redis = services.REDIS_URL,
    testbed: services.Testbed = options.DEFAULT_TESTBED,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder, if it is not where the BS says.")
    ] = None,
    dashboard: Annotated[str, services.option("dashboard", _DASHBOARD_HELP, metavar="HOST:PORT")] = services.ANY_PORT,
    insecure: services.Insecure = False,
    stop_redis: Annotated[bool, typer.Option("--stop-redis", help="Shut Redis down when the run is over.")] = False,
    outlast_bs: Annotated[
        bool, typer.Option("--outlast-bs", help="Expect a stopped BS back, and report the run even if it is over.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    is_wanted = is_of_end if outlast_bs else is_unreported
    loaded = policy_of_run(policy, share, others, keep, redis, testbed, is_wanted)
    bus = Bus(redis, testbed)
    address = _dashboard_address(dashboard, None if insecure else services.IF_PRIVATE)
    observer = Observer(loaded, rules_of_run(rules, keep, redis, testbed, is_wanted), outlasts_bs=outlast_bs)

    async def run() -> bool:
        async with serving(observer, address):
            await observer.watch(bus, out, stop_redis=stop_redis)
        return True

    _, summary = observer.observe(run)
    _print_report(summary, as_json)


def _print_report(summary: dict[str, Any] | None, as_json: bool) -> None:
    if summary is None:
        notes.print("Stopped before the first episode began.")
    else:
        options.print_result(summary, LiveKind().print, as_json)
        notes.print(f"Replay: {Path(summary['out']) / 'report.html'}")
        if summary["failure"]:
            raise RunError(f"the run has failed: {summary['failure']}")
