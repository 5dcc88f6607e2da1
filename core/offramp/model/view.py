"""What an RV knows of the servers that its radio reaches, as it makes a decision.

The simulator fills a view from the truth, and a live vehicle from its RSU's reply. All that follows from the view
(candidates, ranks, observations, choices) is the same code for both.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.model.action import DEFAULT, or_default
from offramp.model.arithmetic import squared
from offramp.model.bundles import bundle
from offramp.model.coverage import covered_s, covers
from offramp.model.episode import MAX_SUBTASKS, NOBODY, Constants, Episode, Rsu, Vehicle
from offramp.model.jit import rule, rule_returning_rows
from offramp.model.kinds import MEC, SV
from offramp.model.lease import Lease, budget_left_j, held_by_another, is_leased
from offramp.model.legs import MOST_LEGS, Leg
from offramp.model.mobility import Motion, contact_s, distance_m, in_range
from offramp.model.ordering import Entry
from offramp.model.radio import Link, Transfer, fade, link_rate_bps, mean_snr_per_w
from offramp.model.tables import Key, Table, new_sparse_tables, new_table
from offramp.model.walls import is_hidden

NEAREST_SVS = 8
NEAREST_RVS = 19
LAST_CHOICES = 5

NEAREST_RSU = 0
"""Its position among a view's peers."""
LOCAL_PLACE = 0
MEC_PLACE = 1


