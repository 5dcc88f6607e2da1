from pathlib import Path
from typing import Annotated

import typer

from offramp.defaults import DEFAULT_POLICY
from offramp.errors import InputError, RunError
from offramp.files import claim_folder, new_folder_in, write_json
from offramp.net.tls import Tls
from offramp.net.transport import Endpoint
from offramp.policies import load_policy
from offramp.rules import facts_of_rules, load_rules
from offramp.runs.folder import RunFolder
from offramp.runs.study import load_study
from offramp.runtime.process import run_until_stopped
from offramp.scenario import load_scenario
from offramp_bs.run import Plan
from offramp_testbed.cli import options, services
from offramp_testbed.launch.cluster import Cluster
from offramp_testbed.launch.precompile import precompile
from offramp_testbed.loadtest import ramp as ramps
from offramp_testbed.loadtest.harness import Load, run_load_test
from offramp_testbed.reporting.words import counted
from offramp_testbed.run_kinds.load_test import LoadTestKind
from offramp_testbed.studies.result import Result

DEFAULT_LIMIT_MS = 10.0


def loadtest(
    scenario: options.Scenario = None,
    rate: Annotated[float, typer.Option(metavar="R", help="Decisions a second; with --ramp, the first.")] = 1000,
    seconds: Annotated[
        float, typer.Option(metavar="S", help="How long to hold each rate, and the baseline's too.")
    ] = 5,
    ramp: Annotated[bool, typer.Option("--ramp", help="Find the highest rate that holds the limit on p99.")] = False,
    repeats: Annotated[int, typer.Option(metavar="N", help="Ramp so many times, and take the median.")] = 1,
    limit_ms: Annotated[float, typer.Option(metavar="MS", help="The ramp's limit on p99.")] = DEFAULT_LIMIT_MS,
    fail_over_ms: Annotated[
        float | None, typer.Option(metavar="MS", help="Exit 1 if p99 at --rate is over this, or a decision fails.")
    ] = None,
    policy: options.Policy = DEFAULT_POLICY,
    seed: options.Seed = 0,
    overrides: options.Overrides = None,
    rules: options.Rules = None,
    bs: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Load the running testbed of this BS.")] = None,
    tls: services.Tls = None,
    rsu_processes: options.Processes = 1,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder.  [default: with --ramp, a new one in runs/]")
    ] = None,
    as_json: options.Json = False,
) -> None:
    _check_range("--rate", rate, 1, ramps.MAX_RATE)
    _check_range("--seconds", seconds, 0.1, 3600)
    _check_range("--limit-ms", limit_ms, 0.001, 500)
    _check_range("--fail-over-ms", fail_over_ms, 0.001, 10**6)
    _check_range("--repeats", repeats, 1, 100)
    if repeats > 1 and not ramp:
        raise InputError("--repeats counts ramps; give --ramp too")
    if bs and (scenario or overrides or seed):
        raise InputError("a running testbed has its own scenario and seed; leave them out, or leave out --bs")
    own_rules = load_rules(rules)
    resolved = load_scenario() if bs else load_study(scenario, overrides or (), own_rules)
    loaded = load_policy(policy)
    if loaded.name == "scripted":
        raise InputError("a script holds for one pass through its tasks; load-test another policy")
    if loaded.is_joint:
        raise InputError(f"policy `{policy}` is joint and runs in the BS, but a load test times the RVs' own decisions")
    if out:
        claim_folder(out)

    cluster = None if bs else Cluster(Plan(resolved, seed, 1, 1.0), loaded, {"rsu": rsu_processes, "sv": 2}, None)
    endpoint = Endpoint(services.ANY_PORT, None, False, Tls(tls) if tls and bs else None)
    where = services.shard_options("0/1", cluster.bs_address if cluster else str(bs), endpoint, rules=own_rules)
    precompile(resolved, seed, loaded)
    load = Load(rate, seconds, limit_ms if ramp else None, repeats)
    result = run_until_stopped(lambda: run_load_test(load, loaded, where, cluster))
    if result is None:
        raise KeyboardInterrupt

    folder = out
    if ramp and not folder:
        folder = new_folder_in(Path("runs"))
    if folder:
        result["out"] = str(folder)
        facts = {"mode": "loadtest", "policy": loaded.name, "policy_fingerprint": loaded.fingerprint}
        facts |= facts_of_rules(own_rules)
        RunFolder(folder).describe(None if bs else resolved, **facts, seed=None if bs else seed)
        write_json(RunFolder(folder).summary_file, result)
        if ramp:
            ramps.write_steps(result, folder / "ramp.csv")
            Result("loadtest", result).write_figures(folder)
    options.print_result(result, LoadTestKind().print, as_json)
    if fail_over_ms:
        _check_gate(result["steps"][0] if ramp else result, fail_over_ms)


def _check_range(option: str, value: float | None, least: float, most: float) -> None:
    if value is not None and not least <= value <= most:
        raise InputError(f"{option} must be between {least:g} and {most:,}")


def _check_gate(step: ramps.Step, limit_ms: float) -> None:
    """Raise RunError if the step had an error, or a p99 over the limit."""
    if not ramps.holds(step, limit_ms):
        errors = counted(step["errors"], "error")
        raise RunError(f"p99 is {step['latency_ms']['p99']:.2f} ms with {errors}; the gate is {limit_ms:g} ms and none")
