"""A Gantt chart of some tasks: what was sent, queued and computed, where and when."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from offramp.model.kinds import KINDS, KINDS_BY_NAME
from offramp.summary.percentiles import Percentiles
from offramp.text import folder_hider
from offramp_testbed.analysis.coverage import Span
from offramp_testbed.analysis.schedules import Schedule
from offramp_testbed.figures.lanes import Bar, Group, Row, groups_of
from offramp_testbed.figures.layout import (
    COLUMN_IN,
    KIND_HATCHES,
    LATE,
    LINE_IN,
    PAGE_IN,
    SMALLEST_PT,
    add_legend,
    legend_handles,
    wrapped,
)
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled
from offramp_testbed.reporting.failures import CAUSES

_LANE_IN = 0.17
_MOST_HEIGHT_IN = 100.0
_CHARACTERS_ACROSS = 88
_TITLE_CHARACTERS_AN_INCH = 15
_FURTHEST_DEADLINE = 3  # Times the span of the work. One that is further off would flatten the bars.
_MOST_CLASSES_SHOWN = 6
_LONGEST_HEADING_IN_A_COLUMN = 26
_THINNEST_LANE_WITH_TEXT = 0.7
_SLIVER = 0.003  # Of the time axis.
_DARK = 1.3  # Of red, green and blue together.
_FAILED = "#d1242f"
_GREY = "#777777"
_HEIGHTS = {"link": 0.34, "upload": 0.76, "wire": 0.1, "queue": 0.34, "computing": 0.76, "download": 0.76}
_FAILURE_MARKERS = {"deadline": "X", "rejected": "s", "result_lost": "o", "out_of_range": "^"}
_UNCOVERED: dict[str, Any] = {"facecolor": (_FAILED, 0.1), "linewidth": 0}
_WORDS = {
    "link": "waiting for a link",
    "upload": "uploading (pale)",
    "wire": "in transit",
    "queue": "queued",
    "download": "downloading",
}


Point = tuple[float, float]
"""A time, and a height in lanes from the top."""


def draw_gantt(schedules: Mapping[str, Schedule], title: str, path: Path) -> None:
    """Save the chart of `gantt_figure`."""
    gantt_figure(schedules, title).savefig(path)


@styled
def gantt_figure(schedules: Mapping[str, Schedule], title: str) -> Figure:
    """Draw a panel for each schedule, on one time axis."""
    panels = [groups_of(schedule) for schedule in schedules.values()]
    tasks = [task for schedule in schedules.values() for task in schedule.tasks]
    subtasks = [row for schedule in schedules.values() for row in schedule.subtasks]

    # A character that no font has is spelt out, as `ascii` does.
    longest_heading = max(len(ascii(group.heading + group.note)) for groups in panels for group in groups)
    fits_a_column = len(tasks) == len(schedules) and longest_heading <= _LONGEST_HEADING_IN_A_COLUMN
    width_in = COLUMN_IN if fits_a_column else PAGE_IN
    hide_folders = folder_hider(schedules)
    characters = round(_TITLE_CHARACTERS_AN_INCH * (width_in - 0.5))
    titles = [
        wrapped("\n".join(_title(f"{hide_folders(name)}: {title}", schedule.tasks)), characters)
        for name, schedule in schedules.items()
    ]
    heights = [sum(group.height for group in groups) for groups in panels]
    height_in = 0.45 + _LANE_IN * sum(heights) + sum(0.2 + LINE_IN * len(words.splitlines()) for words in titles)
    figure = Figure(figsize=(width_in, min(height_in, _MOST_HEIGHT_IN)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]

    start_s, span_s = _time_span(tasks, subtasks)
    for axes, groups, panel_title, schedule in zip(column, panels, titles, schedules.values(), strict=True):
        failures_s = _failure_times(schedule)
        _draw_panel(axes, groups, failures_s, span_s)
        _shade_uncovered(axes, groups, schedule, (start_s - 0.01 * span_s, start_s + 1.01 * span_s))
        axes.set_title(panel_title, loc="left", fontsize=7.5)
        if len(schedule.tasks) == 1:
            _draw_deadline(axes, schedule.tasks[0], start_s + span_s)
            for failed_s in failures_s.values():
                label = f"failed: {CAUSES[schedule.tasks[0]['failure']].label}"
                axes.axvline(failed_s, color=_FAILED, linewidth=1.6, zorder=1.9, label=label)
    column[-1].set(xlabel="Time (s)", xlim=(start_s - 0.01 * span_s, start_s + 1.01 * span_s))
    column[-1].ticklabel_format(axis="x", useOffset=False)
    add_legend(figure, _legend(figure.axes))
    return figure


def _time_span(tasks: Sequence[Row], subtasks: Sequence[Row]) -> tuple[float, float]:
    """Return the start and the length of the time axis: all the work, and the deadlines that are near enough."""
    start_s = min(task["release_s"] for task in tasks)
    work_s = max(max(row["finish_s"] for row in subtasks) - start_s, 1e-6)
    dues_s = (_due_s(task) - start_s for task in tasks)
    return start_s, max([work_s, *(1.02 * due_s for due_s in dues_s if due_s <= _FURTHEST_DEADLINE * work_s)])


def _failure_times(schedule: Schedule) -> dict[str, float]:
    """Return when each task that failed did so, by its id."""
    return {row["task"]: row["finish_s"] for row in schedule.subtasks if row["state"] != "done"}


def _shade_uncovered(axes: Axes, groups: list[Group], schedule: Schedule, shown_s: Span) -> None:
    """Shade each RV's rows while no RSU covers it."""
    spans_s = {name: schedule.uncovered(name, *shown_s) for name in {group.vehicle for group in groups} - {""}}
    boxes = []
    top = 0.0
    for group in groups:
        bottom = top + group.height
        for from_s, to_s in spans_s.get(group.vehicle, ()):
            boxes.append([(from_s, top), (from_s, bottom), (to_s, bottom), (to_s, top)])
        top = bottom
    if boxes:
        axes.add_collection(PolyCollection(boxes, gid="uncovered", zorder=0.5, **_UNCOVERED))


