from pathlib import Path
from typing import Annotated, Any

import typer

from offramp.cell.files import load_cell
from offramp.cell.schedulers import load_scheduler
from offramp.errors import InputError
from offramp.files import folder_for_run
from offramp.progress import progress_bar
from offramp.runs.folder import RunFolder
from offramp.runtime.process import run_until_stopped
from offramp_scm.run import CellPlan, complete_from_journal
from offramp_testbed.cli import options
from offramp_testbed.cli.cell_services import FILE_HELP, SCHEDULER_HELP, SET_HELP, print_summary
from offramp_testbed.launch.cell import run_cell
from offramp_testbed.launch.supervisor import Monitoring
from offramp_testbed.pages.run_page import write_run_page
from offramp_testbed.play.cell import compare_learners, learn, new_training
from offramp_testbed.play.cell import solve as solve_cell
from offramp_testbed.run_kinds.cell import print_cell_result
from offramp_testbed.signals import caught_signals
from offramp_trainer.cell.settings import CELL_ALGORITHMS, cell_settings
from offramp_trainer.settings import require_train_extra, split_overrides

DEFAULT_SLOTS = 100

File = Annotated[Path | None, typer.Argument(help=FILE_HELP, show_default=False)]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help=SET_HELP)]


def _print_or_exit(result: dict[str, Any], as_json: bool) -> None:
    """Print the result, and exit 1 if the cell is infeasible."""
    options.print_result(result, print_cell_result, as_json)
    if not result["feasible"]:
        raise typer.Exit(1)


def solve(
    file: File = None, seed: options.Seed = 0, overrides: Overrides = None, as_json: options.Json = False
) -> None:
    _print_or_exit(solve_cell(load_cell(file, overrides or ()).slot(seed)), as_json)


def train(
    algorithm: Annotated[str, typer.Argument(help="spbddpg or reinforce.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the checkpoint and actor.onnx.")],
    file: File = None,
    seed: options.Seed = 0,
    overrides: Overrides = None,
    as_json: options.Json = False,
) -> None:
    algorithm = algorithm.lower()
    of_cell, of_training = split_overrides(overrides or ())
    settings = cell_settings(of_training)
    cell = load_cell(file, of_cell)
    if algorithm not in CELL_ALGORITHMS:
        raise InputError(f"unknown algorithm `{algorithm}`; choose from {', '.join(CELL_ALGORITHMS)}")
    require_train_extra()
    from offramp_testbed.studies.cell_training import save_training, start_folder  # noqa: PLC0415

    solved = solve_cell(cell.slot(seed))
    if not solved["feasible"]:
        _print_or_exit(solved, as_json)
    training = new_training(algorithm, cell, seed, settings)
    start_folder(out, algorithm, cell, seed, settings)
    with caught_signals() as signals, progress_bar() as bar:
        row = bar.add_task(f"training {algorithm}; rounds", total=settings.rounds)
        learn(training, on_round=lambda: bar.advance(row), is_stopped=lambda: signals)
    summary = save_training(out, algorithm, training, solved)
    _print_or_exit(summary, as_json)
    typer.echo(f"\nThe actor of round {summary['best_round']} is {out / 'actor.onnx'}.", err=as_json)
    if not training.finished:
        raise KeyboardInterrupt


def compare(
    file: File = None, seed: options.Seed = 0, overrides: Overrides = None, as_json: options.Json = False
) -> None:
    of_cell, of_training = split_overrides(overrides or ())
    settings = cell_settings(of_training)
    cell = load_cell(file, of_cell)
    require_train_extra()
    with progress_bar() as bar:
        rows = {name: bar.add_task(f"training {name}; rounds", total=settings.rounds) for name in CELL_ALGORITHMS}
        standings = compare_learners(cell, seed, settings, lambda name: bar.advance(rows[name]))
    _print_or_exit(standings, as_json)


def up(
    file: File = None,
    scheduler: Annotated[str, typer.Option(metavar="NAME|FILE", help=SCHEDULER_HELP)] = "optimal",
    slots: Annotated[
        int | None, typer.Option(min=1, max=10**9, metavar="N", help=f"How many to play.  [default: {DEFAULT_SLOTS}]")
    ] = None,
    forever: Annotated[bool, typer.Option("--forever", help="Play slots until stopped.")] = False,
    seed: options.Seed = 0,
    overrides: Overrides = None,
    time_scale: options.TimeScale = 1.0,
    out: options.RunFolder = None,
    device_processes: options.Processes = 2,
    log_format: options.LogFormat = "text",
    metrics: options.Metrics = False,
    as_json: options.Json = False,
) -> None:
    options.refuse_both(slots=slots, forever=forever)
    cell = load_cell(file, overrides or ())
    plan = CellPlan(cell, seed, None if forever else slots or DEFAULT_SLOTS, time_scale)
    first = cell.slot(seed)
    schedule = load_scheduler(scheduler)
    shards = min(device_processes, len(first.ids))
    if not first.why_infeasible():
        schedule(first)  # Compiles the solver once for all, and shows up an actor of another cell.
    with folder_for_run(out) as folder:
        monitoring = Monitoring(log_format, metrics)
        completed = run_until_stopped(lambda: run_cell(plan, scheduler, shards, folder, monitoring))
        complete_from_journal(folder)  # If the station was down when the run was stopped.
    summary = RunFolder(folder).summary()
    if summary:
        write_run_page(RunFolder(folder), draws_figures=False)
    print_summary(summary, as_json)
    if not completed and not forever:
        raise KeyboardInterrupt
