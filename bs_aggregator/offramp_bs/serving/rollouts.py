"""Which policy each vehicle of an open fleet gets. It does no I/O.

A vehicle has a *lot*, which its id alone decides, and a rollout takes in the lots below its *cut*. The cut is set so
that the share is exact among the vehicles that are present. It then stays, so that no vehicle's policy changes because
another has joined or left.
"""

import hashlib
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from offramp.errors import InputError
from offramp.policies.mix import check_share, share_of
from offramp.protocol.rollouts import in_force
from offramp.wire.v1.base_station_pb2 import Arm
from offramp.wire.v1.serving_station_pb2 import FleetRolledOut, VehicleReport

MAX_IN_FORCE = 8

_LOT_BYTES = 6  # A float holds so many exactly.


@dataclass(frozen=True)
class Rollout:
    """A policy, for the vehicles whose lots are below its `cut`. A built-in rule has an empty `model`."""

    arm: Arm
    cut: float
    model: bytes

    def takes_in(self, vehicle_id: str) -> bool:
        return _lot_of(vehicle_id) < self.cut


def _lot_of(vehicle_id: str) -> float:
    """Return a number from 0 up to 1, which orders vehicles as `share_of` does."""
    digest = hashlib.sha256(vehicle_id.encode()).digest()
    return math.ldexp(int.from_bytes(digest[:_LOT_BYTES]), -8 * _LOT_BYTES)


def check_arm(arm: Arm) -> None:
    """Raise InputError if no serving fleet can have this arm."""
    if not check_share(arm.share):
        raise InputError("a share of 0 is none of the vehicles")
    if arm.policy == "scripted":
        raise InputError("policy `scripted` needs a scenario's tasks, and serving has none")


def with_rollout(rollouts: Sequence[Rollout], arm: Arm, model: bytes, present: Collection[str]) -> list[Rollout]:
    """Return the rollouts that are in force after this one, oldest first."""
    check_arm(arm)
    arms = in_force([*(rollout.arm for rollout in rollouts), arm], arm.episode)
    if len(arms) > MAX_IN_FORCE:
        raise InputError(f"{MAX_IN_FORCE} rollouts are in force already; give a share that replaces the last of them")
    kept = rollouts[: len(arms) - 1]
    # Whoever had a policy that this one replaces gets this one, even if the fleet has changed since.
    cut = max([_cut_for(arm.share, present), *(replaced.cut for replaced in rollouts[len(kept) :])])
    return [*kept, Rollout(arm, cut, model)]


def _cut_for(share: float, present: Collection[str]) -> float:
    """Return the cut nearest to the share that takes in just that share of these vehicles."""
    chosen = set(share_of(present, share))
    least = max((math.nextafter(_lot_of(vehicle), 1) for vehicle in chosen), default=0.0)
    most = min((_lot_of(vehicle) for vehicle in present if vehicle not in chosen), default=1.0)
    return min(max(share, least), most)


def arm_for(rollouts: Sequence[Rollout], vehicle_id: str) -> Arm | None:
    return next((rollout.arm for rollout in reversed(rollouts) if rollout.takes_in(vehicle_id)), None)


def progress_of(rollout: Rollout, present: Mapping[str, VehicleReport]) -> FleetRolledOut:
    """Return which of these vehicles are in the rollout, and which of them have not said that they use it."""
    progress = FleetRolledOut(arm=rollout.arm, present=len(present))
    for vehicle_id in sorted(filter(rollout.takes_in, present)):
        report = present[vehicle_id]
        has_acted = report.fingerprint == rollout.arm.fingerprint
        progress.vehicles.append(vehicle_id)
        if report.failure or not has_acted:
            progress.unconfirmed.append(vehicle_id)
        if report.failure and has_acted:
            progress.failures[vehicle_id] = report.failure
    return progress
