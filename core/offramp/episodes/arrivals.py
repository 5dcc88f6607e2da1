"""When drawn tasks are released."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.model.distributions import exponential
from offramp.model.episode import NOBODY, Sample, Task, Vehicle
from offramp.model.jit import kernel, rule
from offramp.model.mobility import on_road_during
from offramp.model.randomness import ARRIVAL, CHANCE, JITTER, PHASE, fold, identity, uniform
from offramp.model.tables import Key, Table, new_tables, table_of
from offramp.scenario import ResolvedScenario
from offramp.scenario.schema import ARRIVALS
from offramp.scenario.size_limits import periods_on_road

_SLOTTED, _POISSON, _PERIODIC = range(len(ARRIVALS))


@dataclass(slots=True)
class _Schedule:
    """A stream's timing. `name` is the identity of its class."""

    period_s: float
    jitter_s: float
    periods: float
    until_s: float
    probability: float
    kind: int
    task_class: int
    name: Key


class Arrivals:
    """Draws the releases of all a scenario's streams."""

    def __init__(self, resolved: ResolvedScenario) -> None:
        schedules = []
        # By name, so that the order in the file does not even settle a tie.
        for at, stream in sorted(enumerate(resolved.streams), key=lambda item: item[1].name or ""):
            # With `arrivals: none`, the timing has no periods.
            kind = ARRIVALS.index(stream.keys.arrivals) if stream.keys.arrivals in ARRIVALS else _SLOTTED
            task_class = NOBODY if stream.name is None else at
            timing = resolved.timing(stream)._asdict()
            name = Key(identity(stream.name or ""))
            schedules.append(_Schedule(**timing, kind=kind, task_class=task_class, name=name))
        self._schedules = table_of(_Schedule, schedules)
        self._come_in_order = len(schedules) == 1 and schedules[0].jitter_s < schedules[0].period_s
        self._lifetimes_s = np.column_stack(resolved.lifetimes_s())
        self._most_tasks = sum(sizes.tasks for sizes in resolved.table_sizes)

    def draw(self, vehicles: Table[Table[Vehicle]], samples: Table[Sample]) -> Table[Table[Task]]:
        """Return each episode's tasks, with only their vehicle, class, label and release.

        Give the vehicles their rows.
        """
        tasks = new_tables(Task, len(vehicles), self._most_tasks)
        _draw_releases(self._schedules, self._lifetimes_s, vehicles, samples, tasks)
        if self._come_in_order:
            return tasks
        for at in range(len(tasks)):
            released = tasks[at][: int(vehicles[at]["task_count"].sum())]
            released[:] = released[np.lexsort((released["release_s"], released["vehicle"]))]
        return tasks


@rule
def stream_key(vehicle_key: Any, task_class: int, name: Key) -> Any:
    """Return the parent of the keys of a vehicle's tasks of one class. An array of keys gives an array."""
    return vehicle_key if task_class == NOBODY else fold(vehicle_key, name)


@rule
def _release(
    schedule: _Schedule, vehicle: Vehicle, label: int, release_s: float, samples: Table[Sample], tasks: Table[Task]
) -> None:
    """Add a task to the vehicle's rows, if it is on the road then and the stream has not ended."""
    if release_s < schedule.until_s and on_road_during(vehicle, samples, release_s, release_s):
        row = vehicle.first_task + vehicle.task_count
        if row == len(tasks):
            raise OverflowError("no room is left for the episode's tasks")
        tasks[row].label = label
        tasks[row].release_s = release_s
        tasks[row].task_class = schedule.task_class
        vehicle.task_count += 1


@rule
def _release_stream(
    schedule: _Schedule, vehicle: Vehicle, enters_s: float, leaves_s: float, samples: Table[Sample], tasks: Table[Task]
) -> None:
    """Add all the vehicle's tasks of one stream."""
    key = stream_key(vehicle.key, schedule.task_class, schedule.name)
    if schedule.kind == _POISSON:
        release_s = max(enters_s, 0.0)
        label = 0
        while release_s < min(leaves_s, schedule.until_s):
            release_s += schedule.period_s * exponential(fold(key, label), ARRIVAL)
            _release(schedule, vehicle, label, release_s, samples, tasks)
            label += 1
        return
    phase = uniform(key, PHASE) if schedule.kind == _PERIODIC else 0.0
    first, end = periods_on_road(schedule, enters_s, leaves_s)
    for period in range(int(first), int(end)):
        if uniform(fold(key, period), CHANCE) >= schedule.probability:
            continue
        release_s = (period + phase) * schedule.period_s + schedule.jitter_s * uniform(fold(key, period), JITTER)
        _release(schedule, vehicle, period, release_s, samples, tasks)


@kernel
def _draw_releases(
    schedules: Table[_Schedule],
    lifetimes_s: NDArray[np.float64],
    vehicles: Table[Table[Vehicle]],
    samples: Table[Sample],
    tasks: Table[Table[Task]],
) -> None:
    for at in range(len(vehicles)):
        row = 0
        for index in range(len(vehicles[at])):
            vehicle = vehicles[at][index]
            enters_s = lifetimes_s[index, 0]
            leaves_s = lifetimes_s[index, 1]
            vehicle.first_task = row
            for stream in range(0 if vehicle.serves else len(schedules)):
                _release_stream(schedules[stream], vehicle, enters_s, leaves_s, samples, tasks[at])
            for _ in range(vehicle.task_count):
                tasks[at][row].vehicle = index
                row += 1
