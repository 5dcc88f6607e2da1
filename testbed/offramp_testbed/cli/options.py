"""Arguments and options that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from offramp.defaults import MAX_SEED
from offramp.errors import InputError
from offramp.model.plain_policies import PLAIN_POLICIES

DEFAULT_TESTBED = "default"
PICTURES = (".png", ".svg", ".pdf")

SCENARIO_HELP = "A YAML or JSON scenario, or suite:NAME. Without one, the DCOM paper's setting."
SET_HELP = "Override a key of the scenario, such as rsus.count=5. Repeatable."
POLICY_HELP = f"dcom, coop, {', '.join(PLAIN_POLICIES)}, best-response, FILE.py:FUNCTION or FILE.onnx."
RULES_HELP = "A Python file whose functions replace built-in rules, such as task_cost or link_rate_bps."
SHARE_HELP = "Give --policy to only this share, from 0 to 1, of the vehicles with tasks (RVs). Their ids choose them."
OTHERS_HELP = "The policy of the RVs outside --share."
LOG_FORMAT_HELP = "How services log. With json, also a line for each message about a task."
TIME_SCALE_HELP = "Wall seconds for each second of the scenario, from 0.01 to 1000. 2 is half speed."
SEED_HELP = "All random draws follow from it."


def check_time_scale(value: float) -> float:
    if not 0.01 <= value <= 1000:
        raise typer.BadParameter("it must be between 0.01 and 1000")
    return value


def refuse_both(**given: object) -> None:
    """Raise InputError if both of these options are set."""
    if all(given.values()):
        raise InputError(f"give --{' or --'.join(given)}, not both")


def check_new_file(out: Path, suffixes: tuple[str, ...], *, force: bool) -> None:
    """Raise InputError unless a file with one of those suffixes may be written there."""
    if out.suffix.lower() not in suffixes or out.is_dir() or not out.parent.is_dir():
        raise InputError(f"{out} must be a file that ends in {' or '.join(suffixes)}, in a folder that exists")
    if out.exists() and not force:
        raise InputError(f"{out} exists; add --force to replace it")


def print_result(result: dict[str, Any], print_for_people: Callable[[Any], None], as_json: bool) -> None:
    """Print a command's result, as JSON or for people."""
    if as_json:
        print(json.dumps(result))
    else:
        print_for_people(result)


Scenario = Annotated[Path | None, typer.Argument(help=SCENARIO_HELP, show_default=False)]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help=SET_HELP)]
Seed = Annotated[int, typer.Option(min=0, max=MAX_SEED, metavar="N", help=SEED_HELP)]
Policy = Annotated[str, typer.Option(metavar="NAME|FILE", help=POLICY_HELP)]
Rules = Annotated[Path | None, typer.Option(metavar="FILE.py", help=RULES_HELP)]
Share = Annotated[float | None, typer.Option(metavar="X", help=SHARE_HELP)]
Others = Annotated[str | None, typer.Option(metavar="NAME|FILE", help=OTHERS_HELP)]
Episodes = Annotated[int, typer.Option(min=1, max=10**9, metavar="N", help="Play episodes 0 to N - 1.")]
TimeScale = Annotated[float, typer.Option(callback=check_time_scale, metavar="X", help=TIME_SCALE_HELP)]
Processes = Annotated[
    int, typer.Option(min=1, max=200, metavar="N", help="How many processes host them, up to one for each.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
Replays = Annotated[
    int, typer.Option(min=1, max=10**7, metavar="N", help="How often the policy `hindsight` replays each slot.")
]
Engine = Annotated[
    Literal["model", "protocol"] | None,
    typer.Option(
        case_sensitive=False,
        help="model is compiled and fast, and plays a `network` but no `faults`. protocol plays the services' own "
        "messages, with both.  [default: protocol if the scenario has either]",
    ),
]
Workers = Annotated[
    int | None, typer.Option(min=1, max=1024, metavar="N", help="Use at most so many cores. It changes no result.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace the output file if it exists.")]
Preset = Annotated[str | None, typer.Option(metavar="NAME", help="Training settings: default, paper or paper-shared.")]
Policies = Annotated[
    list[str] | None, typer.Option("--policy", metavar="NAME|FILE", help=f"{POLICY_HELP} Also hindsight. Repeatable.")
]
RunFolder = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="The run folder.  [default: a new one in runs/]")
]
StudyFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="Write a run folder, with tables and figures.")]
LogFormat = Annotated[Literal["text", "json"], typer.Option(help=LOG_FORMAT_HELP)]
Metrics = Annotated[bool, typer.Option("--metrics", help="Have each service serve Prometheus metrics on a free port.")]
