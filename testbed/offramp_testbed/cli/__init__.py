"""The `offramp` command. Only the module of the command that is asked for is imported."""

import gc
import importlib.metadata
import io
import os
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from offramp.errors import InputError, RunError
from offramp.garbage import collector_paused
from offramp.text import printable
from offramp_testbed.cli.groups import with_groups_spread
from offramp_testbed.cli.stopping import handle_signals

# Each command's module in this package, and its help. Its function is named after its last word.
COMMANDS = {
    "simulate": ("simulate", "Play a scenario in the simulator."),
    "compare": ("simulate", "Compare policies on the same episodes, beside greedy, mec and local."),
    "suite": ("suite", "Compare policies with greedy in each of the shipped benchmark scenarios."),
    "gantt": ("gantt", "Draw who uploaded, queued and computed, where and when, in one task or one slot."),
    "up": ("live", "Run a scenario live across processes, and compare it with its simulated twin."),
    "rollout": ("rollout", "Hand a policy to a share of a live run's RVs, from its next episode on."),
    "loadtest": (
        "loadtest",
        "Measure decision latency under an open-loop load, beside a bare gRPC and ONNX Runtime call.",
    ),
    "split": ("split", "Cut an ONNX model into stages of about equal time, for `tasks.pipeline`."),
    "inspect": ("inspect", "Say what a file holds, and what offramp assumes of it."),
    "report": ("inspect", "Write DIR/report.html: one page with the run's figures and, where it had a road, a replay."),
    "schema": ("inspect", "Print the JSON Schema of a scenario, for editors."),
    "train": (
        "train",
        "Train a policy. Where a scenario draws its tasks, no other command meets those that it learns from.",
    ),
    "export": ("train", "Write a training run's best actor as ONNX, and check it against PyTorch."),
    "sweep": ("experiments", "Vary scenario or training keys over policies and seeds, into a table and a figure."),
    "reproduce": ("experiments", "Make the figures of the DCOM and SPBDDPG papers, and check their claims."),
    "bs": ("bs", "Run the base station, which holds the scenario and the clock."),
    "rsu": ("rsu", "Run a shard of the roadside units."),
    "cloud": ("rsu", "Run the cloud."),
    "vehicle": ("vehicle", "Run a shard of the request vehicles or of the service vehicles."),
    "watch": ("live", "Observe a live run: serve its dashboard, simulate its twin and write its report."),
    "cell solve": (
        "cell",
        "Give the exact optimum and the minimum-offloading baseline. Exits 1 if no schedule is feasible.",
    ),
    "cell train": ("cell", "Train a scheduler on one cell, and export it."),
    "cell compare": (
        "cell",
        "Train both learners on a cell, and give all four schedulers with their gap to the optimum.",
    ),
    "cell up": ("cell", "Run a cell live: devices, the base station and the Small Cell Manager, as processes."),
    "cell station": (
        "cell_services",
        "Run the cell's base station and edge server, which holds the cell and the clock.",
    ),
    "cell manager": ("cell_services", "Run the Small Cell Manager."),
    "cell devices": ("cell_services", "Run a shard of the cell's devices."),
}
_PLAIN: dict[str, Any] = {"add_completion": False, "pretty_exceptions_enable": False, "rich_markup_mode": None}


def load_command(words: str) -> Any:
    (module, description), name, alone = COMMANDS[words], words.split()[-1], typer.Typer(**_PLAIN)
    with collector_paused():
        function = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    alone.command(name, help=description)(with_groups_spread(function))
    return typer.main.get_command(alone)


class _OnDemand(TyperGroup):
    """It lists stand-ins, and loads the real command when one is chosen."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        words = f"{self.name} {name}" if ctx.parent else name
        return name, load_command(words) if words in COMMANDS else command, rest


app = typer.Typer(cls=_OnDemand, no_args_is_help=True, **_PLAIN)
cell = typer.Typer(cls=_OnDemand, no_args_is_help=True, **_PLAIN)
app.add_typer(cell, name="cell", help="Solve, train and run the single cell (SPBDDPG).")
for words, (_, description) in COMMANDS.items():
    (cell if words.startswith("cell ") else app).command(words.split()[-1], help=description)(lambda: None)


def _show_version(asked: bool) -> None:
    if asked:
        print("offramp", importlib.metadata.version("offramp"))
        raise typer.Exit


@app.callback()
def offramp(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Simulate, train and run vehicular offloading policies, in one process or live across many."""


def main() -> None:
    # A child only ever goes on to exec, and gRPC's preparations for a fork can hang while calls are open.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's matrices are small here, and its threads spin.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    handle_signals(signal.default_int_handler)
    try:
        app(prog_name="offramp")
    except (InputError, RunError, OSError) as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        if "torch" not in sys.modules:  # Its Triton would report leaks.
            gc.freeze()  # Taking the libraries apart at exit would be a fifth of a short command's time.
