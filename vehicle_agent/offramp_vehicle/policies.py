"""The policies of an RV process: those that it was started with, and those that have been rolled out since."""

import asyncio
import hashlib
from pathlib import Path
from typing import Any

from offramp.errors import InputError
from offramp.policies import Policy
from offramp.policies.mix import over
from offramp.policies.onnx import OnnxPolicy
from offramp.policies.policy import PlainPolicy
from offramp.protocol.rollouts import is_plain, layer_of
from offramp.wire.v1.base_station_pb2 import Arm, Fleet, JoinRequest, Loaded

_CALL_S = 120.0


class ShardPolicies:
    """`current` is the policy for the next briefing. The first one is described to the BS in the `join_request`."""

    def __init__(self, policy: Policy, join_request: JoinRequest) -> None:
        self.current = self._first = policy
        self._shard = join_request
        self._loaded = dict[str, Policy]()
        join_request.policy = policy.name
        join_request.policy_fingerprint = policy.fingerprint
        join_request.is_joint = policy.is_joint
        if len(policy.layers) > 1:
            for name, share in policy.layers:
                join_request.arms.add(policy=name, fingerprint=policy.policies[name].fingerprint, share=share)

    async def follow(self, fleet: Fleet, bs: Any) -> None:
        """Load the fleet's rollouts, lay them over the first policy, and tell the BS that this is done."""
        loaded = {}
        for arm in fleet.rollouts:
            loaded[arm.fingerprint] = self._loaded.get(arm.fingerprint) or await fetch_policy(arm, bs)
        self._loaded = loaded
        layers = [(layer_of(arm), loaded[arm.fingerprint]) for arm in fleet.rollouts]
        self.current = over(self._first, list(fleet.rv_ids), layers)
        if layers:
            done = Loaded(shard=self._shard.shard, incarnation=self._shard.incarnation, last=fleet.rollouts[-1])
            await bs.HaveLoaded(done, timeout=_CALL_S)


async def fetch_policy(arm: Arm, bs: Any) -> Policy:
    """Return an arm's policy. A model comes from the BS, and is checked against the arm's fingerprint."""
    if is_plain(arm):
        return PlainPolicy(arm.fingerprint)
    model = b"".join([part.model async for part in bs.GetPolicy(arm, timeout=_CALL_S)])
    if hashlib.sha256(model).hexdigest() != arm.fingerprint:
        raise InputError(f"the run folder's copy of policy `{arm.policy}` has changed since it was rolled out")
    return await asyncio.to_thread(OnnxPolicy, Path(arm.policy), arm.policy, model)
