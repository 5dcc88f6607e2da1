"""The scenarios of `offramp suite`, which any command takes as `suite:NAME`."""

import os
from pathlib import Path

from offramp.errors import InputError

PREFIX = "suite:"
SUITE_VERSION = 2
"""It goes up with any change to a scenario or to the episodes played, after which figures no longer compare."""


def suite_files() -> dict[str, Path]:
    """The paper's comes first."""
    paths = sorted(Path(__file__).with_name("suite").glob("*.yaml"), key=lambda path: (path.stem != "paper", path))
    return {path.stem: path for path in paths}


def suite_listing() -> dict[str, dict[str, str]]:
    """A file's first line says what it is about."""
    return {
        name: {"about": path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# "), "file": str(path)}
        for name, path in suite_files().items()
    }


def scenario_file(source: str | os.PathLike[str]) -> Path:
    typed = os.fspath(source)
    if not typed.lower().startswith(PREFIX) or Path(typed).exists():
        return Path(typed)
    if (name := typed[len(PREFIX) :].lower()) not in (files := suite_files()):
        raise InputError(f"the suite has no scenario `{name}`; give one of {', '.join(PREFIX + one for one in files)}")
    return files[name]
