import importlib.resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated

import typer

from offramp.errors import InputError


def examples(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")] = Path("examples")) -> None:
    if folder.exists():
        raise InputError(f"{folder} exists; name a new folder, as in `offramp examples more-examples`")
    # The build puts the checkout's examples/ there.
    _copy(importlib.resources.files("offramp_examples"), folder)
    print(f"Wrote {folder}. Try: offramp compare {folder / 'city.yaml'} --policy {folder / 'polite.py'}")


def _copy(source: Traversable, folder: Path) -> None:
    folder.mkdir(parents=True)
    for entry in source.iterdir():
        if entry.is_file():
            (folder / entry.name).write_bytes(entry.read_bytes())
        elif entry.name != "__pycache__":
            _copy(entry, folder / entry.name)
