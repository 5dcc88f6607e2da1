import fcntl
import json
import os
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from offramp.defaults import DEFAULT_COMPARED_EPISODES, DEFAULT_REPLAYS, MAX_SEED, MODEL
from offramp.errors import InputError, RunError
from offramp.files import claim_folder, write_csv, write_json
from offramp.runs.folder import RunFolder
from offramp.scenario import ResolvedScenario
from offramp_testbed.cli import options
from offramp_testbed.cli.stopping import handle_signals
from offramp_testbed.experiments.jobs import Job, PlayJob
from offramp_testbed.experiments.paper import plan
from offramp_testbed.experiments.paper.page import write_page
from offramp_testbed.experiments.provenance import code_digest
from offramp_testbed.experiments.store import Store
from offramp_testbed.experiments.sweep import (
    Case,
    Learner,
    Sweep,
    caveats,
    keys_without_effect,
    parse_varied,
    tidy_rows,
)
from offramp_testbed.experiments.workers import workers_on
from offramp_testbed.figures.sweep import draw_sweep
from offramp_testbed.reporting import terminal
from offramp_testbed.studies.engines import engine_facts, engine_for
from offramp_trainer.settings import split_overrides

_MOST_FAILURES_SHOWN = 10
_FORCE_HELP = "Replace the tables of another command in DIR, and use its jobs."
_TABLES = {
    "sweep": ("sweep.csv", "sweep.png"),
    "reproduction": ("index.html", "claims.csv", "table-5.csv", "learners.csv", "figure-*.pdf", "figure-*.csv"),
}

Out = Annotated[Path, typer.Option(metavar="DIR", help="Finished jobs are kept here, and the same command resumes.")]


@dataclass(frozen=True)
class Running:
    """The options that both commands end with."""

    workers: options.Workers = None
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the jobs on this Ray cluster.")] = None
    force: Annotated[bool, typer.Option("--force", help=_FORCE_HELP)] = False
    as_json: options.Json = False


def sweep(
    out: Out,
    scenario: options.Scenario = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B,C", help="A scenario or training. key. Repeat it for a grid.")
    ] = None,
    policies: options.Policies = None,
    train: Annotated[list[str] | None, typer.Option(metavar="ALGORITHM", help="Train this too. Repeatable.")] = None,
    train_once: Annotated[bool, typer.Option("--train-once", help="Not again for each scenario value.")] = False,
    preset: options.Preset = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Repetitions, counting from --seed.")] = 3,
    seed: options.Seed = 0,
    episodes: Annotated[int, typer.Option(min=1, max=100_000, metavar="N")] = DEFAULT_COMPARED_EPISODES,
    overrides: options.Overrides = None,
    engine: options.Engine = None,
    replays: options.Replays = DEFAULT_REPLAYS,
    *,
    running: Running,
) -> None:
    if not (varied := parse_varied(vary or ())):
        raise InputError("give a key to vary, such as --vary request_vehicles.count=10,20,30")
    if seed + seeds - 1 > MAX_SEED:
        raise InputError(f"seeds go up to {MAX_SEED}; lower --seed")
    learners = [Learner(name, name, preset or "default") for name in dict.fromkeys(map(str.lower, train or ()))]
    named = list(dict.fromkeys(policies or ([] if learners else ["coop", "dcom", "greedy"])))
    repetitions = range(seed, seed + seeds)
    grid = Sweep(varied, named, learners, repetitions, episodes, scenario, overrides or (), train_once, replays, engine)
    cases = grid.cases()
    if learners:
        options.require_train_extra()
    resolved, of_training = grid.base(), split_overrides(overrides or ())[1]
    terminal.note_ignored(engine_facts(resolved, engine_for(resolved, engine)))
    if learners:
        terminal.note_ignored(engine_facts(resolved, MODEL), "Training")
    facts: dict[str, Any] = {"mode": "sweep", "varied": varied, "policies": named}
    facts |= {"trained": [one.name for one in learners]}
    facts |= {"seeds": list(repetitions), "episodes": episodes, "replays": replays}
    facts |= {"preset": preset or "default", "train_once": train_once, "training": sorted(of_training)}
    facts |= {"engine": engine} if engine else {}
    _claim(out, resolved, facts, cases, running.force)
    store, failures = _run(cases, out, running)
    rows = tidy_rows(cases, store)
    idle = keys_without_effect(cases, store)
    summary = {
        "rows": rows,
        "caveats": caveats(rows),
        "keys_without_effect": idle,
        "failures": failures,
        "out": str(out),
    }
    write_json(out / "summary.json", summary)
    write_csv(out / "sweep.csv", rows)
    if rows:
        draw_sweep(rows, list(varied), caveats(rows), out / "sweep.png")
    for key in idle:
        terminal.notes.print(f"`{key}` has no effect here: each of its values gave the same results.")
    if running.as_json:
        print(json.dumps(summary))
    elif rows:
        terminal.print_sweep(rows, list(varied))
        for caveat in caveats(rows):
            terminal.out.print(caveat)
        terminal.out.print(f"\nThe table is {out / 'sweep.csv'}, and the figure {out / 'sweep.png'}.")
    _report(failures)


