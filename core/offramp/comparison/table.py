"""Plays several policies on the same episodes, and works out how they differ."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from offramp.comparison.findings import Trend, findings
from offramp.comparison.intervals import Numbers, interval, ratio, resampled_sums
from offramp.episodes import World
from offramp.model.world import PLACE_KINDS
from offramp.policies import Hindsight, Policy
from offramp.results import MEANS, SUMS, Outcome, Totals, flat, sums_of
from offramp.scenario import Setting
from offramp.simulation import no_task_error
from offramp.simulator import play

REFERENCE = "greedy"

_INTERVALS = {"cost_ci95": "mean_cost", "delay_s_ci95": "mean_delay_s", "energy_j_ci95": "mean_energy_j"}
_INTERVALS["deadline_miss_rate_ci95"] = "deadline_miss_rate"


class Comparison:
    """`sums` holds SUMS for each episode and policy."""

    def __init__(
        self,
        setting: Setting,
        policies: Mapping[str, Policy | Hindsight],
        episodes: int,
        seed: int,
        on_episode: Callable[[], object],
    ) -> None:
        self.names, self._slot_s = list(policies), setting.scenario.slot_s
        self.sums = np.zeros((episodes, len(policies), len(SUMS)))
        self._trends = {name: Trend() for name in policies}
        self._worst: dict[str, dict[str, Any]] = {}
        worlds = {scripted: World(setting, seed, scripted=scripted) for scripted in {False, "scripted" in policies}}
        plays = (play(worlds[name == "scripted"], policy, range(episodes)) for name, policy in policies.items())
        for number, outcomes in enumerate(zip(*plays, strict=True)):
            self.sums[number] = [sums_of(outcome) for outcome in outcomes]
            for name, outcome in zip(self.names, outcomes, strict=True):
                self._trends[name].add(outcome)
                self._note_worst(name, outcome, outcomes[self.names.index(REFERENCE)])
            on_episode()
        if not self.sums.any():
            raise no_task_error()

    def _note_worst(self, name: str, outcome: Outcome, reference: Outcome) -> None:
        excess = outcome.cost - reference.cost
        if excess.max(initial=0.0) > self._worst.get(name, {}).get("excess_cost", 0.0):
            task = outcome.world.task_id(outcome.tasks[int(excess.argmax())])
            self._worst[name] = {"episode": outcome.number, "task": task, "excess_cost": float(excess.max())}

    def summary(self) -> dict[str, Any]:
        episodes = len(self.sums)
        draws = resampled_sums(self.sums)
        drawn = {name: dict(zip(SUMS, draws[:, at].T, strict=True)) for at, name in enumerate(self.names)}
        policies = {name: Totals(self.sums[:, at].sum(axis=0)).summary() for at, name in enumerate(self.names)}

        def difference(name: str, other: str) -> dict[str, Any]:
            ci95 = interval(ratio(drawn[name]["cost"] - drawn[other]["cost"], drawn[name]["finished"]))
            gap = policies[name]["mean_cost"] - policies[other]["mean_cost"]
            within_noise = ci95 is None or ci95[0] <= 0 <= ci95[1]
            return {"policy": name, "against": other, "difference": gap, "ci95": ci95, "within_noise": within_noise}

        least = policies[REFERENCE]["mean_cost"]
        for name, summary in policies.items():
            summary |= _intervals(drawn[name]) | {
                "relative_cost": summary["mean_cost"] / least if least else None,
                "relative_cost_ci95": interval(ratio(drawn[name]["cost"], drawn[REFERENCE]["cost"])),
                "verdict": _verdict(difference(name, REFERENCE)),
                "worst_task": self._worst.get(name),
            }
        return {
            "reference": REFERENCE,
            "policies": policies,
            "differences": list(itertools.starmap(difference, itertools.combinations(self.names, 2))),
            "findings": findings(policies, self._trends, self._slot_s, episodes),
        }

    def rows(self) -> list[dict[str, Any]]:
        """One for each episode and policy."""
        return [
            {"episode": number, "policy": name} | flat(Totals(sums).summary())
            for number, episode in enumerate(self.sums)
            for name, sums in zip(self.names, episode, strict=True)
        ]


def summary_with_intervals(by_episode: list[Numbers]) -> dict[str, Any]:
    """Of one policy, from each episode's SUMS."""
    sums = np.array(by_episode)
    if not sums.any():
        raise no_task_error()
    return Totals(sums.sum(axis=0)).summary() | _intervals(dict(zip(SUMS, resampled_sums(sums).T, strict=True)))


def _intervals(drawn: Mapping[str, Numbers]) -> dict[str, Any]:
    decisions = np.sum([drawn[kind] for kind in PLACE_KINDS], axis=0)
    means = {key: interval(ratio(drawn[MEANS[mean]], drawn["finished"])) for key, mean in _INTERVALS.items()}
    return means | {"places_ci95": {kind: interval(ratio(drawn[kind], decisions)) for kind in PLACE_KINDS}}


def _verdict(pair: Mapping[str, Any]) -> str:
    if pair["ci95"] == [0.0, 0.0]:
        return "identical"
    return "within noise" if pair["within_noise"] else "better" if pair["difference"] < 0 else "worse"
