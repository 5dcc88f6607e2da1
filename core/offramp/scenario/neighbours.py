"""Counts the steps between RSUs by where they stand.

Two RSUs are neighbours if a vehicle that drove straight from one to the other would be nearest to no third on the way.
That is so where no other RSU stands in the circle that has the two as its diameter, which is the Gabriel graph. It is
connected, and it joins each RSU to its nearest.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from offramp.inputs.geography import Floats
from offramp.model.episode import IN_LISTED_ORDER, Steps

# The corners of a square lie on its diagonal's circle, and count as inside it. This allows for their rounding.
_ON_THE_CIRCLE_M = 1e-6
_FEWEST_TO_TRIANGULATE = 4


def steps_between(sites_m: Floats) -> Steps:
    """Return the fewest steps from neighbour to neighbour for each pair of RSUs, or IN_LISTED_ORDER if that is so."""
    from scipy.sparse import coo_array  # noqa: PLC0415
    from scipy.sparse.csgraph import shortest_path  # noqa: PLC0415

    masts_m, mast_of = np.unique(sites_m.round(3), axis=0, return_inverse=True)
    pairs = _neighbours(masts_m - masts_m.mean(axis=0))
    graph = coo_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), shape=(len(masts_m), len(masts_m)))
    of_masts = shortest_path(graph.tocsr(), directed=False, unweighted=True).astype(np.uint16)
    steps: Steps = of_masts[np.ix_(mast_of, mast_of)].clip(min=1)  # RSUs on one mast are a step apart.
    np.fill_diagonal(steps, 0)
    rows = np.arange(len(sites_m), dtype=np.int16)
    return IN_LISTED_ORDER if np.array_equal(steps, np.abs(rows[:, None] - rows)) else steps


def _neighbours(points_m: Floats) -> NDArray[np.int32]:
    """Return a row for each pair of neighbours. The points must differ from each other."""
    from scipy.spatial import Delaunay, KDTree  # noqa: PLC0415

    if len(points_m) < _FEWEST_TO_TRIANGULATE:
        pairs = np.array(list(itertools.combinations(range(len(points_m)), 2)), np.int32).reshape(-1, 2)
    else:  # Neighbours share a side of a Delaunay triangle. QJ lets the points lie on one line.
        corners = Delaunay(points_m, qhull_options="QJ").simplices
        pairs = np.concatenate([corners[:, [0, 1]], corners[:, [1, 2]], corners[:, [2, 0]]])
    ends_m = points_m[pairs]
    radii_m = np.linalg.norm(ends_m[:, 0] - ends_m[:, 1], axis=1) / 2
    inside = KDTree(points_m).query_ball_point(ends_m.mean(axis=1), radii_m + _ON_THE_CIRCLE_M, return_length=True)
    return np.asarray(pairs[inside == 2])
