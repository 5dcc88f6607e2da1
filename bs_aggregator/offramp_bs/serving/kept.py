"""The rollouts in force, in the folder of `--keep`, so that they outlast the BS."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from offramp.errors import InputError
from offramp.files import replace_file
from offramp.model.plain_policies import PLAIN_POLICIES
from offramp.policies.onnx import read_model
from offramp.protocol.rollouts import is_plain
from offramp.wire.v1.base_station_pb2 import Arm
from offramp_bs.serving.rollouts import MAX_IN_FORCE, Rollout

INDEX_FILE = "rollouts.json"

_MAX_INDEX_BYTES = 100_000
_FINGERPRINT = "|".join(["[0-9a-f]{64}", *PLAIN_POLICIES])
_MODEL_FILE = re.compile(r"rollout-[0-9a-f]{64}\.onnx")


class _Entry(BaseModel):
    policy: str
    fingerprint: Annotated[str, Field(pattern=f"^({_FINGERPRINT})$")]
    share: Annotated[float, Field(gt=0, le=1)]
    cut: Annotated[float, Field(ge=0, le=1)]


class _Index(BaseModel):
    format: Literal[1]
    rollouts: Annotated[list[_Entry], Field(max_length=MAX_IN_FORCE)]


def _model_file(folder: Path, arm: Arm) -> Path:
    return folder / f"rollout-{arm.fingerprint}.onnx"


def save_rollouts(folder: Path, rollouts: Sequence[Rollout]) -> None:
    """Put these in the place of the rollouts that the folder had. A crash leaves either the old or the new."""
    models = {_model_file(folder, one.arm): one.model for one in rollouts if one.model}
    for path, model in models.items():
        replace_file(path, model)
    entries = [
        _Entry(policy=one.arm.policy, fingerprint=one.arm.fingerprint, share=one.arm.share, cut=one.cut)
        for one in rollouts
    ]
    replace_file(folder / INDEX_FILE, _Index(format=1, rollouts=entries).model_dump_json(indent=2).encode())
    for path in folder.iterdir():
        if _MODEL_FILE.fullmatch(path.name) and path not in models:
            path.unlink()


def load_rollouts(folder: Path) -> list[Rollout]:
    """Return the rollouts that were saved in the folder, which is made if it is missing."""
    path = folder / INDEX_FILE
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            return []
        with path.open("rb") as file:
            index = _Index.model_validate_json(file.read(_MAX_INDEX_BYTES))
    except OSError as error:
        raise InputError(f"--keep {folder}: {error.strerror}") from None
    except ValidationError:
        raise InputError(f"{path} is damaged, or of a later offramp; remove it to start with no rollouts") from None
    return [_rollout_of(entry, folder) for entry in index.rollouts]


def _rollout_of(entry: _Entry, folder: Path) -> Rollout:
    arm = Arm(policy=entry.policy, fingerprint=entry.fingerprint, share=entry.share)
    if is_plain(arm):
        return Rollout(arm, entry.cut, b"")
    model = read_model(_model_file(folder, arm))
    if hashlib.sha256(model).hexdigest() != arm.fingerprint:
        raise InputError(f"{_model_file(folder, arm)} has changed since it was rolled out")
    return Rollout(arm, entry.cut, model)
