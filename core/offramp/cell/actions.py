"""What a learner sees of a cell, and how its action becomes a schedule that is always feasible."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from offramp.cell.problem import INSIDE, Cell, Numbers, Schedule

STATE_SIZE = 2
STEPS_TO_SCHEDULE = 5

_LEAST_REWARD = -5.0
_TIME_SPREAD = 0.5

State = NDArray[np.float32]


def decode(cell: Cell, action: Numbers) -> Schedule:
    """Return the schedule for an action: offloading ratios in row 0 and time shares in row 1, each from −1 to 1.

    A ratio runs from the least that a device must offload to all of its input. If the server cannot take them, all
    shrink alike. Air time goes by the bits to send, weighted by the shares.
    """
    ratios, shares = np.clip(np.nan_to_num(action, nan=0.0), -1.0, 1.0)
    extra_bits = (ratios + 1) / 2 * (cell.input_bits - cell.least_bits)
    extra_cycles = extra_bits @ cell.cycles_per_bit
    if extra_cycles > cell.spare_cycles:
        extra_bits *= cell.spare_cycles / extra_cycles
    bits = np.minimum(cell.least_bits + extra_bits, cell.input_bits)
    weights = bits * np.exp(_TIME_SPREAD * shares)
    air_time_s = weights * (cell.deadline_s * INSIDE / (weights.sum() or 1.0))
    return Schedule(cell, bits, air_time_s)


def reward_of(energy_j: float, baseline_j: float) -> float:
    """Return the log of how many times less energy than the baseline's it takes. The paper gives no reward."""
    if not (0 < energy_j < math.inf and baseline_j):
        return _LEAST_REWARD if energy_j else 0.0
    return max(math.log(baseline_j / energy_j), _LEAST_REWARD)


def state_of(schedule: Schedule, reward: float) -> State:
    """Return the schedule's energy, as its reward, and its load on the server (eq. 7 and 8)."""
    load = schedule.server_cycles_used / (schedule.cell.server_cycles or 1.0)
    return np.array([reward / -_LEAST_REWARD, load], np.float32)


def settle(baseline: Schedule, act: Callable[[State], Numbers]) -> Schedule:
    """Return an actor's schedule. From the baseline on, each of its actions is fed back to it as the next state."""
    baseline_j = baseline.energy_j
    schedule = baseline
    for _ in range(STEPS_TO_SCHEDULE):
        reward = reward_of(schedule.energy_j, baseline_j)
        action = act(state_of(schedule, reward))
        schedule = decode(baseline.cell, action)
    return schedule
