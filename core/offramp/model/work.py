"""What changes while an episode is played: a row for each subtask, task, RV and resource, and the routes in flight."""

from dataclasses import dataclass
from typing import NamedTuple

from offramp.model.episode import NOBODY, UNLIMITED, Episode
from offramp.model.jit import rule
from offramp.model.nodes import downlink_resource, uplink_resource, v2v_resource, wired_node, wires_resource
from offramp.model.ordering import Entry
from offramp.model.queues import Queued
from offramp.model.resource import FIFO, SHARED, Resource, reset
from offramp.model.route_store import RouteStore, clear_store
from offramp.model.tables import Small, Table, Tiny

UNDECIDED, IN_FLIGHT, DONE = range(3)
"""A subtask's state."""


@dataclass(slots=True)
class Progress(Queued):
    """One subtask. Its place and times are those of the last attempt, and its energy is that of all.

    It was decided nearest to the RSU `via`. In flight, its route goes on at the stored leg `next_leg`. `upload_s`,
    `fetch_s` and `download_s` are how long the RV's radio took over its upload, its far inputs and its result. `heft`
    sets its `planned_node`.
    """

    rv: Small = 0
    task: Small = 0
    results_in: Small = 0
    server: Small = 0
    via: Small = 0
    next_leg: Small = NOBODY
    lost_results: Small = 0
    planned_node: Small = NOBODY
    state: Tiny = 0
    kind: Tiny = 0
    lost: bool = False
    cycles: float = 0.0
    first_decided_s: float = 0.0
    decided_s: float = 0.0
    upload_s: float = 0.0
    fetch_s: float = 0.0
    joined_s: float = 0.0
    compute_start_s: float = 0.0
    compute_end_s: float = 0.0
    download_s: float = 0.0
    finish_s: float = 0.0
    energy_j: float = 0.0


@dataclass(slots=True)
class TaskState(Queued):
    """How many of a task's subtasks are ready for a decision, and how many done. Its `age` counts earlier releases."""

    age: Small = 0
    ready: Small = 0
    done: Small = 0
    ranked: bool = False
    is_queued: bool = False


@dataclass(slots=True)
class RvState:
    """One RV. Its next decision is on `task`, and others are `waiting`. `results` is a queue of those on their way.

    `last_done` is the subtask that was done last, whose `left` is the one before. An environment takes them from there.
    The fields from `looks` on are the wide layout's memory.
    """

    vehicle: int
    next_task: int
    tasks_released: int
    tasks_done: int
    task: int
    waiting: int
    results: int
    last_done: int
    undecided: int
    in_flight: int
    decisions: int
    uploading: bool
    wake_s: float
    looks: int
    recent_uploads: float
    usual_uploads: float
    recent_queue: float
    usual_queue: float
    usual_cost: float


class Work(NamedTuple):
    """Down a task's rows, `order` lists them by rank. `nodes` says which row of `resources` is which."""

    progress: Table[Progress]
    order: Table[Entry]
    tasks: Table[TaskState]
    resources: Table[Resource]
    routes: RouteStore


@rule
def is_ready(episode: Episode, work: Work, row: int) -> bool:
    """Return whether a subtask is undecided, and has all its predecessors' results."""
    progress = work.progress[row]
    return progress.state == UNDECIDED and progress.results_in == episode.subtasks[row].predecessor_count


@rule
def rewind_network(episode: Episode, work: Work) -> None:
    """Make all wired servers and all links idle, with no route in flight."""
    constants = episode.constants
    resources = work.resources
    for row in range(len(episode.rsus)):
        rsu = episode.rsus[row]
        reset(resources[wired_node(episode, row)], rsu.cores, rsu.discipline, rsu.cpu_hz)
        reset(resources[uplink_resource(episode, row)], 1, SHARED, 0.0)
        reset(resources[downlink_resource(episode, row)], 1, SHARED, 0.0)
    cloud = resources[wired_node(episode, len(episode.rsus))]
    reset(cloud, constants.cloud_cores, constants.cloud_discipline, constants.cloud_cpu_hz)
    reset(resources[v2v_resource(episode)], UNLIMITED, FIFO, 0.0)
    reset(resources[wires_resource(episode)], UNLIMITED, FIFO, 0.0)
    clear_store(work.routes)


@rule
def rewind_vehicle(episode: Episode, work: Work, rv_state: RvState) -> None:
    """Put a vehicle before its first task."""
    vehicle = episode.vehicles[rv_state.vehicle]
    reset(work.resources[rv_state.vehicle], vehicle.cores, vehicle.discipline, vehicle.cpu_hz)
    rv_state.next_task = 0
    rv_state.tasks_released = 0
    rv_state.tasks_done = 0
    rv_state.task = NOBODY
    rv_state.waiting = NOBODY
    rv_state.results = NOBODY
    rv_state.last_done = NOBODY
    rv_state.undecided = 0
    rv_state.in_flight = 0
    rv_state.decisions = 0
    rv_state.uploading = False
    rv_state.looks = 0
    rv_state.recent_uploads = 0.0
    rv_state.usual_uploads = 0.0
    rv_state.recent_queue = 0.0
    rv_state.usual_queue = 0.0
    rv_state.usual_cost = 0.0
    for at in range(vehicle.first_task, vehicle.first_task + vehicle.task_count):
        rewind_task(episode, work, at)


@rule
def rewind_task(episode: Episode, work: Work, at: int) -> None:
    """Put the task in that row before its release."""
    task = episode.tasks[at]
    state = work.tasks[at]
    state.ready = 0
    state.done = 0
    state.ranked = False
    state.is_queued = False
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        progress = work.progress[row]
        progress.rv = task.vehicle
        progress.task = at
        progress.state = UNDECIDED
        progress.results_in = 0
        progress.lost = False
        progress.lost_results = 0
        progress.energy_j = 0.0
        progress.planned_node = NOBODY
