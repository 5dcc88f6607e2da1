"""A sweep's figures. The first key runs along the axis, and each value of the others has a column of panels."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from offramp.errors import InputError
from offramp_testbed.analysis.seeds import checkpoint_costs, over_seeds
from offramp_testbed.figures.curves import Panel, Row, draw_lines, place_along_x, scale_y
from offramp_testbed.figures.layout import (
    COLUMN_IN,
    LINE_IN,
    PAGE_IN,
    SMALLEST_PT,
    add_legend,
    legend_handles,
    short_names,
    wrapped,
)
from offramp_testbed.figures.looks import line_styles
from offramp_testbed.figures.off_scale import far_off
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled
from offramp_testbed.figures.sweep_differences import (
    Differences,
    differences_of_means,
    draw_differences,
    paired_differences,
    scale_differences_axis,
    verdict_keys,
)
from offramp_testbed.reporting.failures import any_failed, any_late
from offramp_testbed.reporting.key_words import KeyWords, key_words
from offramp_testbed.reporting.tables import Summary
from offramp_testbed.reporting.view import METRICS, WHOLE, View, not_measured
from offramp_testbed.reporting.words import counted

_PANEL_IN = 1.4
_MOST_ACROSS = 4
_MOST_COLUMNS = 12
_CHARACTERS_AN_INCH = 13
_NOTE_CHARACTERS_AN_INCH = 17.5
_Y_LABEL_CHARACTERS = 24
_LONGEST_LABEL = 200
_LEGEND_CHARACTERS = 44
_X = "x"


class _Column(NamedTuple):
    """The rows at one value of each key but the first, which is `_X` in them, and the panel to draw them in."""

    rows: Sequence[Row]
    axes: Axes


class _Policies(NamedTuple):
    """The labels and styles of those to draw. Those in `kept` are never off the scale."""

    labels: Mapping[str, str]
    styles: Mapping[str, dict[str, Any]]
    kept: Sequence[str]


@styled
def sweep_figure(summary: Summary, view: View = WHOLE) -> Figure:
    """Draw cost and missed deadlines, with any verdicts between them, and the completed tasks if some failed."""
    rows = summary["rows"]
    if view.metric:
        return _figure(summary, view.metric, view.baseline, view)
    metrics = ["cost", "missed"]
    if any_failed(rows):
        metrics = ["cost", *["missed"] * any_late(rows), "completed"]
    is_judged = any(row["overall_verdict"] for row in rows if not view.policies or row["policy"] in view.policies)
    return _figure(summary, metrics, view.baseline or (summary["reference"] if is_judged else ""), view)


@styled
def sweep_delays_figure(summary: Summary, view: View = WHOLE) -> Figure:
    """Draw the mean delay, its p99 and the energy, as far as they were measured."""
    measured = [name for name in ("delay", "p99", "energy") if summary["rows"][0][METRICS[name].key] is not None]
    return _figure(summary, view.metric or measured, view.baseline, view)


def _figure(summary: Summary, metrics: Sequence[str], baseline: str, view: View) -> Figure:
    """Draw a row of panels for each metric, and below the first one its differences from any baseline."""
    for metric in metrics:
        if summary["rows"][0][METRICS[metric].key] is None:
            raise not_measured(metric)
    keys = {key: key_words(key, values, view) for key, values in summary["varied"].items()}
    all_groups = _by_title(summary["rows"], keys)
    groups = dict(list(all_groups.items())[:_MOST_COLUMNS])
    names = dict.fromkeys(row["policy"] for row in summary["rows"])
    labels = short_names(names, _LONGEST_LABEL, view)
    policies = _Policies(view.among(labels), line_styles(names), [*view.policies, baseline])

    figure, grid = _grid(list(groups), len(metrics) + bool(baseline), next(iter(keys.values())).heading)
    panel_rows = [list(map(_Column, groups.values(), row_of_axes)) for row_of_axes in grid]
    verdicts: list[Line2D] = []
    if baseline:
        is_paired = metrics[0] == "cost" and baseline.lower() == summary["reference"]
        verdicts = _draw_against(panel_rows.pop(1), metrics[0], baseline, policies, view, is_paired=is_paired)
    for columns, metric in zip(panel_rows, metrics, strict=True):
        _draw_metric(columns, metric, policies)
        _label_y(columns, view.metric_label(metric))

    sentences = _sentences(summary, has_dashes="cost" in metrics)
    if len(groups) < len(all_groups):
        sentences.append(f"These are the first {len(groups)} of {counted(len(all_groups), 'setting')}.")
    note = wrapped("\n".join(sentences), round(_NOTE_CHARACTERS_AN_INCH * figure.get_figwidth()))
    lines = sorted(legend_handles(figure.axes), key=lambda line: line.get_label() == "overloaded")
    add_legend(figure, [*lines, *verdicts], note or None)
    return figure


def _by_title(rows: Sequence[Row], keys: Mapping[str, KeyWords]) -> dict[str, list[Row]]:
    """Return the rows of each column of panels, by its title."""
    first, *others = keys
    groups = defaultdict[str, list[Row]](list)
    for row in rows:
        title = "\n".join(keys[key].at(row[key]) for key in others)
        groups[title].append({**row, _X: keys[first].values[row[first]]})
    return groups


def _grid(titles: Sequence[str], height: int, x_label: str) -> tuple[Figure, list[list[Axes]]]:
    """Return a figure, and `height` rows with a panel for each title. Too many to fit across go on below."""
    bands = math.ceil(len(titles) / _MOST_ACROSS)
    across = math.ceil(len(titles) / bands)
    width_in = COLUMN_IN if across == 1 else PAGE_IN
    characters = round(_CHARACTERS_AN_INCH * width_in / across)
    titles = [wrapped(title, characters) for title in titles]
    band_in = _PANEL_IN * height + 0.35 + LINE_IN * max(len(title.splitlines()) for title in titles)
    figure = Figure(figsize=(width_in, bands * band_in), layout="constrained")
    cells = figure.add_gridspec(bands * height, across)
    grid: list[list[Axes]] = [[] for _ in range(height)]
    for at, title in enumerate(titles):
        band, place = divmod(at, across)
        for level, row in enumerate(grid):
            above = grid[0][at] if level else None
            axes = figure.add_subplot(cells[band * height + level, place], sharex=above, sharey=next(iter(row), None))
            axes.tick_params(labelbottom=level == height - 1, labelleft=place == 0)
            axes.grid(alpha=0.25)
            axes.margins(x=0.1)  # Room for the marks that stand aside.
            row.append(axes)
        grid[0][at].set_title(title)
        grid[-1][at].set_xlabel(wrapped(x_label, characters))
    return figure, grid


def _label_y(columns: Sequence[_Column], words: str) -> None:
    for _, axes in columns:
        cell = axes.get_subplotspec()
        if cell and cell.is_first_col():
            axes.set_ylabel(wrapped(words, _Y_LABEL_CHARACTERS))


def _draw_metric(columns: Sequence[_Column], metric: str, policies: _Policies) -> None:
    key = METRICS[metric].key
    labels = {name: wrapped(words, _LEGEND_CHARACTERS) for name, words in policies.labels.items()}
    means = []
    seed_costs = defaultdict[str, list[float]](list)
    for all_rows, axes in columns:
        positions = _positions(axes, all_rows)
        rows = [row for row in all_rows if row["policy"] in labels]
        draw_lines(axes, Panel(rows, _X, key, rings_overloaded=True), positions, labels, policies.styles)
        means.append(_by_policy({cell: one.mean for cell, one in over_seeds(rows, ("policy", _X), key).items()}))
        for (name, value), costs in checkpoint_costs(rows if metric == "cost" else (), ("policy", _X)).items():
            colour = policies.styles[str(name)]["color"]
            axes.plot([positions[value]] * len(costs), costs, "_", color=colour, gid=f"seeds {name}")
            seed_costs[str(name)] += costs
    off_scale = far_off(_joined(means), policies.kept)
    in_view = [
        value for name, values in _joined([*means, seed_costs]).items() if name not in off_scale for value in values
    ]
    if in_view:
        scale_y(columns[0].axes, key, in_view)
    _name_off_scale(columns, means, off_scale, policies, ".0%" if METRICS[metric].is_share else ".3g")


def _draw_against(
    columns: Sequence[_Column], metric: str, baseline: str, policies: _Policies, view: View, *, is_paired: bool
) -> list[Line2D]:
    """Draw each policy's difference from the baseline, and return the legend's handles for any verdicts."""
    key = METRICS[metric].key
    is_ratio = not METRICS[metric].is_share and all(row[key] > 0 for rows, _ in columns for row in rows)
    by_column: list[Differences] = []
    for rows, _ in columns:
        if is_paired:
            differences = paired_differences(rows, _X, is_ratio=is_ratio)
        else:
            differences = differences_of_means(rows, _X, key, baseline, is_ratio=is_ratio)
        by_column.append({cell: one for cell, one in differences.items() if cell[0] in policies.labels})
    if not any(by_column) and view.baseline:
        raise InputError(f"this result has no policy to set against `{baseline}`")
    values = [_by_policy({cell: one.value for cell, one in own.items()}) for own in by_column]
    off_scale = far_off(_joined(values) | {baseline: [0.0]}, policies.kept)
    for (rows, axes), own in zip(columns, by_column, strict=True):
        in_view = {cell: one for cell, one in own.items() if cell[0] not in off_scale}
        draw_differences(axes, in_view, _positions(axes, rows), policies.styles)
    is_percent = is_ratio or METRICS[metric].is_share
    is_log = scale_differences_axis([axes for _, axes in columns], is_percent=is_percent)
    _name_off_scale(columns, values, off_scale, policies, "+.0%" if is_percent else "+.3g")
    name = short_names(policies.styles, view=view).get(baseline, baseline)
    words = f"{view.labels.get(metric, metric.capitalize())} {'against' if is_ratio else 'minus'} {name}'s"
    _label_y(columns, f"{words}{', paired' * is_paired}" + "\n(log beyond ±10%)" * is_log)
    drawn = [one for own in by_column for (policy, _), one in own.items() if policy not in off_scale]
    return verdict_keys(drawn) if is_paired else []


def _positions(axes: Axes, rows: Sequence[Row]) -> dict[Any, float]:
    cell = axes.get_subplotspec()
    return place_along_x(axes, [row[_X] for row in rows], cell.get_gridspec().ncols if cell else 1)


def _by_policy(values: Mapping[Any, float]) -> dict[str, list[float]]:
    """Return each policy's values, from those by policy and point."""
    return _joined([{name: [value]} for (name, _), value in values.items()])


