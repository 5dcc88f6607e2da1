"""A network for each RV, as the paper has it. Exported, that is a folder with an ONNX file for each."""

import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from offramp.errors import InputError
from offramp.files import claim_folder, replace_file, replacing
from offramp.policies.onnx import KEPT_MODELS, OnnxPolicy, read_model
from offramp.policies.policy import Assignment

MAX_FILES = 1000
SHARED = ""
"""Stands in for an RV's id, as the key of the one actor that all RVs use."""


def file_name(vehicle: str) -> str:
    """Return the name of an RV's file in a fleet's folder."""
    return f"{quote(vehicle, safe='')}.onnx"


def write_models(models: dict[str, bytes], out: Path) -> None:
    """Write ONNX models, given by their RVs' ids: as one file for a `SHARED` actor, or else as a folder."""
    if SHARED in models:
        replace_file(out, models[SHARED])
        return
    claim_folder(out)
    with replacing(out) as partial:
        partial.mkdir()
        for vehicle, model in models.items():
            (partial / file_name(vehicle)).write_bytes(model)


def read_models(path: Path) -> dict[str, bytes]:
    """Return the models that `write_models` wrote."""
    files = {unquote(file.stem): file for file in path.glob("*.onnx")} if path.is_dir() else {SHARED: path}
    return {vehicle: read_model(file) for vehicle, file in files.items()}


class FleetPolicy(Assignment):
    """A folder with a network for each RV. Each is loaded at its first use, so a process holds only its own RVs'."""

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
        return _unpickle_fleet, (self._folder, self.name, self.fingerprint)

    def __deepcopy__(self, _: object) -> "FleetPolicy":
        """Share it: its answers never change."""
        return self

    @property
    def network(self) -> OnnxPolicy:
        return self.first

    def save(self, folder: Path) -> dict[str, object]:
        models = {}
        for path in self._digests:
            model = read_model(path)
            self._check_unchanged(path, model)
            models[unquote(path.stem)] = model
        write_models(models, folder / KEPT_MODELS)
        return {"models": KEPT_MODELS}

    def _check_unchanged(self, path: Path, model: bytes) -> None:
        if hashlib.sha256(model).digest() != self._digests[path]:
            raise InputError(f"{path} has changed since policy {self.name} was loaded")

    def _load(self, vehicle: str) -> OnnxPolicy:
        path = self._folder / file_name(vehicle)
        if path not in self._digests:
            raise InputError(f"policy {self.name} has no {path.name}; it serves only the RVs that it was trained for")
        actor = OnnxPolicy(path, str(Path(self.name, path.name)))
        self._check_unchanged(path, actor.model)
        return actor


def _unpickle_fleet(folder: Path, name: str, fingerprint: str) -> FleetPolicy:
    policy = FleetPolicy(folder, name)
    if policy.fingerprint != fingerprint:
        raise InputError(f"policy {name} has changed since it was loaded")
    return policy