def _draw_deadline(axes: Axes, task: Row, end_s: float) -> None:
    label = f"deadline, {task['deadline_s']:.3g} s"
    if _due_s(task) > end_s:
        label += " →"
    axes.axvline(_due_s(task), color=LATE, linestyle="--", label=label)


def _due_s(task: Row) -> float:
    return float(task["release_s"] + task["deadline_s"])


def _title(subject: str, tasks: Sequence[Row]) -> list[str]:
    if len(tasks) == 1:
        task = tasks[0]
        rank = f", class {task['class']:.30}" if task["class"] else ""
        rank += f", priority {task['priority']:g}" if task["priority"] else ""
        failed = f"; failed: {CAUSES[task['failure']].in_words}" if task["failure"] else ""
        return [f"{subject}{rank}, cost {task['cost']:.3g}, delay {task['delay_s']:.3g} s{failed}"]
    names = sorted({task["class"] for task in tasks} - {""})[:_MOST_CLASSES_SHOWN]
    classes = (_figures(f"    {name[:30]}", [task for task in tasks if task["class"] == name]) for name in names)
    return [subject, _figures("    all tasks", tasks), *classes]


def _figures(subject: str, tasks: Sequence[Row]) -> str:
    delays = Percentiles()
    delays_s = np.array([task["delay_s"] for task in tasks])
    delays.add(delays_s)
    percentiles = ", ".join(f"{name} {value:.3g}" for name, value in delays.summary().items())
    delay = f"mean delay {delays_s.mean():.3g} s ({percentiles})"
    cost = np.mean([task["cost"] for task in tasks])
    failed = sum(bool(task["failure"]) for task in tasks)
    late = sum(task["missed"] for task in tasks) - failed
    missed = f"{failed} of {len(tasks)} failed" if failed else f"{late} of {len(tasks)} late"
    if failed and late:
        missed += f", {late} late"
    return f"{subject}: mean cost {cost:.3g}, {delay}, {missed}"


class _Shapes:
    """What a panel draws. It is gathered first, since Matplotlib is quick only with many shapes at once."""

    def __init__(self) -> None:
        self.boxes = defaultdict[tuple[str, str], list[list[Point]]](list)  # By phase and kind of place.
        self.releases: list[Point] = []
        self.deadlines: list[Point] = []
        self.late_ends: list[Point] = []
        self.failures = defaultdict[str, list[Point]](list)  # By cause.


def _draw_panel(axes: Axes, groups: list[Group], failures_s: Mapping[str, float], span_s: float) -> None:
    shapes = _Shapes()
    ticks = []
    top = 0.0
    for at, group in enumerate(groups):
        ticks.append(top + group.height / 2)
        axes.axhspan(top, top + group.height, color="#f4f4f4" if at % 2 else "white", zorder=0, linewidth=0)
        _lay_out_group(axes, group, top, failures_s, span_s, shapes)
        top += group.height
    for (phase, kind), boxes in shapes.boxes.items():
        style = _phase_style(phase, kind)
        if phase == "computing":  # A white edge parts neighbours, but would hide a sliver.
            colour = KINDS_BY_NAME[kind].colour
            style["edgecolor"] = ["white" if box[2][0] - box[0][0] > _SLIVER * span_s else colour for box in boxes]
        axes.add_collection(PolyCollection(boxes, gid=f"{phase}-{kind}", **style))
    for points, marker, size_pt, face, label in (
        (shapes.releases, "v", 3, "black", "released"),
        (shapes.deadlines, "d", 5, "white", "deadline"),
        (shapes.late_ends, "x", 5, "black", "ended late"),
    ):
        if points:
            style = {"markersize": size_pt, "markerfacecolor": face, "markeredgewidth": 0.7}
            axes.plot(*zip(*points, strict=True), marker, color="black", label=label, **style)
    for reason, points in sorted(shapes.failures.items()):
        style = {"color": _FAILED, "markersize": 4.5, "markeredgecolor": "white", "markeredgewidth": 0.4}
        label = f"failed: {CAUSES[reason].label}"
        axes.plot(*zip(*points, strict=True), _FAILURE_MARKERS[reason], label=label, **style)
    axes.set_yticks(ticks, [group.heading for group in groups])
    axes.set_ylim(top, 0)
    if any(group.note for group in groups):
        notes = axes.secondary_yaxis("right")
        notes.set_yticks(ticks, [group.note for group in groups])
        notes.tick_params(length=0)
        notes.spines["right"].set_visible(False)


