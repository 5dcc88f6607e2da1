"""A bar of parts for each policy: where its tasks' time went, where its subtasks went, and why its tasks failed."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from offramp.model.kinds import KINDS
from offramp_testbed.figures.groups import by_class, labels_of
from offramp_testbed.figures.layout import KIND_HATCHES, LINE_IN, SMALLEST_PT, add_legend, as_percent, column, wrapped
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled
from offramp_testbed.reporting.failures import CAUSES, failure_rate
from offramp_testbed.reporting.tables import ByName, Summary
from offramp_testbed.reporting.view import WHOLE, View
from offramp_testbed.reporting.words import capitalized

_NAME_CHARACTERS = 18
_FURTHEST_FROM_MEDIAN = 3
_SLIVER = 0.003  # Of a bar. A smaller part cannot be seen, so the legend leaves it out.


class _Part(NamedTuple):
    label: str
    colour: str
    hatch: str


_TIMES = {
    "waiting": _Part("waiting on the RV", "white", ""),
    "link_wait": _Part("waiting for a link", "#d9d9d9", "\\\\\\\\"),
    "upload": _Part("upload", "#9fd3f2", "////"),
    "wires": _Part("wires", "black", ""),
    "queue": _Part("queue", "#f0b84a", "...."),
    "computing": _Part("computing", "#2b8cc4", ""),
    "download": _Part("download", "#8fdcc0", "xxxx"),
    "network": _Part("network", "#e58fb0", "||||"),
    "padding": _Part("after a failure", "#d55e00", "----"),
}
_CAUSES = {
    "deadline": _Part(CAUSES["deadline"].label, "#e8843c", ""),
    "rejected": _Part(CAUSES["rejected"].label, "#f0b84a", "...."),
    "result_lost": _Part(CAUSES["result_lost"].label, "#9fd3f2", "////"),
    "out_of_range": _Part(CAUSES["out_of_range"].label, "#e58fb0", "xxxx"),
}
_PLACES = {kind.name: _Part(kind.label, kind.colour, KIND_HATCHES[kind.name]) for kind in KINDS}


@styled
def time_figure(policies: ByName, view: View = WHOLE) -> Figure:
    """Draw where each policy's tasks spent their time."""
    policies = view.among(policies)
    figure, panels = _stacks(policies, lambda own: own["delay_parts_s"], _TIMES, view)
    for axes, group in zip(panels, by_class(policies).values(), strict=True):
        delays_s = [own["mean_delay_s"] for own in group.values()]
        # One hopeless policy must not flatten the others. Its bar runs off the edge, and its number says how far.
        most_s = _FURTHEST_FROM_MEDIAN * np.median(delays_s)
        end_s = max(one for one in delays_s if one <= most_s) * (1.3 if max(delays_s) > most_s else 1.02) or 1
        axes.set_xlim(0, end_s)
        for row, delay_s in enumerate(delays_s):
            arrow = "→ " if delay_s > end_s else ""
            _write_beside(axes, row, f"{arrow}{delay_s:.3g}")
        axes.locator_params("x", nbins=5)
    panels[-1].set_xlabel("Mean task delay (s)")
    return figure


@styled
def places_figure(policies: ByName, view: View = WHOLE) -> Figure:
    """Draw each policy's share of subtasks in each kind of place."""
    policies = view.among(policies)
    figure, panels = _stacks(policies, lambda own: own["places"], _PLACES, view)
    for axes in panels:
        axes.set_xlim(0, 1)
        axes.xaxis.set_major_formatter(as_percent())
    panels[-1].set_xlabel("Share of subtasks")
    return figure


@styled
def failures_figure(policies: ByName, view: View = WHOLE) -> Figure:
    """Draw each policy's share of tasks that failed, by cause."""
    policies = view.among(policies)
    figure, panels = _stacks(policies, _failed_shares, _CAUSES, view)
    groups = by_class(policies).values()
    most = max(failure_rate(own) for group in groups for own in group.values())
    for axes, group in zip(panels, groups, strict=True):
        axes.set_xlim(0, min(1.02 * most, 1))
        axes.xaxis.set_major_formatter(as_percent())
        axes.locator_params("x", nbins=5)
        for row, own in enumerate(group.values()):
            _write_beside(axes, row, f"{failure_rate(own):.1%}")
    panels[-1].set_xlabel("Tasks that failed")
    return figure


def _failed_shares(own: Summary) -> dict[str, float]:
    return {reason: own["failures"].get(reason, 0) / own["ended"] for reason in CAUSES}


def _write_beside(axes: Axes, row: int, text: str) -> None:
    where = (1, row), (3, 0), axes.get_yaxis_transform(), "offset points"
    axes.annotate(text, *where, va="center", fontsize=SMALLEST_PT)


def _stacks(
    policies: ByName, sizes_of: Callable[[Summary], Mapping[str, float]], parts: Mapping[str, _Part], view: View
) -> tuple[Figure, list[Axes]]:
    """Draw a bar of parts for each policy, without the parts that no policy has."""
    groups = by_class(policies)
    labels = {name: wrapped(words, _NAME_CHARACTERS) for name, words in labels_of(policies, view).items()}
    row_in = 0.09 + LINE_IN * max(len(words.splitlines()) for words in labels.values())
    figure, panels = column([0.25 + row_in * len(group) for group in groups.values()], 0.1 + 0.15 * len(groups))
    styles: dict[str, dict[str, Any]] = {
        name: {
            "facecolor": part.colour,
            "hatch": part.hatch,
            "label": part.label,
            "edgecolor": "black",
            "linewidth": 0.4,
        }
        for name, part in parts.items()
        if any(sizes_of(own)[name] for own in policies.values())
    }
    for axes, (title, group) in zip(panels, groups.items(), strict=True):
        lefts = np.zeros(len(group))
        for name, own_style in styles.items():
            widths = [sizes_of(own)[name] for own in group.values()]
            axes.barh(range(len(group)), widths, 0.7, lefts, **own_style)
            lefts = lefts + widths
        axes.set_yticks(range(len(group)), [labels[name] for name in group])
        axes.set_ylim(len(group) - 0.5, -0.6)
        axes.set_title(capitalized(title[:40]), loc="left")
    bars = [sizes_of(own) for group in groups.values() for own in group.values()]
    seen = [name for name in styles if any(bar[name] > _SLIVER * sum(bar.values()) for bar in bars)]
    if seen:
        add_legend(figure, [Patch(**styles[name]) for name in seen])
    return figure, panels
