"""Counter-based randomness: a draw is a hash of what it is a draw of.

Keys form a tree (seed, stream, episode, vehicle, task, subtask), so no draw depends on any other
being made, on a policy's choices, or on which process asks. The rules take NumPy arrays of keys,
or single keys in compiled code.
"""

import hashlib
from typing import Any

import numpy as np

from offramp.model.jit import rule

# Streams of episodes. Training and validation never meet what the other commands play.
EVALUATION = 0
TRAINING = 1
VALIDATION = 2

# What a thing's key is folded with, to draw one of its properties. Small numbers count its children.
_PROPERTY = 1 << 40
CPU, BANDWIDTH, POWER, BUDGET, ENERGY_LIMIT, POSITION, LANE, SPEED, ROLE = range(_PROPERTY, _PROPERTY + 9)
JITTER, DEADLINE, SUBTASK_COUNT, INPUT_SIZE, WORK, RANDOM_CHOICE = range(ROLE + 1, ROLE + 7)
CORES, DOWNLINK, OUTPUT_SIZE, PRIORITY, ARRIVAL, PHASE = range(2 * _PROPERTY, 2 * _PROPERTY + 6)
CAPACITY, COVERAGE, CHANCE, ATTRIBUTE, BACKGROUND, BACKGROUND_RATE = range(PHASE + 1, PHASE + 7)
UPLINK_CHANNELS, UPLINK_RATE, DOWNLINK_CHANNELS, DOWNLINK_RATE = range(BACKGROUND_RATE + 1, BACKGROUND_RATE + 5)
NETWORK, DELAY, LOSS, TRACE_OFFSET = range(3 * _PROPERTY, 3 * _PROPERTY + 4)
USER_RULE, FADE_PHASE, TRACE_START, TRACK_ORDER = range(4 * _PROPERTY, 4 * _PROPERTY + 4)

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1 = np.uint64(0xBF58476D1CE4E5B9)
_MIX_2 = np.uint64(0x94D049BB133111EB)


def identity(name: str) -> int:
    """Return the 64 bits that stand for a name in every process."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest())


@rule
def fold(key: Any, counter: Any) -> Any:
    """Return the key of a child: output number `counter` of SplitMix64 started at `key`."""
    bits = key + _GOLDEN + np.multiply(np.uint64(counter), _GOLDEN)  # `*` would warn of the wrap-around.
    bits = (bits ^ (bits >> np.uint64(30))) * _MIX_1
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX_2
    return bits ^ (bits >> np.uint64(31))


@rule
def uniform(key: Any, counter: Any) -> Any:
    """Return a number in [0, 1)."""
    return (fold(key, counter) >> np.uint64(11)) * 2.0**-53


@rule
def between(key: Any, counter: Any, span: tuple[float, float]) -> Any:
    """Return a number that is uniform in that span."""
    return span[0] + (span[1] - span[0]) * uniform(key, counter)


@rule
def random_choice(subtask_key: Any, attempt: int) -> Any:
    """Return the number in [0, 1) that a random policy gets for one decision."""
    return uniform(fold(subtask_key, RANDOM_CHOICE), attempt)
