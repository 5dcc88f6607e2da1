"""A network for each RV, as the paper has it. Exported, that is a folder with an ONNX file for each."""

import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from offramp.errors import InputError
from offramp.files import claim_folder, replace_file, replacing
from offramp.policies.onnx import OnnxPolicy, read_model
from offramp.policies.policy import Assignment

MAX_FILES = 1000
SHARED = ""
"""In the place of an RV's id, for the one actor that all of them use."""


def file_name(vehicle: str) -> str:
    return f"{quote(vehicle, safe='')}.onnx"


def write_models(models: dict[str, bytes], out: Path) -> None:
    """A file for a shared actor, or else a folder."""
    if SHARED in models:
        replace_file(out, models[SHARED])
        return
    claim_folder(out)
    with replacing(out) as partial:
        partial.mkdir()
        for vehicle, model in models.items():
            (partial / file_name(vehicle)).write_bytes(model)


def read_models(path: Path) -> dict[str, bytes]:
    files = {unquote(file.stem): file for file in path.glob("*.onnx")} if path.is_dir() else {SHARED: path}
    return {vehicle: read_model(file) for vehicle, file in files.items()}


class FleetPolicy(Assignment):
    """A file is loaded when its RV first needs it, so a process holds those of its own RVs."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self._folder = folder.absolute()  # The current folder may have changed by the time a file is needed.
        files = sorted(self._folder.glob("*.onnx"))
        if not 0 < len(files) <= MAX_FILES:
            raise InputError(
                f"policy {folder} must hold an .onnx file for each RV, {MAX_FILES:,} at most; "
                "a training folder needs `offramp export` first"
            )
        self._digests = {path: hashlib.sha256(read_model(path)).digest() for path in files}
        digests = (path.name.encode() + digest for path, digest in self._digests.items())
        self.fingerprint = hashlib.sha256(b"".join(digests)).hexdigest()
        super().__init__(self._load)
        self.first = OnnxPolicy(files[0], str(folder / files[0].name))
        self.metadata = self.first.metadata

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle where its files are, since they may be a thousand."""
        return _same_fleet, (self._folder, self.name, self.fingerprint)

    def __deepcopy__(self, _: object) -> "FleetPolicy":
        """Share it: its answers never change."""
        return self

    def models(self) -> dict[str, bytes]:
        return {unquote(path.stem): self._unchanged(path, read_model(path)) for path in self._digests}

    def _unchanged(self, path: Path, model: bytes) -> bytes:
        if hashlib.sha256(model).digest() != self._digests[path]:
            raise InputError(f"{path} has changed since policy {self.name} was loaded")
        return model

    def _load(self, vehicle: str) -> OnnxPolicy:
        path = self._folder / file_name(vehicle)
        if path not in self._digests:
            raise InputError(f"policy {self.name} has no {path.name}; it serves only the RVs that it was trained for")
        actor = OnnxPolicy(path, str(Path(self.name, path.name)))
        self._unchanged(path, actor.model)
        return actor


def _same_fleet(folder: Path, name: str, fingerprint: str) -> FleetPolicy:
    policy = FleetPolicy(folder, name)
    if policy.fingerprint != fingerprint:
        raise InputError(f"policy {name} has changed since it was loaded")
    return policy
