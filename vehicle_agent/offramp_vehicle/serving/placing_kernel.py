"""Writes measurements into the model's tables, so that the simulator's own rules open the decision.

The tables have one vehicle, one task, and an RSU for each server that is open to it, the nearest first.
"""

from typing import NamedTuple

from offramp.model.deciding import PolicySpec, choose_or_observe
from offramp.model.episode import NOBODY, UNLIMITED, Episode
from offramp.model.heft.plan import Plan
from offramp.model.history import remember_choice
from offramp.model.jit import kernel_of_fixed_types, rule
from offramp.model.kinds import LOCAL, MEC
from offramp.model.mobility import Motion
from offramp.model.nodes import uplink_resource, wired_node
from offramp.model.observation import Observations
from offramp.model.randomness import fold
from offramp.model.resource import Resource
from offramp.model.rsu_peers import add_rsu
from offramp.model.tables import Table
from offramp.model.tasks import open_decision
from offramp.model.view import NEAREST_RSU, View, clear_view
from offramp.model.work import DONE, RvState, Work, rewind_task

VEHICLE = 0
TASK = 0


class RequestReading(NamedTuple):
    """The request, whose stage at `position` is due. The vehicle last chose a place of the `last_kind`."""

    number: int
    position: int
    now_s: float
    release_s: float
    deadline_s: float
    priority: float
    open_requests: int
    last_kind: int


class StageReading(NamedTuple):
    """A stage. If it is done, the server in the row `holder` keeps its outputs, or else the vehicle has them."""

    cycles: float
    input_bytes: float
    output_bytes: float
    holder: int


class PlaceReading(NamedTuple):
    """The vehicle or a server. Its `incoming` runs are on their way. The fields from `x_m` on are a server's."""

    cpu_hz: float
    cores: int
    jobs: int
    empty_s: float
    is_full: bool
    incoming: int = 0
    incoming_s: float = 0.0
    x_m: float = 0.0
    y_m: float = 0.0
    round_trip_s: float = 0.0
    uplink_bps: float = 0.0
    downlink_bps: float = 0.0
    uploads: int = 0
    uplink_empty_s: float = 0.0


@kernel_of_fixed_types
def open_stage(
    episode: Episode,
    work: Work,
    rv_state: RvState,
    view: View,
    request: RequestReading,
    stages: Table[StageReading],
    places: Table[PlaceReading],
    spec: PolicySpec,
    plan: Plan,
    out: Observations,
) -> int:
    """Open the decision, and offer it to the policy. Return a plain policy's place, or else CLOSED.

    The first of the `places` is the vehicle.
    """
    _write_task(episode, work, rv_state, request, stages)
    _write_load(work.resources[VEHICLE], places[0])
    remember_choice(view.history[0], request.last_kind)
    here = Motion(0.0, 0.0, 0.0, 0.0, True)
    clear_view(view, request.now_s, here)
    view.point.round_trip_s = places[1 + NEAREST_RSU].round_trip_s
    for rsu in range(len(episode.rsus)):
        _write_server(episode, work, rsu, places[1 + rsu])
        add_rsu(episode, work, view, here, rsu)
        view.peers[rsu].detour_s = places[1 + rsu].round_trip_s - view.point.round_trip_s
    _write_way_between_servers(episode, places)
    open_decision(episode, work, rv_state, view, NOBODY, spec.listed_order)
    return choose_or_observe(spec, episode, work, rv_state, view, plan, out, 0).place


@rule
def _write_task(
    episode: Episode, work: Work, rv_state: RvState, request: RequestReading, stages: Table[StageReading]
) -> None:
    task = episode.tasks[TASK]
    task.release_s = request.release_s
    task.deadline_s = request.deadline_s
    task.priority = request.priority
    task.cycles = 0.0
    rewind_task(episode, work, TASK)
    work.tasks[TASK].done = request.position
    key = fold(episode.vehicles[VEHICLE].key, request.number)
    for row in range(len(stages)):
        subtask = episode.subtasks[row]
        subtask.key = fold(key, row)
        subtask.cycles = stages[row].cycles
        subtask.input_bytes = stages[row].input_bytes
        subtask.output_bytes = stages[row].output_bytes
        task.cycles += subtask.cycles
        progress = work.progress[row]
        # A request's stages run one after another, so no later one is ready.
        progress.results_in = subtask.predecessor_count if row <= request.position else NOBODY
        if row < request.position:
            progress.state = DONE
            progress.kind = LOCAL if stages[row].holder == NOBODY else MEC
            progress.server = stages[row].holder
            progress.finish_s = request.now_s
    rv_state.task = TASK
    rv_state.undecided = len(stages) - request.position
    rv_state.tasks_released = request.open_requests
    rv_state.in_flight = request.open_requests - 1


@rule
def _write_load(computer: Resource, reading: PlaceReading) -> None:
    computer.cpu_hz = reading.cpu_hz
    computer.units = reading.cores
    computer.jobs = reading.jobs
    computer.empty_s = reading.empty_s
    computer.capacity = 0 if reading.is_full else UNLIMITED
    computer.incoming = reading.incoming
    computer.incoming_cycles = reading.incoming_s * reading.cpu_hz


@rule
def _write_server(episode: Episode, work: Work, row: int, reading: PlaceReading) -> None:
    rsu = episode.rsus[row]
    rsu.x_m = reading.x_m
    rsu.y_m = reading.y_m
    rsu.cpu_hz = reading.cpu_hz
    rsu.cores = reading.cores
    rsu.uplink_rate_bps = reading.uplink_bps
    rsu.downlink_rate_bps = reading.downlink_bps
    _write_load(work.resources[wired_node(episode, row)], reading)
    uplink = work.resources[uplink_resource(episode, row)]
    uplink.jobs = reading.uploads
    uplink.empty_s = reading.uplink_empty_s


@rule
def _write_way_between_servers(episode: Episode, places: Table[PlaceReading]) -> None:
    """Set the wire between servers. There is none, so tensors go down to the vehicle and up again."""
    round_trip_s = 0.0
    s_a_bit = 0.0
    for at in range(1, len(places)):
        round_trip_s = max(round_trip_s, places[at].round_trip_s)
        s_a_bit = max(s_a_bit, 1 / places[at].downlink_bps + 1 / places[at].uplink_bps)
    episode.constants.handover_s = round_trip_s
    episode.constants.backhaul_bps = 1 / s_a_bit
