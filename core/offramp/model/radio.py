"""Link rates, and how an RSU's uplink is shared."""

import math
from dataclasses import dataclass

from offramp.model.chance import uniform
from offramp.model.jit import rule
from offramp.model.tables import Key
from offramp.model.world import MEC, Constants

_LN_2 = math.log(2.0)


@rule
def mean_snr(constants: Constants, kind: int, tx_power_w: float, distance_m: float) -> float:
    """Signal-to-noise ratio at a fade of 1."""
    to_rsu = kind == MEC
    gain_at_1m = constants.v2i_gain_at_1m if to_rsu else constants.v2v_gain_at_1m
    exponent = constants.v2i_exponent if to_rsu else constants.v2v_exponent
    distance_m = max(distance_m, constants.min_distance_m)
    loss = distance_m * distance_m if exponent == 2.0 else math.pow(distance_m, exponent)
    return tx_power_w * gain_at_1m / (loss * constants.noise_w)


@rule
def fade(constants: Constants, subtask: Key, receiver: Key) -> float:
    if not constants.rayleigh:
        return 1.0
    return max(-math.log(1.0 - uniform(subtask, receiver)), constants.fade_floor)


@rule
def full_rate_bps(bandwidth_hz: float, snr: float) -> float:
    """Eq. 2 with one sender, and eq. 3."""
    return bandwidth_hz * math.log1p(snr) / _LN_2


@rule
def upload_alone_s(input_bytes: float, rate_bps: float) -> float:
    """Eq. 6 and 12."""
    return 8.0 * input_bytes / rate_bps


@rule
def upload_energy_j(tx_power_w: float, upload_s: float) -> float:
    """Eq. 11 and 15."""
    return tx_power_w * upload_s


@dataclass(slots=True)
class Uplink:
    """Eq. 2: each of n uploads moves at 1/n of its own full rate.

    All of them therefore gain air time equally fast. `air_s` counts it, as of `at_s`, and an upload
    ends when the count reaches its *mark*. Uploads end in the order of their marks, whoever joins.
    """

    uploads: int = 0
    uploading_cycles: float = 0.0
    air_s: float = 0.0
    at_s: float = 0.0


@rule
def share_air(uplink: Uplink, now_s: float) -> None:
    if uplink.uploads > 0:
        uplink.air_s += (now_s - uplink.at_s) / uplink.uploads
    uplink.at_s = now_s


@rule
def join_uplink(uplink: Uplink, now_s: float, alone_s: float, cycles: float) -> float:
    """Start an upload and return its mark."""
    share_air(uplink, now_s)
    uplink.uploads += 1
    uplink.uploading_cycles += cycles
    return uplink.air_s + alone_s


@rule
def upload_end_s(uplink: Uplink, lowest_mark_s: float) -> float:
    """When the next upload ends, unless another joins first."""
    return uplink.at_s + max(lowest_mark_s - uplink.air_s, 0.0) * uplink.uploads


@rule
def leave_uplink(uplink: Uplink, lowest_mark_s: float, cycles: float) -> None:
    uplink.at_s = upload_end_s(uplink, lowest_mark_s)
    uplink.uploads -= 1
    # Starting afresh on an idle uplink keeps rounding errors from adding up.
    uplink.air_s = lowest_mark_s if uplink.uploads > 0 else 0.0
    uplink.uploading_cycles = max(uplink.uploading_cycles - cycles, 0.0) if uplink.uploads > 0 else 0.0
