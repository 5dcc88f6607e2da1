"""Radio links: their rates, and the time and energy that they take."""

import math
from typing import NamedTuple

from offramp.model.arithmetic import squared
from offramp.model.episode import UNSTATED, Constants, Episode
from offramp.model.jit import ask_rule, rule, rule_apart
from offramp.model.kinds import MEC
from offramp.model.mobility import Motion, distance_m, period_at
from offramp.model.nodes import wired_node
from offramp.model.randomness import FADE_PHASE, USER_RULE, fold, uniform
from offramp.model.tables import Key
from offramp.model.throughput import recent_rate_bps, span_of
from offramp.model.user_rules import RadioLink
from offramp.model.walls import is_hidden

RADIO_MODELS = ("paper", "3gpp-highway", "3gpp-urban")
"""What `radio.model` may be. `constants.radio_model` is its position."""
_PAPER, _HIGHWAY, _URBAN = range(len(RADIO_MODELS))

# 3GPP TR 37.885, with a line of sight: dB at 1 m and 1 GHz, for each decade of distance, and for each of frequency.
STANDARD_LOSSES_DB = {"3gpp-highway": (32.4, 20.0, 20.0), "3gpp-urban": (38.77, 16.7, 18.2)}
# The same for a link that a building hides, and the deviation of its shadowing.
HIDDEN_LOSSES_DB = (36.85, 30.0, 18.9)
HIDDEN_SHADOWING_DB = 4.0

_WEAK_SNR = 0.1
_BITS_PER_NAT = 1 / math.log(2.0)
_LOG_PER_DB = math.log(10.0) / 10
_LOS = 0  # The counter of the draw that says whether a link has a line of sight.


class Link(NamedTuple):
    """An RV at `x_m` and `y_m`, and the RSU or SV in the row `server`, which is `dx_m` and `dy_m` from there."""

    rv: int
    kind: int
    server: int
    time_s: float
    x_m: float
    y_m: float
    dx_m: float
    dy_m: float
    distance_m: float
    mean_snr_per_w: float


class Transfer(NamedTuple):
    """Bytes of the subtask with that key. `snr_per_w` is the link's signal at their fade."""

    is_upload: bool
    subtask: Key
    size_bytes: float
    tx_power_w: float
    snr_per_w: float


@rule
def line_of_sight_probability(radio_model: int, distance_m: float) -> float:
    """Return the chance that no vehicle blocks a link of that length (3GPP TR 37.885)."""
    if radio_model == _PAPER:
        return 1.0
    if radio_model == _URBAN:
        return min(1.0, 1.05 * math.exp(-0.0114 * distance_m))
    if distance_m <= 475.0:
        return min(1.0, 2.1013e-6 * squared(distance_m) - 0.002 * distance_m + 1.0193)
    return max(0.0, 0.54 - 0.001 * (distance_m - 475.0))


@rule
def _obstruction_db(constants: Constants, rv: Key, server: Key, distance_m: float, hidden: bool, now_s: float) -> float:
    """Return the loss from shadowing and a vehicle in the way. Its normal numbers come by Marsaglia's method."""
    key = fold(fold(rv, server), period_at(now_s, constants.coherence_s))
    x = y = square = 0.0
    counter = _LOS + 1
    while not 0.0 < square < 1.0:
        x = 2.0 * uniform(key, counter) - 1.0
        y = 2.0 * uniform(key, counter + 1) - 1.0
        counter = counter + 2
        square = x * x + y * y
    scale = math.sqrt(-2.0 * math.log(square) / square)
    if hidden:
        return constants.hidden_shadowing_db * scale * x
    loss_db = constants.shadowing_db * scale * x
    if uniform(key, _LOS) >= line_of_sight_probability(constants.radio_model, distance_m):
        loss_db += max(0.0, 5.0 + max(0.0, 15.0 * math.log10(distance_m) - 41.0) + 4.0 * scale * y)
    return loss_db


@rule
def mean_snr_per_w(
    constants: Constants, kind: int, rv: Key, server: Key, distance_m: float, hidden: bool, now_s: float
) -> float:
    """Return the signal-to-noise ratio for each watt that either end sends, at a fade of 1.

    A link is `hidden` if it crosses a building.
    """
    to_rsu = kind == MEC
    gain_at_1m = constants.v2i_gain_at_1m if to_rsu else constants.v2v_gain_at_1m
    exponent = constants.v2i_exponent if to_rsu else constants.v2v_exponent
    if hidden:
        gain_at_1m = constants.hidden_gain_at_1m
        exponent = constants.hidden_exponent
    distance_m = max(distance_m, constants.min_distance_m)
    loss = distance_m * distance_m if exponent == 2.0 else math.pow(distance_m, exponent)
    if constants.radio_model != _PAPER or constants.shadowing_db > 0.0:
        loss *= math.exp(_LOG_PER_DB * _obstruction_db(constants, rv, server, distance_m, hidden, now_s))
    return gain_at_1m / (loss * constants.noise_w)


@rule
def fade(constants: Constants, subtask: Key, server: Key) -> float:
    """Return the power of the scattered signal, with any line of sight added to it. Its mean is 1."""
    if not constants.rayleigh:
        return 1.0
    power = -math.log(1.0 - uniform(subtask, server))
    direct = constants.rician_k
    if direct:
        phase = math.tau * uniform(fold(subtask, server), FADE_PHASE)
        power = (direct + power + 2.0 * math.sqrt(direct * power) * math.cos(phase)) / (direct + 1.0)
    return max(power, constants.fade_floor)


