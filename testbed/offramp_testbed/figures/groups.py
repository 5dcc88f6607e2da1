"""The summaries that one figure sets side by side, for all tasks and for each class."""

from offramp_testbed.figures.layout import short_names
from offramp_testbed.reporting.tables import ByName
from offramp_testbed.reporting.view import View

_MOST_CLASSES_DRAWN = 8


def labels_of(policies: ByName, view: View) -> dict[str, str]:
    """Return each policy's label in a figure, which says if it is overloaded."""
    names = short_names(policies, view=view)
    return {name: f"{names[name]} (overloaded)" if own["overloaded"] else names[name] for name, own in policies.items()}


def by_class(policies: ByName) -> dict[str, ByName]:
    """Return the policies' figures by a panel's title: for all tasks, and for the largest of several classes."""
    classes = next(iter(policies.values()))["classes"]
    largest = sorted((name for name in classes if classes[name]["ended"]), key=lambda name: -classes[name]["ended"])
    if len(largest) < 2:
        return {"": policies}
    return {"all tasks": policies} | {
        f"class {name}": {
            policy: own["classes"][name] for policy, own in policies.items() if own["classes"][name]["ended"]
        }
        for name in largest[:_MOST_CLASSES_DRAWN]
    }
