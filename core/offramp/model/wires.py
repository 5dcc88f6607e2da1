"""The wires between RSUs and to the cloud. A wired server is an RSU's row or, after the last, the cloud."""

import math

from offramp.model.episode import Episode
from offramp.model.jit import rule
from offramp.model.radio import alone_s


@rule
def steps_apart(episode: Episode, one: int, other: int) -> int:
    """Return the steps from neighbour to neighbour between two RSUs."""
    return int(episode.steps[one, other]) if len(episode.steps) else abs(one - other)


@rule
def next_in_reach(episode: Episode, rsu: int, after: int) -> int:
    """Return the first RSU after that row which is within reach of `rsu`, or else the number of RSUs."""
    reach = episode.constants.reach
    span = len(episode.rsus) if len(episode.steps) and reach else reach
    for other in range(max(after + 1, rsu - span), min(rsu + span + 1, len(episode.rsus))):
        if steps_apart(episode, rsu, other) <= reach:
            return other
    return len(episode.rsus)


@rule
def wire_latency_and_rate(episode: Episode, one: int, other: int) -> tuple[float, float]:
    """Return the seconds (eq. 9) and the bits a second of the wire between two wired servers."""
    constants = episode.constants
    if one == other:
        return 0.0, math.inf
    if max(one, other) == len(episode.rsus):
        return constants.cloud_latency_s, constants.cloud_bps
    return constants.handover_s * steps_apart(episode, one, other), constants.backhaul_bps


@rule
def wire_s(episode: Episode, one: int, other: int, size_bytes: float) -> float:
    """Return the time that the bytes take between two wired servers."""
    latency_s, rate_bps = wire_latency_and_rate(episode, one, other)
    return latency_s + alone_s(size_bytes, rate_bps)
