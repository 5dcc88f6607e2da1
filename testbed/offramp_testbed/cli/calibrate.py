import shlex
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from offramp.errors import InputError
from offramp.files import replace_file, write_json
from offramp.scenario import load_scenario
from offramp_testbed.analysis.serving.calibration import Calibration
from offramp_testbed.cli import options
from offramp_testbed.reporting.calibrated import scenario_text
from offramp_testbed.reporting.terminal import print_sentences
from offramp_testbed.reporting.words import counted


def calibrate(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="DIR...", help="Records of `serve vehicle --out`, one for each vehicle."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.yaml", help="The scenario to write.")],
    force: options.Force = False,
) -> None:
    options.check_new_file(out, (".yaml", ".yml"), force=force)
    graphs = out.with_name(f"{out.stem}-graphs")
    trace = out.with_name(f"{out.stem}-uplink.csv")
    calibration = Calibration(folders, graphs.name, trace.name)
    if calibration.uplink_trace:
        options.check_new_file(trace, (".csv",), force=force)
    if calibration.graphs and graphs.exists() and not force:
        raise InputError(f"{graphs} exists; add --force to replace the task graphs in it")
    _check(calibration)
    _write(calibration, out)
    beside = f", and its task graphs in {graphs}" if calibration.graphs else ""
    beside += f", and its uplink's rates in {trace}" if calibration.uplink_trace else ""
    origin = f"{counted(calibration.requests, 'request')} of {counted(len(folders), 'vehicle')}"
    next_step = f"Next: offramp compare {shlex.quote(str(out))} --policy greedy --set request_vehicles.count=10"
    print_sentences([f"Wrote {out}{beside}, from {origin}.", *calibration.notes, next_step])


def _check(calibration: Calibration) -> None:
    """Raise InputError if the scenario would be refused, before any file of the user's is replaced."""
    with tempfile.TemporaryDirectory() as scratch:
        trial = Path(scratch, "scenario.yaml")
        _write(calibration, trial)
        try:
            load_scenario(trial)
        except InputError as error:
            raise InputError(f"the records make no scenario: {str(error).replace(f'{trial}: ', '')}") from None


def _write(calibration: Calibration, out: Path) -> None:
    for name, graph in calibration.graphs.items():
        path = out.parent / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot use {path.parent} as a folder: {error.strerror}") from None
        write_json(path, graph)
    if calibration.uplink_trace:
        rows = (f"{time_s:.6f},{rate_bps:.6g}\n" for time_s, rate_bps in calibration.uplink_trace)
        replace_file(out.with_name(calibration.trace_file), "".join(["time_s,rate_bps\n", *rows]).encode())
    replace_file(out, scenario_text(calibration).encode())
