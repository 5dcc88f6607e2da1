"""What changes while an episode is played: a row for each subtask, task, RV and resource, and the routes in flight."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from offramp.model.action import DEFAULT
from offramp.model.bundles import bundle
from offramp.model.episode import NOBODY, UNLIMITED, Episode
from offramp.model.jit import rule
from offramp.model.nodes import (
    cloud_wire_count,
    downlink_resource,
    first_queued_wire,
    queued_wire_count,
    uplink_resource,
    v2v_resource,
    wired_node,
    wires_resource,
)
from offramp.model.ordering import Entry
from offramp.model.queues import Queued
from offramp.model.resource import FIFO, Resource, reset
from offramp.model.route_store import RouteStore, clear_store
from offramp.model.tables import Small, Table, Tiny

UNDECIDED, IN_FLIGHT, DONE, WITHDRAWN, SKIPPED = range(5)
"""A subtask's state. When its task fails, one that is not done is WITHDRAWN, or SKIPPED if it was never decided."""
UNPLANNED = -1.0

UNDER_WAY, BACK, LOST = range(3)
"""What has become of the part of a split that went away, while the RV still computes the rest."""


@dataclass(slots=True)
class Progress(Queued):
    """One subtask. Its place and times are those of the last attempt, and its energy is that of all.

    It was decided nearest to the RSU `via`, and if its place is wired, the RSU `way` took its upload. In flight, its
    route goes on at the stored leg `next_leg`. `upload_s`, `fetch_s` and `download_s` are how long their links served
    its upload, its far inputs and its result, and `link_wait_s` how long those waited for the radio or their links.
    `heft` sets its `planned_node`, and `in-time` its `reserve_s`.
    It `fell_back` if it ran locally since no RSU was there for its script.

    Of its `lost_results`, those that were not `lost_at_rsus` or `lost_at_cloud` were SVs'.

    If it was withdrawn or skipped, it has its task's `failure`, and the time of that as its `finish_s`. It is then
    `lost` if its last attempt is among its `lost_results`.

    The fields from `tx_power_w` to `local_cpu_hz` are those of its resolved action. With a `fraction`, its place and
    times are those of the part that went `away`, but `finish_s` is the whole's. The RV computes the rest from
    `rest_start_s` to `rest_end_s`, and until then that is the stored leg `rest`.

    In the simulator over a network, it has had so many `withdrawals` after a refusal or an overdue answer. Those
    attempts and the asking for outlooks took `decision_wait_s`, and the messages in its route `message_s`.
    """

    rv: Small = 0
    task: Small = 0
    results_in: Small = 0
    server: Small = 0
    via: Small = 0
    way: Small = 0
    next_leg: Small = NOBODY
    lost_results: Small = 0
    planned_node: Small = NOBODY
    rest: Small = NOBODY
    state: Tiny = 0
    away: Tiny = UNDER_WAY
    kind: Tiny = 0
    failure: Tiny = 0
    lost_at_rsus: Tiny = 0
    lost_at_cloud: Tiny = 0
    withdrawals: Tiny = 0
    lost: bool = False
    fell_back: bool = False
    cycles: float = 0.0
    first_decided_s: float = 0.0
    decided_s: float = 0.0
    upload_s: float = 0.0
    fetch_s: float = 0.0
    link_wait_s: float = 0.0
    joined_s: float = 0.0
    compute_start_s: float = 0.0
    compute_end_s: float = 0.0
    download_s: float = 0.0
    finish_s: float = 0.0
    energy_j: float = 0.0
    server_energy_j: float = 0.0
    reserve_s: float = UNPLANNED
    tx_power_w: float = DEFAULT
    cpu_hz: float = DEFAULT
    link_share: float = DEFAULT
    fraction: float = DEFAULT
    local_cpu_hz: float = DEFAULT
    rest_start_s: float = 0.0
    rest_end_s: float = 0.0
    decision_wait_s: float = 0.0
    message_s: float = 0.0


@dataclass(slots=True)
class TaskState(Queued):
    """How many of a task's subtasks are ready for a decision, and how many done. Its `age` counts earlier releases.

    While it is in its RV's queue `failing`, it has the `failure` that awaits it.
    """

    age: Small = 0
    ready: Small = 0
    done: Small = 0
    ranked: bool = False
    is_queued: bool = False
    failure: Tiny = 0


