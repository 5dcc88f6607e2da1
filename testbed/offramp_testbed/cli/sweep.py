import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from offramp.defaults import DEFAULT_COMPARED_EPISODES, DEFAULT_REPLAYS, DEFAULT_SWEEP_SEEDS
from offramp.progress import notes, progress_bar
from offramp_testbed.cli import labelled, options
from offramp_testbed.play.sweeps.jobs import Job, PlayJob
from offramp_testbed.play.sweeps.running import raise_failures
from offramp_testbed.reporting.narrative import without_effect
from offramp_testbed.run_kinds.reproduction import ReproductionKind
from offramp_testbed.run_kinds.sweep import SweepKind
from offramp_testbed.signals import handle_signals, interrupt
from offramp_testbed.studies import sweep as study

_FORCE_HELP = "Replace the tables of another command in DIR, and use its jobs."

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
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B,C",
            help="A key and its values, such as rsus.count=2,4 or training.updates=100,600. Repeat it for a grid.",
        ),
    ] = None,
    policies: labelled.Policies = None,
    train: Annotated[
        list[str] | None,
        typer.Option(metavar="ALGORITHM", help="Also train this learner, and play the result. Repeatable."),
    ] = None,
    train_once: Annotated[
        bool, typer.Option("--train-once", help="Train once, and not again for each value of a scenario's key.")
    ] = False,
    preset: options.Preset = None,
    seeds: Annotated[
        int, typer.Option(min=1, max=study.MAX_SEEDS, metavar="N", help="Repetitions, counting from --seed.")
    ] = DEFAULT_SWEEP_SEEDS,
    seed: options.Seed = 0,
    episodes: Annotated[
        int, typer.Option(min=1, max=100_000, metavar="N", help="How many to play at each point, for each seed.")
    ] = DEFAULT_COMPARED_EPISODES,
    overrides: options.Overrides = None,
    rules: options.Rules = None,
    engine: options.Engine = None,
    replays: options.Replays = DEFAULT_REPLAYS,
    *,
    running: Running,
) -> None:
    result = study.sweep(
        scenario,
        vary or (),
        labelled.parse_policies(policies or ()),
        episodes,
        seed,
        seeds=seeds,
        overrides=overrides or (),
        rules=rules,
        engine=engine,
        train=train or (),
        train_once=train_once,
        preset=preset,
        out=out,
        force=running.force,
        allow_failures=True,
        replays=replays,
        workers=running.workers,
        ray=running.ray,
        watch=functools.partial(_progress, out),
    )
    for key in result["keys_without_effect"]:
        notes.print(without_effect(key))
    options.print_result(result, SweepKind().print, running.as_json)
    raise_failures(result["failures"])


def reproduce(
    out: Out,
    quick: Annotated[bool, typer.Option("--quick", help="Only check that it all runs, in a few minutes.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Train on the paper's budget, which takes a cluster.")] = False,
    *,
    running: Running,
) -> None:
    from offramp_testbed.studies import reproduction  # noqa: PLC0415 (It imports Matplotlib.)

    options.refuse_both(quick=quick, full=full)
    budget = "default"
    if quick:
        budget = "quick"
    elif full:
        budget = "full"
    progress = functools.partial(_progress, out)
    summary = reproduction.reproduce(
        budget, out, force=running.force, workers=running.workers, ray=running.ray, progress=progress
    )
    options.print_result(summary, ReproductionKind().print, running.as_json)
    raise_failures(summary["failures"])


@contextlib.contextmanager
def _progress(out: Path, jobs: list[Job]) -> Iterator[Callable[[Job], None]]:
    """Show a bar for the trainings and one for the simulations, and give the function to call as a job ends."""
    handle_signals(interrupt)  # Again, since Ray sets a handler of its own.
    totals = {"trainings": sum(not isinstance(job, PlayJob) for job in jobs)}
    totals["simulations"] = len(jobs) - totals["trainings"]
    notes.print(f"To run: {totals['trainings']:,} trainings and {totals['simulations']:,} simulations.")
    try:
        with progress_bar() as bar:
            rows = {kind: bar.add_task(kind, total=total) for kind, total in totals.items() if total}

            def note_end(job: Job) -> None:
                bar.advance(rows["simulations" if isinstance(job, PlayJob) else "trainings"])
                if not isinstance(job, PlayJob) and not notes.is_terminal:
                    notes.print(f"training {bar.tasks[0].completed:.0f} of {totals['trainings']} has ended")

            yield note_end
    except KeyboardInterrupt:
        notes.print(f"Stopped. The finished jobs are in {out}, and the same command goes on from them.")
        raise
