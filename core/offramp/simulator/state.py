"""Everything that changes while a batch of episodes is played."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.batch import Episodes
from offramp.episodes.network import NetworkDraws
from offramp.model.background import MOST_BACKGROUND_AT_ONCE
from offramp.model.bundles import bundle
from offramp.model.deciding import PolicySpec
from offramp.model.demand import Demand, Told, clear_demand
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import rule, rule_returning_rows
from offramp.model.lease import Lease
from offramp.model.legs import MOST_LEGS, Hop, Leg
from offramp.model.nodes import resource_count
from offramp.model.ordering import Entry, sorted_by_x
from offramp.model.resource import Resource
from offramp.model.route_store import FreeRows, LegJob, RouteStore, most_stored_legs
from offramp.model.tables import Table, new_sparse_tables, new_table, new_tables
from offramp.model.view import LAST_CHOICES, View, Views, new_views, view_at
from offramp.model.work import Failing, Progress, RvState, TaskState, Work, rewind_network, rewind_vehicle
from offramp.simulator.network_state import (
    MESSAGES_PER_ROUTE,
    MESSAGES_PER_RV,
    Network,
    Networks,
    network_at,
    new_networks,
    no_networks,
)

MARKS_PER_WORD = 63


@dataclass(slots=True)
class Cursor:
    """An episode's time and counts. `new_route` is the subtask whose route has been stored and not yet started.

    It `takes_turns` if many vehicles do, of its own or of the episodes beside it. It is over when it has no
    `tasks_left`, whatever `background_jobs` still run or wait. Once it `has_deferred` any decision, `last_deferred` is
    the latest RV that waits.
    """

    now_s: float
    new_route: int
    last_deferred: int
    hop_count: int
    tasks_left: int
    background_jobs: int
    rv_count: int
    rvs_entered: int
    svs_entered: int
    sorted_slot: int
    slot_drift_m: float
    longest_range_m: float
    takes_turns: bool
    has_deferred: bool
    has_network: bool


@bundle
class State(NamedTuple):
    """One episode.

    `by_x` has the RVs and then the SVs, each sorted by x as of the slot's start. `marks` has a bit for each vehicle,
    which is clear between decisions. `choice_periods` has the broadcast period in which each RV last chose.
    `has_results` marks the RVs with a `last_done`, which spares an environment the reading of every RV's row at every
    step. `background_counts` has the number of background jobs that have come to each computer.

    A decision is made from what is `seen`. That is `work`, but over a network with the loads that the RV believes.
    """

    cursor: Cursor
    agenda: Table[Entry]
    hops: Table[Hop]
    leases: Table[Lease]
    demands: Table[Demand]
    told: Table[Told]
    rv_states: Table[RvState]
    has_results: NDArray[np.bool_]
    policy_specs: Table[PolicySpec]
    rsus_by_x: Table[Entry]
    by_x: Table[Entry]
    marks: NDArray[np.int64]
    choices: NDArray[np.int8]
    earlier_choices: NDArray[np.int8]
    choice_periods: NDArray[np.int64]
    background_counts: NDArray[np.int64]
    work: Work
    seen: Work
    network: Network
    rv_view: View  # Numba reserves the name `view`.


class NetworkedState(State):
    """The same tables as another type, for which the event loop is compiled a second time, with the messages in it."""

    __slots__ = ()


@bundle
class States(NamedTuple):
    """The tables of `State`, stacked."""

    cursors: Table[Cursor]
    agendas: Table[Table[Entry]]
    hops: Table[Table[Hop]]
    leases: Table[Table[Lease]]
    demands: Table[Table[Demand]]
    told: Table[Table[Told]]
    rv_states: Table[Table[RvState]]
    has_results: NDArray[np.bool_]
    policy_specs: Table[Table[PolicySpec]]
    rsus_by_x: Table[Entry]
    by_x: Table[Table[Entry]]
    marks: NDArray[np.int64]
    choices: NDArray[np.int8]
    earlier_choices: NDArray[np.int8]
    choice_periods: NDArray[np.int64]
    background_counts: NDArray[np.int64]
    progress: Table[Table[Progress]]
    order: Table[Table[Entry]]
    tasks: Table[Table[TaskState]]
    failing: Table[Table[Failing]]
    resources: Table[Table[Resource]]
    stored_legs: Table[Table[Leg]]
    jobs: Table[Table[LegJob]]
    free_rows: Table[FreeRows]
    views: Views
    networks: Networks


def new_states(
    episodes: Episodes, top_x_speed_mps: float, networks: NetworkDraws | None, *, logs_hops: bool = False
) -> States:
    """Return the tables in which those episodes are played. Each must be rewound before its first event."""
    serves = episodes.vehicles["serves"]
    count, vehicles = serves.shape
    rsus = len(episodes.rsus[0])
    subtasks = len(episodes.subtasks[0])
    flows = len(episodes.flows[0])
    resources = resource_count(episodes.constants, vehicles, rsus)
    backgrounds = len(episodes.background[0])
    messages = MESSAGES_PER_ROUTE if networks else 0
    stored_legs = most_stored_legs(episodes.constants, vehicles, episodes.tasks, episodes.subtasks, messages)
    if networks:
        stored_legs += MESSAGES_PER_RV * int((~serves).sum(axis=1).max())
    if backgrounds:
        stored_legs += MOST_BACKGROUND_AT_ONCE
    states = States(
        cursors=new_table(Cursor, count),
        agendas=new_tables(Entry, count, 2 * (resources + backgrounds + bool(networks))),
        hops=new_sparse_tables(Hop, count, MOST_LEGS * subtasks if logs_hops else 0),
        leases=new_tables(Lease, count, vehicles),
        demands=new_tables(Demand, count, rsus),
        told=new_tables(Told, count, vehicles),
        rv_states=new_tables(RvState, count, vehicles),
        has_results=np.zeros((count, vehicles), bool),
        policy_specs=new_tables(PolicySpec, count, vehicles),
        rsus_by_x=sorted_by_x(episodes.rsus[0]),
        by_x=new_tables(Entry, count, vehicles),
        marks=np.zeros((count, vehicles // MARKS_PER_WORD + 1), np.int64),
        choices=np.zeros((count, vehicles, LAST_CHOICES), np.int8),
        earlier_choices=np.zeros((count, vehicles, LAST_CHOICES), np.int8),
        choice_periods=np.zeros((count, vehicles), np.int64),
        background_counts=np.zeros((count, backgrounds), np.int64),
        progress=new_tables(Progress, count, subtasks),
        order=new_tables(Entry, count, subtasks),
        tasks=new_tables(TaskState, count, len(episodes.tasks[0])),
        failing=new_sparse_tables(Failing, count, len(episodes.tasks[0])),
        resources=new_tables(Resource, count, resources),
        stored_legs=new_sparse_tables(Leg, count, stored_legs),
        jobs=new_sparse_tables(LegJob, count, stored_legs),
        free_rows=new_table(FreeRows, count),
        views=new_views(count, rsus, int(serves.sum(axis=1).max()), flows),
        networks=new_networks(networks, episodes, resources, stored_legs) if networks else no_networks(count),
    )
    states.cursors["has_network"] = bool(networks)
    states.cursors["sorted_slot"] = NOBODY
    states.cursors["rv_count"] = (~serves).sum(axis=1)
    states.cursors["slot_drift_m"] = top_x_speed_mps * episodes.constants.slot_s + 1e-3
    states.cursors["longest_range_m"] = episodes.rsus["range_m"].max(axis=1)
    states.rv_states["vehicle"] = np.arange(vehicles)
    states.by_x["index"] = serves.argsort(axis=1, kind="stable")
    return states


@rule_returning_rows
def state_at(states: States, at: int) -> State:
    """Return the state of the episode in that position. It shares its memory with the stack."""
    routes = RouteStore(states.stored_legs[at], states.jobs[at], states.free_rows[at])
    resources = states.resources[at]
    seen = states.networks.seen[at] if states.cursors[at].has_network else resources
    return State(
        cursor=states.cursors[at],
        agenda=states.agendas[at],
        hops=states.hops[at],
        leases=states.leases[at],
        demands=states.demands[at],
        told=states.told[at],
        rv_states=states.rv_states[at],
        has_results=states.has_results[at],
        policy_specs=states.policy_specs[at],
        rsus_by_x=states.rsus_by_x,
        by_x=states.by_x[at],
        marks=states.marks[at],
        choices=states.choices[at],
        earlier_choices=states.earlier_choices[at],
        choice_periods=states.choice_periods[at],
        background_counts=states.background_counts[at],
        work=Work(states.progress[at], states.order[at], states.tasks[at], states.failing[at], resources, routes),
        seen=Work(states.progress[at], states.order[at], states.tasks[at], states.failing[at], seen, routes),
        network=network_at(states.networks, at),
        rv_view=view_at(states.views, at),
    )


@rule
def rewind(episode: Episode, state: State) -> None:
    """Put the episode before its first event. A search does this to play it again."""
    state.cursor.new_route = NOBODY
    state.cursor.last_deferred = NOBODY
    state.cursor.now_s = 0.0
    state.cursor.hop_count = 0
    state.cursor.tasks_left = 0
    state.cursor.background_jobs = 0
    state.background_counts[:] = 0
    for row in range(len(state.agenda)):
        state.agenda[row].value = math.inf
    for rsu in range(len(state.demands)):
        clear_demand(state.demands[rsu])
    rewind_network(episode, state.work)
    state.choices[:] = 0
    state.earlier_choices[:] = 0
    state.choice_periods[:] = 0
    for vehicle in range(len(episode.vehicles)):
        state.leases[vehicle].holder = NOBODY
        state.leases[vehicle].slot = NOBODY
        state.told[vehicle].subtasks = 0
        state.cursor.tasks_left += episode.vehicles[vehicle].task_count
        rewind_vehicle(episode, state.work, state.rv_states[vehicle])
