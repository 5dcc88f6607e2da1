"""The suite's figure: each policy's relative cost and its missed deadlines, in a row for each scenario."""

from collections.abc import Mapping
from typing import Any

from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator

from offramp_testbed.analysis.suite import has_ratios, rivals_of
from offramp_testbed.figures.layout import (
    COLUMN_IN,
    add_legend,
    as_percent,
    legend_handles,
    short_names,
    wrapped,
)
from offramp_testbed.figures.looks import line_styles
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled, use_log_scale
from offramp_testbed.play.policies import GREEDY, TUNED
from offramp_testbed.reporting.methods import methods_among
from offramp_testbed.reporting.view import WHOLE, View

_WIDEST_EVEN_TICKS = 3


@styled
def suite_figure(result: Mapping[str, Any], view: View = WHOLE) -> Figure:
    """Draw the cost against the reference's on the left, and the missed deadlines on the right."""
    names = [name for name in view.policies or rivals_of(result) if name != result["reference"]]
    policies = {name: result["policies"][name] for name in names}
    reference = result["policies"][result["reference"]]["details"]
    labels = short_names(result["policies"], view=view)
    baseline = labels[result["reference"]]
    styles = line_styles(result["policies"])
    rows = range(len(reference))
    is_ratio = has_ratios(result)
    key = "relative_cost" if is_ratio else "cost_difference"
    figure = Figure(figsize=(COLUMN_IN, 0.6 + len(rows) * (0.12 + 0.05 * len(policies))), layout="constrained")
    costs, misses = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    for at, (name, policy) in enumerate(policies.items()):
        details = policy["details"].values()
        heights = [row - 0.4 + 0.8 * (at + 0.5) / len(policies) for row in rows]
        style = styles[name] | {"markersize": 3, "linestyle": ""}
        words = f"{labels[name]}: {policy['geometric_mean']:.3f}" if is_ratio else labels[name]
        costs.plot([own[key] for own in details], heights, label=words, **style)
        misses.plot([own["deadline_miss_rate"] for own in details], heights, **style)
        for own, height in zip(details, heights, strict=True):
            if own[f"{key}_ci95"]:
                costs.plot(own[f"{key}_ci95"], [height, height], color=style["color"], linewidth=1)
            by_seed = [seed[key] for seed in own.get("seeds", ())]
            if by_seed:
                costs.plot(by_seed, [height] * len(by_seed), "|", color=style["color"], markersize=5, gid="seeds")
    costs.axvline(int(is_ratio), color="black", linewidth=1, label=f"{baseline}: {int(is_ratio)}")
    for row, own in enumerate(reference.values()):
        misses.plot([own["deadline_miss_rate"]] * 2, [row - 0.45, row + 0.45], color="black", linewidth=1)
        if row % 2:
            for axes in (costs, misses):
                axes.axhspan(row - 0.5, row + 0.5, color="#f0f2f4", zorder=0)
    if is_ratio:
        use_log_scale(costs, "x")
    low, high = costs.get_xlim()
    is_even = not is_ratio or high / low < _WIDEST_EVEN_TICKS
    costs.xaxis.set_major_locator(MaxNLocator(4) if is_even else LogLocator(subs=(1, 2, 5)))
    costs.xaxis.set_major_formatter(FormatStrFormatter("%.3g"))
    costs.set_yticks(rows, list(reference))
    intervals = ",\nwith 95% intervals" if next(iter(reference.values()))[f"{key}_ci95"] else ""
    how = "over" if is_ratio else "minus"
    costs.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"Mean cost {how} {baseline}'s{intervals}")
    misses.set(xlabel="Missed\ndeadlines")
    misses.xaxis.set_major_formatter(as_percent())
    title = f"{'geometric mean over ' if is_ratio else ''}suite version {result['suite_version']}"
    if not result["is_standard"]:
        title += f",\nwith --episodes {result['episodes']} --seed {result['seed']}"
    if "rules" in result:
        title += ", under rules of your own"
    if result["reference"] == TUNED:
        title += f"\n{TUNED} is {GREEDY} where there are no actions."
    if methods_among(policies):
        title += "\nEach tick is one of a method's training seeds."
    add_legend(figure, legend_handles([costs]), wrapped(title))
    return figure
