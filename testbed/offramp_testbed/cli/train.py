import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from offramp.defaults import MAX_SEED, MODEL
from offramp.episodes.variety import sameness
from offramp.errors import InputError
from offramp.files import claim_folder, write_csv, write_json
from offramp.garbage import collector_paused
from offramp.runs.folder import RunFolder
from offramp.scenario import load_scenario
from offramp.summary import flat
from offramp_testbed.cli import options
from offramp_testbed.cli.stopping import caught_signals
from offramp_testbed.figures.catalogue import write_figures
from offramp_testbed.reporting import terminal
from offramp_testbed.studies.engines import engine_facts
from offramp_trainer.settings import ALGORITHMS, require_train_extra, split_overrides, training_settings

if TYPE_CHECKING:
    from offramp_trainer.training import Training


def train(
    algorithm: Annotated[str, typer.Argument(help=f"One of {', '.join(ALGORITHMS)}.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the checkpoint.")],
    scenario: options.Scenario = None,
    seed: Annotated[int | None, typer.Option(min=0, max=MAX_SEED, metavar="N", help="[default: 0]")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help=f"{options.SET_HELP} training.KEY sets the training."),
    ] = None,
    preset: options.Preset = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the folder's checkpoint.")] = False,
    as_json: options.Json = False,
) -> None:
    algorithm = algorithm.lower()
    of_scenario, of_training = split_overrides(overrides or ())
    settings = training_settings(algorithm, preset or "default", of_training)
    resolved, folder = load_scenario(scenario, of_scenario), RunFolder(out)
    if not resume and (out / "checkpoint.pt").exists():
        raise InputError(f"{out} already holds a training run; add --resume to go on with it, or choose another folder")
    require_train_extra()
    with collector_paused():
        from offramp_trainer.training import Training, origin_of  # noqa: PLC0415

    terminal.note_inputs(resolved.inputs())
    terminal.note_ignored(engine_facts(resolved, MODEL), "Training")
    if resume:
        told = (scenario, seed, overrides or None, preset) != (None,) * 4
        origin = origin_of(algorithm, resolved, seed or 0, settings) if told else {"algorithm": algorithm}
        if folder.manifest_file.exists():
            folder.check_inputs()
        training = Training.resume(out, origin)
    else:
        training = Training(algorithm, resolved, seed or 0, settings)
        claim_folder(out)
        folder.describe(resolved, mode="training", algorithm=algorithm, seed=seed or 0, settings=settings.model_dump())
        training.save(out)
    if how := sameness(training.summary()["episodes_differ_in"]):
        terminal.notes.print(f"Note: {how}. Validation and any later evaluation meet the tasks that it is trained on.")
    _run(training, out)
    _log(training, out)
    write_figures("training", training.summary(), out)
    summary = training.summary() | {"out": str(out)}
    write_json(folder.summary_file, summary)
    options.answer(summary, _print_summary, as_json)
    if not training.finished:
        raise KeyboardInterrupt


def _log(training: "Training", out: Path) -> None:
    # A training of release 0.1.0 that is resumed began without the cloud's column.
    blank = dict.fromkeys(key for one in training.validations for key in flat(one))
    write_csv(out / "training.csv", [blank | flat(one) for one in training.validations])


def _run(training: "Training", out: Path) -> None:
    with terminal.progress_bar() as bar, caught_signals() as signals:
        row = bar.add_task("training", total=training.settings.updates, completed=training.updates)
        while not training.finished and not signals:
            if validation := training.step():
                training.save(out)
                _log(training, out)
                terminal.notes.print(
                    f"update {training.updates}: validation cost {validation['relative_cost']:.3f} × greedy's"
                )
            bar.advance(row)
        if signals:
            training.save(out)


def _print_summary(summary: dict[str, Any]) -> None:
    if not summary["finished"]:
        print(f"Stopped at update {summary['updates']:,} and saved. Add --resume to go on.")
    else:
        if best := summary["best"]:
            what = "validation cost" if "tasks" in summary["episodes_differ_in"] else "cost, on its training tasks,"
            print(f"Kept the actor of update {best['updates']}, with a {what} of {best['mean_cost']:.4f}.")
        print(f"Next: offramp export {summary['out']} --out policy.onnx")


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The --out folder of `offramp train`.")],
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE.onnx", help="The file to write; with an actor for each RV, a new folder of that name."
        ),
    ],
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    options.check_new_file(out, (".onnx",), force=force)
    require_train_extra()
    with collector_paused():
        from offramp_trainer import checkpoint, export  # noqa: PLC0415

    summary = export.export(checkpoint.load_checkpoint(folder), out)
    if as_json:
        print(json.dumps(summary))
    else:
        print(
            f"Wrote {out}. On {summary['observations']:,} real observations, ONNX Runtime and PyTorch differ by at "
            f"most {summary['max_abs_difference']:.1e}."
        )
    if not summary["trained"]:
        typer.echo("It is an untrained network: the training made no update.", err=as_json)
    elif summary["finished"] is False:
        made = f"{summary['updates']:,} of its {summary['planned_updates']:,} updates"
        typer.echo(f"The training is unfinished: this is its best actor after {made}.", err=as_json)
