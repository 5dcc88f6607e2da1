"""The named points at which a user's rule may take the place of a built-in one.

A rule is a C function of doubles: the fields of one of the records below, in order, and then the built-in answer.
`Constants` has the address of each, or 0. So a kernel that is already cached can call it, by `jit.ask_rule`.

| address in `Constants` | gets                | returns                     | asked in                     |
|------------------------|---------------------|-----------------------------|------------------------------|
| `task_cost_rule`       | `EndedTask`         | the task's cost             | `cost.task_cost`             |
| `link_rate_rule`       | `RadioLink`         | a transfer's full rate      | `radio.link_rate_bps`        |
| `run_rule`             | `Computation`       | the job's real seconds      | `computing.join_computer`    |
| `compute_energy_rule`  | `Computation`       | its energy                  | `computing.compute_energy_j` |
| `queue_key_rule`       | `QueuedComputation` | its key in the queue        | `computing.join_computer`    |
"""

from typing import NamedTuple


class EndedTask(NamedTuple):
    delay_s: float
    energy_j: float
    deadline_s: float
    missed: bool
    priority: float
    cycles: float


class RadioLink(NamedTuple):
    """One direction between an RV and an RSU or SV. `snr_per_w` includes the subtask's fade."""

    is_upload: bool
    is_v2v: bool
    distance_m: float
    time_s: float
    tx_power_w: float
    bandwidth_hz: float
    snr_per_w: float


class Computation(NamedTuple):
    cycles: float
    cpu_hz: float
    is_local: bool


class QueuedComputation(NamedTuple):
    """A computation as it joins a computer, with its task's priority, and the time at which that is due."""

    cycles: float
    cpu_hz: float
    is_local: bool
    priority: float
    due_s: float
    joined_s: float
