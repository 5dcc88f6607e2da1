"""Turns a JPEG or PNG file's bytes into a model's input. The file may come from anyone."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from offramp.errors import InputError
from offramp.inputs.opening import check_limit
from offramp.pipelines.pipeline import MAX_PICTURE_SIDE, MAX_PIXELS, Picture

MAX_JPEG_SCANS = 500
"""Each scan of a few bytes makes the decoder pass over all pixels. Cameras write one, and editors about ten."""

# Not `Image.open`, whose own limit on pixels is a warning and a setting of the whole process.
_READERS = {b"\xff\xd8\xff": JpegImageFile, b"\x89PNG\r\n\x1a\n": PngImageFile}
_START_OF_SCAN = b"\xff\xda"


def is_picture(head: bytes) -> bool:
    return head.startswith(tuple(_READERS))


def decoded(file: bytes, picture: Picture) -> NDArray[Any]:
    """Return the tensor that the model takes for a picture's file, or raise InputError."""
    try:
        upright = _read(file, "L" if len(picture.mean) == 1 else "RGB")
    except InputError:
        raise
    except Exception as error:  # Pillow's errors share no narrower base.
        raise InputError(f"the picture is damaged ({str(error)[:200]})") from None
    size = picture.width, picture.height
    if picture.crop:
        scaled = ImageOps.fit(upright, size, Image.Resampling.BILINEAR)
    else:
        scaled = upright.resize(size, Image.Resampling.BILINEAR)
    planes = np.stack([np.asarray(band) for band in scaled.split()])
    tensor = planes if picture.dtype == "uint8" else _normalized(planes, picture)
    if picture.layout.endswith("C"):
        tensor = tensor.transpose(1, 2, 0)
    return np.ascontiguousarray(tensor, picture.dtype).reshape(picture.shape)


def _read(file: bytes, mode: str) -> Image.Image:
    reader = next((reader for magic, reader in _READERS.items() if file.startswith(magic)), None)
    if not reader:
        raise InputError("it is not a JPEG or PNG file")
    image: Image.Image = reader(io.BytesIO(file))
    check_limit(image.width * image.height, MAX_PIXELS, "pixels in a picture")
    check_limit(max(image.size), MAX_PICTURE_SIDE, "pixels along a picture's side")
    if reader is JpegImageFile:
        check_limit(file.count(_START_OF_SCAN), MAX_JPEG_SCANS, "scans in a JPEG file")
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "I;16":  # Pillow would clip it to 8 bits.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return image if image.mode == mode else image.convert(mode)


def _normalized(planes: NDArray[Any], picture: Picture) -> NDArray[np.float32]:
    tensor = planes.astype(np.float32)
    tensor /= 255
    tensor -= np.array(picture.mean, np.float32)[:, None, None]
    tensor /= np.array(picture.std, np.float32)[:, None, None]
    return tensor
