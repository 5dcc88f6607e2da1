"""A training folder's checkpoint. Loading one never runs code."""

import io
from pathlib import Path
from typing import Any

import torch

from offramp.errors import InputError
from offramp.files import replace_file
from offramp_trainer.migration import from_format_1

CHECKPOINT_FORMAT = 2


def checkpoint_file(folder: Path) -> Path:
    return folder / "checkpoint.pt"


def save_checkpoint(folder: Path, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save({"format": CHECKPOINT_FORMAT, **content}, buffer)
    replace_file(checkpoint_file(folder), buffer.getvalue())


def load_checkpoint(folder: Path) -> dict[str, Any]:
    """Return the folder's checkpoint, in today's format.

    One of an algorithm that is gone brings its `own_actor` for the export, and says why it `cannot_resume`.
    """
    path = checkpoint_file(folder)
    if not path.is_file():
        raise InputError(f"{folder} has no {path.name}; give the --out folder of `offramp train`")
    try:
        content: dict[str, Any] = torch.load(path, weights_only=True)
        found = content["format"]
    except Exception:  # A damaged file can fail anywhere in the unpickler.
        raise InputError(f"{path} is damaged, or is not an offramp checkpoint") from None
    if found not in range(1, CHECKPOINT_FORMAT + 1):
        raise InputError(f"{path} has checkpoint format {found}, and this offramp reads 1 to {CHECKPOINT_FORMAT}")
    return from_format_1(content) if found == 1 else content
