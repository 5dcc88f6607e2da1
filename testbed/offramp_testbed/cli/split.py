from pathlib import Path
from typing import Annotated

import typer

from offramp.defaults import DEFAULT_HOST_HZ
from offramp.pipelines.pipeline import MAX_STAGES
from offramp.progress import progress_bar as progress_bar
from offramp_testbed.cli import options
from offramp_testbed.reporting import terminal

_SAMPLE_HELP = "An .npz file with an array for each input. [default: made from the model's shapes]"
_HOST_HELP = "The speed that this host stands for. A stage's cycles are its seconds times this. [default: 10e9]"


def split(
    model: Annotated[Path, typer.Argument(help="An ONNX model.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the pipeline.")],
    stages: Annotated[int, typer.Option(min=1, max=MAX_STAGES, metavar="N", help="How many to cut it into.")] = 4,
    sample: Annotated[Path | None, typer.Option("--input", metavar="FILE", help=_SAMPLE_HELP)] = None,
    host_hz: Annotated[float, typer.Option(metavar="HZ", help=_HOST_HELP, show_default=False)] = DEFAULT_HOST_HZ,
    name: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What programs call the pipeline. [default: as the folder]")
    ] = None,
    as_json: options.Json = False,
) -> None:
    from offramp.pipelines.splitting import split_model  # noqa: PLC0415

    with progress_bar() as bar:
        bar.add_task(f"cutting and timing {model.name}", total=None)
        facts = split_model(model, stages, out, sample_file=sample, host_hz=host_hz, name=name)
    options.print_result(facts, terminal.print_pipeline, as_json)
