"""A comparison's main figure: how each policy differs from greedy on the same episodes, and the verdict."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from offramp_testbed.figures.groups import labels_of
from offramp_testbed.figures.layout import (
    LINE_IN,
    NOT_CLEAR,
    SMALLEST_PT,
    as_percent,
    column,
    scale_differences,
    wrapped,
)
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled
from offramp_testbed.reporting.tables import Summary, cheapest_first
from offramp_testbed.reporting.words import counted

_NAME_CHARACTERS = 14
_VERDICT_CHARACTERS = 19


class _Difference(NamedTuple):
    value: float
    ci95: Sequence[float] | None
    is_clear: bool
    words: str


@styled
def comparison_figure(result: Summary) -> Figure:
    """Draw an upper panel for cost, and a lower one for missed deadlines if any were missed."""
    name = result["reference"]
    policies = cheapest_first(result)
    labels = [wrapped(words, _NAME_CHARACTERS) for own, words in labels_of(policies).items() if own != name]
    reference = policies.pop(name)
    costs = [_cost(result, own) for own in policies]
    costs = [one._replace(words=wrapped(one.words, _VERDICT_CHARACTERS)) for one in costs]
    lines = max(len(words.splitlines()) for words in (*labels, *(one.words for one in costs)))
    heights_in = [0.3 + len(labels) * (0.1 + LINE_IN * lines)]
    if any(own["deadline_miss_rate"] for own in (reference, *policies.values())):
        heights_in.append(0.3 + len(labels) * (0.07 + LINE_IN * max(len(words.splitlines()) for words in labels)))
    figure, panels = column(heights_in, 0.45 + 0.3 * len(heights_in))
    _draw(panels[0], labels, costs)
    is_log = bool(reference["mean_cost"]) and scale_differences(panels[0], "x")
    panels[0].set_title(f"mean task cost ({name}: {reference['mean_cost']:.3g})", loc="left")
    scale = "\n(logarithmic beyond ±10%)" if is_log else ""
    panels[0].set_xlabel(f"difference from {name}'s{scale}")
    for axes in panels[1:]:
        _draw(axes, labels, [_missed(own, reference) for own in policies.values()])
        axes.xaxis.set_major_formatter(as_percent("+"))
        axes.set_title(f"missed deadlines ({name}: {reference['deadline_miss_rate']:.1%})", loc="left")
        axes.set_xlabel(f"difference from {name}'s,\nin share of all tasks")
    how = "Bars are paired 95% intervals" if any(one.ci95 for one in costs) else "There are no intervals"
    note = f"{how} over {counted(result['episodes'], 'episode')}.\nA hollow mark is within noise."
    figure.supxlabel(note, fontsize=SMALLEST_PT)
    return figure


def _cost(result: Summary, name: str) -> _Difference:
    own = result["policies"][name]
    is_clear = own["verdict"] not in NOT_CLEAR
    verdict = own["verdict"]
    if own["relative_cost"] is None:  # Greedy cost nothing, so the policy's own cost is the difference.
        return _Difference(own["mean_cost"], own["cost_ci95"], is_clear, f"{own['mean_cost']:+.3g} {verdict}")
    share = own["relative_cost"] - 1
    ci95 = own["relative_cost_ci95"] and [end - 1 for end in own["relative_cost_ci95"]]
    decimals = 1 if abs(share) < 1 else 0
    return _Difference(share, ci95, is_clear, f"{share:+,.{decimals}%} {verdict}")


def _missed(own: Summary, reference: Summary) -> _Difference:
    more = own["deadline_miss_rate"] - reference["deadline_miss_rate"]
    ci95 = own["extra_miss_rate_ci95"]
    # With no interval there were too few episodes to tell, or the figure is exact, as the verdict then shows.
    is_clear = not ci95[0] <= 0 <= ci95[1] if ci95 else bool(more) and own["verdict"] != "within noise"
    return _Difference(more, ci95, is_clear, f"{own['deadline_miss_rate']:.1%} missed")


def _draw(axes: Axes, labels: list[str], differences: list[_Difference]) -> None:
    axes.axvline(0, color="black", linewidth=0.8)
    for row, one in enumerate(differences):
        face = "#0072b2" if one.is_clear else "white"
        axes.plot(
            [one.value], [row], "o", color="#0072b2", markerfacecolor=face, markersize=4, gid="difference", zorder=3
        )
        if one.ci95:
            axes.plot(one.ci95, [row, row], "k|-", linewidth=1, markersize=7, gid="interval")
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    words = axes.secondary_yaxis("right")
    words.set_yticks(range(len(labels)), [one.words for one in differences])
    for side, spine in ((axes, "left"), (words, "right")):
        side.tick_params(axis="y", length=0)
        side.spines[spine].set_visible(False)
    axes.margins(x=0.08)
    axes.grid(axis="x", alpha=0.25)
    axes.locator_params("x", nbins=4, steps=[1, 2, 5, 10])
