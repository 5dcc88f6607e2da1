"""Which figures a summary has, by the `mode` of its run."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from offramp_testbed.figures.comparison import comparison_figure
from offramp_testbed.figures.learning_curve import training_figure
from offramp_testbed.figures.ramp import ramp_figure
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.suite import suite_figure
from offramp_testbed.figures.sweep import sweep_figure

Summary = Mapping[str, Any]

_CAPTIONS = {
    "comparison": "Each policy's mean task cost, its delays, and where its subtasks went.",
    "suite": "Each policy's mean task cost over greedy's in each scenario of the suite, and its missed deadlines.",
    "sweep": "Each policy's figures at each value of the varied key, as means over the seeds.",
    "training": "The learner's reward, its cost over greedy's and its choice of places, at each validation.",
    "ramp": "The latency of a decision at each rate, beside that of a bare gRPC call.",
}


def figures_of(mode: str, summary: Summary, manifest: Summary | None = None) -> dict[str, Callable[[], Figure]]:
    """By name, the main one first. Each is drawn when called. One that the summary has no data for is left out."""
    match mode:
        case "comparison":
            return {"comparison": lambda: comparison_figure(summary)}
        case "suite":
            return {"suite": lambda: suite_figure(summary)}
        case "sweep" if summary["rows"] and (varied := summary.get("varied") or (manifest or {}).get("varied")):
            return {"sweep": lambda: sweep_figure(summary["rows"], list(varied), summary.get("caveats", ()))}
        case "training":
            return {"training": lambda: training_figure(summary)}
        case "loadtest" if "steps" in summary:
            curves = {"offramp": summary["steps"], "baseline": summary["baseline"]["steps"]}
            return {"ramp": lambda: ramp_figure(curves, summary["limit_ms"])}
    return {}


def caption_of(mode: str, name: str) -> str:
    """One sentence, or none for a picture that is not of the catalogue."""
    return _CAPTIONS.get(f"{mode}/{name}") or _CAPTIONS.get(name, "")


def write_figures(mode: str, summary: Summary, folder_path: str | os.PathLike[str]) -> None:
    """Each as NAME.png and NAME.pdf."""
    for name, draw in figures_of(mode, summary).items():
        draw().save_both(Path(folder_path) / name)
