"""The options that `serve vehicle` and `serve rsu` share."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from offramp.cores import available_cores
from offramp.errors import InputError
from offramp.serving.offers import MAX_MODELS
from offramp_testbed.cli.services import option

if TYPE_CHECKING:
    from offramp.serving.loading import LoadedModel

MAX_CORES = 256

Cores = Annotated[
    int | None,
    option("cores", "How many stages run at once. By default, one for each core.", min=1, max=MAX_CORES, metavar="N"),
]
Provider = Annotated[
    str | None, option("provider", "ONNX Runtime's execution provider. By default, the CPU.", metavar="NAME")
]
Bs = Annotated[str | None, option("bs", "The base station of `offramp serve bs`.", metavar="HOST:PORT")]


def cores_or_all(cores: int | None) -> int:
    """Return `--cores`, or else the number of cores that this process may run on."""
    return cores or min(available_cores(), MAX_CORES)


def check_model_names(names: list[str]) -> None:
    for name in names:
        if not re.fullmatch(r"\w[\w.-]{0,199}", name, re.ASCII):
            raise InputError(f"a model's name is up to 200 letters, digits and `_.-`, not `{name[:200]}`")
        if names.count(name) > 1:
            raise InputError(f"the model `{name}` is given twice")
    if len(names) > MAX_MODELS:
        raise InputError(f"at most {MAX_MODELS} models can be served")


def load_models(given: list[str], flag: str, provider: str | None) -> dict[str, "LoadedModel"]:
    """Load each NAME=PATH."""
    from offramp.serving.loading import load_model  # noqa: PLC0415  Help needs no ONNX Runtime.

    pairs = [one.partition("=") for one in given]
    for name, _, path in pairs:
        if not path:
            raise InputError(f"{flag} {name}: write it as NAME=PATH, such as resnet=resnet18.onnx")
    check_model_names([name for name, _, _ in pairs])
    return {name: load_model(name, Path(path).expanduser(), provider) for name, _, path in pairs}
