"""The routes of the subtasks in flight. Each is a linked list of stored legs, whose rows are used again."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from offramp.model.bundles import bundle
from offramp.model.episode import NOBODY, Constants
from offramp.model.jit import rule
from offramp.model.legs import MOST_LEGS, Leg, write_leg
from offramp.model.resource import Job
from offramp.model.tables import Small, Table, Tiny

WAITING, AWAITING_RADIO, STARTED, ENDED, REFUSED, IN_TRANSIT, UNANNOUNCED = range(7)
"""A stored leg's state. One that has STARTED is a job at its resource.

Over a network, a message is IN_TRANSIT, and a computing leg is UNANNOUNCED until its server has heard of it.
"""


@dataclass(slots=True)
class LegJob(Job):
    """A stored leg as its resource's job. It belongs to the row `subtask`, whose route goes on with `following`.

    A background job is stored here too, and belongs to NOBODY.
    """

    subtask: Small = 0
    following: Small = NOBODY
    state: Tiny = WAITING


@dataclass(slots=True)
class FreeRows:
    """The rows that are free: a linked list from `first`, and all from `untouched` on."""

    first: int
    untouched: int


@bundle
class RouteStore(NamedTuple):
    """A stored leg has the same row in both tables."""

    legs: Table[Leg]
    jobs: Table[LegJob]
    free: FreeRows


def most_stored_legs(
    constants: Constants, vehicles: int, tasks: Table[Any], subtasks: Table[Any], messages: int = 0
) -> int:
    """Return how many legs may be in flight at once, in any of the episodes with these stacks of tables.

    A route may have so many `messages` besides.
    """
    flow_counts = subtasks["flow_count"]
    in_flight = vehicles
    if constants.concurrent:
        in_flight = flow_counts.shape[1]
    elif constants.parallel:
        in_flight = vehicles * int(tasks["subtask_count"].max(initial=0))
    in_flight = min(in_flight, flow_counts.shape[1])
    far_wires = in_flight * int(flow_counts.max(initial=0))
    if far_wires:
        far_wires = min(far_wires, int(flow_counts.sum(axis=1).max()))
    return (MOST_LEGS + int(constants.allows_fraction) + messages) * in_flight + far_wires


@rule
def clear_store(store: RouteStore) -> None:
    store.free.first = NOBODY
    store.free.untouched = 0


@rule
def store_route(store: RouteStore, route: Table[Leg], leg_count: int, subtask: int, precedence: int) -> int:
    """Copy a subtask's route into the store, and return the row of its first leg."""
    following = NOBODY
    for at in range(leg_count - 1, -1, -1):
        leg = route[at]
        if leg.origin != NOBODY and leg.source == leg.target:  # That input is there already.
            continue
        following = store_leg(store, leg, subtask, precedence, following)
    return following


@rule
def store_leg(store: RouteStore, leg: Leg, subtask: int, precedence: int, following: int) -> int:
    """Copy a leg into the store, before the stored leg `following`, and return its row."""
    row = take_row(store)
    write_leg(store.legs, row, leg)
    job = store.jobs[row]
    job.subtask = subtask
    job.precedence = precedence
    job.following = following
    job.state = WAITING
    job.excess_s = 0.0
    job.share = leg.share
    return row


@rule
def take_row(store: RouteStore) -> int:
    """Return a free row of the store, which is then in use until `free_leg`."""
    free = store.free
    row = free.first
    if row != NOBODY:
        free.first = store.jobs[row].following
        return row
    if free.untouched == len(store.jobs):
        raise ValueError("the store of routes is full; a route with more legs needs a larger MOST_LEGS")
    free.untouched += 1
    return free.untouched - 1


@rule
def free_leg(store: RouteStore, row: int) -> int:
    """Free the first stored leg of a route, and return the row of the next."""
    following = store.jobs[row].following
    store.jobs[row].following = store.free.first
    store.free.first = row
    return following