@dataclass(slots=True)
class Peer:
    """An RSU or SV as one RV's radio sees it now. It is `usable` unless it is out of range or another RV's.

    An SV is `held` if this RV has its lease, and `taken` if it is in range and another has. `rate_bps` is the full
    rate up to it. `tx_power_w` is the peer's own. It stays in range for `contact_s`. In serving, where each RSU's round
    trip is measured, this one's is `detour_s` longer than that of the viewpoint.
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
    uploads: int
    downloads: int
    budget_left_j: float
    tx_power_w: float
    mean_snr_per_w: float
    snr_per_w: float
    rate_bps: float
    down_rate_bps: float
    detour_s: float


@dataclass(slots=True)
class Place:
    """An open place. `server` is a wired server's number or a vehicle's row, as `kind` says.

    Its upload goes to the view's `peer`, at the full rate `rate_bps`. `load` counts subtasks. Its inputs are expected
    there after `inputs_s`, and its result to take `return_s`. Its upload would wait `link_wait_s` for a channel.
    """

    kind: int
    server: int
    peer: int
    rate_bps: float
    cpu_hz: float
    cores: int
    load: int
    is_full: bool
    link_wait_s: float
    backlog_s: float
    run_s: float
    inputs_s: float
    return_s: float
    expected_delay_s: float
    expected_energy_j: float
    expected_cost: float


@dataclass(slots=True)
class FarInput:
    """So many bytes of the output of the subtask in the row `origin`, which that wired server holds."""

    origin: int
    holder: int
    size_bytes: float


@dataclass(slots=True)
class Viewpoint:
    """The open decision: its RV, its task's and subtask's rows, and its inputs' bytes on the RV and elsewhere.

    Over a network, each request to a server adds the `round_trip_s` that the RV has measured. The nearest RSU has
    lately heard of `other_rvs` that have `others_subtasks` still to decide. In `immediate` execution, the uploads
    that hold or await the RV's radio have `radio_wait_s` left. `random` is the number that a random policy goes by.
    """

    rv: int
    task: int
    subtask: int
    now_s: float
    x_m: float
    y_m: float
    speed_mps: float
    round_trip_s: float
    radio_wait_s: float
    other_rvs: int
    others_subtasks: int
    random: float
    near_bytes: float
    far_bytes: float
    peer_count: int
    first_sv_peer: int
    far_count: int
    place_count: int
    first_sv_place: int


@bundle
class View(NamedTuple):
    """One decision. Places are local, the nearest RSU, other RSUs, the cloud, then SVs.

    Peers are the nearest RSU, any others that the radio may use in their listed order, then SVs. Where no RSU covers
    the RV, the first peer is the nearest of all and is not `usable`, and no wired place is open.

    `history` is eq. 29: the RV's last choices, newest first, then those of the nearest RVs. It and the tables after it
    are shared with other views, so they hold only what has just been written.
    """

    point: Viewpoint
    peers: Table[Peer]
    places: Table[Place]
    far_inputs: Table[FarInput]
    history: NDArray[np.int8]
    scratch: Table[Entry]
    legs: Table[Leg]


@bundle
class Views(NamedTuple):
    """The tables of several views."""

    points: Table[Viewpoint]
    peers: Table[Table[Peer]]
    places: Table[Table[Place]]
    far_inputs: Table[Table[FarInput]]
    history: NDArray[np.int8]
    scratch: Table[Entry]
    legs: Table[Leg]


def new_views(count: int, rsus: int, svs: int, flows: int) -> Views:
    """Return so many views, for an episode with so many RSUs, SVs and flows."""
    most_inputs = min(flows, MAX_SUBTASKS)
    points = new_table(Viewpoint, count)
    points["rv"] = NOBODY
    return Views(
        points=points,
        peers=new_sparse_tables(Peer, count, rsus + svs),
        places=new_sparse_tables(Place, count, 2 + rsus + svs),
        far_inputs=new_sparse_tables(FarInput, count, most_inputs),
        history=np.zeros((1 + NEAREST_RVS, LAST_CHOICES), np.int8),
        scratch=new_table(Entry, max(rsus + svs, NEAREST_RVS)),
        legs=new_table(Leg, MOST_LEGS + most_inputs),
    )


@rule_returning_rows
def view_at(views: Views, at: int) -> View:
    return View(
        views.points[at],
        views.peers[at],
        views.places[at],
        views.far_inputs[at],
        views.history,
        views.scratch,
        views.legs,
    )


@rule
def clear_view(view: View, now_s: float, here: Motion) -> None:
    """Begin a view from where the RV is now, with no peers yet."""
    point = view.point
    point.now_s = now_s
    point.x_m = here.x_m
    point.y_m = here.y_m
    point.speed_mps = math.sqrt(squared(here.vx_mps) + squared(here.vy_mps))
    point.radio_wait_s = 0.0
    point.peer_count = 0
    point.first_sv_peer = 0


@rule
def _add_peer(view: View, here: Motion, x_m: float, y_m: float) -> Peer:
    peer = view.peers[view.point.peer_count]
    view.point.peer_count += 1
    peer.dx_m = x_m - here.x_m
    peer.dy_m = y_m - here.y_m
    peer.distance_m = distance_m(here, x_m, y_m)
    return peer


@rule
def add_rsu_peer(view: View, here: Motion, row: int, rsu: Rsu, uploads: int, downloads: int) -> None:
    """Add an RSU, with the transfers that are under way on its links."""
    peer = _add_peer(view, here, rsu.x_m, rsu.y_m)
    peer.kind = MEC
    peer.server = row
    peer.key = rsu.key
    peer.usable = covers(rsu, here)
    peer.contact_s = covered_s(rsu, here)
    peer.held = False
    peer.taken = False
    peer.uploads = uploads
    peer.downloads = downloads
    peer.tx_power_w = rsu.tx_power_w
    view.point.first_sv_peer = view.point.peer_count
    if not peer.usable:
        peer.mean_snr_per_w = 0.0
        peer.snr_per_w = 0.0
        peer.rate_bps = 0.0


@rule
def is_covered(view: View) -> bool:
    """Return whether the RV reaches an RSU, so that `mec` is open."""
    return view.point.first_sv_peer > 0 and view.peers[NEAREST_RSU].usable


@rule
def add_sv_peer(
    constants: Constants, view: View, rv: int, here: Motion, row: int, sv: Vehicle, there: Motion, lease: Lease
) -> Peer:
    """Add an SV, and return it as a peer."""
    now_s = view.point.now_s
    # All that is read comes before what is written, which lets the compiler share the distances and the slot.
    is_taken = held_by_another(constants, lease, rv, now_s) and in_range(constants, here, there)
    is_held = lease.holder == rv and is_leased(constants, lease, now_s)
    left_s = contact_s(constants, here, there)
    left_j = budget_left_j(constants, lease, sv.energy_budget_j, now_s)
    peer = _add_peer(view, here, there.x_m, there.y_m)
    peer.kind = SV
    peer.server = row
    peer.key = sv.key
    peer.cpu_hz = sv.cpu_hz
    peer.uploads = 0
    peer.downloads = 0
    peer.tx_power_w = sv.tx_power_w
    peer.taken = is_taken
    peer.held = is_held
    peer.budget_left_j = left_j
    peer.contact_s = 0.0 if is_taken else left_s
    peer.usable = peer.contact_s > 0.0
    return peer


@rule
def measure_links(episode: Episode, view: View) -> None:
    """Set the signal of each usable peer's link, at a fade of 1."""
    rv_key = episode.vehicles[view.point.rv].key
    now_s = view.point.now_s
    for at in range(view.point.peer_count):
        peer = view.peers[at]
        if peer.usable:
            hidden = is_hidden(episode, view.point.x_m, view.point.y_m, peer.dx_m, peer.dy_m)
            peer.mean_snr_per_w = mean_snr_per_w(
                episode.constants, peer.kind, rv_key, peer.key, peer.distance_m, hidden, now_s
            )


