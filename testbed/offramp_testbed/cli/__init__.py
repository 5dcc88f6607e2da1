"""The `offramp` command. Only the module of the command that is asked for is imported.

A command is a function whose parameters are its options. It calls `studies`, `launch` or a service, and has its kind of
run in `run_kinds` print the result. `options` and `services` have the options that several commands share.
"""

import gc
import importlib.metadata
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from offramp.errors import InputError, RunError
from offramp.garbage import collector_paused
from offramp.text import printable
from offramp_testbed.cli.groups import with_groups_spread
from offramp_testbed.signals import handle_signals, interrupt, keep_interrupts

# Each command's module in this package, and its help. Its function is named after its last word.
# The list of commands shows the first sentence, of at most 64 characters.
COMMANDS = {
    "simulate": ("simulate", "Play a scenario in the simulator. It gives the tasks' mean cost, delay and energy."),
    "compare": (
        "compare",
        "Compare policies on the same episodes. Without --policy, they are coop and dcom. The baselines greedy, mec "
        "and local are always played too, and tuned if the scenario has actions.",
    ),
    "suite": (
        "suite",
        "Compare policies with greedy in the benchmark scenarios. Where there are actions, it is with tuned. Without "
        "--policy, they are coop, dcom, priced and heft.",
    ),
    "gantt": (
        "gantt",
        "Draw where and when tasks were sent, queued and computed. Without a choice of tasks, it draws the first few.",
    ),
    "up": (
        "live",
        "Run a scenario live, as processes, with a dashboard. The result stands beside its twin: the simulation of the "
        "same episodes.",
    ),
    "rollout": (
        "rollout",
        "Hand a new policy to a live run or a serving fleet. A run takes it from its next episode on.",
    ),
    "loadtest": (
        "loadtest",
        "Measure how long live decisions take under load. Requests leave on schedule, however late the answers are. "
        "The baseline is a bare gRPC and ONNX Runtime call.",
    ),
    "serve vehicle": (
        "serve_vehicle",
        "Take inference requests as Triton does, and place each one. The policy sees measured times, links and queues.",
    ),
    "serve rsu": ("serve_rsu", "Run the models' stages for vehicles, earliest deadline first."),
    "serve bs": ("serve_bs", "Tell vehicles which servers there are, and hand out rollouts."),
    "calibrate": ("calibrate", "Write a scenario from serving vehicles' records."),
    "split": (
        "split",
        "Cut an ONNX model into stages of about equal time. With `tasks.pipeline`, they become each task's subtasks.",
    ),
    "inspect": ("inspect", "Say what a file holds, and what offramp assumes of it."),
    "report": (
        "inspect",
        "Write a run folder's report, as one HTML page. DIR/report.html has the conclusion, tables, figures and, for "
        "a run on a road, a replay.",
    ),
    "examples": ("examples", "Copy the manual's examples into a new folder."),
    "schema": ("inspect", "Print the JSON Schema of a scenario, for editors."),
    "train": (
        "train",
        "Train a policy. Where a scenario draws its tasks, other commands play other episodes than it learns from.",
    ),
    "export": ("train", "Write a training's best actor as an ONNX policy. The file is checked against PyTorch."),
    "sweep": (
        "sweep",
        "Vary keys over policies and seeds, into tables and figures. Without --policy or --train, the policies are "
        "coop, dcom and greedy.",
    ),
    "reproduce": ("sweep", "Make both papers' figures, and check their claims. The papers are DCOM and SPBDDPG."),
    "bs": ("bs", "Run the base station (BS), one part of `up`. It holds the scenario and the clock."),
    "rsu": ("rsu", "Run roadside units (RSUs), one part of `up`."),
    "cloud": ("rsu", "Run the cloud, one part of `up`."),
    "vehicle": ("vehicle", "Run request or service vehicles (RVs, SVs), one part of `up`."),
    "watch": (
        "live",
        "Observe a live run, one part of `up`. It serves the dashboard, simulates the same episodes and writes the "
        "report.",
    ),
    "cell solve": (
        "cell",
        "Give the exact optimum, beside minimum offloading. Exits 1 if no schedule is feasible.",
    ),
    "cell train": ("cell", "Train a scheduler on one cell, and export it."),
    "cell compare": ("cell", "Train both learners, and give their gap to the optimum."),
    "cell up": ("cell", "Run a cell live, as processes. They are the devices, the station and the Small Cell Manager."),
    "cell station": (
        "cell_services",
        "Run the base station and edge server, one part of `cell up`. It holds the cell and the clock.",
    ),
    "cell manager": ("cell_services", "Run the Small Cell Manager, one part of `cell up`."),
    "cell devices": ("cell_services", "Run devices, one part of `cell up`."),
}
_GROUPS = {
    "serve": "Serve real inference requests, with nothing emulated.",
    "cell": "Solve, train and run the single cell (SPBDDPG).",
}
_PLAIN: dict[str, Any] = {"add_completion": False, "pretty_exceptions_enable": False, "rich_markup_mode": None}


def load_command(words: str) -> Any:
    """Import the command of those words, and return it as Typer runs it."""
    module, description = COMMANDS[words]
    name = words.split()[-1]
    alone = typer.Typer(**_PLAIN)
    with collector_paused():
        function = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    alone.command(name, help=description)(with_groups_spread(function))
    return typer.main.get_command(alone)


class _OnDemand(TyperGroup):
    """Lists placeholders for the commands, and loads the real one when it is chosen."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        words = f"{self.name} {name}" if ctx.parent else name
        return name, load_command(words) if words in COMMANDS else command, rest


app = typer.Typer(cls=_OnDemand, no_args_is_help=True, **_PLAIN)
_groups = {"": app}
for group, description in _GROUPS.items():
    _groups[group] = typer.Typer(cls=_OnDemand, no_args_is_help=True, **_PLAIN)
    app.add_typer(_groups[group], name=group, help=description)
for words, (_, description) in COMMANDS.items():
    group, _, last_word = words.rpartition(" ")
    _groups[group].command(last_word, help=description)(lambda: None)


def _show_version(asked: bool) -> None:
    if asked:
        print("offramp", importlib.metadata.version("offramp"))
        raise typer.Exit


@app.callback()
def offramp(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Simulate, train and run vehicular offloading policies, in one process or live across many.

    Begin with `offramp simulate` or `offramp up`, which need no file. `offramp examples` gives you some.
    """


def main() -> None:
    # A child only ever goes on to exec, and gRPC's preparations for a fork can hang while calls are open.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's matrices are small here, and its threads spin.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    handle_signals(interrupt)
    sys.unraisablehook = keep_interrupts
    try:
        app(prog_name="offramp")
    except (InputError, RunError, OSError) as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        if "torch" not in sys.modules:  # Its Triton would report leaks.
            gc.freeze()  # Taking the libraries apart at exit would be a fifth of a short command's time.
