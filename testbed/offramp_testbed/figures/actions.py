"""What each policy chose for each of the scenario's actions, as shares of the most that it could have."""

from matplotlib.axes import Axes

from offramp.summary.actions import BINS
from offramp_testbed.figures.groups import labels_of
from offramp_testbed.figures.layout import LINE_IN, SMALLEST_PT, column, wrapped
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled
from offramp_testbed.reporting.actions import FIELDS
from offramp_testbed.reporting.tables import ByName, Summary
from offramp_testbed.reporting.view import WHOLE, View

_NAME_CHARACTERS = 16
_TALLEST = 0.8  # Of a row.
_GAP = 0.6  # In bins, before the bar of those at the most.
_LOWERED = "#0072b2"
_AT_THE_MOST = "#999999"
_NOTE = "A bar's height is how often those values were chosen."


@styled
def actions_figure(policies: ByName, view: View = WHOLE) -> Figure:
    """Draw a panel for each field, with a histogram for each policy. Those that used no action are only named."""
    policies = view.among(policies)
    users = {name: own for name, own in policies.items() if any(use["lowered_rate"] for use in own["actions"].values())}
    labels = labels_of(policies, view)
    shown = users or policies
    names = [wrapped(labels[name], _NAME_CHARACTERS) for name in shown]
    fields = list(next(iter(shown.values()))["actions"])
    note = _NOTE
    if len(shown) < len(policies):
        note += f"\nAlways at the most: {', '.join(labels[name] for name in policies if name not in shown)}."
    note = wrapped(note)
    row_in = max(0.34, 0.06 + LINE_IN * max(len(name.splitlines()) for name in names))
    margins_in = 0.35 + LINE_IN * len(note.splitlines())
    figure, panels = column([0.27 + row_in * len(shown)] * len(fields), margins_in, sharex=True)
    for axes, field in zip(panels, fields, strict=True):
        _draw_panel(axes, [own["actions"][field] for own in shown.values()], field)
        axes.set_yticks([row + 0.5 for row in range(len(names))], names)
    panels[-1].set_xlabel("Share of the most that there was")
    figure.supxlabel(note, fontsize=SMALLEST_PT)
    return figure


def _draw_panel(axes: Axes, uses: list[Summary], field: str) -> None:
    lefts = [*range(BINS), BINS + _GAP]
    colours = [_LOWERED] * BINS + [_AT_THE_MOST]
    tallest = max((max(use["histogram"]) / use["subtasks"] for use in uses if use["subtasks"]), default=1.0)
    for row, use in enumerate(uses):
        axes.axhline(row + 1, color="black", linewidth=0.4)
        if use["subtasks"]:
            heights = [-_TALLEST * count / use["subtasks"] / tallest for count in use["histogram"]]
            axes.bar(lefts, heights, 0.94, row + 1, align="edge", color=colours, gid=field)
    means = axes.secondary_yaxis("right")
    words = [f"mean {use['mean_share']:.0%}" if use["subtasks"] else "none" for use in uses]
    means.set_yticks([row + 0.5 for row in range(len(uses))], words)
    for side, spine in ((axes, "left"), (means, "right")):
        side.tick_params(axis="y", length=0)
        side.spines[spine].set_visible(False)
    ticks = range(0, BINS, 2)
    axes.set_xticks([*ticks, BINS + _GAP + 0.5], [*(f"{tick / BINS:.0%}" for tick in ticks), "the most"])
    axes.set(xlim=(0, BINS + _GAP + 1), ylim=(len(uses), 0))
    axes.set_title(f"{FIELDS[field].label}: of {FIELDS[field].applies_to}", loc="left")
    axes.set_title(f"tallest: {tallest:.0%}", loc="right", fontsize=SMALLEST_PT)