def _joined(parts: Sequence[Mapping[str, list[float]]]) -> dict[str, list[float]]:
    whole = defaultdict[str, list[float]](list)
    for part in parts:
        for name, values in part.items():
            whole[name] += values
    return whole


def _name_off_scale(
    columns: Sequence[_Column],
    values: Sequence[Mapping[str, list[float]]],
    off_scale: Sequence[str],
    policies: _Policies,
    form: str,
) -> None:
    """Write above each panel how far the baselines go that leave it."""
    low, high = columns[0].axes.get_ylim()
    for (_, axes), own in zip(columns, values, strict=True):
        lines = []
        for name in off_scale:
            beyond = [value for value in own.get(name, ()) if not low <= value <= high]
            if beyond:
                arrow, furthest = ("↑", max(beyond)) if max(beyond) > high else ("↓", min(beyond))
                lines.append(f"{arrow} {policies.labels[name]:.16} off scale, to {furthest:{form}}")
        if lines:
            backing = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
            text = axes.annotate("\n".join(lines), (0.02, 1), xycoords="axes fraction", va="top", bbox=backing)
            text.set(fontsize=SMALLEST_PT, gid="off scale", in_layout=False)


def _sentences(summary: Summary, *, has_dashes: bool) -> list[str]:
    """Return what the legend says of the intervals."""
    caveats = summary["caveats"]
    seeds = len({row["seed"] for row in summary["rows"]})
    means = f"Means over {seeds} seeds, with 95% intervals" + (" where the episodes differ." if caveats else ".")
    sentences = [means, *caveats] if seeds > 1 else [*caveats] or ["Bands and bars are 95% intervals."]
    if has_dashes and any(row.get("checkpoint") for row in summary["rows"]):
        sentences.append("Each dash is one of a method's training seeds.")
    return sentences
