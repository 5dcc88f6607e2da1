import importlib.resources
from pathlib import Path
from typing import Annotated

import typer

from offramp.errors import InputError


def examples(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")] = Path("examples")) -> None:
    if folder.exists():
        raise InputError(f"{folder} exists; name a new folder, as in `offramp examples more-examples`")
    folder.mkdir(parents=True)
    # The build puts the checkout's examples/ there.
    for file in importlib.resources.files("offramp_examples").iterdir():
        if file.is_file():
            (folder / file.name).write_bytes(file.read_bytes())
    print(f"Wrote {folder}. Try: offramp compare {folder / 'city.yaml'} --policy {folder / 'polite.py'}")
