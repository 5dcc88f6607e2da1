"""Congestion prices: the cost that a choice of place inflicts on others."""

from offramp.model.computing import run_s
from offramp.model.cost import weighted_cost
from offramp.model.episode import Episode
from offramp.model.inputs import returned_bytes
from offramp.model.jit import rule
from offramp.model.kinds import SV, is_wired
from offramp.model.radio import alone_s, upload_energy_j
from offramp.model.view import NEAREST_RSU, Place, View, down_rate_bps

# The best of a coarse grid, over scenarios of the basic family.
_BEHIND_FOR_EACH_AHEAD = 0.5
_SECOND_LEASE_SURCHARGE = 0.5


@rule
def radio_price(episode: Episode, view: View, place: Place) -> float:
    """Return the cost of slowing those who share the place's links. They are taken to send at this RV's power."""
    point = view.point
    nearest = view.peers[NEAREST_RSU]
    wired = is_wired(place.kind)
    down_bytes = returned_bytes(episode.subtasks[point.subtask]) if wired else point.far_bytes
    delay_s = 0.0
    energy_j = 0.0
    if down_bytes and nearest.downloads:
        delay_s += nearest.downloads * alone_s(down_bytes, down_rate_bps(episode, view, nearest, down_bytes))
    if wired and nearest.uploads:
        uploads_s = nearest.uploads * alone_s(point.near_bytes, nearest.rate_bps)
        delay_s += uploads_s
        energy_j = upload_energy_j(episode.vehicles[point.rv].tx_power_w, uploads_s)
    price: float = weighted_cost(episode.constants, delay_s, energy_j)
    return price


@rule
def queue_price(episode: Episode, view: View, place: Place) -> float:
    """Return the cost to those who will wait behind the subtask. Only a wired server is shared with other RVs."""
    behind = _BEHIND_FOR_EACH_AHEAD * max(0, place.load + 1 - place.cores) * is_wired(place.kind)
    delay_s = behind * run_s(episode.subtasks[view.point.subtask].cycles, place.cpu_hz) / place.cores
    price: float = weighted_cost(episode.constants, delay_s, 0.0)
    return price


@rule
def priced_cost(episode: Episode, view: View, place: Place, held_svs: int) -> float:
    """Return the expected cost with both prices, and a surcharge on a second SV, which nobody else can then lease."""
    is_second = place.kind == SV and held_svs > 0 and not view.peers[place.peer].held
    own = place.expected_cost * (1.0 + _SECOND_LEASE_SURCHARGE * is_second)
    return own + radio_price(episode, view, place) + queue_price(episode, view, place)
