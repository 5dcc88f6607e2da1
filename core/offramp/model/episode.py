"""What an episode is made of. Nothing here changes while it is played."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.model.bundles import bundle
from offramp.model.distributions import Distribution
from offramp.model.jit import rule
from offramp.model.tables import Key, Small, Table

NOBODY = -1
WHOLE_OUTPUT = -1.0
MAX_SUBTASKS = 2_000
UNLIMITED = 2**30
"""So many cores or channels that no job waits, or a capacity that is never reached."""
UNSTATED = 0.0
"""In the place of a link's stated rate: it follows from the signal."""
LOCAL_PENALTY = -1.0
"""In the place of `failure_penalty`: what the task would cost on an idle core of its RV."""

Steps = NDArray[np.uint16]
"""For each pair of RSUs, the steps from neighbour to neighbour that lead from one to the other."""
IN_LISTED_ORDER: Steps = np.zeros((0, 0), np.uint16)
"""Stands for the steps where each RSU is the neighbour of the next, so that a long road needs no table."""


@dataclass(slots=True)
class Constants:
    """The scenario's settings, in the form that the rules use.

    `immediate` execution is `concurrent` too, and that is `parallel` too. With a `rician_k` of 0, a fade is Rayleigh's.
    The `hidden_` fields are of a link that a building hides, and the `grid_` fields of the grid in `walls.py`.
    The last fields are the addresses of `user_rules`, and what is known of those. They hold only in this process, and
    are never sent.
    """

    parallel: bool
    listed_order: bool
    delay_weight: float
    slot_s: float
    broadcast_s: float
    road_length_m: float
    rayleigh: bool
    fade_floor: float
    noise_w: float
    min_distance_m: float
    v2i_gain_at_1m: float
    v2i_exponent: float
    v2v_gain_at_1m: float
    v2v_exponent: float
    v2v_bandwidth_hz: float
    v2v_range_m: float
    capacitance: float
    handover_s: float
    candidate_threshold: float
    candidate_margin_s: float
    radio_model: int
    shadowing_db: float
    coherence_s: float
    concurrent: bool
    miss_penalty: float
    backhaul_bps: float
    reach: int
    has_cloud: bool
    cloud_cpu_hz: float
    cloud_cores: int
    cloud_discipline: int
    cloud_latency_s: float
    cloud_bps: float
    cloud_capacity: int = UNLIMITED
    cloud_channels: int = UNLIMITED
    backhaul_channels: int = UNLIMITED
    immediate: bool = False
    decide_every_s: float = 0.0
    fails_on_lost: bool = False
    failure_penalty: float = LOCAL_PENALTY
    any_access: bool = False
    handover: bool = True
    v2v_rate_bps: float = UNSTATED
    rician_k: float = 0.0
    allows_tx_power_w: bool = False
    allows_cpu_hz: bool = False
    allows_link_share: bool = False
    allows_fraction: bool = False
    hidden_gain_at_1m: float = 0.0
    hidden_exponent: float = 0.0
    hidden_shadowing_db: float = 0.0
    grid_x_m: float = 0.0
    grid_y_m: float = 0.0
    grid_cell_m: float = 0.0
    grid_columns: int = 0
    task_cost_rule: int = 0
    link_rate_rule: int = 0
    run_rule: int = 0
    compute_energy_rule: int = 0
    queue_key_rule: int = 0
    admits_rule: int = 0
    link_rate_ignores_subtask: bool = False


@dataclass(slots=True)
class Rsu:
    """The fields from `uplink_channels` on are those of its two radio links.

    A link that follows measured rates has so many rows of the episode's `throughput`.
    """

    key: Key
    x_m: float
    y_m: float
    cpu_hz: float
    bandwidth_hz: float
    discipline: int = 0
    cores: int = 1
    tx_power_w: float = 0.0
    downlink_hz: float = 0.0
    range_m: float = math.inf
    capacity: int = UNLIMITED
    uplink_channels: int = 1
    uplink_discipline: int = 0
    uplink_rate_bps: float = UNSTATED
    downlink_channels: int = 1
    downlink_discipline: int = 0
    downlink_rate_bps: float = UNSTATED
    first_uplink_row: int = 0
    uplink_rows: int = 0
    first_downlink_row: int = 0
    downlink_rows: int = 0