@rule
def rate_links(episode: Episode, view: View, faded: bool) -> None:
    """Set each measured link's full rate for the view's located inputs, at its subtask's fades or at a fade of 1."""
    tx_power_w = episode.vehicles[view.point.rv].tx_power_w
    for at in range(view.point.peer_count):
        peer = view.peers[at]
        if peer.usable:
            gain = fade(episode.constants, episode.subtasks[view.point.subtask].key, peer.key) if faded else 1.0
            peer.snr_per_w = peer.mean_snr_per_w * gain
            peer.rate_bps = rate_to_peer_bps(episode, view, peer, upload_bytes(view, peer), tx_power_w, peer.snr_per_w)
            peer.down_rate_bps = 0.0


@rule
def upload_bytes(view: View, peer: Peer) -> float:
    """Return what the view's subtask sends to a peer. An SV gets the far inputs from the RV too."""
    return view.point.near_bytes + view.point.far_bytes if peer.kind == SV else view.point.near_bytes


@rule
def _link_to(view: View, peer: Peer) -> Link:
    point = view.point
    return Link(
        point.rv,
        peer.kind,
        peer.server,
        point.now_s,
        point.x_m,
        point.y_m,
        peer.dx_m,
        peer.dy_m,
        peer.distance_m,
        peer.mean_snr_per_w,
    )


@rule
def rate_to_peer_bps(
    episode: Episode, view: View, peer: Peer, size_bytes: float, tx_power_w: float, snr_per_w: float
) -> float:
    """Return the full rate of so many bytes from the RV to a peer, at that power and signal."""
    transfer = Transfer(True, episode.subtasks[view.point.subtask].key, size_bytes, tx_power_w, snr_per_w)
    return link_rate_bps(episode, _link_to(view, peer), transfer)


@rule
def rate_from_peer_bps(episode: Episode, view: View, peer: Peer, size_bytes: float, snr_per_w: float) -> float:
    """Return the full rate of so many bytes from a peer to the RV, at that signal."""
    transfer = Transfer(False, episode.subtasks[view.point.subtask].key, size_bytes, peer.tx_power_w, snr_per_w)
    return link_rate_bps(episode, _link_to(view, peer), transfer)


@rule
def up_rate_bps(episode: Episode, view: View, peer: Peer, size_bytes: float, tx_power_w: float) -> float:
    """Return the subtask's full rate to a rated peer, for the bytes and at the power of an action."""
    is_whole = not episode.constants.link_rate_rule or size_bytes == upload_bytes(view, peer)
    if tx_power_w == DEFAULT and is_whole:
        return peer.rate_bps
    tx_power_w = or_default(tx_power_w, episode.vehicles[view.point.rv].tx_power_w)
    return rate_to_peer_bps(episode, view, peer, size_bytes, tx_power_w, peer.snr_per_w)


@rule
def down_rate_bps(episode: Episode, view: View, peer: Peer, size_bytes: float) -> float:
    """Return the subtask's full rate from a rated peer. It is worked out on demand, since many download nothing."""
    if peer.down_rate_bps == 0.0 or episode.constants.link_rate_rule:  # A user's rule may go by the size.
        peer.down_rate_bps = rate_from_peer_bps(episode, view, peer, size_bytes, peer.snr_per_w)
    return peer.down_rate_bps