@dataclass(slots=True)
class Failing(Queued):
    """A task in its RV's queue `failing`, with the time that its failure will have."""

    failed_s: float = 0.0


@dataclass(slots=True)
class RvState:
    """One RV. Its next decision is on `task`, and others are `waiting`. `results` is a queue of those on their way.

    `last_done` is the subtask that ended last, whose `left` is the one before. An environment takes them from there.
    The first task of the queue `failing` fails at `fail_s`. With `decide_every_s`, a due decision waits for `grid_s`.

    The subtask `radio_holder` holds its radio. While it is `uploading`, it decides nothing. In `immediate` execution it
    never is, and stored legs of `radio_queue_s` in all wait in `radio_queue`.

    In the simulator, its decision `is_deferred` while a joint policy waits for others, as is that of `deferred_before`.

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
    failing: int
    fail_s: float
    grid_s: float
    radio_holder: int
    radio_queue: int
    radio_queue_s: float
    radio_joined: int
    is_deferred: bool
    deferred_before: int
    looks: int
    recent_uploads: float
    usual_uploads: float
    recent_queue: float
    usual_queue: float
    usual_cost: float


@bundle
class Work(NamedTuple):
    """Down a task's rows, `order` lists them by rank. `nodes` says which row of `resources` is which."""

    progress: Table[Progress]
    order: Table[Entry]
    tasks: Table[TaskState]
    failing: Table[Failing]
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
        reset(resources[wired_node(episode, row)], rsu.cores, rsu.discipline, rsu.cpu_hz, rsu.capacity)
        _reset_link(resources[uplink_resource(episode, row)], rsu.uplink_channels, rsu.uplink_discipline)
        _reset_link(resources[downlink_resource(episode, row)], rsu.downlink_channels, rsu.downlink_discipline)
    cloud = resources[wired_node(episode, len(episode.rsus))]
    reset(cloud, constants.cloud_cores, constants.cloud_discipline, constants.cloud_cpu_hz, constants.cloud_capacity)
    _reset_link(resources[v2v_resource(episode)], UNLIMITED, FIFO)
    _reset_link(resources[wires_resource(episode)], UNLIMITED, FIFO)
    for wire in range(queued_wire_count(constants, len(episode.rsus))):
        is_to_or_from_cloud = wire < cloud_wire_count(constants, len(episode.rsus))
        channels = constants.cloud_channels if is_to_or_from_cloud else constants.backhaul_channels
        _reset_link(resources[first_queued_wire(episode) + wire], channels, FIFO)
    clear_store(work.routes)


@rule
def _reset_link(link: Resource, channels: int, discipline: int) -> None:
    reset(link, channels, discipline, 0.0, UNLIMITED)


@rule
def rewind_vehicle(episode: Episode, work: Work, rv_state: RvState) -> None:
    """Put a vehicle before its first task."""
    vehicle = episode.vehicles[rv_state.vehicle]
    reset(work.resources[rv_state.vehicle], vehicle.cores, vehicle.discipline, vehicle.cpu_hz, vehicle.capacity)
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
    rv_state.failing = NOBODY
    rv_state.fail_s = math.inf
    rv_state.grid_s = math.inf
    rv_state.radio_holder = NOBODY
    rv_state.radio_queue = NOBODY
    rv_state.radio_queue_s = 0.0
    rv_state.radio_joined = 0
    rv_state.is_deferred = False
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
    state.failure = 0
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        progress = work.progress[row]
        progress.rv = task.vehicle
        progress.task = at
        progress.state = UNDECIDED
        progress.results_in = 0
        progress.rest = NOBODY
        progress.away = UNDER_WAY
        progress.lost = False
        progress.lost_results = 0
        progress.lost_at_rsus = 0
        progress.lost_at_cloud = 0
        progress.withdrawals = 0
        progress.decision_wait_s = 0.0
        progress.fell_back = False
        progress.failure = 0
        progress.energy_j = 0.0
        progress.server_energy_j = 0.0
        progress.planned_node = NOBODY
        progress.reserve_s = UNPLANNED
