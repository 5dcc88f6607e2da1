"""What a choice is credited with: the cost of the tasks near it in place and time, less their mean over the plays.

Each play meets the same tasks, vehicles and fades, so what differs between plays is the choices' doing alone.
"""

import numpy as np
from numpy.typing import NDArray

from offramp.model.tables import Table
from offramp_trainer.coop.plays import Choice

Values = NDArray[np.float64]

# A choice is held to affect tasks that are released up to this many mean delays later.
_HORIZON = 2.5


def excess_costs(
    choices: Table[Choice],
    excess: Values,
    releases_s: Values,
    delays_s: Values,
    zones: NDArray[np.int64],
    with_next_zones: bool,
) -> Values:
    """Return, for each choice, the summed `excess` of the tasks in its zone that it may have affected.

    The arrays have a row for each play, and a column for each task.
    """
    starts_s = releases_s - _HORIZON * delays_s[delays_s > 0].mean()
    ends_s = releases_s + delays_s

    # All plays' zones are laid end to end in time, with an empty one between plays. One running sum serves all.
    span_s = 2 * (ends_s.max() - starts_s.min())
    plays = np.arange(len(excess))[:, None]
    offsets_s = span_s * (plays * (zones.max() + 2) + zones)
    times_s = np.concatenate([(starts_s + offsets_s).ravel(), (ends_s + offsets_s).ravel()])
    changes = np.concatenate([excess.ravel(), -excess.ravel()])
    order = times_s.argsort()
    running_sums = np.concatenate([[0.0], changes[order].cumsum()])

    at_s = choices["at_s"] + offsets_s[choices["play"], choices["task"]]
    zone_before, own_zone, zone_after = running_sums[times_s[order].searchsorted([at_s - span_s, at_s, at_s + span_s])]
    return np.asarray(own_zone + with_next_zones * (zone_before + zone_after))