@dataclass(slots=True)
class Vehicle:
    """An SV if it `serves`, else an RV. It follows its samples, or without any a straight line.

    The samples' clock reads `trace_start_s` at time 0. If that is infinite, the vehicle is never on the road.
    """

    key: Key
    serves: bool
    cpu_hz: float
    tx_power_w: float
    energy_budget_j: float
    energy_limit_j: float
    x_m: float
    y_m: float
    vx_mps: float
    vy_mps: float
    wraps: bool
    first_sample: int
    sample_count: int
    first_task: int
    task_count: int
    discipline: int
    cores: int
    capacity: int = UNLIMITED
    trace_start_s: float = 0.0


@dataclass(slots=True)
class Sample:
    """A vehicle that `leaves` here is off the road until its next sample."""

    t_s: float
    x_m: float
    y_m: float
    leaves: bool = False


@dataclass(slots=True)
class Wall:
    x_m: float
    y_m: float
    end_x_m: float
    end_y_m: float


@dataclass(slots=True)
class Task:
    """`label` names it: a drawn task's slot or number in its class, or a listed one's position.

    `graph` is its file, if any. `task_class` is a position among the scenario's classes, or NOBODY. One that
    `drops` fails at its deadline.
    """

    label: int
    graph: int
    vehicle: int
    release_s: float
    deadline_s: float
    cycles: float
    first_subtask: int
    subtask_count: int
    priority: float = 0.0
    task_class: int = NOBODY
    drops: bool = False


@dataclass(slots=True)
class Subtask:
    """Subtasks refer to each other by their position in the task.

    Down a task's rows, `topological` lists those positions with predecessors first. Its edges go out, and its flows
    come in. A scripted MEC place with no server is the nearest RSU. The last fields are the rest of its action.
    """

    key: Key
    input_bytes: float
    cycles: float
    predecessor_count: Small
    first_edge: Small
    edge_count: Small
    topological: Small
    scripted_kind: Small
    scripted_server: Small
    output_bytes: float = 0.0
    first_flow: Small = 0
    flow_count: Small = 0
    scripted_tx_power_w: float = 0.0
    scripted_cpu_hz: float = 0.0
    scripted_link_share: float = 0.0
    scripted_fraction: float = 0.0
    scripted_local_cpu_hz: float = 0.0


@dataclass(slots=True)
class Edge:
    successor: int
    overhead_s: float


@dataclass(slots=True)
class Flow:
    """The data on an edge, as its successor sees it: so many bytes, or WHOLE_OUTPUT. An edge with none needs no row."""

    source: int
    bytes: float


@dataclass(slots=True)
class Background(Distribution):
    """The Poisson jobs that a computer gets besides the tasks: so many a second, with cycles of this distribution."""

    key: Key
    rate_hz: float


@bundle
class Episode(NamedTuple):
    """A vehicle's tasks are consecutive rows, oldest first; so are a task's subtasks, and their edges and flows.

    The *wired* servers are numbered as the RSUs' rows, with the cloud after the last. `background` has a row for each
    of the `nodes`, or none at all, and `background_choices` has the values that its distributions list. `attributes`
    has a row for each node and then each task, and a column for each name in the scenario. One not given is NaN.
    A row of `throughput` has a time in a trace of measured rates, and the bits that have moved by then.
    `first_walls` has the row at which each cell's `walls` begin, and then their end.
    """

    constants: Constants
    rsus: Table[Rsu]
    vehicles: Table[Vehicle]
    samples: Table[Sample]
    tasks: Table[Task]
    subtasks: Table[Subtask]
    edges: Table[Edge]
    flows: Table[Flow]
    steps: Steps
    background: Table[Background]
    background_choices: NDArray[np.float64]
    attributes: NDArray[np.float64]
    throughput: NDArray[np.float64]
    walls: Table[Wall]
    first_walls: NDArray[np.int32]


@rule
def task_due_s(task: Task) -> float:
    return task.release_s + task.deadline_s


def released_tasks(episode: Episode) -> Table[Task]:
    """Return the episode's tasks, without the spare rows at the table's end."""
    return episode.tasks[: int(episode.vehicles["task_count"].sum())]
