"""A sweep's panel of each policy's difference from a baseline, at each point."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from offramp_testbed.analysis.seeds import over_seeds
from offramp_testbed.analysis.verdicts import FAILS_MORE
from offramp_testbed.figures.curves import Row
from offramp_testbed.figures.layout import NOT_CLEAR, scale_differences

_BOXES = {"s": "cheaper, but late", "D": "cheaper, but fails more"}
_DODGE_PT = 3
_WIDEST_DODGE_PT = 18  # Between two lines' bars at one value, and across them all.


class Difference(NamedTuple):
    """Only a paired one has an interval and a verdict."""

    value: float
    ci95: Sequence[float] = ()
    verdict: str = ""

    @property
    def box(self) -> str:
        """The marker that is drawn around one that is cheaper at a price."""
        if not self.verdict.startswith("cheaper"):
            return ""
        return "D" if self.verdict == FAILS_MORE else "s"


Differences = Mapping[tuple[str, Hashable], Difference]
"""By policy and point."""


def paired_differences(rows: Sequence[Row], x: str, *, is_ratio: bool) -> Differences:
    """Return the differences from the reference's cost, as shares of it if `is_ratio`."""
    judged = [row for row in rows if row["overall_verdict"]]
    costs = over_seeds(judged, ("policy", x), "mean_cost")
    differences = {}
    for row in judged:
        cell = row["policy"], row[x]
        more = row["overall_cost_difference"]
        unit = costs[cell].mean - more if is_ratio else 1.0
        ends = [row["overall_difference_low"], row["overall_difference_high"]]
        ci95 = [end / unit for end in ends if end is not None]
        differences[cell] = Difference(more / unit, ci95, row["overall_verdict"])
    return differences


def differences_of_means(rows: Sequence[Row], x: str, key: str, baseline: str, *, is_ratio: bool) -> Differences:
    """Return the differences from the baseline's mean, as shares of it if `is_ratio`."""
    means = over_seeds(rows, ("policy", x), key)
    differences = {}
    for (name, value), own in means.items():
        base = means.get((baseline, value))
        if base and name != baseline:
            differences[str(name), value] = Difference((own.mean - base.mean) / (base.mean if is_ratio else 1.0))
    return differences


def draw_differences(
    axes: Axes, differences: Differences, positions: Mapping[Any, float], styles: Mapping[str, dict[str, Any]]
) -> None:
    """Draw a mark for each. The policies stand a little apart, so that their bars do not hide each other."""
    names = list(dict.fromkeys(name for name, _ in differences))
    for (name, value), one in differences.items():
        shift_pt = min(_DODGE_PT, _WIDEST_DODGE_PT / len(names)) * (names.index(name) - (len(names) - 1) / 2)
        aside = offset_copy(axes.transData, axes.get_figure(root=True), shift_pt, units="points")
        at = positions[value]
        colour = styles[name]["color"]
        if one.ci95:
            axes.plot([at, at], one.ci95, color=colour, transform=aside, gid=f"interval {name}")
        face = "white" if one.verdict in NOT_CLEAR else colour
        mark: dict[str, Any] = styles[name] | {"markerfacecolor": face, "markersize": 4.5}
        axes.plot([at], [one.value], **mark, transform=aside, gid=f"{one.verdict or 'difference'} {name}")
        if one.box:
            axes.plot([at], [one.value], one.box, color="black", fillstyle="none", markersize=8, transform=aside)
        axes.update_datalim([(at, height) for height in (0, one.value, *one.ci95)])
    axes.axhline(0, color="black", linewidth=0.8)
    axes.margins(y=0.08)


def scale_differences_axis(panels: Sequence[Axes], *, is_percent: bool) -> bool:
    """Scale the y axis that the panels share. Return whether it has become logarithmic."""
    widest = max(panels, key=lambda axes: max(map(abs, axes.dataLim.intervaly)))
    widest.autoscale_view()
    return is_percent and scale_differences(widest, "y")


def verdict_keys(drawn: Sequence[Difference]) -> list[Line2D]:
    """Return the legend's handles for the verdicts."""
    boxes = {one.box for one in drawn}
    keys = [_key("better or worse"), _key("within noise", fillstyle="none")]
    return keys + [_key(words, box, fillstyle="none", markersize=8) for box, words in _BOXES.items() if box in boxes]


def _key(words: str, marker: str = "o", **styles: Any) -> Line2D:
    return Line2D([], [], color="black", linestyle="", marker=marker, label=words, **styles)