@rule
def _bandwidth_and_stated_rate(episode: Episode, link: Link, is_upload: bool) -> tuple[float, float]:
    if link.kind != MEC:
        return episode.constants.v2v_bandwidth_hz, episode.constants.v2v_rate_bps
    rsu = episode.rsus[link.server]
    if is_upload:
        return rsu.bandwidth_hz, rsu.uplink_rate_bps
    return rsu.downlink_hz, rsu.downlink_rate_bps


@rule
def _server_key(episode: Episode, kind: int, server: int) -> Key:
    return episode.rsus[server].key if kind == MEC else episode.vehicles[server].key


@rule
def link_rate_bps(episode: Episode, link: Link, transfer: Transfer) -> float:
    """Return a transfer's full rate, with its link to itself (eq. 2 and 3). No rule is asked about no bytes.

    Of a link that follows a trace, it is the rate that is expected.
    """
    if len(episode.throughput) and link.kind == MEC:
        span = span_of(episode.rsus[link.server], transfer.is_upload)
        if span.rows:
            return recent_rate_bps(episode, span, link.rv, link.time_s)
    bandwidth_hz, rate_bps = _bandwidth_and_stated_rate(episode, link, transfer.is_upload)
    if rate_bps == UNSTATED:
        snr = transfer.tx_power_w * transfer.snr_per_w
        # log1p takes four times as long, and matters only for a weak signal.
        nats = math.log(1.0 + snr) if snr > _WEAK_SNR else math.log1p(snr)
        rate_bps = bandwidth_hz * nats * _BITS_PER_NAT
    if episode.constants.link_rate_rule and transfer.size_bytes:
        return _rate_by_rule_bps(episode, link, transfer, bandwidth_hz, rate_bps)
    return rate_bps


@rule_apart
def _rate_by_rule_bps(episode: Episode, link: Link, transfer: Transfer, bandwidth_hz: float, rate_bps: float) -> float:
    return float(ask_rule(episode.constants.link_rate_rule, _facts(episode, link, transfer, bandwidth_hz), rate_bps))


@rule
def _facts(episode: Episode, link: Link, transfer: Transfer, bandwidth_hz: float) -> RadioLink:
    """Return what a user's rule of rate is told of a transfer."""
    node = wired_node(episode, link.server) if link.kind == MEC else link.server
    return RadioLink(
        transfer.is_upload,
        link.kind != MEC,
        link.distance_m,
        link.x_m,
        link.y_m,
        link.x_m + link.dx_m,
        link.y_m + link.dy_m,
        link.time_s,
        transfer.size_bytes,
        transfer.tx_power_w,
        bandwidth_hz,
        transfer.snr_per_w,
        transfer.snr_per_w / link.mean_snr_per_w if link.mean_snr_per_w else 1.0,
        uniform(fold(transfer.subtask, _server_key(episode, link.kind, link.server)), USER_RULE),
        episode.attributes[link.rv],
        episode.attributes[node],
    )


@rule
def link_between(
    episode: Episode, rv: int, here: Motion, kind: int, server: int, x_m: float, y_m: float, now_s: float
) -> Link:
    """Return the link between an RV that is here now, and the RSU or SV that is at that point."""
    away_m = distance_m(here, x_m, y_m)
    dx_m = x_m - here.x_m
    dy_m = y_m - here.y_m
    hidden = is_hidden(episode, here.x_m, here.y_m, dx_m, dy_m)
    server_key = _server_key(episode, kind, server)
    snr_per_w = mean_snr_per_w(episode.constants, kind, episode.vehicles[rv].key, server_key, away_m, hidden, now_s)
    return Link(rv, kind, server, now_s, here.x_m, here.y_m, dx_m, dy_m, away_m, snr_per_w)


@rule
def faded_rate_bps(
    episode: Episode, link: Link, is_upload: bool, subtask: Key, size_bytes: float, tx_power_w: float
) -> float:
    """Return the full rate of a subtask's transfer on that link, at its fade."""
    gain = fade(episode.constants, subtask, _server_key(episode, link.kind, link.server))
    transfer = Transfer(is_upload, subtask, size_bytes, tx_power_w, link.mean_snr_per_w * gain)
    return link_rate_bps(episode, link, transfer)


@rule
def alone_s(size_bytes: float, rate_bps: float) -> float:
    """Return a transfer's time with the link to itself (eq. 6 and 12)."""
    return 8.0 * size_bytes / rate_bps if size_bytes else 0.0


@rule
def upload_energy_j(tx_power_w: float, upload_s: float) -> float:
    """Return the energy that sending for so long takes (eq. 11 and 15)."""
    return tx_power_w * upload_s


@rule
def downlink_rate_bps(
    episode: Episode, rsu: int, rv: int, here: Motion, subtask: Key, size_bytes: float, now_s: float
) -> float:
    """Return the full rate of a subtask's bytes, from the RSU in that row to an RV that is here now."""
    site = episode.rsus[rsu]
    link = link_between(episode, rv, here, MEC, rsu, site.x_m, site.y_m, now_s)
    return faded_rate_bps(episode, link, False, subtask, size_bytes, site.tx_power_w)
