"""One decision, as a user's function sees it. It is built the same way in the simulator and in a live RV.

Everything here is frozen: assigning to a field would change nothing in the run. A frozen class's constructor is five
times slower than plain assignments, so the describer fills a draft, and then gives that the frozen class.
"""

import math
from dataclasses import FrozenInstanceError, dataclass, field
from typing import Any, NoReturn

import numpy as np

from offramp.model.randomness import random_choice
from offramp.policies.attributes import NO_ATTRIBUTES, Attributes


@dataclass(frozen=True, slots=True)
class Place:
    """A place where the subtask may run, with what the RV expects of it.

    `name` is `local`, `mec`, `cloud`, or the id of an SV or of another RSU. The radio link is that of its upload.
    For an RSU or the cloud, the RV stays `coverage_s` in range of the RSU at that link's end.
    """

    name: str
    kind: str
    expected_delay_s: float
    expected_energy_j: float
    expected_cost: float
    cpu_hz: float
    backlog_s: float
    server: str | None = None
    uploads: int = 0
    rate_bps: float | None = None
    distance_m: float = 0.0
    held: bool = False
    contact_s: float | None = None
    budget_left_j: float | None = None
    downloads: int = 0
    cores: int = 1
    discipline: str = "fifo"
    load: int = 0
    inputs_s: float = 0.0
    run_s: float = 0.0
    return_s: float = 0.0
    stored_bytes: float = 0.0
    is_full: bool = False
    link_wait_s: float = 0.0
    coverage_s: float = math.inf
    attributes: Attributes = NO_ATTRIBUTES


@dataclass(frozen=True, slots=True)
class Input:
    """Bytes that the subtask needs: the output of subtask `source`, or else its own. `holder` is who has them."""

    source: str | None
    size_bytes: float
    holder: str


@dataclass(frozen=True, slots=True)
class Subtask:
    """A node of a task's graph. `predecessor_bytes` and `successor_bytes` are what its edges carry, in order."""

    id: str
    input_bytes: float
    cycles: float
    predecessors: tuple[str, ...]
    successors: tuple[str, ...]
    output_bytes: float = 0.0
    predecessor_bytes: tuple[float, ...] = ()
    successor_bytes: tuple[float, ...] = ()


@dataclass(frozen=True, slots=True)
class Task:
    """A graph of subtasks, in listed order. `deadline_s` counts from `release_s`."""

    id: str
    release_s: float
    deadline_s: float
    subtasks: tuple[Subtask, ...]
    priority: float = 0.0
    class_name: str | None = None
    on_deadline: str = "finish"
    attributes: Attributes = NO_ATTRIBUTES


@dataclass(frozen=True, slots=True)
class Vehicle:
    """The RV that decides."""

    id: str
    x_m: float
    y_m: float
    speed_mps: float
    cpu_hz: float
    tx_power_w: float
    attributes: Attributes = NO_ATTRIBUTES


@dataclass(frozen=True, slots=True)
class Decision:
    """Where should `subtask` run?

    `places` are local, MEC, other RSUs, the cloud, then SVs. Where no RSU covers the RV, there are only local and SVs.
    `remaining` are the task's other undecided subtasks.
    """

    places: tuple[Place, ...]
    subtask: Subtask
    task: Task
    remaining: tuple[Subtask, ...]
    vehicle: Vehicle
    time_s: float
    delay_weight: float
    miss_penalty: float
    execution: str
    inputs: tuple[Input, ...]
    other_rvs: int
    others_subtasks: int
    radio_wait_s: float
    _scripted_kind: int = field(repr=False)
    _episode: int = field(repr=False)
    _draw: tuple[int, int] = field(repr=False)

    @property
    def random(self) -> float:
        """A number in [0, 1) that depends only on the seed and the subtask, so runs repeat and twins agree."""
        key, attempt = self._draw
        return float(random_choice(np.array([key], np.uint64), attempt)[0])


def draft_of(frozen: Any) -> Any:
    """Return a class with the same slots, which may be assigned. Setting a draft's `__class__` to `frozen` seals it."""
    return type(f"{frozen.__name__}Draft", (), {"__slots__": frozen.__slots__})


def _refuse_assignment(self: object, name: str, _: object) -> NoReturn:
    raise FrozenInstanceError(
        f"cannot assign to `{name}`: a {type(self).__name__} is read-only, and only the place that you return counts"
    )


# The dataclasses' own refusal gives no reason, and is a TypeError about `super` for a name that is no field.
for _frozen in (Place, Input, Subtask, Task, Vehicle, Decision):
    _frozen.__setattr__ = _refuse_assignment  # type: ignore[method-assign]
