"""A comparison's summary: each policy's figures with their intervals, its verdict, and the findings."""

import itertools
import statistics
from typing import Any

from offramp.summary.sums import MEANS, SUMS
from offramp_testbed.analysis.findings import findings_of
from offramp_testbed.analysis.samples import Samples
from offramp_testbed.analysis.verdicts import PairedComparison, cost_ratio
from offramp_testbed.play.comparison import ComparisonResults, PolicyResults
from offramp_testbed.play.policies import checkpoint_names


def summarise_comparison(results: ComparisonResults) -> dict[str, Any]:
    """Return the part of `offramp compare --json` that follows from the episodes."""
    summaries = {name: own.totals.summary() for name, own in results.policies.items()}
    sums = {name: own.sums for name, own in results.policies.items()}
    paired = PairedComparison(sums, SUMS, summaries, results.varies, results.reference)
    reference_cost = summaries[results.reference]["mean_cost"]
    for name, own in results.policies.items():
        summary = summaries[name]
        samples = paired.samples[name]
        summary |= samples.summary_intervals(summary["place_kinds"])
        intervals = paired.cost_intervals(name)
        summary |= {
            "relative_cost": cost_ratio(summary["mean_cost"], reference_cost),
            "relative_cost_ci95": intervals.ratio,
            "cost_difference": summary["mean_cost"] - reference_cost,
            "cost_difference_ci95": intervals.difference,
            "extra_miss_rate_ci95": paired.extra_missed_interval(name),
            "extra_failure_rate_ci95": paired.extra_failed_interval(name),
            "verdict": paired.verdict(name),
            "engine": own.engine,
            "worst_task": own.worst_task,
        }
        if samples.is_method:
            summary |= _of_seeds(own, samples, reference_cost)
    return {
        "reference": results.reference,
        "episodes_differ_in": results.varies,
        "policies": summaries,
        "differences": [paired.difference(name, other) for name, other in itertools.combinations(summaries, 2)],
        "findings": findings_of(results, summaries, paired),
    }


def _of_seeds(method: PolicyResults, samples: Samples, reference_cost: float) -> dict[str, Any]:
    """Return the keys that only a method has: each seed's means, and the standard deviation of their costs."""
    means = {key: samples.seed_means(column).tolist() for key, column in MEANS.items()}
    seeds = []
    for at, checkpoint in enumerate(checkpoint_names(method.checkpoints)):
        cost = means["mean_cost"][at]
        paired = {"relative_cost": cost_ratio(cost, reference_cost), "cost_difference": cost - reference_cost}
        seeds.append({"checkpoint": checkpoint} | {key: own[at] for key, own in means.items()} | paired)
    return {"seeds": seeds, "seed_cost_std": statistics.stdev(means["mean_cost"])}
