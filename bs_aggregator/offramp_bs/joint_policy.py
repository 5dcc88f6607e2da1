"""The BS's own copy of a joint policy. It is read from this host's files, and only if the RVs have one."""

from collections.abc import Callable

from offramp.errors import InputError
from offramp.policies import BEST_RESPONSE, Policy, check_scripts
from offramp.runtime.views.warm_up import warm_up_best_response, warm_up_views
from offramp.scenario import ResolvedScenario
from offramp.wire.v1.base_station_pb2 import JoinRequest


class JointPolicy:
    """Loads the policy at its first use. `load` returns the policy that the BS was given, if it was given any."""

    def __init__(self, resolved: ResolvedScenario, load: Callable[[], Policy] | None) -> None:
        self._resolved = resolved
        self._load = load
        self._loaded: Policy | None = None

    def of(self, shard: JoinRequest) -> Policy:
        """Return an RV shard's joint policy. Raise InputError unless the BS has that very one."""
        policy = self._loaded or (self._load() if self._load else None)
        if not policy or policy.fingerprint != shard.policy_fingerprint:
            raise InputError(
                f"policy `{shard.policy}` is joint, so it runs in the BS; "
                "give the BS the same --policy, with the same content"
            )
        if not self._loaded:
            check_scripts(policy, self._resolved)
            warm_up_views(has_actions=bool(self._resolved.scenario.actions))
            if policy.fingerprint == BEST_RESPONSE:
                warm_up_best_response()
            self._loaded = policy
        return policy
