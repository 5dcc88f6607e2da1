"""Panels of curves: a mean over seeds for each policy, with its interval as a band."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from offramp_testbed.analysis.seeds import Estimate, over_seeds
from offramp_testbed.figures.layout import (
    COLUMN_IN,
    add_legend,
    as_percent,
    column,
    legend_handles,
    short_names,
    wrapped,
)
from offramp_testbed.figures.looks import line_styles
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled, use_log_scale
from offramp_testbed.reporting.view import METRICS, WHOLE

_CHARACTERS_ACROSS = 44
_LONGEST_LABEL = 200
_WIDEST_LINEAR_RATIO = 6
_MOST_MARKED_POINTS = 12

_AXIS_LABELS = {
    **{one.key: WHOLE.metric_label(name) for name, one in METRICS.items()},
    "paper_delay_s": "Mean task delay from its start (s)",
    "paper_cost": "Mean task cost (eq. 23)",
    "energy_j": "The devices' energy in a slot (J)",
    "mean_reward": "Mean reward (eq. 31)",
}

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Panel:
    """The rows to draw in one panel. Those with the same `policy` make a line, and those that share an `x` are its
    seeds.
    """

    rows: Sequence[Row]
    x: str
    y: str
    title: str = ""
    x_label: str = ""
    y_label: str = ""
    rings_overloaded: bool = False


@styled
def draw_curves(panels: Sequence[Panel], known: Sequence[str] = ()) -> Figure:
    """Draw the panels side by side. The `known` policies keep their styles from one figure to the next."""
    names = list(dict.fromkeys([*known, *(row["policy"] for panel in panels for row in panel.rows)]))
    if len(panels) == 1:
        figure, row = column([2.0], 0.5)
    else:
        figure = Figure(figsize=(COLUMN_IN * len(panels), 2.5), layout="constrained")
        row = list(figure.subplots(1, len(panels)))
    for axes, panel in zip(row, panels, strict=True):
        _draw_panel(axes, panel, names)
    add_legend(figure, legend_handles(row))
    return figure


def place_along_x(axes: Axes, values: Iterable[Any], panels_across: int = 1) -> dict[Any, float]:
    """Set the ticks, and return each value's position. Numbers stand at their own places, and others in order."""
    values = list(dict.fromkeys(values))
    try:
        positions = {value: float(value) for value in values}
    except ValueError:
        characters = min(_CHARACTERS_ACROSS, 2 * _CHARACTERS_ACROSS // panels_across) // len(values)
        axes.set_xticks(range(len(values)), [wrapped(value, max(characters, 4)) for value in values])
        return {value: at for at, value in enumerate(values)}
    if len(values) <= _MOST_MARKED_POINTS:
        if min(positions.values()) > 0 and max(positions.values()) >= 30 * min(positions.values()):
            use_log_scale(axes, "x")
        axes.set_xticks(list(positions.values()), list(map(str, values)))
    return positions


def _draw_panel(axes: Axes, panel: Panel, names: list[str]) -> None:
    positions = place_along_x(axes, (row[panel.x] for row in panel.rows))
    labels = {name: wrapped(words, _CHARACTERS_ACROSS) for name, words in short_names(names, _LONGEST_LABEL).items()}
    draw_lines(axes, panel, positions, labels, line_styles(names))
    scale_y(axes, panel.y, [one.mean for one in over_seeds(panel.rows, ("policy", panel.x), panel.y).values()])
    axes.set(xlabel=panel.x_label or panel.x.capitalize(), ylabel=panel.y_label or _AXIS_LABELS[panel.y])
    axes.set_title(wrapped(panel.title, 48), loc="left")
    axes.grid(alpha=0.25)


def draw_lines(
    axes: Axes,
    panel: Panel,
    positions: Mapping[Any, float],
    labels: Mapping[str, str],
    styles: Mapping[str, dict[str, Any]],
) -> None:
    """Draw a line with its band for each of the labelled policies that the panel has rows of."""
    estimates = over_seeds(panel.rows, ("policy", panel.x), panel.y)
    for name, words in labels.items():
        points = sorted((at, estimates[name, x]) for x, at in positions.items() if (name, x) in estimates)
        if points:
            _draw_line(axes, points, words, styles[name])
    if panel.rings_overloaded:
        overloaded = {(row["policy"], row[panel.x]) for row in panel.rows if row["overloaded"]}
        rings = sorted((positions[x], estimates[name, x].mean) for name, x in overloaded)
        if rings:
            xs, ys = zip(*rings, strict=True)
            axes.plot(xs, ys, "o", color="#d1242f", fillstyle="none", markersize=8, label="overloaded")


def _draw_line(axes: Axes, points: Sequence[tuple[float, Estimate]], label: str, style: dict[str, Any]) -> None:
    xs = [x for x, _ in points]
    means = [one.mean for _, one in points]
    lows = [one.mean if one.low is None else one.low for _, one in points]
    highs = [one.mean if one.high is None else one.high for _, one in points]
    axes.plot(xs, means, markevery=math.ceil(len(points) / _MOST_MARKED_POINTS), label=label, **style)
    axes.fill_between(xs, np.array(lows), np.array(highs), color=style["color"], alpha=0.12, linewidth=0)


def scale_y(axes: Axes, column: str, means: Sequence[float]) -> None:
    """Fit the y axis to the means, and not to the bands, which can be very wide over three seeds."""
    least = min(means)
    most = max(means)
    if column == "deadline_miss_rate":
        top = min(1.2 * most, 1.04) or 0.01
        axes.set_ylim(-0.04 * top, top)
        axes.yaxis.set_major_formatter(as_percent())
    elif column == "completion_rate":
        span = min(1.2 * (1 - least), 1.04) or 0.01
        axes.set_ylim(1 - span, 1 + 0.04 * span)
        axes.yaxis.set_major_formatter(as_percent())
    elif least > 0 and most > _WIDEST_LINEAR_RATIO * least and column != "mean_reward":
        use_log_scale(axes, "y")
        axes.set_ylim(least / 1.2, most * 1.2)
    elif most > least:
        axes.set_ylim(least - 0.12 * (most - least), most + 0.12 * (most - least))
