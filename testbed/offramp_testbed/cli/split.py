from pathlib import Path
from typing import Annotated

import typer

from offramp.defaults import DEFAULT_HOST_HZ
from offramp.errors import InputError
from offramp.pipelines.pipeline import MAX_STAGES, Wire
from offramp.progress import progress_bar
from offramp_testbed.cli import options
from offramp_testbed.reporting import terminal

_SAMPLE_HELP = "An .npz file with an array for each input, or a picture for --image. [default: made up]"
_STAGES_HELP = "How many to cut it into. [default: 4]"
_AT_HELP = "Cut where this tensor is made, in place of --stages. Repeat it for more cuts."
_WIRE_HELP = "Shrink the floats that cross a cut to this type, which loses precision."
_IMAGE_HELP = "Take this input as a JPEG or PNG file, which the pipeline decodes and scales."
_SIZE_HELP = "What --image is scaled to, as 224 or 640x480. [default: the model's, or else 224]"
_CROP_HELP = "Keep the picture's proportions, and cut off its edges. [default: stretch it]"
_MEAN_HELP = "Subtracted from pixel / 255: one number, or R,G,B. [default: ImageNet's]"
_STD_HELP = "What that is then divided by: one number, or R,G,B. [default: ImageNet's]"
_HOST_HELP = "The speed that this host stands for. A stage's cycles are its seconds times this. [default: 10e9]"


def split(
    model: Annotated[Path, typer.Argument(help="An ONNX model.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the pipeline.")],
    stages: Annotated[int | None, typer.Option(min=1, max=MAX_STAGES, metavar="N", help=_STAGES_HELP)] = None,
    at: Annotated[list[str] | None, typer.Option(metavar="TENSOR", help=_AT_HELP)] = None,
    wire: Annotated[Wire | None, typer.Option(help=_WIRE_HELP)] = None,
    image: Annotated[str | None, typer.Option(metavar="INPUT", help=_IMAGE_HELP)] = None,
    size: Annotated[str | None, typer.Option(metavar="PIXELS", help=_SIZE_HELP)] = None,
    crop: Annotated[bool, typer.Option("--crop", help=_CROP_HELP)] = False,
    mean: Annotated[str | None, typer.Option(metavar="NUMBERS", help=_MEAN_HELP)] = None,
    std: Annotated[str | None, typer.Option(metavar="NUMBERS", help=_STD_HELP)] = None,
    sample: Annotated[Path | None, typer.Option("--input", "--sample", metavar="FILE", help=_SAMPLE_HELP)] = None,
    host_hz: Annotated[float, typer.Option(metavar="HZ", help=_HOST_HELP, show_default=False)] = DEFAULT_HOST_HZ,
    name: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What programs call the pipeline. [default: as the folder]")
    ] = None,
    as_json: options.Json = False,
) -> None:
    from offramp.pipelines.picture_inputs import PictureOptions  # noqa: PLC0415
    from offramp.pipelines.splitting import split_model  # noqa: PLC0415

    if image is None and (size or crop or mean or std):
        raise InputError("--size, --crop, --mean and --std go with --image INPUT")
    picture = None if image is None else PictureOptions(image, size, mean, std, crop)
    with progress_bar() as bar:
        bar.add_task(f"cutting and timing {model.name}", total=None)
        facts = split_model(
            model, stages, out, at=at or (), image=picture, wire=wire, sample_file=sample, host_hz=host_hz, name=name
        )
    options.print_result(facts, terminal.print_pipeline, as_json)
