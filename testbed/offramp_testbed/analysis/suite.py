"""The suite's summary, from a comparison in each of its scenarios."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import geometric_mean
from typing import Any

from offramp_testbed.play.comparison import REFERENCE

_DETAILS = ("relative_cost", "relative_cost_ci95", "verdict", "mean_cost", "deadline_miss_rate", "overloaded", "engine")


def summarise_suite(comparisons: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Return each policy's figures over all scenarios, from each scenario's comparison with its `episodes`."""
    details = defaultdict[str, dict[str, Any]](dict)
    for scenario, comparison in comparisons.items():
        for name, own in comparison["policies"].items():
            details[name][scenario] = {key: own[key] for key in _DETAILS} | {"episodes": comparison["episodes"]}
    return {"reference": REFERENCE, "policies": {name: _overall(own) for name, own in details.items()}}


def _overall(details: Mapping[str, Any]) -> dict[str, Any]:
    ratios = {scenario: own["relative_cost"] for scenario, own in details.items()}
    return {
        "geometric_mean": geometric_mean(ratios.values()),
        "worst": max(ratios.values()),
        "scenarios": ratios,
        "details": details,
    }


def suite_rows(result: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a row for each policy and scenario, as in suite.csv."""
    for policy, own in result["policies"].items():
        for scenario, details in own["details"].items():
            low, high = details["relative_cost_ci95"] or (None, None)
            plain = {key: value for key, value in details.items() if key != "relative_cost_ci95"}
            names = {"suite_version": result["suite_version"], "policy": policy, "scenario": scenario}
            yield names | plain | {"relative_cost_low": low, "relative_cost_high": high}
