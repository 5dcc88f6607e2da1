import json
from pathlib import Path
from typing import Annotated

import typer

from offramp.defaults import MAX_SEED
from offramp.garbage import collector_paused
from offramp_testbed.cli import options
from offramp_testbed.run_kinds.training import TrainingKind
from offramp_testbed.signals import caught_signals
from offramp_testbed.studies.training import train_in_folder
from offramp_trainer.settings import ALGORITHMS, require_train_extra


def train(
    algorithm: Annotated[str, typer.Argument(help=f"One of {', '.join(ALGORITHMS)}.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the checkpoint.")],
    scenario: options.Scenario = None,
    seed: Annotated[
        int | None, typer.Option(min=0, max=MAX_SEED, metavar="N", help=f"{options.SEED_HELP}  [default: 0]")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help=f"{options.SET_HELP} training.KEY sets the training."),
    ] = None,
    rules: options.Rules = None,
    preset: options.Preset = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the folder's checkpoint.")] = False,
    as_json: options.Json = False,
) -> None:
    summary = train_in_folder(
        algorithm,
        scenario,
        out,
        caught_signals,
        seed=seed,
        overrides=overrides or (),
        rules=rules,
        preset=preset,
        resume=resume,
    )
    options.print_result(summary, TrainingKind().print, as_json)
    if not summary["finished"]:
        raise KeyboardInterrupt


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
