"""Where to cut a row of nodes. Cut number n lies before node n."""

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError

# Halving the bytes at a cut is worth as much as two stages being a fifth over and under the mean time.
_WORTH_OF_BYTES = 0.12
# Below this share of a usual cut's bytes, fewer hardly help.
_FEW_BYTES = 0.1
# Avoiding a cut is worth one stage of four times the mean time.
_WORTH_OF_AVOIDING = 9.0
_STRETCHES_OF_TIME = 1000


def choose_cuts(
    node_s: NDArray[np.float64],
    crossing_bytes: NDArray[np.float64],
    stages: int,
    avoided: NDArray[np.int64] | None = None,
) -> list[int]:
    """Return the first node of each stage, and then the number of nodes. Infinitely many bytes forbid a cut.

    The best cuts give stages of equal time, with few bytes between them. `avoided` counts the reasons against each.
    """
    nodes = len(node_s)
    allowed = np.flatnonzero(np.isfinite(crossing_bytes[1:nodes])) + 1
    if len(allowed) + 1 < stages:
        raise InputError(
            f"it cannot be cut into {stages} stages, but into {len(allowed) + 1} at most: a cut lies between two "
            f"nodes, of which it has {nodes:,}, and only tensors of numbers can cross it; lower --stages"
        )
    if stages == 1:
        return [0, nodes]
    share_done = np.concatenate(([0.0], np.cumsum(node_s))) / node_s.sum()
    few_bytes = _FEW_BYTES * np.median(crossing_bytes[allowed]) + 1
    cut_cost = _WORTH_OF_BYTES * np.log(crossing_bytes + few_bytes)
    if avoided is not None:
        cut_cost += _WORTH_OF_AVOIDING * avoided
    if len(allowed) > _STRETCHES_OF_TIME:  # The search is quadratic, so only the lightest cut of each takes part.
        by_cost = allowed[np.argsort(cut_cost[allowed], kind="stable")]
        stretches = (share_done[by_cost] + by_cost / nodes) * _STRETCHES_OF_TIME // 2
        _, lightest = np.unique(stretches, return_index=True)
        allowed = np.sort(by_cost[lightest])

    cuts = np.array([0, *allowed, nodes])
    end_cost = np.array([0.0, *cut_cost[allowed], 0.0])
    time_over_mean = stages * (share_done[cuts] - share_done[cuts, None])
    stage_cost = (time_over_mean - 1) ** 2 + end_cost
    stage_cost[np.tril_indices(len(cuts))] = np.inf
    return [0, *cuts[_cheapest_path(stage_cost, stages)].tolist()]


def _cheapest_path(costs: NDArray[np.float64], steps: int) -> list[int]:
    """Return the points after the first, on the cheapest path of so many steps to the last. `costs` are [from, to]."""
    least = costs[0]
    predecessors = []
    for _ in range(steps - 1):
        totals = least[:, None] + costs
        least = totals.min(axis=0)
        predecessors.append(totals.argmin(axis=0))
    path = [len(costs) - 1]
    for predecessor in reversed(predecessors):
        path.append(predecessor[path[-1]])
    return path[::-1]
