"""Congestion prices: the cost that a choice of place inflicts on others."""

from offramp.model.cost import cost
from offramp.model.data import is_wired, returned_bytes
from offramp.model.episode import Episode
from offramp.model.jit import rule
from offramp.model.kinds import SV
from offramp.model.radio import alone_s, upload_energy_j
from offramp.model.resource import run_s
from offramp.model.view import Place, View, down_rate_bps

# The best of a coarse grid, over scenarios of the basic family.
_BEHIND_FOR_EACH_AHEAD, _SECOND_LEASE_SURCHARGE = 0.5, 0.5


@rule
def radio_price(episode: Episode, view: View, place: Place) -> float:
    """Those who share its links take longer. They are taken to send at this RV's power."""
    point, nearest, wired = view.point, view.peers[0], is_wired(place.kind)
    down_bytes = returned_bytes(episode.subtasks[point.subtask]) if wired else point.far_bytes
    delay_s = energy_j = 0.0
    if down_bytes and nearest.downloads:
        delay_s += nearest.downloads * alone_s(down_bytes, down_rate_bps(nearest))
    if wired and nearest.uploads:
        uploads_s = nearest.uploads * alone_s(point.near_bytes, nearest.rate_bps)
        delay_s, energy_j = delay_s + uploads_s, upload_energy_j(episode.vehicles[point.rv].tx_power_w, uploads_s)
    price: float = cost(episode.constants, delay_s, energy_j)
    return price


@rule
def queue_price(episode: Episode, view: View, place: Place) -> float:
    """Others will wait behind it. Only a wired server is shared with other RVs."""
    behind = _BEHIND_FOR_EACH_AHEAD * max(0, place.load + 1 - place.cores) * is_wired(place.kind)
    delay_s = behind * run_s(episode.subtasks[view.point.subtask].cycles, place.cpu_hz) / place.cores
    price: float = cost(episode.constants, delay_s, 0.0)
    return price


@rule
def priced_cost(episode: Episode, view: View, place: Place, held_svs: int) -> float:
    """With a surcharge on a second SV, which its lease takes from everyone else for the slot."""
    is_second = place.kind == SV and held_svs > 0 and not view.peers[place.peer].held
    own = place.expected_cost * (1.0 + _SECOND_LEASE_SURCHARGE * is_second)
    return own + radio_price(episode, view, place) + queue_price(episode, view, place)
