import json
from pathlib import Path
from typing import Annotated

import typer

from offramp.errors import InputError
from offramp_testbed.cli import options


def inspect(
    file: Annotated[Path, typer.Argument(help="A trace, task graph, scenario, ONNX policy or run folder.")],
    vehicle: Annotated[str | None, typer.Option(metavar="ID", help="Also give this vehicle's track.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the tracks with the RSUs, or the graph with its ranks.")
    ] = None,
    overrides: options.Overrides = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Say what a file holds, and what offramp assumes of it."""
    from offramp_testbed import terminal
    from offramp_testbed.inspection import Inspection

    if plot:
        options.check_new_file(plot, options.PICTURES, force=force)
    found = Inspection(file, overrides or (), vehicle)
    if plot:
        from offramp_testbed.figures.inputs import draw_graph, draw_tracks

        if found.trace:
            draw_tracks(found.trace, found.scenario, file.name, plot, vehicle)
        elif found.workload:
            draw_graph(found.workload, found.scenario, plot)
        else:
            raise InputError(f"--plot draws a trace or a task graph, and {file} has neither")
        terminal.notes.print(f"Wrote {plot}.")
    if as_json:
        print(json.dumps(found.facts))
    else:
        terminal.print_facts(found.facts)
