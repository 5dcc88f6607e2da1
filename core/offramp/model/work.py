"""What changes on the RVs' side while an episode is played: a row for each subtask, task and RV."""

from dataclasses import dataclass
from typing import NamedTuple

from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import rule
from offramp.model.jobs import Job, Queued
from offramp.model.kinds import LOCAL, SV
from offramp.model.ordering import Entry
from offramp.model.resource import Computer, clear_computer
from offramp.model.tables import Small, Table, Tiny

UNDECIDED, IN_FLIGHT, DONE = 0, 1, 2


@dataclass(slots=True)
class Progress(Job):
    """One subtask. Its place and times are those of the last attempt, and its energy is that of all.

    It was decided nearest to the RSU `via`, and its result comes down from `back_via`. `upload_s`, `fetch_s` and
    `download_s` are how long the radio took over its upload, its inputs and its result. `heft` sets its
    `planned_node`.
    """

    task: Small = 0
    results_in: Small = 0
    server: Small = 0
    via: Small = 0
    back_via: Small = 0
    lost_results: Small = 0
    planned_node: Small = NOBODY
    state: Tiny = 0
    kind: Tiny = 0
    lost: bool = False
    first_decided_s: float = 0.0
    decided_s: float = 0.0
    upload_s: float = 0.0
    fetch_s: float = 0.0
    download_s: float = 0.0
    finish_s: float = 0.0
    energy_j: float = 0.0


@dataclass(slots=True)
class TaskState(Queued):
    """How many of its subtasks are ready for a decision, and how many are done. Its `age` counts earlier releases."""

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
    """A computer is that of a *node*: a vehicle or, after those, a wired server.

    Down a task's rows, `order` lists them by rank.
    """

    progress: Table[Progress]
    order: Table[Entry]
    tasks: Table[TaskState]
    computers: Table[Computer]


@rule
def node_of(episode: Episode, kind: int, server: int) -> int:
    return server if kind == SV else server + len(episode.vehicles)


@rule
def node_of_place(episode: Episode, rv: int, kind: int, server: int) -> int:
    return rv if kind == LOCAL else node_of(episode, kind, server)


@rule
def is_ready(episode: Episode, work: Work, row: int) -> bool:
    progress = work.progress[row]
    return progress.state == UNDECIDED and progress.results_in == episode.subtasks[row].predecessor_count


@rule
def rewind_vehicle(episode: Episode, work: Work, rv_state: RvState) -> None:
    """Put it before its first task."""
    vehicle = episode.vehicles[rv_state.vehicle]
    clear_computer(work.computers[rv_state.vehicle], vehicle.cpu_hz, vehicle.cores, vehicle.discipline)
    rv_state.tasks_released = rv_state.tasks_done = rv_state.undecided = rv_state.in_flight = rv_state.decisions = 0
    rv_state.next_task = rv_state.looks = 0
    rv_state.recent_uploads = rv_state.usual_uploads = rv_state.recent_queue = rv_state.usual_queue = 0.0
    rv_state.usual_cost = 0.0
    rv_state.task = rv_state.waiting = rv_state.results = rv_state.last_done = NOBODY
    rv_state.uploading = False
    for at in range(vehicle.first_task, vehicle.first_task + vehicle.task_count):
        rewind_task(episode, work, at)


@rule
def rewind_task(episode: Episode, work: Work, at: int) -> None:
    task, state = episode.tasks[at], work.tasks[at]
    state.ready, state.done, state.ranked, state.is_queued = 0, 0, False, False
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        progress = work.progress[row]
        progress.rv, progress.task, progress.state, progress.results_in = task.vehicle, at, UNDECIDED, 0
        progress.lost, progress.lost_results, progress.energy_j, progress.planned_node = False, 0, 0.0, NOBODY


@rule
def rewind_wired(episode: Episode, work: Work) -> None:
    constants, computers = episode.constants, work.computers[len(episode.vehicles) :]
    for at in range(len(episode.rsus)):
        clear_computer(computers[at], episode.rsus[at].cpu_hz, episode.rsus[at].cores, episode.rsus[at].discipline)
    cloud = computers[len(episode.rsus)]
    clear_computer(cloud, constants.cloud_cpu_hz, constants.cloud_cores, constants.cloud_discipline)
