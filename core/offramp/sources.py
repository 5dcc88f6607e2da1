"""offramp's own source files, and whether one has been edited since this process imported offramp.

Python keeps running the code that it imported. After an edit, the files no longer describe that code, so nothing that
it computes may be stored under their digest, or mixed with what a new process computes.
"""

import hashlib
import importlib.util
import os
from collections.abc import Iterable

PACKAGES = (
    "offramp",
    "offramp_bs",
    "offramp_rsu",
    "offramp_scm",
    "offramp_testbed",
    "offramp_trainer",
    "offramp_vehicle",
)
_SUFFIXES = (".py", ".onnx")

Stamp = tuple[int, int]


def source_files(packages: Iterable[str] = PACKAGES) -> list[str]:
    """Return the packages' modules and shipped policies, in a fixed order."""
    files = []
    for spec in filter(None, map(importlib.util.find_spec, packages)):
        for folder, subfolders, names in os.walk(os.path.dirname(str(spec.origin))):  # noqa: PTH120
            subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
            files += [f"{folder}/{name}" for name in sorted(names) if name[0] != "." and name.endswith(_SUFFIXES)]
    return files


def digest_of(files: Iterable[str]) -> str:
    """Return the SHA-256 of the files' contents, as they are now."""
    digest = hashlib.sha256()
    for name in files:
        with open(name, "rb") as file:  # noqa: PTH123
            digest.update(hashlib.sha256(file.read()).digest())
    return digest.hexdigest()


def _stamp(name: str) -> Stamp | None:
    try:
        status = os.stat(name)  # noqa: PTH116
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


_STAMPS_AT_IMPORT = {name: _stamp(name) for name in source_files()}


def edited_files() -> set[str]:
    """Return the source files that were changed or removed since offramp was imported."""
    return {name for name, stamp in _STAMPS_AT_IMPORT.items() if _stamp(name) != stamp}
