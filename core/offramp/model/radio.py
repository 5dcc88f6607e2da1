"""Radio links: their rates, and the time and energy that they take."""

import math

from offramp.model.episode import Constants, Rsu
from offramp.model.jit import ask_rule, rule
from offramp.model.kinds import MEC
from offramp.model.mobility import Motion, distance_m, period_at
from offramp.model.randomness import fold, uniform
from offramp.model.tables import Key
from offramp.model.user_rules import RadioLink

RADIO_MODELS = ("paper", "3gpp-highway", "3gpp-urban")
"""What `radio.model` may be. `constants.radio_model` is its position."""
_PAPER, _HIGHWAY, _URBAN = range(len(RADIO_MODELS))

# 3GPP TR 37.885, with a line of sight: dB at 1 m and 1 GHz, for each decade of distance, and for each of frequency.
STANDARD_LOSSES_DB = {"3gpp-highway": (32.4, 20.0, 20.0), "3gpp-urban": (38.77, 16.7, 18.2)}

_WEAK_SNR = 0.1
_BITS_A_NAT = 1 / math.log(2.0)
_LOG_A_DB = math.log(10.0) / 10
_LOS = 0


@rule
def line_of_sight_probability(radio_model: int, distance_m: float) -> float:
    if radio_model == _PAPER:
        return 1.0
    if radio_model == _URBAN:
        return min(1.0, 1.05 * math.exp(-0.0114 * distance_m))
    if distance_m <= 475.0:
        return min(1.0, 2.1013e-6 * distance_m**2 - 0.002 * distance_m + 1.0193)
    return max(0.0, 0.54 - 0.001 * (distance_m - 475.0))


@rule
def _obstruction_db(constants: Constants, rv: Key, server: Key, distance_m: float, now_s: float) -> float:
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
    loss_db = constants.shadowing_db * scale * x
    if uniform(key, _LOS) >= line_of_sight_probability(constants.radio_model, distance_m):
        loss_db += max(0.0, 5.0 + max(0.0, 15.0 * math.log10(distance_m) - 41.0) + 4.0 * scale * y)
    return loss_db


@rule
def mean_snr_per_w(constants: Constants, kind: int, rv: Key, server: Key, distance_m: float, now_s: float) -> float:
    """Return the signal-to-noise ratio for each watt that either end sends, at a fade of 1."""
    to_rsu = kind == MEC
    gain_at_1m = constants.v2i_gain_at_1m if to_rsu else constants.v2v_gain_at_1m
    exponent = constants.v2i_exponent if to_rsu else constants.v2v_exponent
    distance_m = max(distance_m, constants.min_distance_m)
    loss = distance_m * distance_m if exponent == 2.0 else math.pow(distance_m, exponent)
    if constants.radio_model != _PAPER or constants.shadowing_db > 0.0:
        loss *= math.exp(_LOG_A_DB * _obstruction_db(constants, rv, server, distance_m, now_s))
    return gain_at_1m / (loss * constants.noise_w)


@rule
def fade(constants: Constants, subtask: Key, server: Key) -> float:
    if not constants.rayleigh:
        return 1.0
    return max(-math.log(1.0 - uniform(subtask, server)), constants.fade_floor)


@rule
def link_rate_bps(constants: Constants, link: RadioLink) -> float:
    """Return a link's full rate, with one sender on it (eq. 2 and 3)."""
    snr = link.tx_power_w * link.snr_per_w
    # log1p takes four times as long, and matters only for a weak signal.
    nats = math.log(1.0 + snr) if snr > _WEAK_SNR else math.log1p(snr)
    rate_bps: float = ask_rule(constants.link_rate_rule, link, link.bandwidth_hz * nats * _BITS_A_NAT)
    return rate_bps


@rule
def alone_s(size_bytes: float, rate_bps: float) -> float:
    """Return a transfer's time with the link to itself (eq. 6 and 12)."""
    return 8.0 * size_bytes / rate_bps if size_bytes else 0.0


@rule
def upload_energy_j(tx_power_w: float, upload_s: float) -> float:
    """Return the energy that sending for so long takes (eq. 11 and 15)."""
    return tx_power_w * upload_s


@rule
def downlink_rate_bps(constants: Constants, rsu: Rsu, rv: Key, here: Motion, subtask: Key, now_s: float) -> float:
    """Return the full rate from an RSU to an RV that is here now, at that subtask's fade."""
    away_m = distance_m(here, rsu.x_m, rsu.y_m)
    snr_per_w = mean_snr_per_w(constants, MEC, rv, rsu.key, away_m, now_s) * fade(constants, subtask, rsu.key)
    return link_rate_bps(constants, RadioLink(False, False, away_m, now_s, rsu.tx_power_w, rsu.downlink_hz, snr_per_w))
