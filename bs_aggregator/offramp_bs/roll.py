"""The shards that have joined."""

from collections.abc import Iterator

from offramp.errors import InputError
from offramp.policies import check_script
from offramp.scenario import Setting
from offramp.wire.scene import SHARD_KINDS
from offramp.wire.v1.base_station_pb2 import JoinRequest

MAX_SHARDS = 10_000


class Roll:
    """A shard that joins again, after a restart, takes its old place with its new address."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._joined: dict[str, dict[int, JoinRequest]] = {kind: {} for kind in SHARD_KINDS}

    def __iter__(self) -> Iterator[JoinRequest]:
        return (request for shards in self._joined.values() for request in shards.values())

    def holder(self, request: JoinRequest) -> JoinRequest | None:
        """Who has that shard's place now."""
        return self._joined.get(request.kind, {}).get(request.shard)

    def admit(self, request: JoinRequest) -> None:
        if request.kind not in SHARD_KINDS or not request.shard < request.shards <= MAX_SHARDS:
            raise InputError(f"a shard is i/n of {', '.join(SHARD_KINDS)}, with i < n ≤ {MAX_SHARDS}")
        for other in self._joined[request.kind].values():
            if other.shards != request.shards:
                raise InputError(
                    f"it is one of {request.shards} {request.kind} shards, and others are of {other.shards}"
                )
            if other.policy_fingerprint != request.policy_fingerprint:
                raise InputError(f"its policy `{request.policy}` is not the `{other.policy}` that other RVs run")
        check_script(request.policy, self._setting)
        self._joined[request.kind][request.shard] = request

    def missing(self) -> list[str]:
        missing = []
        for kind, shards in self._joined.items():
            if shards:
                count = next(iter(shards.values())).shards
                missing += [f"{kind} {shard}/{count}" for shard in range(count) if shard not in shards]
            elif kind != "sv" or self._setting.service_ids != frozenset():
                missing.append(kind)
        return missing
