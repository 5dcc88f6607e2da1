"""Congestion prices: the cost that a choice of place inflicts on others."""

from offramp.model.computing import run_s
from offramp.model.cost import weighted_cost
from offramp.model.episode import Episode
from offramp.model.inputs import returned_bytes
from offramp.model.jit import rule
from offramp.model.kinds import SV, is_wired
from offramp.model.nodes import downlink_resource, uplink_resource, wire_resource
from offramp.model.radio import alone_s, upload_energy_j
from offramp.model.resource import SHARED, Load
from offramp.model.view import NEAREST_RSU, Place, View, down_rate_bps
from offramp.model.wires import wire_latency_and_rate
from offramp.model.work import Work

# The best of a coarse grid, over scenarios of the basic family.
_BEHIND_FOR_EACH_AHEAD = 0.5
_SECOND_LEASE_SURCHARGE = 0.5


@rule
def _behind_s(jobs: int, units: int, seconds: float) -> float:
    """Return the delay of those who will queue behind a job of so many seconds, which finds so many there."""
    return _BEHIND_FOR_EACH_AHEAD * max(0, jobs + 1 - units) * seconds / units


@rule
def _held_up_s(link: Load, seconds: float) -> float:
    """Return how much a transfer of so many seconds delays the others on a link whose channels are all busy."""
    if link.discipline == SHARED:
        return link.jobs * seconds / link.units
    return _behind_s(link.jobs, link.units, seconds)


@rule
def link_price(episode: Episode, work: Work, view: View, place: Place) -> float:
    """Return the cost of holding up others on the place's links. Those who share one send at this RV's power."""
    point = view.point
    wired = is_wired(place.kind)
    way = view.peers[place.peer if wired else NEAREST_RSU]
    down_bytes = returned_bytes(episode.subtasks[point.subtask]) if wired else point.far_bytes
    delay_s = 0.0
    energy_j = 0.0
    if down_bytes:
        downlink = work.resources[downlink_resource(episode, way.server)]
        if downlink.jobs >= downlink.units:
            delay_s += _held_up_s(downlink, alone_s(down_bytes, down_rate_bps(episode, view, way, down_bytes)))
    if wired:
        uplink = work.resources[uplink_resource(episode, way.server)]
        if uplink.jobs >= uplink.units:
            uploads_s = _held_up_s(uplink, alone_s(point.near_bytes, way.rate_bps))
            delay_s += uploads_s
            if uplink.discipline == SHARED:  # A wait takes no energy.
                energy_j = upload_energy_j(episode.vehicles[point.rv].tx_power_w, uploads_s)
        delay_s += _wire_held_up_s(episode, work, way.server, place.server, point.near_bytes)
        delay_s += _wire_held_up_s(episode, work, place.server, way.server, down_bytes)
    price: float = weighted_cost(episode.constants, delay_s, energy_j)
    return price


@rule
def _wire_held_up_s(episode: Episode, work: Work, sender: int, receiver: int, size_bytes: float) -> float:
    """Return how much so many bytes delay the others on the wire between two wired servers."""
    if sender == receiver:
        return 0.0
    wire = work.resources[wire_resource(episode, sender, receiver)]
    if wire.jobs < wire.units:
        return 0.0
    _, rate_bps = wire_latency_and_rate(episode, sender, receiver)
    return _held_up_s(wire, alone_s(size_bytes, rate_bps))


@rule
def queue_price(episode: Episode, view: View, place: Place) -> float:
    """Return the cost to those who will wait behind the subtask. Only a wired server is shared with other RVs."""
    seconds = run_s(episode.subtasks[view.point.subtask].cycles, place.cpu_hz)
    delay_s = _behind_s(place.load, place.cores, seconds) if is_wired(place.kind) else 0.0
    price: float = weighted_cost(episode.constants, delay_s, 0.0)
    return price


@rule
def priced_cost(episode: Episode, work: Work, view: View, place: Place, held_svs: int) -> float:
    """Return the expected cost with both prices, and a surcharge on a second SV, which nobody else can then lease."""
    is_second = place.kind == SV and held_svs > 0 and not view.peers[place.peer].held
    own = place.expected_cost * (1.0 + _SECOND_LEASE_SURCHARGE * is_second)
    return own + link_price(episode, work, view, place) + queue_price(episode, view, place)
