"""Whether the machine kept up with a live run's clock. If not, the figures describe the machine and not the policy."""

import math
from typing import Any

# Shares of the twin's task delay that waiting for decisions may add: at most, and at a suggested time scale.
_MOST_OVERHEAD = 0.10
_GOOD_OVERHEAD = 0.04
# The share that all causes together may add. A live run also strays from its twin by chance, so it is larger.
_MOST_EXCESS = 0.25
_MARGIN = 4
_MOST_SLOWING_FOR_EXCESS = 10


def clock_summary(time_scale: float, overhead: float, overrun: float, excess: float | None) -> dict[str, Any]:
    """Judge a run by the shares of the twin's delay that were added: by deciding, by real work, and in all.

    Without a twin there is no `excess`, and nobody can say that the machine kept up.
    """
    fell_behind = overhead + overrun > _MOST_OVERHEAD or (excess or 0.0) > _MOST_EXCESS
    suggested = time_scale
    if fell_behind:
        # Real work overruns only by what it takes beyond the model's time, so less of a slowing down mends that.
        for_work = 1 + _MARGIN * overrun
        for_the_rest = min(1 + _MARGIN * (excess or 0.0), _MOST_SLOWING_FOR_EXCESS)
        slower = max(overhead / _GOOD_OVERHEAD, for_work, for_the_rest)
        suggested = math.ceil(time_scale * slower * 2) / 2
    return {
        "kept_up": None if excess is None and not fell_behind else not fell_behind,
        "decision_overhead": overhead,
        "work_overrun": overrun,
        "excess_delay": excess,
        "suggested_time_scale": suggested,
    }
