"""The suite's summary, from a comparison in each of its scenarios."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from statistics import geometric_mean
from typing import Any

from offramp_testbed.analysis.seeds import spread_of_seeds
from offramp_testbed.play.policies import GREEDY, TUNED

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
_OF_METHODS = ("seeds", "seed_cost_std")
_SPREAD_COLUMNS = ("seed_cost_std", "seed_count", "seed_cost_min", "seed_cost_max")


def summarise_suite(comparisons: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Return each policy's figures over all scenarios, from each scenario's comparison with its `episodes`.

    If any scenario has actions, the reference is `tuned`. Where there are none, greedy's figures stand for it.
    """
    reference = TUNED if any(one["reference"] == TUNED for one in comparisons.values()) else GREEDY
    details = defaultdict[str, dict[str, Any]](dict)
    for scenario, comparison in comparisons.items():
        policies = comparison["policies"]
        for name, own in (policies | {reference: policies[comparison["reference"]]}).items():
            kept = {key: own[key] for key in (*_DETAILS, *_OF_METHODS) if key in own}
            details[name][scenario] = kept | {key: comparison[key] for key in ("episodes", "reference")}
    return {"reference": reference, "policies": {name: _overall(own) for name, own in details.items()}}


def _overall(details: Mapping[str, Any]) -> dict[str, Any]:
    ratios = {scenario: own["relative_cost"] for scenario, own in details.items()}
    overall = _summed_up(ratios.values()) | {"scenarios": ratios, "details": details}
    by_seed = zip(*(own.get("seeds", ()) for own in details.values()), strict=True)
    seeds = [
        {"checkpoint": by_scenario[0]["checkpoint"]} | _summed_up([one["relative_cost"] for one in by_scenario])
        for by_scenario in by_seed
    ]
    return overall | {"seeds": seeds} if seeds else overall


def _summed_up(ratios: Collection[Any]) -> dict[str, Any]:
    if None in ratios:
        return {"geometric_mean": None, "worst": None}
    return {"geometric_mean": geometric_mean(ratios), "worst": max(ratios)}


def has_ratios(result: Mapping[str, Any]) -> bool:
    """Return whether every cost is positive. If not, tables and figures go by the differences from the reference."""
    policies = result["policies"].values()
    return all(one["geometric_mean"] is not None for own in policies for one in (own, *own.get("seeds", ())))


def rivals_of(result: Mapping[str, Any]) -> list[str]:
    """Return the policies but the reference and `greedy`, which differs from it only where there are actions."""
    return [name for name in result["policies"] if name not in (result["reference"], GREEDY)]


def suite_rows(result: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a row for each policy and scenario, as in suite.csv."""
    has_methods = any("seeds" in own for own in result["policies"].values())
    for policy, own in result["policies"].items():
        for scenario, details in own["details"].items():
            plain = {key: value for key, value in details.items() if not key.endswith(("_ci95", *_OF_METHODS))}
            for key in ("relative_cost", "cost_difference"):
                plain[f"{key}_low"], plain[f"{key}_high"] = details[f"{key}_ci95"] or (None, None)
            if has_methods:
                spread = details | spread_of_seeds(details)
                plain |= {column: spread.get(column) for column in _SPREAD_COLUMNS}
            names = {"suite_version": result["suite_version"], "policy": policy, "scenario": scenario}
            yield names | plain


def suite_seed_rows(result: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a row for each method, scenario and training seed."""
    for policy, own in result["policies"].items():
        for scenario, details in own["details"].items():
            for seed in details.get("seeds", ()):
                yield {"policy": policy, "scenario": scenario} | seed
