"""Panels of curves: a mean over seeds for each policy, with its interval as a band."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from offramp_testbed.experiments.seeds import over_seeds
from offramp_testbed.figures import use_log_scale
from offramp_testbed.figures.saving import Figure
from offramp_testbed.reporting.terminal import label

_COLOURS = [*map(colormaps["tab10"], range(10)), "black", "#006d2c", "#f2c200", "#1b1b8f"]
_MARKERS = "osD^v<>PX*h"
_WIDEST_LINEAR_RATIO = 6
_MOST_MARKED_POINTS = 12

AXIS_LABELS = {
    "mean_cost": "mean task cost",
    "mean_delay_s": "mean task delay, s",
    "mean_energy_j": "mean task energy, J",
    "delay_p99_s": "p99 of task delay, s",
    "paper_delay_s": "mean task delay from its start, s",
    "paper_cost": "mean task cost (eq. 23)",
    "energy_j": "the devices' energy in a slot, J",
    "mean_reward": "mean reward (eq. 31)",
}

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Panel:
    """Rows with the same `policy` make a line, and those that also share an `x` are its seeds."""

    rows: Sequence[Row]
    x: str
    y: str
    title: str = ""
    x_label: str = ""
    y_label: str = ""
    rings_overloaded: bool = False


def draw_curves(panels: Sequence[Panel], known: Sequence[str] = ()) -> Figure:
    """The `known` policies keep their looks from one figure to the next."""
    names = list(dict.fromkeys([*known, *(row["policy"] for panel in panels for row in panel.rows)]))
    figure = Figure(figsize=(2.0 + 4.2 * len(panels), 3.7), layout="constrained")
    lines: dict[str, Line2D] = {}
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        _draw_panel(axes, panel, names)
        lines |= {str(line.get_label()): line for line in axes.get_lines()}
    figure.legend(lines.values(), list(lines), loc="outside right center", frameon=False)
    return figure


def _positions(values: Sequence[Any]) -> dict[Any, float] | None:
    try:
        return {value: float(value) for value in values}
    except ValueError:
        return None


def _draw_panel(axes: Axes, panel: Panel, names: list[str]) -> None:
    values = list(dict.fromkeys(row[panel.x] for row in panel.rows))
    if (positions := _positions(values)) is None:
        positions = {value: at for at, value in enumerate(values)}
        axes.set_xticks(range(len(values)), values)
    elif len(values) <= _MOST_MARKED_POINTS:
        if min(positions.values()) > 0 and max(positions.values()) >= 30 * min(positions.values()):
            use_log_scale(axes, "x")
        axes.set_xticks(list(positions.values()), list(map(str, values)))
    estimates = over_seeds(panel.rows, ("policy", panel.x), panel.y)
    least, most = (pick(one.mean for one in estimates.values()) for pick in (min, max))
    for name, colour, marker in zip(names, itertools.cycle(_COLOURS), itertools.cycle(_MARKERS)):
        if points := sorted((positions[x], estimates[name, x]) for x in values if (name, x) in estimates):
            xs, marker = [x for x, _ in points], marker if len(points) <= _MOST_MARKED_POINTS else ""
            axes.plot(xs, [one.mean for _, one in points], color=colour, marker=marker, markersize=4, label=label(name))
            lows, highs = ([one.mean if one[end] is None else one[end] for _, one in points] for end in (1, 2))
            axes.fill_between(xs, np.array(lows), np.array(highs), color=colour, alpha=0.12, linewidth=0)
    if panel.rings_overloaded and (
        cells := {(row["policy"], row[panel.x]) for row in panel.rows if row.get("overloaded")}
    ):
        ringed = zip(*sorted((positions[x], estimates[name, x].mean) for name, x in cells), strict=True)
        axes.plot(*ringed, "o", color="#d1242f", fillstyle="none", markersize=10, label="overloaded")
    # The limits follow the means, since a band over three seeds can be very wide.
    if least > 0 and most > _WIDEST_LINEAR_RATIO * least and panel.y != "mean_reward":
        use_log_scale(axes, "y")
        axes.set_ylim(least / 1.2, most * 1.2)
    elif most > least:
        axes.set_ylim(least - 0.12 * (most - least), most + 0.12 * (most - least))
    axes.set(xlabel=panel.x_label or panel.x, ylabel=panel.y_label or AXIS_LABELS[panel.y])
    axes.set_title(panel.title, loc="left")
    axes.grid(alpha=0.25)
