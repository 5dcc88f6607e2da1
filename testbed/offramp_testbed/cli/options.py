"""Arguments and options that several commands share."""

import math
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_POLICY = "dcom"
DEFAULT_TESTBED = "default"
MAX_SEED = 2**63 - 1

SCENARIO_HELP = "A YAML or JSON scenario. Without one, the paper's setting."
SET_HELP = "Override a key of the scenario, such as rsus.count=5. Repeatable."
POLICY_HELP = "dcom, greedy, nearest, mec, local, random, scripted, or an .onnx file."
TIME_SCALE_HELP = "Wall seconds to a scenario second, from 0.01 to 1000."


def check_time_scale(value: float) -> float:
    if math.isnan(value) or not 0.01 <= value <= 1000:
        raise typer.BadParameter("it must be between 0.01 and 1000")
    return value


Scenario = Annotated[Path | None, typer.Argument(help=SCENARIO_HELP, show_default=False)]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help=SET_HELP)]
Seed = Annotated[int, typer.Option(min=0, max=MAX_SEED, metavar="N", help="Everything drawn follows from it.")]
Policy = Annotated[str, typer.Option(metavar="NAME|FILE", help=POLICY_HELP)]
Episodes = Annotated[int, typer.Option(min=1, max=10**9, metavar="N", help="Play episodes 0 to N - 1.")]
TimeScale = Annotated[float, typer.Option(callback=check_time_scale, metavar="X", help=TIME_SCALE_HELP)]
Processes = Annotated[int, typer.Option(min=1, max=200, metavar="N", help="At most one for each member.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
