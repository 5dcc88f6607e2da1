"""A serving vehicle's figure: each request's latency against its deadline, and where it ran."""

from array import array
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from offramp.serving.records import ANSWERED, FALLBACK, LOCAL, RequestRecord
from offramp_testbed.analysis.serving.summary import route_of
from offramp_testbed.figures.layout import COLUMN_IN, add_legend, short_names
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled

_LOCAL_COLOUR = "#e69f00"
_MISS_COLOUR = "#d22f27"
_COLOURS = ("#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#5e3c99", "#8c510a")
_MARKERS = "osDv<>"
_MOST_DRAWN_AS_VECTORS = 5000
_FARTHEST_DEADLINE = 20  # Times the slowest request. A later one would flatten them all.


class _Points:
    def __init__(self) -> None:
        self.arrivals_s = array("d")
        self.times_s = array("d")

    def __len__(self) -> int:
        return len(self.times_s)

    def add(self, record: RequestRecord, time_s: float) -> None:
        self.arrivals_s.append(record.arrival_unix_s)
        self.times_s.append(time_s)


def _time_unit(span_s: float) -> tuple[str, float]:
    if span_s < 600:
        return "seconds", 1.0
    return ("minutes", 60.0) if span_s < 6 * 3600 else ("hours", 3600.0)


@styled
def latency_figure(records: Iterable[RequestRecord]) -> Figure:
    """Draw a mark for each request. One with no answer stands at the time when it ended."""
    routes = defaultdict[str, _Points](_Points)
    everything, deadlines, missed, rescued, fallbacks = (_Points() for _ in range(5))
    for record in records:
        everything.add(record, record.delay_s)
        if record.outcome != ANSWERED:
            missed.add(record, record.delay_s)
        elif record.answered_by == FALLBACK:
            fallbacks.add(record, record.delay_s)
        else:
            routes[route_of(record)].add(record, record.delay_s)
        if record.rescued:
            rescued.add(record, record.delay_s)
        if record.deadline_s is not None:
            deadlines.add(record, record.deadline_s)

    figure = Figure(figsize=(2 * COLUMN_IN, 2.6), layout="constrained")
    axes: Axes = figure.subplots()
    first_s = min(everything.arrivals_s, default=0.0)
    unit, unit_s = _time_unit(max(everything.arrivals_s, default=0.0) - first_s)
    keys: list[Line2D] = []

    def draw(points: _Points, label: str, marker: str, colour: str, size: float = 2.2, fill: str = "full") -> None:
        if points:
            along = (np.array(points.arrivals_s) - first_s) / unit_s
            style = {"marker": marker, "color": colour, "markersize": size, "markeredgewidth": 0.5, "fillstyle": fill}
            is_many = len(everything) > _MOST_DRAWN_AS_VECTORS
            line = Line2D(along, 1000 * np.array(points.times_s), linestyle="", label=label, rasterized=is_many)
            line.set(**style)
            keys.append(axes.add_line(line))

    draw(deadlines, "deadline", "_", "black", 3)
    draw(routes.pop(LOCAL, _Points()), LOCAL, "s", _LOCAL_COLOUR)
    names = short_names(sorted(routes, key=lambda route: -len(routes[route]))[: len(_COLOURS)])
    for (route, name), marker, colour in zip(names.items(), _MARKERS, _COLOURS, strict=False):
        draw(routes.pop(route), name, marker, colour)
    elsewhere = _Points()
    for points in routes.values():
        elsewhere.arrivals_s += points.arrivals_s
        elsewhere.times_s += points.times_s
    draw(elsewhere, "elsewhere", ".", "#7f7f7f")
    draw(fallbacks, "fallback model", "^", "#555555", 3)
    draw(rescued, "rescued", "o", "black", 4.5, "none")
    draw(missed, "no answer", "x", _MISS_COLOUR, 3.5)

    slowest_s = max(max(everything.times_s, default=0.0), 0.001)
    top_s = max(slowest_s, min(max(deadlines.times_s, default=0.0), _FARTHEST_DEADLINE * slowest_s))
    axes.autoscale_view()
    axes.set(xlabel=f"{unit.capitalize()} since the first request", ylabel="Latency (ms)", ylim=(0, 1080 * top_s))
    axes.grid(alpha=0.3)
    if keys:
        add_legend(figure, keys)
    return figure
