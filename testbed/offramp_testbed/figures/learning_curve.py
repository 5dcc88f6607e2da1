"""A training run's figure."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from offramp.model.kinds import KINDS
from offramp_testbed.figures.layout import add_legend, column, legend_handles
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled, use_log_scale


@styled
def training_figure(summary: Mapping[str, Any]) -> Figure:
    """Draw a training's cost, reward and places at each validation."""
    figure, (cost, reward, places) = column([1.3] * 3, 0.4, sharex=True)
    validations = summary["validations"]
    places.set_xlabel("Updates")
    updates = [one["updates"] for one in validations]
    reward.plot(updates, [one["mean_reward"] for one in validations], ".-")
    reward.set_title("Mean reward (eq. 31) in validation", loc="left")
    cost.plot(updates, [one["relative_cost"] for one in validations], ".-")
    cost.axhline(1, color="black", linestyle=":", linewidth=1)
    cost.set_title("Cost over greedy's", loc="left")
    best = summary["best"]
    if best:
        cost.plot(best["updates"], best["relative_cost"], "r*", markersize=10, label="the actor that is exported")
    for kind, marker in zip(KINDS, itertools.cycle("osD^")):
        shares = [one["places"][kind.name] for one in validations]
        if any(shares):
            places.plot(updates, shares, label=kind.label, color=kind.colour, marker=marker)
    places.set_title("Share of subtasks", loc="left")
    add_legend(figure, legend_handles([places, cost]))
    return figure


@styled
def cell_training_figure(rounds: Sequence[Mapping[str, Any]], minimum_j: float, optimal_j: float) -> Figure:
    """Draw a cell's reward and energy in each round, between the two exact schedulers."""
    figure, (reward, energy) = column([1.3, 1.8], 0.4, sharex=True)
    numbers = [one["round"] for one in rounds]
    energy.set_xlabel("Round")
    reward.plot(numbers, [one["mean_reward"] for one in rounds], ".-")
    reward.set_title("Mean reward, with exploration", loc="left")
    use_log_scale(energy, "y")
    energy.plot(numbers, [1000 * one["energy_j"] for one in rounds], ".-", label="the actor")
    for words, energy_j, style in (("minimum offloading", minimum_j, "--"), ("the optimum", optimal_j, ":")):
        energy.axhline(1000 * energy_j, color="black", linestyle=style, linewidth=1, label=words)
    energy.set_title("The schedule's energy (mJ)", loc="left")
    add_legend(figure, legend_handles([energy]))
    return figure
