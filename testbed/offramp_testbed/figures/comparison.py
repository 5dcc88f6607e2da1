"""A comparison's main figure: how each policy differs from the reference on the same episodes, and the verdict."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from offramp_testbed.figures.groups import labels_of
from offramp_testbed.figures.layout import (
    LATE,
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
from offramp_testbed.reporting.failures import any_failed, any_late, failure_rate
from offramp_testbed.reporting.methods import methods_among
from offramp_testbed.reporting.tables import Summary, cheapest_first, has_cost_ratios
from offramp_testbed.reporting.words import counted

_NAME_CHARACTERS = 14
_VERDICT_CHARACTERS = 19
_SEEDS_BELOW = 0.27  # In rows.


class _Difference(NamedTuple):
    value: float
    ci95: Sequence[float] | None
    is_clear: bool
    words: str
    by_seed: Sequence[float]


class _Share(NamedTuple):
    """A share of the tasks. `interval` is the key of its paired difference's."""

    title: str
    word: str
    of: Callable[[Summary], float]
    interval: str


_MISSED = _Share("missed deadlines", "missed", operator.itemgetter("deadline_miss_rate"), "extra_miss_rate_ci95")
_FAILED = _Share("failed tasks", "failed", failure_rate, "extra_failure_rate_ci95")


@styled
def comparison_figure(result: Summary) -> Figure:
    """Draw a panel for cost, and below it one each for missed deadlines and failed tasks, if there were any."""
    name = result["reference"]
    policies = cheapest_first(result)
    labels = [wrapped(words, _NAME_CHARACTERS) for own, words in labels_of(policies).items() if own != name]
    is_ratio = has_cost_ratios(policies)
    shares = [_MISSED] * any_late(policies.values()) + [_FAILED] * any_failed(policies.values())
    reference = policies.pop(name)
    costs = [_cost_ratio(own) if is_ratio else _cost_difference(own) for own in policies.values()]
    costs = [one._replace(words=wrapped(one.words, _VERDICT_CHARACTERS)) for one in costs]
    lines = max(len(words.splitlines()) for words in (*labels, *(one.words for one in costs)))
    heights_in = [0.3 + len(labels) * (0.1 + LINE_IN * lines)]
    for _ in shares:
        heights_in.append(0.3 + len(labels) * (0.07 + LINE_IN * max(len(words.splitlines()) for words in labels)))
    has_methods = bool(methods_among(policies))
    figure, panels = column(heights_in, 0.45 + 0.3 * len(heights_in) + LINE_IN * has_methods)
    _draw(panels[0], labels, costs)
    is_log = is_ratio and scale_differences(panels[0], "x")
    panels[0].set_title(f"mean task cost ({name}: {reference['mean_cost']:.3g})", loc="left")
    scale = "\n(logarithmic beyond ±10%)" if is_log else ""
    panels[0].set_xlabel(f"difference from {name}'s{scale}")
    for axes, share in zip(panels[1:], shares, strict=True):
        _draw(axes, labels, [_extra_share(share, own, reference) for own in policies.values()])
        axes.xaxis.set_major_formatter(as_percent("+"))
        axes.set_title(f"{share.title} ({name}: {share.of(reference):.1%})", loc="left")
        axes.set_xlabel(f"difference from {name}'s,\nin share of all tasks")
    how = "Bars are paired 95% intervals" if any(one.ci95 for one in costs) else "There are no intervals"
    note = f"{how} over {counted(result['episodes'], 'episode')}.\nA hollow mark is within noise."
    if has_methods:
        note += "\nEach ▴ is a training seed. The bar allows for their spread."
    figure.supxlabel(note, fontsize=SMALLEST_PT)
    return figure


def _cost_difference(own: Summary) -> _Difference:
    more = own["cost_difference"]
    verdict = own["verdict"]
    by_seed = [seed["cost_difference"] for seed in own.get("seeds", ())]
    return _Difference(more, own["cost_difference_ci95"], verdict not in NOT_CLEAR, f"{more:+.3g} {verdict}", by_seed)


def _cost_ratio(own: Summary) -> _Difference:
    verdict = own["verdict"]
    share = own["relative_cost"] - 1
    ci95 = own["relative_cost_ci95"] and [end - 1 for end in own["relative_cost_ci95"]]
    decimals = 1 if abs(share) < 1 else 0
    by_seed = [seed["relative_cost"] - 1 for seed in own.get("seeds", ())]
    return _Difference(share, ci95, verdict not in NOT_CLEAR, f"{share:+,.{decimals}%} {verdict}", by_seed)


def _extra_share(share: _Share, own: Summary, reference: Summary) -> _Difference:
    more = share.of(own) - share.of(reference)
    ci95 = own[share.interval]
    # With no interval there were too few episodes to tell, or the figure is exact, as the verdict then shows.
    is_clear = not ci95[0] <= 0 <= ci95[1] if ci95 else bool(more) and own["verdict"] != "within noise"
    by_seed = [share.of(seed) - share.of(reference) for seed in own.get("seeds", ())]
    return _Difference(more, ci95, is_clear, f"{share.of(own):.1%} {share.word}", by_seed)


def _draw(axes: Axes, labels: list[str], differences: list[_Difference]) -> None:
    axes.axvline(0, color="black", linewidth=0.8)
    for row, one in enumerate(differences):
        face = "#0072b2" if one.is_clear else "white"
        axes.plot(
            [one.value], [row], "o", color="#0072b2", markerfacecolor=face, markersize=4, gid="difference", zorder=3
        )
        if one.ci95:
            axes.plot(one.ci95, [row, row], "k|-", linewidth=1, markersize=7, gid="interval")
        if one.by_seed:
            heights = [row + _SEEDS_BELOW] * len(one.by_seed)
            axes.plot(one.by_seed, heights, "^", color=LATE, markersize=3, markeredgewidth=0, gid="seeds")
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
