"""When SVs, RSUs and the BS pass on what they know. The last of these hops is the broadcast of a snapshot."""

import math

from offramp.model.episode import Constants
from offramp.model.jit import rule

SILENT_PERIODS = 5
"""A server that has not been heard of for this many broadcast periods is forgotten."""

# Each hop leads the next, so that an SV's status is in every RSU's hands by the broadcast instant.
SV_LEAD = 3
RSU_LEAD = 2
BS_LEAD = 1
_HOP_S = 0.01


@rule
def next_broadcast_s(now_s: float, broadcast_s: float, lead: int) -> float:
    """Return the first time after now that is `lead` hops before a broadcast."""
    lead_s = lead * min(_HOP_S, broadcast_s / 10)
    return (math.floor((now_s + lead_s) / broadcast_s + 1e-6) + 1) * broadcast_s - lead_s


def hears_of_other_servers(constants: Constants, has_flows: bool) -> bool:
    """Return whether an RV may use a wired server besides its nearest RSU, so that snapshots have their loads."""
    return bool(has_flows or constants.has_cloud or constants.reach > 0 or constants.any_access)
