"""Chooses the junctions whose RSUs cover the most traffic."""

import numpy as np

from offramp.inputs.geography import Floats

USUAL_REACH_M = 200.0
"""How far an RSU with no `range_m` is taken to reach."""

_MOST_POSITIONS = 50_000
_MOST_PAIRS = 4_000_000
_LEAST_REACH_M = 1.0
# Among junctions that cover as much, this favours the one that is nearest to it.
_NEARNESS = 0.4 / _MOST_POSITIONS


def covering_most(junctions_m: Floats, traffic_m: Floats, count: int, reach_m: float) -> Floats:
    """Return so many junctions. Each in turn is the one that reaches the most positions which none does yet.

    When there are none left to reach, the reach is halved. So a larger count only adds to a smaller one's sites.
    """
    from scipy.spatial import KDTree  # noqa: PLC0415

    # Every n-th position would follow the trace's own rhythm.
    traffic_m = np.random.default_rng(0).permutation(traffic_m)[:_MOST_POSITIONS]
    chosen: list[int] = []
    while len(chosen) < count and reach_m >= _LEAST_REACH_M:
        _choose_more(junctions_m, traffic_m, chosen, count, reach_m)
        reach_m /= 2
    by_distance = np.argsort(KDTree(traffic_m).query(junctions_m)[0], kind="stable")
    chosen += by_distance[~np.isin(by_distance, chosen)].tolist()
    return junctions_m[chosen[:count]]


def _choose_more(junctions_m: Floats, traffic_m: Floats, chosen: list[int], count: int, reach_m: float) -> None:
    """Add to the chosen junctions, for as long as one reaches further positions."""
    from scipy.sparse import csc_array  # noqa: PLC0415
    from scipy.spatial import KDTree  # noqa: PLC0415

    if chosen:
        traffic_m = traffic_m[KDTree(junctions_m[chosen]).query(traffic_m)[0] > reach_m]
    if not len(traffic_m):
        return
    junctions = KDTree(junctions_m)
    pair_count = junctions.count_neighbors(KDTree(traffic_m), reach_m)
    traffic_m = traffic_m[:: 1 + pair_count // _MOST_PAIRS]
    pairs = junctions.sparse_distance_matrix(KDTree(traffic_m), reach_m, output_type="ndarray")
    worth = 1.0 - _NEARNESS * pairs["v"] / reach_m
    by_position = csc_array((worth, (pairs["i"], pairs["j"])), shape=(len(junctions_m), len(traffic_m)))
    by_junction = by_position.tocsr()

    gains = by_position.sum(axis=1)
    is_reached = np.zeros(len(traffic_m), bool)
    while len(chosen) < count and gains.max() > 0.5:
        best = int(gains.argmax())
        chosen.append(best)
        reached = by_junction.indices[by_junction.indptr[best] : by_junction.indptr[best + 1]]
        gains -= by_position[:, reached[~is_reached[reached]]].sum(axis=1)
        is_reached[reached] = True
