from pathlib import Path
from typing import Annotated

import typer

from offramp.defaults import DEFAULT_POLICY, DEFAULT_REPLAYS
from offramp_testbed.cli import options


def simulate(
    scenario: options.Scenario = None,
    policy: options.Policy = DEFAULT_POLICY,
    episodes: options.Episodes = 1,
    seed: options.Seed = 0,
    overrides: options.Overrides = None,
    tasks: Annotated[bool, typer.Option("--tasks", help="Also give every task and subtask.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a run folder.")] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, max=4096, metavar="N", help="Episodes played together. It changes no result.")
    ] = None,
    replays: options.Replays = DEFAULT_REPLAYS,
    as_json: options.Json = False,
) -> None:
    """Play a scenario in the simulator."""
    from offramp import simulation
    from offramp_testbed import terminal

    with terminal.progress_bar() as bar:
        row = bar.add_task("simulating", total=episodes)
        summary = simulation.simulate(
            scenario,
            policy,
            episodes,
            seed,
            overrides=overrides or (),
            tasks=tasks,
            out=out,
            batch_size=batch_size,
            replays=replays,
            on_episode=lambda: bar.advance(row),
        )
    terminal.note_inputs(summary["inputs"])
    terminal.note_ignored_faults(summary["faults_ignored"])
    options.answer(summary, terminal.print_simulation, as_json=as_json)
    if out and not as_json:
        terminal.print_folder({"out": out})
