import json
from pathlib import Path
from typing import Annotated

import typer

from offramp.errors import InputError
from offramp.progress import notes
from offramp.rules import load_rules
from offramp.runs.folder import RunFolder
from offramp.scenario import Scenario
from offramp.scenario.rsus import ranges_m
from offramp_testbed.analysis.inspection import Inspection
from offramp_testbed.cli import options
from offramp_testbed.cli.inspect_text import print_inspection
from offramp_testbed.observe.killed_run import complete_from_journal
from offramp_testbed.pages.run_page import write_run_page
from offramp_testbed.reporting import terminal


def inspect(
    file: Annotated[
        Path,
        typer.Argument(
            help="A trace of vehicles, a map, a log of round trips or rates, a site list, a task graph, a pipeline, "
            "a scenario, an ONNX policy or a run folder."
        ),
    ],
    vehicle: Annotated[str | None, typer.Option(metavar="ID", help="Also give this vehicle's track.")] = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Draw the map, tracks and coverage, the graph, the round trips or the rates, as .png, .svg or .pdf.",
        ),
    ] = None,
    overrides: options.Overrides = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    if plot:
        options.check_new_file(plot, options.PICTURES, force=force)
    if file.is_dir():
        complete_from_journal(RunFolder(file))
    found = Inspection(file, overrides or (), vehicle, is_plotted=plot is not None)
    if plot:
        from offramp_testbed.figures.inputs import draw_graph, draw_link, draw_rates  # noqa: PLC0415
        from offramp_testbed.figures.places import draw_map, draw_road, draw_tracks  # noqa: PLC0415

        if found.city_map:
            draw_map(found, file.name, plot, vehicle)
        elif found.trace:
            draw_tracks(found.trace, found.scenario, file.name, plot, vehicle)
        elif found.workload:
            draw_graph(found.workload, plot)
        elif found.link:
            draw_link(found.link, file.name, plot)
        elif found.rates:
            draw_rates(found.rates, file.name, plot)
        elif any(ranges_m(found.scenario)):
            draw_road(found.scenario, file.name, plot)
        else:
            raise InputError(
                f"--plot draws a trace, a map, sites, RSUs' ranges, a task graph, round trips or rates, "
                f"and {file} has none of them"
            )
        notes.print(f"Wrote {plot}.")
    terminal.note_inputs({"idle_keys": found.facts.get("idle_keys", ())})
    options.print_result(found.facts, lambda _: print_inspection(found), as_json)


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder of any command.")],
    rules: Annotated[
        Path | None, typer.Option(metavar="FILE.py", help="The run's own rules. Only one that was killed needs them.")
    ] = None,
) -> None:
    run = RunFolder(folder)
    complete_from_journal(run, load_rules(rules))
    write_run_page(run)
    print(f"Wrote {run.page_file}.")


def schema() -> None:
    keys = Scenario.model_json_schema()
    keys["properties"]["$schema"] = {"type": "string"}
    print(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **keys}, indent=1))
