"""Radio links: their rates, and the time and energy that they take."""

import math

from offramp.model.episode import Constants, Rsu, Subtask, Vehicle
from offramp.model.jit import rule
from offramp.model.kinds import MEC, SV
from offramp.model.mobility import Motion, distance_m, in_range, period_at
from offramp.model.randomness import fold, uniform
from offramp.model.tables import Key

RADIO_MODELS = ("paper", "3gpp-highway", "3gpp-urban")
"""What `radio.model` may be. `constants.radio_model` is its position."""
_PAPER, _HIGHWAY, _URBAN = range(len(RADIO_MODELS))

# 3GPP TR 37.885, with a line of sight: dB at 1 m and 1 GHz, for each decade of distance, and for each of frequency.
STANDARD_LOSSES_DB = {"3gpp-highway": (32.4, 20.0, 20.0), "3gpp-urban": (38.77, 16.7, 18.2)}

_WEAK_SNR = 0.1
_BITS_A_NAT, _LOG_A_DB = 1 / math.log(2.0), math.log(10.0) / 10
_LOS = 0


@rule
def line_of_sight_chance(radio_model: int, distance_m: float) -> float:
    if radio_model == _PAPER:
        return 1.0
    if radio_model == _URBAN:
        return min(1.0, 1.05 * math.exp(-0.0114 * distance_m))
    if distance_m <= 475.0:
        return min(1.0, 2.1013e-6 * distance_m**2 - 0.002 * distance_m + 1.0193)
    return max(0.0, 0.54 - 0.001 * (distance_m - 475.0))


@rule
def _obstruction_db(constants: Constants, rv: Key, server: Key, distance_m: float, now_s: float) -> float:
    """Shadowing, and a vehicle in the way. The two normal numbers come from a point in a disc (Marsaglia)."""
    key = fold(fold(rv, server), period_at(now_s, constants.coherence_s))
    x = y = square = 0.0
    counter = _LOS + 1
    while not 0.0 < square < 1.0:
        x, y, counter = 2.0 * uniform(key, counter) - 1.0, 2.0 * uniform(key, counter + 1) - 1.0, counter + 2
        square = x * x + y * y
    scale = math.sqrt(-2.0 * math.log(square) / square)
    loss_db = constants.shadowing_db * scale * x
    if uniform(key, _LOS) >= line_of_sight_chance(constants.radio_model, distance_m):
        loss_db += max(0.0, 5.0 + max(0.0, 15.0 * math.log10(distance_m) - 41.0) + 4.0 * scale * y)
    return loss_db


@rule
def mean_snr_per_w(constants: Constants, kind: int, rv: Key, server: Key, distance_m: float, now_s: float) -> float:
    """Signal-to-noise ratio for each watt that either end sends, at a fade of 1."""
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
def full_rate_bps(bandwidth_hz: float, snr: float) -> float:
    """Eq. 2 with one sender, and eq. 3."""
    # log1p takes four times as long, and matters only for a weak signal.
    return bandwidth_hz * (math.log(1.0 + snr) if snr > _WEAK_SNR else math.log1p(snr)) * _BITS_A_NAT


@rule
def alone_s(size_bytes: float, rate_bps: float) -> float:
    """A transfer's time with the link to itself (eq. 6 and 12)."""
    return 8.0 * size_bytes / rate_bps if size_bytes else 0.0


@rule
def upload_energy_j(tx_power_w: float, upload_s: float) -> float:
    """Eq. 11 and 15."""
    return tx_power_w * upload_s


@rule
def downlink_rate_bps(constants: Constants, rsu: Rsu, rv: Key, here: Motion, subtask: Key, now_s: float) -> float:
    snr_per_w = mean_snr_per_w(constants, MEC, rv, rsu.key, distance_m(here, rsu.x_m, rsu.y_m), now_s)
    return full_rate_bps(rsu.downlink_hz, rsu.tx_power_w * snr_per_w * fade(constants, subtask, rsu.key))


@rule
def v2v_rate_bps(
    constants: Constants, tx_power_w: float, rv: Key, sv: Key, away_m: float, subtask: Key, now_s: float
) -> float:
    snr_per_w = mean_snr_per_w(constants, SV, rv, sv, away_m, now_s) * fade(constants, subtask, sv)
    return full_rate_bps(constants.v2v_bandwidth_hz, tx_power_w * snr_per_w)


@rule
def result_from_sv(
    constants: Constants, rv: Key, here: Motion, sv: Vehicle, there: Motion, subtask: Subtask, now_s: float
) -> tuple[bool, float]:
    """As the computing ends: whether the result is lost, and how long its download takes."""
    is_lost = not in_range(constants, here, there)
    if is_lost or subtask.output_bytes == 0.0:
        return is_lost, 0.0
    away_m = distance_m(here, there.x_m, there.y_m)
    rate_bps = v2v_rate_bps(constants, sv.tx_power_w, rv, sv.key, away_m, subtask.key, now_s)
    return False, alone_s(subtask.output_bytes, rate_bps)
