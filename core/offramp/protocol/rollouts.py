"""What the BS, the RVs and the observer agree on about policies that are rolled out."""

from collections.abc import Iterable

from offramp.errors import InputError
from offramp.model.plain_policies import PLAIN_POLICIES
from offramp.policies.policy import Layer
from offramp.wire.v1.base_station_pb2 import Arm, JoinRequest

MAX_ROLLOUT_BYTES = 100_000_000


def check_rollout_size(name: str, size_bytes: int) -> None:
    if size_bytes > MAX_ROLLOUT_BYTES:
        raise InputError(f"{name}: over the limit of {MAX_ROLLOUT_BYTES // 10**6} MB for a policy that is rolled out")


def is_plain(arm: Arm) -> bool:
    """Return whether the arm is a built-in rule. Any other is an ONNX model, whose fingerprint is its SHA-256."""
    return arm.fingerprint in PLAIN_POLICIES


def layer_of(arm: Arm) -> Layer:
    return Layer(arm.policy, arm.share)


def arms_at_start(shard: JoinRequest) -> list[Arm]:
    """Return the policies that an RV shard was started with."""
    return list(shard.arms) or [Arm(policy=shard.policy, fingerprint=shard.policy_fingerprint, share=1)]


def in_force(rollouts: Iterable[Arm], episode: int) -> list[Arm]:
    """Return the rollouts that count in an episode, oldest first. Those replaced on every RV are left out."""
    kept: list[Arm] = []
    for rollout in rollouts:
        if rollout.episode <= episode:
            kept = [*(one for one in kept if one.share > rollout.share), rollout]
    return kept
