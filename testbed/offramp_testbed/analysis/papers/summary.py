"""A reproduction's summary: the verdicts on the claims, the paper's Table V, and the learners by cost."""

from collections.abc import Sequence
from typing import Any

from offramp_testbed.analysis.papers.claims import COST, claims, controls
from offramp_testbed.analysis.papers.measured import Measured
from offramp_testbed.analysis.papers.verdicts import check
from offramp_testbed.analysis.seeds import over_seeds
from offramp_testbed.play.sweeps.papers import ADDED, ON_COST, RIVALS, TABLE_WEIGHTS, UNTRAINED

POLICIES = ("dcom", *RIVALS, ON_COST, *ADDED, UNTRAINED["dcom"])
"""The policies of the tables and figures, in their order."""

# The paper's Table V, by delay weight.
_PRINTED_COSTS = {
    "dcom": (0.141, 0.133, 0.130, 0.129, 0.133),
    "ac": (0.267, 0.258, 0.257, 0.255, 0.277),
    "dqn": (0.436, 0.428, 0.427, 0.416, 0.442),
    "local": (1.989, 1.989, 1.989, 1.989, 1.989),
    "alloff": (0.198, 0.186, 0.181, 0.169, 0.175),
}


def summarise_reproduction(measured: Measured, seeds: Sequence[int]) -> dict[str, Any]:
    """Return the part of `offramp reproduce --json` that follows from the jobs' results."""
    learners: list[dict[str, Any]] = [
        {"policy": policy, "cost": cost.mean, "low": cost.low, "high": cost.high}
        for (policy,), cost in over_seeds(measured.rows["ablations"], ["policy"], "mean_cost").items()
    ]
    return {
        "claims": check(claims(), measured, seeds),
        "table_5": _table_5(measured),
        "learners": sorted(learners, key=lambda row: row["cost"]),
        "controls": check(controls(), measured, seeds),
    }


def _table_5(measured: Measured) -> list[dict[str, Any]]:
    costs = over_seeds(measured.rows["weight"], ["policy", "value"], COST)
    rows = []
    for policy in POLICIES:
        for column, weight in enumerate(TABLE_WEIGHTS):
            cost = costs.get((policy, weight))
            if cost is None:
                continue
            printed = _PRINTED_COSTS[policy][column] if policy in _PRINTED_COSTS else None
            figures = {"cost": cost.mean, "low": cost.low, "high": cost.high, "paper": printed}
            rows.append({"policy": policy, "delay_weight": weight} | figures)
    return rows
