"""A comparison's summary: each policy's figures with their intervals, its verdict, and the findings."""

import itertools
from typing import Any

from offramp.summary.intervals import summary_intervals
from offramp.summary.sums import SUMS
from offramp_testbed.analysis.findings import findings_of
from offramp_testbed.analysis.verdicts import PairedComparison, cost_ratio
from offramp_testbed.play.comparison import REFERENCE, ComparisonResults


def summarise_comparison(results: ComparisonResults) -> dict[str, Any]:
    """Return the part of `offramp compare --json` that follows from the episodes."""
    summaries = {name: own.totals.summary() for name, own in results.policies.items()}
    sums = {name: own.sums for name, own in results.policies.items()}
    paired = PairedComparison(sums, SUMS, summaries, results.varies)
    reference_cost = summaries[REFERENCE]["mean_cost"]
    for name, own in results.policies.items():
        summary = summaries[name]
        samples = own.sums[:0] if name in paired.exact else own.sums  # One episode that is repeated is no sample.
        summary |= summary_intervals(samples, summary["place_kinds"])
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
    return {
        "reference": REFERENCE,
        "episodes_differ_in": results.varies,
        "policies": summaries,
        "differences": [paired.difference(name, other) for name, other in itertools.combinations(summaries, 2)],
        "findings": findings_of(results, summaries, paired),
    }