def reproduce(
    out: Out,
    quick: Annotated[bool, typer.Option("--quick", help="Check the pipeline, in a few minutes.")] = False,
    full: Annotated[bool, typer.Option("--full", help="The paper's budget, for a cluster.")] = False,
    *,
    running: Running,
) -> None:
    options.refuse_both(quick=quick, full=full)
    options.require_train_extra()
    budget = plan.BUDGETS["quick" if quick else "full" if full else "default"]
    studies = plan.studies(budget)
    cases = [case for study in studies.values() for case in study]
    _claim(out, None, {"mode": "reproduction", "budget": budget.name}, cases, running.force)
    store, failures = _run(cases, out, running)
    summary = write_page(budget, studies, store, failures, out) | {"failures": failures}
    write_json(out / "summary.json", summary)
    if running.as_json:
        print(json.dumps(summary))
    else:
        terminal.print_claims(summary["claims"])
        terminal.out.print(f"\nThe page is {summary['page']}.")
    _report(failures)


def _claim(
    out: Path, resolved: ResolvedScenario | None, facts: dict[str, Any], cases: list[Case[Any]], force: bool
) -> None:
    """The folder is new, or is this same experiment's, and no other process is working in it."""
    folder, facts = RunFolder(out), facts | {"code": code_digest(), "jobs": [case.job.id for case in cases]}
    if not folder.manifest_file.exists() or folder.manifest().get("mode") != facts["mode"]:
        claim_folder(out)
    elif not force and not _is_same_command(folder, resolved, facts):
        raise InputError(
            f"{out} holds a {facts['mode']} with other options or files; repeat them to resume it, or add --force "
            "to replace its tables and figures. Its finished jobs are kept either way"
        )
    try:
        fcntl.flock(os.open(out, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)  # Until the process ends.
    except BlockingIOError:
        raise InputError(f"another offramp is working in {out}") from None
    # First, so that however this ends, no old table lies under the new description.
    tables = (path for pattern in _TABLES[facts["mode"]] for path in out.glob(pattern))
    for path in (folder.summary_file, folder.page_file, *tables, folder.scenario_file):
        path.unlink(missing_ok=True)
    folder.describe(resolved, **facts)


def _is_same_command(folder: RunFolder, resolved: ResolvedScenario | None, facts: dict[str, Any]) -> bool:
    """Other code gives every job another id, and then the options have to tell."""
    before = folder.manifest()
    if before.get("code") == facts["code"]:
        return bool(before.get("jobs") == facts["jobs"])
    are_alike = all(before[key] == facts[key] for key in before.keys() & facts.keys() - {"code", "jobs"})
    return are_alike and (resolved is None or folder.holds(resolved))


def _run(cases: list[Case[Any]], out: Path, running: Running) -> tuple[Store, list[dict[str, Any]]]:
    """The results, and the cases that have none."""
    store = Store(out)
    jobs = store.missing(case.job for case in cases)
    totals = {"trainings": sum(not isinstance(job, PlayJob) for job in jobs)}
    totals["simulations"] = len(jobs) - totals["trainings"]
    terminal.notes.print(f"To run: {totals['trainings']:,} trainings and {totals['simulations']:,} simulations.")
    try:
        with workers_on(running.ray, running.workers) as workers, terminal.progress_bar() as bar:
            handle_signals(signal.default_int_handler)  # Again, since Ray sets a handler of its own.
            rows = {kind: bar.add_task(kind, total=total) for kind, total in totals.items() if total}

            def note_end(job: Job) -> None:
                bar.advance(rows["simulations" if isinstance(job, PlayJob) else "trainings"])
                if not isinstance(job, PlayJob) and not terminal.notes.is_terminal:
                    terminal.notes.print(f"training {bar.tasks[0].completed:.0f} of {totals['trainings']} has ended")

            store.run(jobs, workers, note_end)
    except KeyboardInterrupt:
        terminal.notes.print(f"Stopped. The finished jobs are in {out}, and the same command goes on from them.")
        raise
    store.recheck(case.job for case in cases)
    failed = {case.job.id: case for case in cases if case.job.id in store.failures}
    return store, [
        {"point": case.point, "policy": case.policy, "seed": case.job.seed, "error": store.failures[job]}
        for job, case in failed.items()
    ]


def _report(failures: list[dict[str, Any]]) -> None:
    lines = (
        f"\n  {one['policy']}, seed {one['seed']}, {' '.join(map('='.join, one['point'].items()))}: {one['error']}"
        for one in failures[:_MOST_FAILURES_SHOWN]
    )
    if failures:
        raise RunError(
            f"{len(failures):,} of the jobs failed. The rest are kept, and a rerun retries these:{''.join(lines)}"
        )
