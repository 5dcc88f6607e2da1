"""A comparison's main figure: how each policy differs from a baseline on the same episodes, and the verdict."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from offramp.errors import InputError
from offramp_testbed.figures.groups import labels_of
from offramp_testbed.figures.layout import (
    LINE_IN,
    NOT_CLEAR,
    SMALLEST_PT,
    as_percent,
    column,
    scale_differences,
    short_names,
    wrapped,
)
from offramp_testbed.figures.looks import line_styles
from offramp_testbed.figures.off_scale import far_off
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled
from offramp_testbed.reporting.failures import any_failed, any_late, failure_rate
from offramp_testbed.reporting.policy_columns import score_of
from offramp_testbed.reporting.tables import ByName, Summary, cheapest_first, has_cost_ratios
from offramp_testbed.reporting.view import METRICS, WHOLE, View
from offramp_testbed.reporting.words import counted

_NAME_CHARACTERS = 14
_VERDICT_CHARACTERS = 19
_AXIS_CHARACTERS = 36
_TITLE_CHARACTERS = 42
_SEEDS_BELOW = 0.27  # In rows.


class _Mark(NamedTuple):
    value: float
    ci95: Sequence[float] | None
    is_clear: bool
    words: str
    by_seed: Sequence[float] = ()


class _Panel(NamedTuple):
    """A mark for each policy, and an upright line at the baseline's value, `origin`."""

    title: str
    axis: str
    marks: Mapping[str, _Mark]
    is_percent: bool
    is_paired: bool = True
    is_ratio: bool = False
    origin: float = 0.0


class _Share(NamedTuple):
    """A share of the tasks. `interval` is the key of its paired difference's."""

    title: str
    word: str
    of: Callable[[Summary], float]
    interval: str


_SHARES = {
    "missed": _Share("Missed deadlines", "missed", operator.itemgetter("deadline_miss_rate"), "extra_miss_rate_ci95"),
    "completed": _Share("Failed tasks", "failed", failure_rate, "extra_failure_rate_ci95"),
}


@styled
def comparison_figure(result: Summary, view: View = WHOLE) -> Figure:
    """Draw a panel for each metric: by default for cost, and for any missed deadlines and failed tasks."""
    policies = cheapest_first(result)
    baseline = view.baseline or result["reference"]
    rivals = {name: own for name, own in view.among(policies).items() if name != baseline}
    if not rivals:
        raise InputError(f"`policies` needs one besides the baseline, `{baseline}`")
    metrics = view.metric or ["cost", *["missed"] * any_late(policies.values())]
    if not view.metric and any_failed(policies.values()):
        metrics = [*metrics, "completed"]
    panels = [_panel(result, metric, rivals, baseline, view) for metric in metrics]
    labels = [wrapped(words, _NAME_CHARACTERS) for words in labels_of(rivals, view).values()]
    off_scale = [_off_scale(panel, baseline, view) for panel in panels]
    note = _note(panels, result["episodes"], has_arrows=any(off_scale))

    heights_in = []
    for panel in panels:
        lines = max(len(words.splitlines()) for words in (*labels, *_words_beside(panel)))
        heights_in.append(0.3 + len(labels) * (0.09 + LINE_IN * lines))
    figure, column_of_axes = column(heights_in, 0.15 + 0.3 * len(panels) + LINE_IN * len(note.splitlines()))
    styles = line_styles(policies)
    for axes, panel, beyond in zip(column_of_axes, panels, off_scale, strict=True):
        _draw_marks(axes, panel, styles, beyond)
        _label(axes, panel, labels)
    figure.supxlabel(note, fontsize=SMALLEST_PT)
    return figure


def _panel(result: Summary, metric: str, rivals: ByName, baseline: str, view: View) -> _Panel:
    """Return a metric's panel. It has paired differences where the result has those, and otherwise the values."""
    base = result["policies"][baseline]
    name = short_names(result["policies"], view=view)[baseline]
    if metric == "cost":
        is_ratio = has_cost_ratios(result["policies"])
        if baseline == result["reference"]:
            marks = {one: _cost_ratio(own) if is_ratio else _cost_difference(own) for one, own in rivals.items()}
        else:
            marks = {one: _cost_against(result, one, baseline, is_ratio=is_ratio) for one in rivals}
        title = f"{view.metric_label(metric)} ({name}: {base['mean_cost']:.3g})"
        return _Panel(title, f"Difference from {name}", marks, is_percent=is_ratio, is_ratio=is_ratio)
    if metric in _SHARES and baseline == result["reference"] and not (metric == "completed" and view.metric):
        share = _SHARES[metric]
        marks = {one: _extra_share(share, own, base) for one, own in rivals.items()}
        title = f"{view.labels.get(metric, share.title)} ({name}: {share.of(base):.1%})"
        return _Panel(title, f"Difference from {name},\nin share of all tasks", marks, is_percent=True)
    is_share = METRICS[metric].is_share
    form = ".1%" if is_share else ".3g"
    scores = {one: score_of(own, metric) for one, own in rivals.items()}
    marks = {one: _Mark(score.value, score.ci95, True, f"{score.value:{form}}") for one, score in scores.items()}
    origin = score_of(base, metric).value
    title = f"The line is {name}'s: {origin:{form}} {METRICS[metric].unit}"
    return _Panel(title, view.metric_label(metric), marks, is_percent=is_share, is_paired=False, origin=origin)


def _cost_difference(own: Summary) -> _Mark:
    more = own["cost_difference"]
    verdict = own["verdict"]
    by_seed = [seed["cost_difference"] for seed in own.get("seeds", ())]
    return _Mark(more, own["cost_difference_ci95"], verdict not in NOT_CLEAR, f"{more:+.3g} {verdict}", by_seed)


