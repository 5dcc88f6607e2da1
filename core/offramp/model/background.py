"""The jobs that a computer gets besides the tasks. Each is drawn from its number, so every policy meets the same."""

import math

from offramp.model.distributions import drawn, exponential
from offramp.model.episode import Episode
from offramp.model.jit import rule
from offramp.model.randomness import ARRIVAL, USER_RULE, WORK, fold, uniform
from offramp.model.user_rules import Computation, QueuedComputation

MOST_BACKGROUND_JOBS = 10**7
"""Of one computer in one episode. Without a last one, an episode whose task never ends would be played for ever."""
MOST_BACKGROUND_AT_ONCE = 100_000
PILE_UP = (
    f"over {MOST_BACKGROUND_AT_ONCE:,} `background` jobs wait at once, since they come faster than they are done; "
    "lower their `rate_hz`, or give their computers a `capacity`"
)


@rule
def background_gap_s(episode: Episode, node: int, number: int) -> float:
    """Return how long after the one before it a computer's job of that number arrives. The first has the number 0."""
    background = episode.background[node]
    if background.rate_hz == 0.0 or number >= MOST_BACKGROUND_JOBS:
        return math.inf
    gap_s: float = exponential(fold(background.key, number), ARRIVAL) / background.rate_hz
    return gap_s


@rule
def background_job(episode: Episode, node: int, number: int, cpu_hz: float, now_s: float) -> QueuedComputation:
    """Return a computer's job of that number, which arrives now. It has priority 0 and no deadline."""
    background = episode.background[node]
    key = fold(background.key, number)
    cycles = drawn(key, WORK, background, episode.background_choices)
    random = uniform(key, USER_RULE)
    attributes = episode.attributes[node]
    what = Computation(cycles, cpu_hz, False, True, random, attributes, attributes)
    return QueuedComputation(what, 0.0, math.inf, now_s)
