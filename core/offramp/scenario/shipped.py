"""The scenarios of `offramp suite`, which any command takes as `suite:NAME`."""

import os
from pathlib import Path

from offramp.errors import InputError

PREFIX = "suite:"
SUITE_VERSION = 2
"""It goes up with any change to a scenario or to the episodes played, after which figures no longer compare."""


def suite_files() -> dict[str, Path]:
    """Return each shipped scenario's file by its name. The paper's comes first."""
    paths = sorted(Path(__file__).with_name("suite").glob("*.yaml"), key=lambda path: (path.stem != "paper", path))
    return {path.stem: path for path in paths}


def suite_listing() -> dict[str, dict[str, str]]:
    """Return each shipped scenario's file, and what its first line says that it is about."""
    listing = {}
    for name, path in suite_files().items():
        first_line, _, _ = path.read_text(encoding="utf-8").partition("\n")
        listing[name] = {"about": first_line.removeprefix("# "), "file": str(path)}
    return listing


def scenario_file(source: str | os.PathLike[str]) -> Path:
    """Return the file that `suite:NAME` stands for, or any other path as it is."""
    typed = os.fspath(source)
    if not typed.lower().startswith(PREFIX) or Path(typed).exists():
        return Path(typed)
    name = typed[len(PREFIX) :].lower()
    files = suite_files()
    if name not in files:
        raise InputError(f"the suite has no scenario `{name}`; give one of {', '.join(PREFIX + one for one in files)}")
    return files[name]
