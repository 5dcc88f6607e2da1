"""Which figures a summary has, by the `mode` of its run."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from offramp_testbed.figures.comparison import comparison_figure
from offramp_testbed.figures.delays import delays_figure
from offramp_testbed.figures.groups import Summaries, Summary, side_by_side
from offramp_testbed.figures.learning_curve import cell_training_figure, training_figure
from offramp_testbed.figures.ramp import ramp_figure
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.stacks import places_figure, time_figure
from offramp_testbed.figures.suite import suite_figure
from offramp_testbed.figures.sweep import sweep_delays_figure, sweep_figure
from offramp_testbed.reporting.tables import cheapest_first, varied_keys

_OF_POLICIES = {
    "delays": ("delay_quantiles_s", delays_figure),
    "time": ("delay_parts_s", time_figure),
    "places": ("places", places_figure),
}
_CAPTIONS = {
    "comparison": "How each policy differs from greedy on the same episodes, with paired 95% intervals and a verdict.",
    "delays": "The share of finished tasks that take longer than each delay; those beyond the deadline are late.",
    "time": "Where a task's time went, in parts that add up to the mean delay.",
    "places": "The share of subtasks that went to each kind of place.",
    "suite": "Each policy's mean task cost over greedy's in each scenario of the suite, and its missed deadlines.",
    "sweep": "Cost and missed deadlines at each value of the key, and the paired verdicts if greedy was played.",
    "sweep-delays": "Delay and energy at each value of the key, as means over the seeds.",
    "training": "The learner's reward, its cost over greedy's and its choice of places, at each validation.",
    "cell training/training": "The schedule's energy and the learner's reward in each round of a cell's training.",
    "ramp": "The latency of a decision at each rate, beside that of a bare gRPC call.",
}


def figures_of(mode: str, summary: Summary, folder: Path | None = None) -> dict[str, Callable[[], Figure]]:
    """By name, the main one first. Each is drawn when called. One that the run has no data for is left out."""
    match mode:
        case "comparison":
            return {"comparison": lambda: comparison_figure(summary)} | _of_policies(cheapest_first(summary))
        case "simulated" | "live":
            return _of_policies(side_by_side(summary))
        case "suite":
            return {"suite": lambda: suite_figure(summary)}
        case "sweep" if rows := summary["rows"]:
            given = rows, varied_keys(rows), summary.get("caveats", ())
            return {"sweep": lambda: sweep_figure(*given), "sweep-delays": lambda: sweep_delays_figure(*given)}
        case "training":
            return {"training": lambda: training_figure(summary)}
        case "cell training" if folder and (rounds := folder / "training.csv").exists():
            return {"training": lambda: _of_cell_training(rounds, summary["schedulers"])}
        case "loadtest" if "steps" in summary:
            curves = {"offramp": summary["steps"], "baseline": summary["baseline"]["steps"]}
            return {"ramp": lambda: ramp_figure(curves, summary["limit_ms"])}
    return {}


def _of_policies(policies: Summaries) -> dict[str, Callable[[], Figure]]:
    having = {key: {name: own for name, own in policies.items() if key in own} for key, _ in _OF_POLICIES.values()}
    return {name: functools.partial(draw, having[key]) for name, (key, draw) in _OF_POLICIES.items() if having[key]}


def _of_cell_training(rounds: Path, schedulers: Summaries) -> Figure:
    from offramp_testbed.reporting.frames import read_frame  # noqa: PLC0415

    rows: Any = read_frame(rounds).to_dict("records")
    return cell_training_figure(rows, *(schedulers[name]["energy_j"] for name in ("minimum", "optimal")))


def caption_of(mode: str, name: str) -> str:
    """One sentence, or none for a picture that is not of the catalogue."""
    return _CAPTIONS.get(f"{mode}/{name}") or _CAPTIONS.get(name, "")


def write_figures(mode: str, summary: Summary, into: str | os.PathLike[str], folder: Path | None = None) -> None:
    """Each as NAME.png and NAME.pdf. `folder` is the run's own."""
    into = Path(into)
    into.mkdir(parents=True, exist_ok=True)
    for name, draw in figures_of(mode, summary, folder).items():
        draw().save_both(into / name)
