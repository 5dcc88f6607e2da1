"""How long a message takes on a link of the scenario's `network`: a drawn time, or what a trace of round trips says."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.model import randomness
from offramp.model.distributions import Distribution, drawn
from offramp.model.jit import rule

Seconds = NDArray[np.float64]

_DELAYS_SAMPLED = 256


@rule
def drawn_delay_s(key: Any, distribution: Distribution, choices_s: Seconds, loss: float, retry_s: float) -> Any:
    """Return the delay of the message with that key, or of each in an array. A lost packet is sent again."""
    is_lost = randomness.uniform(key, randomness.LOSS) < loss
    return drawn(key, randomness.DELAY, distribution, choices_s) + retry_s * is_lost


@rule
def measured_delay_s(times_s: Seconds, round_trips_s: Seconds, time_s: float) -> float:
    """Return the delay of a message that is sent at that time in a trace, which repeats. It waits out an outage.

    `times_s` has each round trip's start, and then the trace's end.
    """
    count = len(round_trips_s)
    time_s %= times_s[count]
    waited_s = 0.0
    at = min(int(np.searchsorted(times_s, time_s, side="right")), count) - 1
    while math.isnan(round_trips_s[at]):  # An outage, which may go on at the trace's start.
        waited_s += times_s[at + 1] - time_s
        at = (at + 1) % count
        time_s = times_s[at]
    return float(waited_s + round_trips_s[at] / 2)


@rule
def trace_offset_s(link_key: Any, length_s: float) -> Any:
    """Return where in a trace a link is at time 0."""
    return length_s * randomness.uniform(link_key, randomness.TRACE_OFFSET)


def typical_drawn_s(distribution: Distribution, choices_s: Seconds, loss: float, retry_s: float) -> Seconds:
    """Return one-way delays that are typical of a drawn link, and the same in every episode."""
    keys = randomness.fold(np.zeros(1, np.uint64), np.arange(_DELAYS_SAMPLED, dtype=np.uint64))
    return np.asarray(drawn_delay_s(keys, distribution, choices_s, loss, retry_s))


def typical_measured_s(round_trips_s: Seconds) -> Seconds:
    """Return a trace's one-way delays outside its outages."""
    return np.asarray(round_trips_s[~np.isnan(round_trips_s)] / 2)
