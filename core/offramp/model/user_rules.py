"""The named points at which a user's rule may take the place of a built-in one.

`Constants` has the address of each rule's `hooks.Hook`, or 0. So a kernel that is already cached can call it, by
`jit.ask_rule`. A rule gets the fields of one of the records below, and then the built-in answer. A record may begin
with another, whose fields then count as its own. The package `offramp.rules` makes the hooks from a user's functions.

| address in `Constants` | gets                 | returns                       | asked in                     |
|------------------------|----------------------|-------------------------------|------------------------------|
| `task_cost_rule`       | `EndedTask`          | the task's cost               | `cost.task_cost`             |
| `link_rate_rule`       | `RadioLink`          | a transfer's full rate        | `radio.link_rate_bps`        |
| `run_rule`             | `Computation`        | the job's real seconds        | `computing.join_computer`    |
| `compute_energy_rule`  | `Computation`        | its energy                    | `computing.compute_energy_j` |
| `queue_key_rule`       | `QueuedComputation`  | its key in the queue          | `computing.join_computer`    |
| `admits_rule`          | `OfferedComputation` | whether the computer takes it | `computing.join_computer`    |
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Attributes = NDArray[np.float64]
"""A row of an episode's `attributes`."""


class EndedTask(NamedTuple):
    delay_s: float
    energy_j: float
    deadline_s: float
    missed: bool
    failed: bool
    priority: float
    cycles: float
    server_energy_j: float
    attributes: Attributes
    vehicle_attributes: Attributes


class RadioLink(NamedTuple):
    """A transfer between an RV and a server, which is an RSU or SV. `snr_per_w` includes the `fade`."""

    is_upload: bool
    is_v2v: bool
    distance_m: float
    vehicle_x_m: float
    vehicle_y_m: float
    server_x_m: float
    server_y_m: float
    time_s: float
    size_bytes: float
    tx_power_w: float
    bandwidth_hz: float
    snr_per_w: float
    fade: float
    random: float
    vehicle_attributes: Attributes
    server_attributes: Attributes


class Computation(NamedTuple):
    """A subtask on a computer, with its task's `attributes`. A background job has those of its computer."""

    cycles: float
    cpu_hz: float
    is_local: bool
    is_background: bool
    random: float
    attributes: Attributes
    server_attributes: Attributes


class QueuedComputation(NamedTuple):
    """A computation as it joins a computer, with its task's priority, and the time at which that is due."""

    computation: Computation
    priority: float
    due_s: float
    joined_s: float


class OfferedComputation(NamedTuple):
    """A computation that would join, with the `jobs` that run or wait there, and what they need of one core.

    That is `work_left_s` from now on, and `work_s` from their starts to their ends.
    """

    queued: QueuedComputation
    jobs: int
    work_left_s: float
    cores: int
    work_s: float