def _lay_out_group(
    axes: Axes, group: Group, top: float, failures_s: Mapping[str, float], span_s: float, shapes: _Shapes
) -> None:
    """Add a group's boxes and marks to the shapes, and write on its bars."""
    lane_height = group.height / len(group.lanes)
    starts = defaultdict[str, list[Point]](list)  # Of each task's bars.
    ends = defaultdict[str, list[Point]](list)
    for number, lane in enumerate(group.lanes):
        y = top + (number + 0.5) * lane_height
        for bar in lane:
            starts[bar.task].append((bar.phases[0].from_s, y - lane_height * 0.4))
            ends[bar.task].append((bar.phases[-1].to_s, y))
            for phase, from_s, to_s in bar.phases:
                low = y - _HEIGHTS[phase] * lane_height / 2
                high = y + _HEIGHTS[phase] * lane_height / 2
                shapes.boxes[phase, bar.kind].append([(from_s, low), (from_s, high), (to_s, high), (to_s, low)])
            if (bar.text or bar.settings) and lane_height >= _THINNEST_LANE_WITH_TEXT:
                _write_on(axes, bar, y, span_s)
    middle = (0.0, top + group.height / 2)
    for task in group.tasks:
        _, first_y = min(starts[task["task"]], default=middle)
        last_end = max(ends[task["task"]], default=middle)
        shapes.releases.append((task["release_s"], first_y))
        if task["failure"] != "deadline":  # Its mark would stand on the same spot.
            shapes.deadlines.append((_due_s(task), last_end[1]))
        if task["failure"]:
            shapes.failures[task["failure"]].append((failures_s[task["task"]], last_end[1]))
        elif task["missed"] and ends[task["task"]]:
            shapes.late_ends.append(last_end)


def _phase_style(phase: str, kind: str = "") -> dict[str, Any]:
    colour = KINDS_BY_NAME[kind].colour if kind else _GREY
    pale = tuple(0.7 + 0.3 * part for part in to_rgb(colour))
    styles: dict[str, dict[str, Any]] = {
        "link": {"facecolor": "white", "edgecolor": colour, "linewidth": 0.5},
        "upload": {"facecolor": pale, "edgecolor": "white", "linewidth": 0.4},
        "wire": {"facecolor": "black"},
        "queue": {"facecolor": "#999999"},
        "computing": {"facecolor": colour, "edgecolor": "white", "hatch": KIND_HATCHES.get(kind), "linewidth": 0.4},
        "download": {"facecolor": "white", "edgecolor": colour, "hatch": "//////", "linewidth": 0.4},
    }
    return {"linewidth": 0} | styles[phase]


def _write_on(axes: Axes, bar: Bar, y: float, span_s: float) -> None:
    """Write the bar's text on its longest plain part, with its settings too, as far as they fit there."""
    parts = [(to_s - from_s, from_s, name) for name, from_s, to_s in bar.phases if name in ("upload", "computing")]
    width_s, left_s, name = max(parts, default=(0.0, 0.0, ""))
    texts = ", ".join(filter(None, (bar.text, bar.settings))), bar.text, bar.brief
    text = next((one for one in texts if width_s / span_s * _CHARACTERS_ACROSS > len(one)), "")
    if text:
        colour = "white" if name == "computing" and sum(to_rgb(KINDS_BY_NAME[bar.kind].colour)) < _DARK else "black"
        axes.text(left_s + width_s / 2, y, text, ha="center", va="center_baseline", fontsize=SMALLEST_PT, color=colour)


def _legend(column: Sequence[Axes]) -> list[Artist]:
    """Return the legend's handles for what is drawn. Colour and hatching both tell the kind of place."""
    drawn = {word for axes in column for boxes in axes.collections for word in str(boxes.get_gid()).split("-")}
    return [
        *(
            Patch(label=f"computing, {kind.label}", **_phase_style("computing", kind.name))
            for kind in KINDS
            if kind.name in drawn
        ),
        *(_key(name, words) for name, words in _WORDS.items() if name in drawn),
        *([Patch(label="no RSU covers the RV", **_UNCOVERED)] if "uncovered" in drawn else []),
        *legend_handles(column),
    ] or [Patch(color="white", label="nothing took any time")]


def _key(phase: str, words: str) -> Artist:
    styles = _phase_style(phase)
    if phase in ("wire", "queue"):
        return Line2D([], [], color=styles["facecolor"], linewidth=12 * _HEIGHTS[phase], label=words)
    return Patch(label=words, **styles)
