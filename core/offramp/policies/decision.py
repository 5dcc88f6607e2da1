"""One decision, as a user's function sees it. It is built the same way in the simulator and in a live RV.

Nothing here is frozen, which would take several times as long to build. The describer fills fields by position.
"""

from dataclasses import dataclass, field

import numpy as np

from offramp.model.chance import random_choice


@dataclass(unsafe_hash=True, slots=True)
class Place:
    """`name` is `local`, `mec`, `cloud`, or the id of an SV or of another RSU. The radio link is its upload's."""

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


@dataclass(unsafe_hash=True, slots=True)
class Input:
    """Without a `source` subtask, it is the subtask's own. `holder` is the id of the RV or server that has it."""

    source: str | None
    size_bytes: float
    holder: str


@dataclass(unsafe_hash=True, slots=True)
class Subtask:
    """`predecessor_bytes` and `successor_bytes` are what the edges carry, in the order of those ids."""

    id: str
    input_bytes: float
    cycles: float
    predecessors: tuple[str, ...]
    successors: tuple[str, ...]
    output_bytes: float = 0.0
    predecessor_bytes: tuple[float, ...] = ()
    successor_bytes: tuple[float, ...] = ()


@dataclass(unsafe_hash=True, slots=True)
class Task:
    """`deadline_s` counts from `release_s`. The subtasks are in listed order."""

    id: str
    release_s: float
    deadline_s: float
    subtasks: tuple[Subtask, ...]
    priority: float = 0.0
    class_name: str | None = None


@dataclass(unsafe_hash=True, slots=True)
class Vehicle:
    id: str
    x_m: float
    y_m: float
    speed_mps: float
    cpu_hz: float
    tx_power_w: float


@dataclass(unsafe_hash=True, slots=True)
class Decision:
    """`places` are local, MEC, other RSUs, the cloud, then SVs. `remaining` are the other undecided subtasks."""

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
    _scripted_kind: int = field(repr=False)
    _episode: int = field(repr=False)
    _draw: tuple[int, int] = field(repr=False)

    @property
    def random(self) -> float:
        """A number in [0, 1) that depends only on the seed and the subtask, so runs repeat and twins agree."""
        key, attempt = self._draw
        return float(random_choice(np.array([key], np.uint64), attempt)[0])
