"""The shards that have joined."""

from collections.abc import Container, Iterator, Sequence

from offramp.errors import InputError
from offramp.wire.v1.base_station_pb2 import JoinRequest

MAX_SHARDS = 10_000


def shard_name(shard: JoinRequest) -> str:
    return f"{shard.kind} {shard.shard}/{shard.shards}"


class ShardRegistry:
    """The shards by kind. One that joins again, after a restart, takes its old place with its new address."""

    def __init__(self, kinds: Sequence[str], optional: Container[str] = ()) -> None:
        self._optional = optional
        self._joined: dict[str, dict[int, JoinRequest]] = {kind: {} for kind in kinds}

    def __iter__(self) -> Iterator[JoinRequest]:
        return (request for shards in self._joined.values() for request in shards.values())

    def holder(self, request: JoinRequest) -> JoinRequest | None:
        """Return the process that has this shard's place now, if any."""
        return self._joined.get(request.kind, {}).get(request.shard)

    def check(self, request: JoinRequest) -> None:
        """Raise InputError unless the shard fits those that have joined."""
        if request.kind not in self._joined or not request.shard < request.shards <= MAX_SHARDS:
            raise InputError(f"a shard is i/n of {', '.join(self._joined)}, with i < n ≤ {MAX_SHARDS}")
        for other in self._joined[request.kind].values():
            if other.shards != request.shards:
                raise InputError(
                    f"it is one of {request.shards} {request.kind} shards, and others are of {other.shards}"
                )
            if other.policy_fingerprint != request.policy_fingerprint:
                raise InputError(f"its policy `{request.policy}` is not the `{other.policy}` that the others run")

    def admit(self, request: JoinRequest) -> bool:
        """Check and enter a shard. Return whether it takes the place of an earlier process."""
        self.check(request)
        before = self.holder(request)
        self._joined[request.kind][request.shard] = request
        return before is not None and before.incarnation != request.incarnation

    def missing(self) -> list[str]:
        """Return the names of the shards that are still awaited, or of a kind if none of it has joined."""
        missing = []
        for kind, shards in self._joined.items():
            if shards:
                count = next(iter(shards.values())).shards
                missing += [f"{kind} {shard}/{count}" for shard in range(count) if shard not in shards]
            elif kind not in self._optional:
                missing.append(kind)
        return missing
