"""The tables in which `heft` plans a task. Their times count from the decision."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

from offramp.model.bundles import bundle
from offramp.model.episode import MAX_SUBTASKS, NOBODY
from offramp.model.kinds import MEC
from offramp.model.lease import Lease
from offramp.model.ordering import Entry
from offramp.model.tables import Table, new_table, new_tables

MOST_PROCESSORS = 32
MOST_CORES = 64
RADIO = 0
FIRST_CORE = 1
FIRST_BOOKING = FIRST_CORE + MOST_PROCESSORS * MOST_CORES


@dataclass(slots=True)
class Processor(Lease):
    """The computer of a place. Its cores that are not idle are free after `busy_s`.

    Its uploads and results go by the RSU at the end of the processor `way`, and wait for that one's links. A result
    is lost if its computing ends after `contact_s`.
    """

    kind: int = MEC
    node: int = NOBODY
    cpu_hz: float = 0.0
    cores: int = 1
    idle_cores: int = 1
    busy_s: float = 0.0
    contact_s: float = math.inf
    energy_budget_j: float = math.inf
    way: int = 0
    up_wait_s: float = 0.0
    down_wait_s: float = 0.0


@dataclass(slots=True)
class Option:
    """One subtask on one processor: its run time, and its rates by radio to and from there."""

    is_open: bool
    run_s: float
    up_bps: float
    down_bps: float


@dataclass(slots=True)
class Wire:
    """A wire between two processors. The end of a vehicle's is at the nearest RSU. Any bytes wait `wait_s` for it."""

    latency_s: float
    s_per_byte: float
    wait_s: float


@dataclass(slots=True)
class Step:
    """One subtask. The planner gives a `processor` and a `finish_s` to each that `is_pending`, and reads the rest's."""

    is_pending: bool
    processor: int
    finish_s: float
    ready_s: float
    rank_s: float


@dataclass(slots=True)
class Booking:
    """A core's or the radio's bookings are linked in the order of time, after a first that ends when it is free."""

    start_s: float
    end_s: float
    following: int


@bundle
class Plan(NamedTuple):
    """`options` are by subtask and processor, and `wires` by two processors."""

    processors: Table[Processor]
    options: Table[Table[Option]]
    wires: Table[Table[Wire]]
    steps: Table[Step]
    order: Table[Entry]
    bookings: Table[Booking]


@functools.cache
def shared_plan() -> Plan:
    """Return the process's one plan. One is enough, since nothing in it outlasts a decision."""
    return Plan(
        processors=new_table(Processor, MOST_PROCESSORS),
        options=new_tables(Option, MAX_SUBTASKS, MOST_PROCESSORS),
        wires=new_tables(Wire, MOST_PROCESSORS, MOST_PROCESSORS),
        steps=new_table(Step, MAX_SUBTASKS),
        order=new_table(Entry, MAX_SUBTASKS),
        bookings=new_table(Booking, FIRST_BOOKING + 2 * MAX_SUBTASKS),
    )
