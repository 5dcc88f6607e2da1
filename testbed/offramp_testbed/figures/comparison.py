"""A comparison's figure: each policy's cost with its interval, its delays, and where its subtasks went."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from offramp.model.kinds import KINDS_BY_NAME
from offramp.summary import shown_kinds
from offramp.text import folder_hider
from offramp_testbed.figures import use_log_scale
from offramp_testbed.figures.saving import Figure
from offramp_testbed.reporting.terminal import label

_MOST_CLASSES_DRAWN = 8
_WIDEST_LINEAR_RATIO = 20
_MARKERS = {"p50": "o", "p95": "|", "p99": "x"}


def draw_comparison(result: Mapping[str, Any], path: Path) -> None:
    comparison_figure(result).savefig(path)


def comparison_figure(result: Mapping[str, Any]) -> Figure:
    """A row of panels for all tasks, and one for each of the largest classes."""
    policies = dict(sorted(result["policies"].items(), key=lambda item: item[1]["mean_cost"]))
    reference, hide_folders = policies[result["reference"]], folder_hider(policies)
    counts = {name: own["finished"] for name, own in reference.get("classes", {}).items() if own["finished"]}
    groups = {"all tasks" if counts else "": policies}
    for name in sorted(counts, key=lambda name: -counts[name])[:_MOST_CLASSES_DRAWN]:
        groups[f"class {name}"] = {policy: summary["classes"][name] for policy, summary in policies.items()}
    names = [
        label(hide_folders(name))[-40:] + " (overloaded)" * summary.get("overloaded", False)
        for name, summary in policies.items()
    ]
    figure = Figure(figsize=(12, 0.7 + len(groups) * (0.6 + 0.34 * len(policies))), layout="constrained")
    panels = figure.subplots(len(groups), 3, sharey=True, squeeze=False, width_ratios=(3, 3, 2))
    for (costs, delays, places), (title, group) in zip(panels, groups.items(), strict=True):
        _draw_costs(costs, group, result["reference"])
        if "delay_percentiles_s" in reference:
            _draw_delays(delays, group)
        _draw_places(places, group, shown_kinds(reference))
        costs.set_title(title[:60], loc="left", fontweight="bold")
        costs.set_yticks(range(len(names)), names)
    panels[0, 0].set_ylim(len(names) - 0.5, -0.5)
    if reference["cost_ci95"]:
        panels[0, 0].set(xlabel=f"mean task cost, with 95% intervals over {result['episodes']:,} episodes")
    keys = [key for axes in panels[0] for key in axes.get_legend_handles_labels()[0]]
    figure.legend(handles=keys, loc="outside upper right", ncols=len(keys), frameon=False)
    return figure


def _draw_costs(axes: Axes, policies: Mapping[str, Any], reference: str) -> None:
    for row, summary in enumerate(policies.values()):
        axes.barh(row, summary["mean_cost"], height=0.6, color="#b8c4ce")
        if summary.get("cost_ci95"):
            axes.plot(summary["cost_ci95"], [row, row], "k|-", linewidth=1)
        words = f"{summary['mean_cost']:.3g}, {summary['deadline_miss_rate']:.1%} missed"
        axes.annotate(words, (1, row), (4, 0), axes.get_yaxis_transform(), "offset points", va="center")
    axes.axvline(policies[reference]["mean_cost"], color="black", linestyle=":", linewidth=1, label=reference)
    axes.set(xlabel="mean task cost")


def _draw_delays(axes: Axes, policies: Mapping[str, Any]) -> None:
    rows, delays_s = range(len(policies)), [summary["delay_percentiles_s"] for summary in policies.values()]
    by_name = {name: [own[name] for own in delays_s] for name in _MARKERS}
    axes.hlines(rows, by_name["p50"], by_name["p99"], color="#b8c4ce", linewidth=3)
    for name, marker in _MARKERS.items():
        axes.plot(by_name[name], rows, marker, color="black", markersize=9 if marker == "|" else 5, label=name)
    if 0 < _WIDEST_LINEAR_RATIO * min(by_name["p50"]) < max(by_name["p99"]):
        use_log_scale(axes, "x")
    else:
        axes.set_xlim(left=0)
    axes.set(xlabel="task delay, s")
    axes.grid(axis="x", alpha=0.25)


def _draw_places(axes: Axes, policies: Mapping[str, Any], kinds: list[str]) -> None:
    lefts = [0.0] * len(policies)
    for kind in map(KINDS_BY_NAME.__getitem__, kinds):
        shares = [summary["places"][kind.name] for summary in policies.values()]
        axes.barh(range(len(policies)), shares, 0.6, lefts, color=kind.colour, label=kind.label)
        lefts = [left + share for left, share in zip(lefts, shares, strict=True)]
    axes.set(xlabel="share of subtasks", xlim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
