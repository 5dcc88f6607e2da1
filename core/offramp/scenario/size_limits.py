"""How many rows an episode's drawn tasks can need. Chance passes such a bound less than once in 10^14 episodes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.inputs.graphs.graph import MAX_SUBTASKS
from offramp.model.jit import rule
from offramp.scenario.schema import TaskKeys
from offramp.scenario.streams import Stream
from offramp.scenario.values import Drawable, form_and_numbers, log_moments

_NEVER = 1e-15


class Timing(NamedTuple):
    """A stream has a turn each period. Poisson arrivals have only the mean gap in common with that."""

    period_s: float
    jitter_s: float
    turns: float
    until_s: float


class Room(NamedTuple):
    """`pairs` are those of a task's subtasks that chance may join."""

    tasks: int
    subtasks: int
    pairs: int
    edges: int


def timing_of(keys: TaskKeys, slot_s: float, slots: int) -> Timing:
    if keys.arrivals == "slotted":
        return Timing(slot_s, keys.release_jitter_s, slots, math.inf)
    period_s = 1 / keys.rate_hz if keys.rate_hz else slot_s
    return Timing(period_s, 0.0, math.ceil(slots * slot_s / period_s), slots * slot_s)


@rule
def turns_on_road(timing: Any, enters_s: Any, leaves_s: Any) -> tuple[Any, Any]:
    """The first turn in which a vehicle may release a task, and the one after its last. Arrays give arrays."""
    first, end = (enters_s - timing.jitter_s) // timing.period_s, leaves_s // timing.period_s + 2
    return np.minimum(np.maximum(first, 0.0), timing.turns), np.minimum(np.maximum(end, 0.0), timing.turns)


def room_for(stream: Stream, timing: Timing, enters_s: NDArray[np.float64], leaves_s: NDArray[np.float64]) -> Room:
    """For the vehicles that are on the road at those times."""
    keys = stream.keys
    if keys.arrivals == "poisson":
        on_road_s = np.clip(leaves_s, 0, timing.until_s) - np.clip(enters_s, 0, timing.until_s)
        tasks = _most_events(float(on_road_s.sum()) / timing.period_s)
    else:
        first, end = turns_on_road(timing, enters_s, leaves_s)
        tasks = int((end - first).sum())
    if stream.workloads:  # Tasks of one graph share its edges.
        return Room(tasks, tasks * max(len(workload.cycles) for workload in stream.workloads), 0, 0)
    subtasks, pairs = _most_subtasks_and_pairs(keys.subtasks, tasks)
    if keys.shape != "random":
        return Room(tasks, subtasks, 0, subtasks - tasks if keys.shape == "chain" else 0)
    # Each subtask may also need an edge to the exit.
    return Room(tasks, subtasks, pairs, _most_events(pairs * keys.edge_probability) + subtasks if pairs else 0)


def _most_events(expected: float) -> int:
    return int(expected + 10 * math.sqrt(expected) + 100)


def _most_subtasks_and_pairs(count: Drawable, tasks: int) -> tuple[int, int]:
    form, numbers = form_and_numbers(count)
    if form in ("range", "one_of") or not tasks:
        most = round(max(numbers))
        return tasks * most, tasks * most * (most - 1) // 2
    at_least = np.array([1.0, *(_chance_above(size + 0.5, form, numbers) for size in range(1, MAX_SUBTASKS))])
    chances = -np.diff(at_least[at_least * tasks > _NEVER], append=0.0)
    sizes = np.flatnonzero(chances > 0) + 1
    chances = chances[chances > 0]
    return _most_in_sum(sizes, chances, tasks), _most_in_sum(sizes * (sizes - 1) // 2, chances, tasks)


def _chance_above(value: float, form: str, numbers: tuple[float, ...]) -> float:
    if form == "exponential":
        return math.exp(-value / numbers[0])
    mean, deviation = log_moments(*numbers)
    return math.erfc((math.log(value) - mean) / (max(deviation, 1e-12) * math.sqrt(2))) / 2


def _most_in_sum(values: NDArray[Any], chances: NDArray[np.float64], draws: int) -> int:
    """Chernoff's bound, at the best of some tilts."""
    tilts = np.geomspace(1e-8, 10, 64)
    log_moment = np.logaddexp.reduce(np.log(chances) + np.outer(tilts, values), axis=1)
    return math.ceil(min(draws * int(values[-1]), ((draws * log_moment - math.log(_NEVER)) / tilts).min()))
