"""The suite's summary, from a comparison in each of its scenarios."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import geometric_mean
from typing import Any

from offramp_testbed.play.comparison import REFERENCE

_DETAILS = (
    "relative_cost",
    "relative_cost_ci95",
    "verdict",
    "mean_cost",
    "deadline_miss_rate",
    "overloaded",
    "engine",
    "cost_difference",
    "cost_difference_ci95",
    "completion_rate",
)


def summarise_suite(comparisons: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Return each policy's figures over all scenarios, from each scenario's comparison with its `episodes`."""
    details = defaultdict[str, dict[str, Any]](dict)
    for scenario, comparison in comparisons.items():
        for name, own in comparison["policies"].items():
            details[name][scenario] = {key: own[key] for key in _DETAILS} | {"episodes": comparison["episodes"]}
    return {"reference": REFERENCE, "policies": {name: _overall(own) for name, own in details.items()}}


def _overall(details: Mapping[str, Any]) -> dict[str, Any]:
    ratios = {scenario: own["relative_cost"] for scenario, own in details.items()}
    are_positive = None not in ratios.values()
    return {
        "geometric_mean": geometric_mean(ratios.values()) if are_positive else None,
        "worst": max(ratios.values()) if are_positive else None,
        "scenarios": ratios,
        "details": details,
    }


def has_ratios(result: Mapping[str, Any]) -> bool:
    """Return whether every cost is positive. If not, tables and figures go by the differences from the reference."""
    return all(own["geometric_mean"] is not None for own in result["policies"].values())


def suite_rows(result: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a row for each policy and scenario, as in suite.csv."""
    for policy, own in result["policies"].items():
        for scenario, details in own["details"].items():
            plain = {key: value for key, value in details.items() if not key.endswith("_ci95")}
            for key in ("relative_cost", "cost_difference"):
                plain[f"{key}_low"], plain[f"{key}_high"] = details[f"{key}_ci95"] or (None, None)
            names = {"suite_version": result["suite_version"], "policy": policy, "scenario": scenario}
            yield names | plain
