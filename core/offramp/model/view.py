"""What an RV knows of the servers that its radio reaches, as it makes a decision.

The simulator fills a view from the truth and a live vehicle from its RSU's reply. All that follows
from the view (candidates, ranks, observations, choices) is the same code for both.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from offramp.model.episode import NOBODY, Constants, Rsu, Subtask, Vehicle
from offramp.model.heft.plan import Plan, room_to_plan
from offramp.model.jit import rule, rule_returning_rows
from offramp.model.kinds import MEC, SV
from offramp.model.lease import Lease, budget_left_j, held_by_another, is_leased
from offramp.model.mobility import Motion, contact_s, distance_m, in_range
from offramp.model.ordering import Entry
from offramp.model.radio import fade, full_rate_bps, mean_snr_per_w
from offramp.model.resource import Load, expected_wait_and_speed, load_count
from offramp.model.tables import Key, Table, new_table, new_tables

NEAREST_SVS = 8
NEAREST_RVS = 19
LAST_CHOICES = 5
LOCAL_PLACE, MEC_PLACE = 0, 1


class Lender(Protocol):
    """What an RV needs to know of an SV's make."""

    key: Key
    tx_power_w: float
    energy_budget_j: float


@dataclass(slots=True)
class Peer:
    """A server as one RV sees it now. It is `usable` unless it is out of range or another RV's.

    An SV is `held` if this RV has its lease, and `taken` if it is in range and another has. `wait_s` and `speed_hz`
    are what a subtask may expect of an SV's computer. `tx_power_w` and `downlink_hz` are the server's.
    """

    kind: int
    server: int
    key: Key
    usable: bool
    held: bool
    taken: bool
    dx_m: float
    dy_m: float
    distance_m: float
    contact_s: float
    cpu_hz: float
    cores: int
    load: int
    wait_s: float
    speed_hz: float
    uploads: int
    downloads: int
    budget_left_j: float
    bandwidth_hz: float
    downlink_hz: float
    tx_power_w: float
    mean_snr_per_w: float
    snr_per_w: float
    rate_bps: float
    down_rate_bps: float


@dataclass(slots=True)
class Place:
    """An open place. `server` is a wired server's number or a vehicle's row, as `kind` says.

    Its upload goes to the server of `peer`, at the full rate `rate_bps`. `load` counts subtasks. Its inputs are
    there after `inputs_s`, and its result takes `return_s`.
    """

    kind: int
    server: int
    peer: int
    rate_bps: float
    cpu_hz: float
    cores: int
    load: int
    backlog_s: float
    run_s: float
    inputs_s: float
    return_s: float
    expected_delay_s: float
    expected_energy_j: float
    expected_cost: float


@dataclass(slots=True)
class Viewpoint:
    """The open decision: its RV, its task's and subtask's rows, and its inputs' bytes on the RV and elsewhere.

    Over a network, each request to a server adds the `round_trip_s` that the RV has measured. The nearest RSU has
    lately heard of `other_rvs` that have `others_subtasks` still to decide.
    """

    rv: int
    task: int
    subtask: int
    now_s: float
    x_m: float
    y_m: float
    speed_mps: float
    round_trip_s: float
    other_rvs: int
    others_subtasks: int
    near_bytes: float
    far_bytes: float
    peer_count: int
    holder_count: int
    place_count: int
    first_sv_place: int


class View(NamedTuple):
    """Peers are the nearest RSU, then SVs as listed. Places are local, that RSU, other RSUs, the cloud, then SVs.

    `holders` are the wired servers that have some of the subtask's inputs, each with the largest, in listed order.
    `history` is eq. 29: the RV's last choices, newest first, then those of the nearest RVs.
    """

    point: Viewpoint
    peers: Table[Peer]
    places: Table[Place]
    holders: Table[Entry]
    history: NDArray[np.int8]
    scratch: Table[Entry]
    plan: Plan


class Views(NamedTuple):
    """Room for several views."""

    points: Table[Viewpoint]
    peers: Table[Table[Peer]]
    places: Table[Table[Place]]
    holders: Table[Table[Entry]]
    history: NDArray[np.int8]
    scratch: Table[Entry]
    plan: Plan