def _cost_ratio(own: Summary) -> _Mark:
    verdict = own["verdict"]
    share = own["relative_cost"] - 1
    ci95 = own["relative_cost_ci95"] and [end - 1 for end in own["relative_cost_ci95"]]
    by_seed = [seed["relative_cost"] - 1 for seed in own.get("seeds", ())]
    return _Mark(share, ci95, verdict not in NOT_CLEAR, f"{_percent(share)} {verdict}", by_seed)


def _cost_against(result: Summary, name: str, baseline: str, *, is_ratio: bool) -> _Mark:
    """Return the paired difference from another baseline than the reference. It speaks of cost alone."""
    pair = next(one for one in result["differences"] if {one["policy"], one["against"]} == {name, baseline})
    base_cost = result["policies"][baseline]["mean_cost"]
    unit = base_cost if is_ratio else 1.0
    sign = 1 if pair["policy"] == name else -1
    more = sign * pair["difference"] / unit
    ci95 = pair["ci95"] and sorted(sign * end / unit for end in pair["ci95"])
    verdict = "within noise" if pair["within_noise"] else "cheaper" if more < 0 else "dearer"
    by_seed = [(seed["mean_cost"] - base_cost) / unit for seed in result["policies"][name].get("seeds", ())]
    amount = _percent(more) if is_ratio else f"{more:+.3g}"
    return _Mark(more, ci95, not pair["within_noise"], f"{amount} {verdict}", by_seed)


def _percent(share: float) -> str:
    return f"{share:+z,.{1 if abs(share) < 1 else 0}%}"


def _extra_share(share: _Share, own: Summary, reference: Summary) -> _Mark:
    more = share.of(own) - share.of(reference)
    ci95 = own[share.interval]
    # With no interval there were too few episodes to tell, or the figure is exact, as the verdict then shows.
    is_clear = not ci95[0] <= 0 <= ci95[1] if ci95 else bool(more) and own["verdict"] != "within noise"
    by_seed = [share.of(seed) - share.of(reference) for seed in own.get("seeds", ())]
    return _Mark(more, ci95, is_clear, f"{share.of(own):.1%} {share.word}", by_seed)


def _off_scale(panel: _Panel, baseline: str, view: View) -> list[str]:
    values = {name: [mark.value, *(mark.ci95 or ())] for name, mark in panel.marks.items()}
    return far_off(values | {baseline: [panel.origin]}, [baseline, *view.policies])


def _note(panels: Sequence[_Panel], episodes: int, *, has_arrows: bool) -> str:
    marks = [mark for panel in panels for mark in panel.marks.values()]
    pairing = {panel.is_paired for panel in panels}
    how = "Bars are paired 95% intervals" if all(pairing) else "Bars are 95% intervals"
    if not any(mark.ci95 for mark in marks):
        how = "There are no intervals"
    sentences = {
        f"{how} over {counted(episodes, 'episode')}.": True,
        "Only those of differences are paired.": len(pairing) > 1,
        "A hollow mark is within noise.": not all(mark.is_clear for mark in marks),
        "An arrow points to a value that is off the scale.": has_arrows,
        "Each ▴ is a training seed. The bar allows for their spread.": any(mark.by_seed for mark in marks),
    }
    return "\n".join(sentence for sentence, applies in sentences.items() if applies)


def _words_beside(panel: _Panel) -> list[str]:
    return [wrapped(mark.words, _VERDICT_CHARACTERS) for mark in panel.marks.values()]


def _draw_marks(axes: Axes, panel: _Panel, styles: Mapping[str, Mapping[str, Any]], off_scale: Sequence[str]) -> None:
    axes.axvline(panel.origin, color="black", linewidth=0.8)
    axes.update_datalim([(panel.origin, 0)])
    for row, (name, one) in enumerate(panel.marks.items()):
        colour = styles[name]["color"]
        if name in off_scale:
            edge, tail_pt = (1, -16) if one.value > panel.origin else (0, 16)
            arrow = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0}
            where = (edge, row), (tail_pt, 0), axes.get_yaxis_transform(), "offset points"
            axes.annotate("", *where, arrowprops=arrow, gid="off scale")
            continue
        face = colour if one.is_clear else "white"
        axes.plot([one.value], [row], **styles[name], markerfacecolor=face, markersize=5, gid="difference", zorder=3)
        if one.ci95:
            axes.plot(one.ci95, [row, row], "|-", color=colour, linewidth=1, markersize=7, gid="interval")
        if one.by_seed:
            heights = [row + _SEEDS_BELOW] * len(one.by_seed)
            axes.plot(one.by_seed, heights, "^", color=colour, markersize=3, markeredgewidth=0, gid="seeds")


def _label(axes: Axes, panel: _Panel, labels: list[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    words = axes.secondary_yaxis("right")
    words.set_yticks(range(len(labels)), _words_beside(panel))
    for side, spine in ((axes, "left"), (words, "right")):
        side.tick_params(axis="y", length=0)
        side.spines[spine].set_visible(False)
    axes.margins(x=0.1)
    axes.grid(axis="x", alpha=0.25)
    axes.locator_params("x", nbins=4, steps=[1, 2, 5, 10])
    if panel.is_percent:
        axes.xaxis.set_major_formatter(as_percent("+" if panel.is_paired else ""))
    scale = "\n(logarithmic beyond ±10%)" if panel.is_ratio and scale_differences(axes, "x") else ""
    axes.set_title(wrapped(panel.title, _TITLE_CHARACTERS), loc="left")
    axes.set_xlabel(wrapped(panel.axis + scale, _AXIS_CHARACTERS))
