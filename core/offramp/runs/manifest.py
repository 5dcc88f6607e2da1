"""A run folder's run.json. This imports little, so that a service can write one as it starts."""

import json
from pathlib import Path
from typing import Any

from offramp.errors import InputError

RUN_FORMAT = 2
MANIFEST = "run.json"


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return run.json as it was written. Raise InputError if there is none, or it is of an unknown format."""
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        found = manifest["format"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} is not a run folder: it has no readable {MANIFEST}") from None
    if found not in range(1, RUN_FORMAT + 1):
        raise InputError(f"{folder} has run format {found}, and this offramp reads 1 to {RUN_FORMAT}")
    return manifest
