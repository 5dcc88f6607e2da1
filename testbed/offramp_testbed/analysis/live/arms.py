"""Which RV of a live run had which policy in each episode, and the figures of each policy."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.policies import Policy, load_policy
from offramp.policies.mix import names_by_vehicle, over
from offramp.policies.policy import Layer
from offramp.protocol.rollouts import in_force, is_plain, layer_of
from offramp.results import Outcome
from offramp.runs.folder import RunFolder
from offramp.scenario import ResolvedScenario
from offramp.summary.arms import arms_of, part_of, tasks_of
from offramp.summary.percentiles import Latencies
from offramp.wire.v1.base_station_pb2 import Arm, TaskRecord
from offramp_testbed.analysis.live.tally import Tally

Mask = NDArray[np.bool_]

_ROLLOUT_KEYS = ("episode", "policy", "share", "fingerprint")


class _Figures:
    def __init__(self) -> None:
        self.live = Tally()
        self.twin = Tally()
        self.ideal = Tally()
        self.latencies = Latencies()
        self.counts = Counter[str]()
        self.vehicles = dict[str, None]()

    def summary(self, *, has_twin: bool, is_fair: bool) -> dict[str, Any]:
        return {
            **self.counts,
            **self.live.summary(),
            **self.live.refusal_counts.summary(),
            "vehicles": list(self.vehicles),
            "decision_latency_ms": self.latencies.percentiles_ms(),
            **self.live.gaps_to(self.twin, is_fair=is_fair),
            "simulated": self.twin.summary() if has_twin else None,
            "ideal": self.ideal.summary() if has_twin else None,
        }


@dataclass(frozen=True)
class EpisodeArms:
    """One episode's policies: the `rollouts` in force, each RV's policy by `names`, and each policy's `vehicles`."""

    rollouts: list[Arm]
    names: dict[str, str]
    vehicles: dict[str, list[str]]

    @property
    def only_policy(self) -> str | None:
        """The name of the policy that every RV has, if there is one."""
        return next(iter(self.vehicles)) if len(self.vehicles) == 1 else None


class LiveArms:
    """Follows a run's policies through its episodes.

    `layers` are those that the run began with. `rollouts` are all that were asked for, begun or not.
    """

    def __init__(self, folder: RunFolder, resolved: ResolvedScenario, layers: Sequence[Layer]) -> None:
        self._folder = folder
        self.resolved = resolved
        self.layers = layers
        self.rollouts = list[Arm]()
        self._begun = set[int]()  # Positions among the rollouts.
        self._latest = EpisodeArms([], {}, {})
        self._loaded = dict[str, Policy]()
        self._figures = defaultdict[str, _Figures](_Figures)

    def begin_episode(self, number: int) -> EpisodeArms:
        rollouts = in_force(self.rollouts, number)
        self._begun.update(at for at, arm in enumerate(self.rollouts) if any(arm is one for one in rollouts))
        layers = [*self.layers, *map(layer_of, rollouts)]
        names = names_by_vehicle(layers, self.resolved.request_ids)
        vehicles = {name: own for name, own in arms_of(layers, self.resolved).items() if own}
        self._latest = EpisodeArms(rollouts, names, vehicles)
        return self._latest

    def policy(self, first: Policy, arms: EpisodeArms) -> Policy:
        """Return the fleet's policy in that episode, of a run that began with `first`."""
        self._loaded = {arm.fingerprint: self._loaded.get(arm.fingerprint) or self._load(arm) for arm in arms.rollouts}
        more = [(layer_of(arm), self._loaded[arm.fingerprint]) for arm in arms.rollouts]
        return over(first, self.resolved.request_ids, more)

    def _load(self, arm: Arm) -> Policy:
        source = arm.fingerprint if is_plain(arm) else self._folder.policy_file(arm.fingerprint)
        policy = load_policy(source)
        if policy.fingerprint != arm.fingerprint:
            raise InputError(f"{source} has changed since it was rolled out")
        return policy

    def enter(self, record: TaskRecord) -> None:
        name = self._latest.names.get(record.sender)
        if name:
            own = self._figures[name]
            own.live.refusal_counts.add(record)
            own.latencies.add(np.divide(record.decision_latency_ms, 1000))

    def count_live(self, arms: EpisodeArms, live: Outcome, judged: Mask, **counted: Mask) -> None:
        """Add an episode to each arm's figures. `counted` has a mask of the tasks for each of its plain counts."""
        for name, vehicles in arms.vehicles.items():
            figures = self._figures[name]
            own = tasks_of(live, vehicles)
            figures.vehicles |= dict.fromkeys(vehicles)
            figures.counts.update({"episodes": 1} | {key: int(np.sum(own & mask)) for key, mask in counted.items()})
            figures.live.count(part_of(live, vehicles), live.ended & own, judged & own)

    def count_simulated(self, arms: EpisodeArms, twin: Outcome, ideal: Outcome, ended: Mask, judged: Mask) -> None:
        """Add an episode's simulations, over the tasks that `ended` live."""
        for name, vehicles in arms.vehicles.items():
            figures = self._figures[name]
            own = tasks_of(twin, vehicles)
            figures.twin.count(part_of(twin, vehicles), ended & own, judged & own)
            figures.ideal.count(part_of(ideal, vehicles), ended & own, judged & own)

    def summary(self, *, has_twin: bool, is_fair: bool) -> dict[str, Any]:
        played = {name: own for name, own in self._figures.items() if own.vehicles}
        rollouts = [{key: getattr(arm, key) for key in _ROLLOUT_KEYS} for arm in self.rollouts]
        return {
            "policies": {name: played[name].summary(has_twin=has_twin, is_fair=is_fair) for name in sorted(played)},
            "rollouts": [one for at, one in enumerate(rollouts) if at in self._begun],
            "rollouts_not_begun": [one for at, one in enumerate(rollouts) if at not in self._begun],
        }
