"""Makes one of a model's inputs a picture, for `split --image`."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image

from offramp.errors import InputError
from offramp.inputs.opening import errors_in, opened
from offramp.pipelines.graph import inputs_of
from offramp.pipelines.pictures import is_picture
from offramp.pipelines.pipeline import MAX_SAMPLE_BYTES, Picture
from offramp.pipelines.samples import specs_of
from offramp.settings import validate

# ImageNet's, by the number of channels.
_MEANS = {1: (0.449,), 3: (0.485, 0.456, 0.406)}
_DEVIATIONS = {1: (0.226,), 3: (0.229, 0.224, 0.225)}
_USUAL_SIDE = 224
_MADE_UP_SIZE = (640, 480)


@dataclass(frozen=True)
class PictureOptions:
    """The options of `split`, as the user typed them."""

    input: str
    size: str | None = None
    mean: str | None = None
    std: str | None = None
    crop: bool = False


def picture_for(model: onnx.ModelProto, options: PictureOptions) -> Picture:
    """Return how pictures become that input of the model, which is given their size."""
    inputs = {one.name: one for one in inputs_of(model)}
    if options.input not in inputs:
        raise InputError(f"--image names `{options.input}`, and its inputs are {', '.join(inputs)}")
    declared = inputs[options.input]
    if not declared.type.tensor_type.HasField("shape"):
        raise InputError(f"its input `{options.input}` has no shape, and --image needs one")
    spec = specs_of([declared], {})[options.input]
    layout = _layout_of(spec.shape)
    if not layout or not spec.dtype.startswith(("float", "uint8")):
        raise InputError(f"its input `{options.input}` is {spec}, and not one picture of floats or uint8")
    if spec.dtype == "uint8" and (options.mean or options.std):
        raise InputError(f"its input `{options.input}` takes pixels as they are, so leave out --mean and --std")
    sizes = dict(zip(layout, spec.shape, strict=True))
    channels = sizes["C"] or 3
    width, height = _size_of(options.size) if options.size else (sizes["W"] or _USUAL_SIDE, sizes["H"] or _USUAL_SIDE)
    keys = {
        "width": width,
        "height": height,
        "crop": options.crop,
        "layout": layout,
        "dtype": spec.dtype,
        "mean": _per_channel("--mean", options.mean, channels) if options.mean else _MEANS[channels],
        "std": _per_channel("--std", options.std, channels) if options.std else _DEVIATIONS[channels],
    }
    picture = validate(Picture, keys, "--image")
    if sizes["W"] not in (None, width) or sizes["H"] not in (None, height):
        _forget_shapes(model.graph)
    for dimension, size in zip(declared.type.tensor_type.shape.dim, picture.shape, strict=True):
        dimension.dim_value = size
    return picture


def _layout_of(shape: Sequence[int | None]) -> str | None:
    """Return the order of a picture's axes, or None if no picture has that shape."""
    if len(shape) not in (3, 4) or (len(shape) == 4 and shape[0] not in (None, 1)):
        return None
    batch = "N" * (len(shape) - 3)
    for channels in (3, 1, None):
        if shape[-3] == channels:
            return batch + "CHW"
        if shape[-1] == channels:
            return batch + "HWC"
    return None


def _size_of(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×]\s*(\d{1,9})\s*)?", text)
    if not sides:
        raise InputError(f"--size must be as 224, or a width and a height as 640x480, and not `{text}`")
    return int(sides[1]), int(sides[2] or sides[1])


def _per_channel(option: str, text: str, channels: int) -> list[float]:
    try:
        numbers = [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        numbers = []
    if len(numbers) not in (1, channels):
        raise InputError(f"{option} must be one number, or one for each of the {channels} channels, and not `{text}`")
    return numbers * (channels // len(numbers))


def _forget_shapes(graph: onnx.GraphProto) -> None:
    """Clear the shapes that were noted for another size of picture. ONNX Runtime infers them again."""
    graph.ClearField("value_info")
    for output in graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")


def picture_in(path: Path) -> NDArray[np.uint8] | None:
    """Return a file's bytes if it is a JPEG or PNG."""
    with errors_in(path), opened(path) as file:
        return np.frombuffer(file.read(MAX_SAMPLE_BYTES), np.uint8) if is_picture(file.peek()) else None


def made_up_picture() -> NDArray[Any]:
    """Return the bytes of a JPEG file of soft blots, which is about as large as a photograph's."""
    blots = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(blots).resize(_MADE_UP_SIZE, Image.Resampling.BICUBIC).save(file, "JPEG", quality=80)
    return np.frombuffer(file.getvalue(), np.uint8)
