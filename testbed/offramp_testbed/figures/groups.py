"""The summaries that one figure sets side by side, for all tasks and for each class."""

from collections.abc import Mapping
from typing import Any

from offramp_testbed.figures.layout import short_names
from offramp_testbed.reporting.tables import fleet_label, live_rows

Summary = Mapping[str, Any]
Summaries = Mapping[str, Summary]

_MOST_CLASSES_DRAWN = 8


def side_by_side(summary: Summary) -> dict[str, Summary]:
    """A run's own figures, and then those of its arms and of what was simulated beside it. Each has finished a task."""
    own, *beside = (live_rows(summary) if "baselines" in summary else {fleet_label(summary): summary}).items()
    arms = summary.get("policies") or {}
    found = [own, *(arms.items() if len(arms) > 1 else ()), *beside]
    return {name: one for name, one in found if one and one.get("finished")}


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
