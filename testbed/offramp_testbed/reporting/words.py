"""Counts, lists and policies' names, as they stand in sentences and tables."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def counted(count: int, noun: str) -> str:
    """Return, for example, `1 task` or `1,200 tasks`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(parts: Sequence[str]) -> str:
    """Return, for example, `a, b and c`."""
    if len(parts) < 2:
        return "".join(parts)
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def capitalized(text: str) -> str:
    """Return the text with a capital first letter. Unlike `str.capitalize`, it leaves `RSU` as it is."""
    return text[:1].upper() + text[1:]


def label(policy: str) -> str:
    """Return a policy's name for readers, who must not take `hindsight` for a bound."""
    return "hindsight (best found)" if policy == "hindsight" else policy


def fleet_label(summary: Mapping[str, Any]) -> str:
    """Return the name of a run's policy, or `whole fleet` if its RVs have had others."""
    policy: str = summary["policy"]
    return policy if list(summary.get("policies", [policy])) == [policy] else "whole fleet"


def percent_change(ratio: float) -> str:
    """Return, for example, `10.0% less` for a ratio of 0.9."""
    return f"{abs(ratio - 1):.1%} {'less' if ratio < 1 else 'more'}"


def count_verdicts(verdicts: Iterable[str], preposition: str, noun: str) -> str:
    """Return, for example, `better at 2 points and worse at 1 point`."""
    counts = Counter(verdicts).most_common()
    return listed([f"{verdict} {preposition} {counted(count, noun)}" for verdict, count in counts])


def validation_cost(validation: Mapping[str, Any]) -> str:
    """Return a validation's cost as a multiple of greedy's, or as it is if it is not positive."""
    if validation["mean_cost"] > 0:
        return f"{validation['relative_cost']:.3f} × greedy's"
    return f"{validation['mean_cost']:.4f}"
