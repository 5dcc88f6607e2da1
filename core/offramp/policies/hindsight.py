"""The `hindsight` policy. `offramp.simulator.hindsight` carries out its search."""

from collections.abc import Iterable, Sequence

from offramp.policies.policy import Policy

HINDSIGHT = "hindsight"


class Hindsight(Policy):
    """A search that knows the whole episode. It starts from whichever of `starts` does best in that episode."""

    name = HINDSIGHT
    needs_future = True

    def __init__(self, starts: Iterable[Policy], replays: int) -> None:
        self.starts = tuple(starts)
        self.replays = replays
        self.fingerprint = f"{HINDSIGHT}:{replays}"

    def with_starts(self, policies: Sequence[Policy]) -> "Hindsight":
        distinct = {policy.fingerprint: policy for policy in (*self.starts, *policies)}
        return Hindsight(distinct.values(), self.replays)
