"""What keeps figures legible in a journal's column, and in grey."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from offramp.text import folder_hider
from offramp_testbed.figures.saving import Figure
from offramp_testbed.reporting.view import WHOLE, View
from offramp_testbed.reporting.words import label

COLUMN_IN = 3.5
PAGE_IN = 7.16
SMALLEST_PT = 7
LINE_IN = 0.135
LATE = "#d55e00"
NOT_CLEAR = ("within noise", "identical")
KIND_HATCHES = {"local": "///", "mec": "", "sv": "...", "cloud": "xxx"}

_EVEN_UP_TO = 0.1
_WIDEST_EVEN = 1.5
_MOST_LEVEL_DECADES = 2
_LONGEST_NAME = 40
_KEY_CHARACTERS = 8
_CHARACTERS_ACROSS = 62


def column(heights_in: Sequence[float], margins_in: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure of a column's width, and its panels of those heights, one below the other."""
    figure = Figure(figsize=(COLUMN_IN, sum(heights_in) + margins_in), layout="constrained")
    return figure, list(figure.subplots(len(heights_in), squeeze=False, height_ratios=heights_in, **options)[:, 0])


def short_names(names: Iterable[str], longest: int = _LONGEST_NAME, view: View = WHOLE) -> dict[str, str]:
    """Return each policy's label without this machine's folders, and cut to that length."""
    names = list(names)
    hide_folders = folder_hider(names)
    whole = {name: view.labels.get(name, label(hide_folders(name))) for name in names}
    return {name: one if len(one) <= longest else f"…{one[1 - longest :]}" for name, one in whole.items()}


def wrapped(text: str, characters: int = _CHARACTERS_ACROSS) -> str:
    return "\n".join(textwrap.fill(line, characters) for line in text.splitlines())


def legend_handles(panels: Iterable[Axes]) -> list[Artist]:
    """Return the labelled lines. Matplotlib's own list leaves out a policy whose name begins with an underscore."""
    lines = {str(line.get_label()): line for axes in panels for line in axes.lines}
    return [line for words, line in lines.items() if not words.startswith("_child")]


def add_legend(figure: Figure, keys: Sequence[Artist], title: str | None = None) -> None:
    """Add a legend below the panels, in as many columns as fit. The figure grows by its height."""
    key_lines = [line for key in keys for line in str(key.get_label()).split("\n")]
    longest = max(map(len, key_lines))
    columns = max(round(_CHARACTERS_ACROSS * figure.get_figwidth() / COLUMN_IN) // (longest + _KEY_CHARACTERS), 1)
    figure.legend(handles=keys, loc="outside lower center", ncols=columns, title=title, frameon=False)
    lines = math.ceil(len(key_lines) / columns) + len((title or "").splitlines())
    figure.set_figheight(figure.get_figheight() + 0.1 + LINE_IN * lines)


def as_percent(sign: str = "") -> FuncFormatter:
    """Return a formatter of shares as percentages, with no more digits than they need."""
    return FuncFormatter(lambda share, _: f"{round(100 * share, 9):{sign if round(share, 9) else ''}g}%")


def scale_differences(axes: Axes, name: str) -> bool:
    """Scale axis `x` or `y` for differences in shares. Return whether a wide one has made it logarithmic."""
    axis = axes.xaxis if name == "x" else axes.yaxis
    widest = max(map(abs, axis.get_data_interval()))
    is_log = bool(widest > _WIDEST_EVEN)
    if is_log:
        (axes.set_xscale if name == "x" else axes.set_yscale)("symlog", linthresh=_EVEN_UP_TO)
        decades = [10.0**power for power in range(-1, 12) if 10.0**power < 2 * widest]
        axis.set(major_locator=FixedLocator([-1, -_EVEN_UP_TO, 0, *decades]), minor_locator=NullLocator())
        figure = axes.get_figure(root=True)
        if name == "x" and len(decades) > _MOST_LEVEL_DECADES and figure:
            for tick in axis.get_ticklabels():  # Each ends at its tick.
                tick.set(rotation=40, horizontalalignment="right", rotation_mode="anchor")
            figure.set_figheight(figure.get_figheight() + 3 * LINE_IN)
    axes.autoscale_view()
    axis.set_major_formatter(as_percent("+"))
    return is_log
