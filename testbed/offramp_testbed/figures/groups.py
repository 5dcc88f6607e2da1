"""The summaries that one figure sets side by side, for all tasks and for each class."""

from collections.abc import Mapping
from typing import Any

from offramp_testbed.figures.looks import short_names

Summary = Mapping[str, Any]
Summaries = Mapping[str, Summary]

_MOST_CLASSES_DRAWN = 8


def by_cost(policies: Summaries) -> dict[str, Summary]:
    return dict(sorted(policies.items(), key=lambda item: item[1]["mean_cost"]))


def side_by_side(summary: Summary) -> dict[str, Summary]:
    """A run's own figures, and then those of its arms, its twin and its baselines. Each has finished some task."""
    is_live, arms = "baselines" in summary, summary.get("policies") or {}
    own = "whole fleet" if len(arms) > 1 else summary.get("policy", "this run")
    found = {own + ", live" * is_live: summary} | (arms if len(arms) > 1 else {})
    found |= {f"{own}, simulated": summary.get("simulated")}
    found |= {f"{name}, simulated": one for name, one in summary.get("baselines", {}).items() if name != own}
    return {name: one for name, one in found.items() if one and one.get("finished")}


def labels_of(policies: Summaries) -> dict[str, str]:
    names = short_names(policies)
    return {name: names[name] + " (overloaded)" * bool(own.get("overloaded")) for name, own in policies.items()}


def by_class(policies: Summaries) -> dict[str, Summaries]:
    """By title: all tasks, and then the largest classes if there are several."""
    classes = next(iter(policies.values())).get("classes", {})
    largest = sorted(
        (name for name in classes if classes[name]["finished"]), key=lambda name: -classes[name]["finished"]
    )
    if len(largest) < 2:
        return {"": policies}
    return {"all tasks": policies} | {
        f"class {name}": {
            policy: own["classes"][name] for policy, own in policies.items() if own["classes"][name]["finished"]
        }
        for name in largest[:_MOST_CLASSES_DRAWN]
    }
