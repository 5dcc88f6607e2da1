"""How many rows an episode's drawn tasks can need. Fewer than one episode in 10^14 passes such a bound."""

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
    """When a stream releases: once in each of its periods, with that `probability`, and before `until_s`.

    Poisson arrivals have `period_s` only as their mean gap.
    """

    period_s: float
    jitter_s: float
    periods: float
    until_s: float
    probability: float = 1.0


class TableSizes(NamedTuple):
    """The most rows of each table. `pairs` are the pairs of a task's subtasks that a random edge may join."""

    tasks: int
    subtasks: int
    pairs: int
    edges: int


def timing_of(keys: TaskKeys, slot_s: float, slots: int) -> Timing:
    if keys.arrivals == "slotted":
        return Timing(slot_s, keys.release_jitter_s, slots, math.inf, keys.probability)
    period_s = 1 / keys.rate_hz if keys.rate_hz else slot_s
    return Timing(period_s, 0.0, math.ceil(slots * slot_s / period_s), slots * slot_s)


@rule
def periods_on_road(timing: Any, enters_s: Any, leaves_s: Any) -> tuple[Any, Any]:
    """Return the first period in which a vehicle may release a task, and the one after its last. Arrays give arrays."""
    first = (enters_s - timing.jitter_s) // timing.period_s
    end = leaves_s // timing.period_s + 2
    return np.minimum(np.maximum(first, 0.0), timing.periods), np.minimum(np.maximum(end, 0.0), timing.periods)


def table_sizes_for(
    stream: Stream, timing: Timing, enters_s: NDArray[np.float64], leaves_s: NDArray[np.float64]
) -> TableSizes:
    """Return the rows that a stream can need, for vehicles that are on the road between those times."""
    keys = stream.keys
    if keys.arrivals == "poisson":
        on_road_s = np.clip(leaves_s, 0, timing.until_s) - np.clip(enters_s, 0, timing.until_s)
        tasks = _most_events(float(on_road_s.sum()) / timing.period_s)
    else:
        first, end = periods_on_road(timing, enters_s, leaves_s)
        periods = int((end - first).sum())
        tasks = min(periods, _most_events(periods * timing.probability))
    if stream.workloads:  # Tasks of one graph share its edges.
        return TableSizes(tasks, tasks * max(len(workload.cycles) for workload in stream.workloads), 0, 0)
    subtasks, pairs = _most_subtasks_and_pairs(keys.subtasks, tasks)
    if keys.shape == "chain":
        return TableSizes(tasks, subtasks, pairs=0, edges=subtasks - tasks)
    if keys.shape == "pieces" or not pairs:
        return TableSizes(tasks, subtasks, pairs=0, edges=0)
    # Each subtask may also need an edge to the exit.
    edges = _most_events(pairs * keys.edge_probability) + subtasks
    return TableSizes(tasks, subtasks, pairs, edges)


def _most_events(expected: float) -> int:
    """Return a bound on a Poisson or binomial count with that mean."""
    return int(expected + 10 * math.sqrt(expected) + 100)


def _most_subtasks_and_pairs(count: Drawable, tasks: int) -> tuple[int, int]:
    """Return bounds on the subtasks of so many tasks, and on the pairs of subtasks within them."""
    form, numbers = form_and_numbers(count)
    if form in ("range", "one_of") or not tasks:
        most = round(max(numbers))
        return tasks * most, tasks * most * (most - 1) // 2
    at_least = np.array([1.0, *(_probability_above(size + 0.5, form, numbers) for size in range(1, MAX_SUBTASKS))])
    probabilities = -np.diff(at_least[at_least * tasks > _NEVER], append=0.0)
    sizes = np.flatnonzero(probabilities > 0) + 1
    probabilities = probabilities[probabilities > 0]
    return _most_in_sum(sizes, probabilities, tasks), _most_in_sum(sizes * (sizes - 1) // 2, probabilities, tasks)


def _probability_above(value: float, form: str, numbers: tuple[float, ...]) -> float:
    if form == "exponential":
        return math.exp(-value / numbers[0])
    mean, deviation = log_moments(*numbers)
    return math.erfc((math.log(value) - mean) / (max(deviation, 1e-12) * math.sqrt(2))) / 2


def _most_in_sum(values: NDArray[Any], probabilities: NDArray[np.float64], draws: int) -> int:
    """Return a bound on the sum of so many draws: Chernoff's, at the best of some tilts."""
    tilts = np.geomspace(1e-8, 10, 64)
    log_moment = np.logaddexp.reduce(np.log(probabilities) + np.outer(tilts, values), axis=1)
    return math.ceil(min(draws * int(values[-1]), ((draws * log_moment - math.log(_NEVER)) / tilts).min()))
