"""Which RV of a live run had which policy in each episode, and the figures of each policy."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.latencies import Latencies
from offramp.policies import Policy, load_policy
from offramp.policies.mix import Layer, names_by_vehicle, over
from offramp.protocol.rollouts import in_force, is_plain, layer_of
from offramp.results import Outcome
from offramp.runs.folder import RunFolder
from offramp.scenario import ResolvedScenario
from offramp.summary.arms import arms_of, part_of, tasks_of
from offramp.wire.v1.base_station_pb2 import Arm, TaskRecord
from offramp_testbed.observe.tally import Tally

Marks = NDArray[np.bool_]


class _Figures:
    def __init__(self) -> None:
        self.live, self.twin, self.ideal, self.latencies = Tally(), Tally(), Tally(), Latencies()
        self.counts, self.vehicles = Counter[str](), dict[str, None]()

    def summary(self, *, has_twin: bool, is_fair: bool) -> dict[str, Any]:
        return {
            **self.counts,
            **self.live.summary(),
            **self.live.mishaps.summary(),
            "vehicles": list(self.vehicles),
            "decision_latency_ms": self.latencies.percentiles_ms(),
            "gap": self.live.gap_to(self.twin) if is_fair else None,
            "simulated": self.twin.summary() if has_twin else None,
            "ideal": self.ideal.summary() if has_twin else None,
        }


class LiveArms:
    """`layers` are those that the run began with. `names` has each RV's policy in the latest episode."""

    def __init__(self, folder: RunFolder, resolved: ResolvedScenario, layers: Sequence[Layer]) -> None:
        self._folder, self._resolved, self.layers = folder, resolved, layers
        self.rollouts, self.names = list[Arm](), dict[str, str]()
        self._in_force, self._loaded = list[Arm](), dict[str, Policy]()
        self._vehicles: dict[str, list[str]] = {}
        self._figures = defaultdict[str, _Figures](_Figures)

    def begin_episode(self, number: int) -> dict[str, str]:
        self._in_force = in_force(self.rollouts, number)
        layers = [*self.layers, *map(layer_of, self._in_force)]
        self.names = names_by_vehicle(layers, self._resolved.request_ids)
        self._vehicles = {name: own for name, own in arms_of(layers, self._resolved).items() if own}
        return self.names

    def is_only(self, name: str) -> bool:
        """Whether every RV has that policy in the latest episode."""
        return list(self._vehicles) == [name]

    def policy(self, first: Policy) -> Policy:
        """The fleet's in the latest episode, where it began with `first`."""
        self._loaded = {arm.fingerprint: self._loaded.get(arm.fingerprint) or self._load(arm) for arm in self._in_force}
        more = [(layer_of(arm), self._loaded[arm.fingerprint]) for arm in self._in_force]
        return over(first, self._resolved.request_ids, more)

    def _load(self, arm: Arm) -> Policy:
        source = arm.fingerprint if is_plain(arm) else self._folder.policy_file(arm.fingerprint)
        if (policy := load_policy(source)).fingerprint != arm.fingerprint:
            raise InputError(f"{source} has changed since it was rolled out")
        return policy

    def enter(self, record: TaskRecord) -> None:
        if record.sender in self.names:
            own = self._figures[self.names[record.sender]]
            own.live.mishaps.add(record)
            own.latencies.add(np.divide(record.decision_latency_ms, 1000))

    def count(self, live: Outcome, twin: Outcome | None, ideal: Outcome | None, judged: Marks, **fates: Marks) -> None:
        """`fates` mark the tasks that are only counted."""
        for name, vehicles in self._vehicles.items():
            figures, own = self._figures[name], tasks_of(live, vehicles)
            figures.vehicles |= dict.fromkeys(vehicles)
            figures.counts.update({"episodes": 1} | {fate: int(np.sum(own & marks)) for fate, marks in fates.items()})
            for tally, outcome in ((figures.live, live), (figures.twin, twin), (figures.ideal, ideal)):
                if outcome:
                    tally.count(part_of(outcome, vehicles), live.finished & own, judged & own)

    def summary(self, *, has_twin: bool, is_fair: bool) -> dict[str, Any]:
        played = {name: own for name, own in self._figures.items() if own.vehicles}
        return {
            "policies": {name: played[name].summary(has_twin=has_twin, is_fair=is_fair) for name in sorted(played)},
            "rollouts": [
                {key: getattr(arm, key) for key in ("episode", "policy", "share", "fingerprint")}
                for arm in self.rollouts
            ],
        }