def new_views(count: int, rsus: int, svs: int) -> Views:
    points, history = new_table(Viewpoint, count), np.zeros((1 + NEAREST_RVS, LAST_CHOICES), np.int8)
    points["rv"] = NOBODY
    peers, places = new_tables(Peer, count, 1 + svs), new_tables(Place, count, 2 + rsus + svs)
    scratch = new_table(Entry, max(1 + svs, NEAREST_RVS))
    return Views(points, peers, places, new_tables(Entry, count, rsus + 1), history, scratch, room_to_plan())


@rule_returning_rows
def view_at(views: Views, at: int) -> View:
    return View(
        views.points[at],
        views.peers[at],
        views.places[at],
        views.holders[at],
        views.history,
        views.scratch,
        views.plan,
    )


@rule
def clear_view(view: View, now_s: float, here: Motion) -> None:
    view.point.now_s, view.point.x_m, view.point.y_m = now_s, here.x_m, here.y_m
    view.point.speed_mps = math.sqrt(here.vx_mps**2 + here.vy_mps**2)
    view.point.peer_count = 0


@rule
def _sight(view: View, here: Motion, x_m: float, y_m: float) -> Peer:
    seen = view.peers[view.point.peer_count]
    view.point.peer_count += 1
    seen.dx_m, seen.dy_m, seen.distance_m = x_m - here.x_m, y_m - here.y_m, distance_m(here, x_m, y_m)
    return seen


@rule
def add_rsu_peer(view: View, here: Motion, index: int, rsu: Rsu, uploads: int, downloads: int) -> None:
    seen = _sight(view, here, rsu.x_m, rsu.y_m)
    seen.kind, seen.server, seen.key, seen.usable, seen.held = MEC, index, rsu.key, True, False
    seen.uploads, seen.downloads, seen.tx_power_w = uploads, downloads, rsu.tx_power_w
    seen.bandwidth_hz, seen.downlink_hz = rsu.bandwidth_hz, rsu.downlink_hz


@rule
def add_sv_peer(
    constants: Constants,
    view: View,
    rv_index: int,
    here: Motion,
    index: int,
    sv: Lender,
    there: Motion,
    load: Load,
    lease: Lease,
) -> Peer:
    now_s = view.point.now_s
    # All that is read comes before what is written, which lets the compiler share the distances and the slot.
    is_taken = held_by_another(constants, lease, rv_index, now_s) and in_range(constants, here, there)
    is_held = lease.holder == rv_index and is_leased(constants, lease, now_s)
    left_s, left_j = contact_s(constants, here, there), budget_left_j(constants, lease, sv.energy_budget_j, now_s)
    wait_s, speed_hz = expected_wait_and_speed(load, now_s)
    seen = _sight(view, here, there.x_m, there.y_m)
    seen.kind, seen.server, seen.key, seen.cpu_hz, seen.cores = SV, index, sv.key, load.cpu_hz, load.cores
    seen.wait_s, seen.speed_hz, seen.load = wait_s, speed_hz, load_count(load, now_s)
    seen.uploads, seen.downloads, seen.tx_power_w = 0, 0, sv.tx_power_w
    seen.bandwidth_hz = seen.downlink_hz = constants.v2v_bandwidth_hz
    seen.taken, seen.held, seen.budget_left_j = is_taken, is_held, left_j
    seen.contact_s = 0.0 if is_taken else left_s
    seen.usable = seen.contact_s > 0.0
    return seen


@rule
def measure_links(constants: Constants, view: View, rv: Vehicle) -> None:
    for at in range(view.point.peer_count):
        seen = view.peers[at]
        if seen.usable:
            seen.mean_snr_per_w = mean_snr_per_w(
                constants, seen.kind, rv.key, seen.key, seen.distance_m, view.point.now_s
            )


@rule
def rate_links(constants: Constants, view: View, rv: Vehicle, subtask: Subtask, faded: bool) -> None:
    """Set each measured link's full rate, at the subtask's fades or at a fade of 1."""
    for at in range(view.point.peer_count):
        seen = view.peers[at]
        if seen.usable:
            seen.snr_per_w = seen.mean_snr_per_w * (fade(constants, subtask.key, seen.key) if faded else 1.0)
            seen.rate_bps, seen.down_rate_bps = full_rate_bps(seen.bandwidth_hz, rv.tx_power_w * seen.snr_per_w), 0.0


@rule
def down_rate_bps(seen: Peer) -> float:
    """Worked out on demand, since many subtasks download nothing."""
    if seen.down_rate_bps == 0.0:
        seen.down_rate_bps = full_rate_bps(seen.downlink_hz, seen.tx_power_w * seen.snr_per_w)
    return seen.down_rate_bps
