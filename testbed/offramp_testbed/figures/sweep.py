"""A sweep's figures. The first key runs along the axis, and each value of the others gets its own line."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from offramp_testbed.analysis.seeds import checkpoint_costs, over_seeds
from offramp_testbed.analysis.verdicts import FAILS_MORE
from offramp_testbed.figures.curves import Panel, Row, draw_panel, place_along_x
from offramp_testbed.figures.layout import (
    NOT_CLEAR,
    add_legend,
    column,
    legend_handles,
    line_styles,
    scale_differences,
    wrapped,
)
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled
from offramp_testbed.reporting.failures import any_failed, any_late

_BOXES = {"s": "cheaper, but late", "D": "cheaper, but fails more"}
_PANEL_IN = 1.4
_DODGE_PT = 3
_WIDEST_DODGE_PT = 18  # Between two lines' bars at one value, and across them all.


@styled
def sweep_figure(rows: Sequence[Row], keys: Sequence[str], caveats: Sequence[str], reference: str) -> Figure:
    """Draw cost and missed deadlines, with any verdicts between them, and the completed tasks if some failed."""
    columns = ["mean_cost", "verdict", "deadline_miss_rate"]
    if not any(row["overall_verdict"] for row in rows):
        columns.remove("verdict")
    if any_failed(rows):
        columns.append("completion_rate")
        if not any_late(rows):
            columns.remove("deadline_miss_rate")
    return _figure(rows, keys, caveats, columns, reference)


@styled
def sweep_delays_figure(rows: Sequence[Row], keys: Sequence[str], caveats: Sequence[str]) -> Figure:
    """Draw the mean delay, its p99 and the energy, as far as they were measured."""
    columns = [column for column in ("mean_delay_s", "delay_p99_s", "mean_energy_j") if rows[0][column] is not None]
    return _figure(rows, keys, caveats, columns)


def _figure(
    rows: Sequence[Row], keys: Sequence[str], caveats: Sequence[str], columns: list[str], reference: str = ""
) -> Figure:
    lines = [{**row, "policy": ", ".join([row["policy"], *(f"{key}={row[key]}" for key in keys[1:])])} for row in rows]
    names = list(dict.fromkeys(row["policy"] for row in lines))
    figure, panels = column([_PANEL_IN] * len(columns), 0.35, sharex=True)
    marks: list[Line2D] = []
    for axes, y in zip(panels, columns, strict=True):
        if y == "verdict":
            marks = _draw_verdicts(axes, lines, keys[0], names, reference)
        else:
            draw_panel(axes, Panel(lines, keys[0], y, rings_overloaded=True), names)
        if y == "mean_cost":
            _draw_checkpoints(axes, lines, keys[0], names)
        axes.set_xlabel(wrapped(keys[0]) if axes is panels[-1] else "")
    seeds = len({row["seed"] for row in rows})
    means = f"Means over {seeds} seeds, with 95% intervals" + (" where the episodes differ." if caveats else ".")
    sentences = [means, *caveats] if seeds > 1 else [*caveats]
    if "mean_cost" in columns and any(row.get("checkpoint") for row in rows):
        sentences.append("Each dash is one of a method's training seeds.")
    add_legend(figure, [*legend_handles(panels), *marks], wrapped("\n".join(sentences)) or None)
    return figure


def _draw_checkpoints(axes: Axes, rows: Sequence[Row], x: str, names: list[str]) -> None:
    """Draw the cost under each training seed of a method, and widen the axis to them."""
    by_cell = checkpoint_costs(rows, ("policy", x))
    if not by_cell:
        return
    positions = place_along_x(axes, [row[x] for row in rows])
    styles = line_styles(names)
    for (name, value), costs in by_cell.items():
        axes.plot([positions[value]] * len(costs), costs, "_", color=styles[str(name)]["color"], gid=f"seeds {name}")
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, min(costs) - 0.02 * abs(min(costs))), max(high, max(costs) + 0.02 * abs(max(costs))))


def _draw_verdicts(axes: Axes, rows: Sequence[Row], x: str, names: list[str], reference: str) -> list[Line2D]:
    """Draw each difference from the reference's cost at that point, and return the legend's handles.

    It is drawn as a share of that cost if all costs are positive.
    """
    positions = place_along_x(axes, [row[x] for row in rows])
    styles = line_styles(names)
    judged = [row for row in rows if row["overall_verdict"]]
    costs = over_seeds(judged, ("policy", x), "mean_cost")
    cells = {(row["policy"], row[x]): row for row in judged}
    is_ratio = all(row["mean_cost"] > 0 for row in rows)
    boxes = set()
    shifts = {name: at for at, name in enumerate(dict.fromkeys(name for name, _ in cells))}
    for (name, value), row in cells.items():
        unit = costs[name, value].mean - row["overall_cost_difference"] if is_ratio else 1.0
        aside = offset_copy(
            axes.transData,
            axes.get_figure(root=True),
            min(_DODGE_PT, _WIDEST_DODGE_PT / len(shifts)) * (shifts[name] - (len(shifts) - 1) / 2),
            units="points",
        )
        at = positions[value]
        share = row["overall_cost_difference"] / unit
        verdict = row["overall_verdict"]
        if row["overall_difference_low"] is not None:
            ends = [row[f"overall_difference_{end}"] / unit for end in ("low", "high")]
            axes.plot([at, at], ends, color=styles[name]["color"], transform=aside, gid=f"interval {name}")
            axes.update_datalim([(at, end) for end in ends])
        face = "white" if verdict in NOT_CLEAR else styles[name]["color"]
        axes.plot(
            [at],
            [share],
            **styles[name],
            markerfacecolor=face,
            markersize=4.5,
            transform=aside,
            gid=f"{verdict} {name}",
        )
        axes.update_datalim([(at, share)])
        if verdict.startswith("cheaper"):
            box = "D" if verdict == FAILS_MORE else "s"
            axes.plot([at], [share], box, color="black", fillstyle="none", markersize=8, transform=aside)
            boxes.add(box)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.margins(0.08)
    scale = ", log beyond 10%" if is_ratio and scale_differences(axes, "y") else ""
    axes.set_ylabel(f"cost {'against' if is_ratio else 'minus'} {reference}'s,\npaired{scale}")
    axes.grid(alpha=0.25)
    keys = [_key("better or worse"), _key("within noise", fillstyle="none")]
    return keys + [_key(words, box, fillstyle="none", markersize=8) for box, words in _BOXES.items() if box in boxes]


def _key(words: str, marker: str = "o", **styles: Any) -> Line2D:
    return Line2D([], [], color="black", linestyle="", marker=marker, label=words, **styles)
