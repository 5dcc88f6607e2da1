"""Plays several policies on the same episodes, and works out how they differ."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from offramp.episodes import World
from offramp.episodes.variety import episodes_vary
from offramp.model.episode import Task
from offramp.model.kinds import KINDS_BY_NAME
from offramp.model.tables import record_at
from offramp.policies import Hindsight, Policy, layers_of
from offramp.policies.policy import PlainPolicy
from offramp.results import Outcome, Row
from offramp.scenario import ResolvedScenario
from offramp.summary import EpisodeFigures, Totals, flat, no_task_error, refuse_no_arrivals
from offramp.summary.arms import FleetTotals, compared_arms, fleet_figures
from offramp.summary.intervals import Numbers, mean_interval, share_interval
from offramp.summary.sums import MEANS, SUMS
from offramp_testbed.analysis.findings import dominated, findings, never_ends, on_model
from offramp_testbed.analysis.verdicts import REFERENCE, Paired
from offramp_testbed.play.engines import attempt, engine_for
from offramp_testbed.play.episode_job import Playing
from offramp_testbed.play.scheduler import Team

_INTERVALS = {"cost_ci95": "mean_cost", "delay_s_ci95": "mean_delay_s", "energy_j_ci95": "mean_energy_j"}
_INTERVALS["deadline_miss_rate_ci95"] = "deadline_miss_rate"


class _Played(NamedTuple):
    """One episode under one policy. It has no `figures` if it never ends, and `worst` is its task that lost most."""

    name: str
    number: int
    figures: list[EpisodeFigures] | None = None
    row: Row | None = None
    worst: Row | None = None


class _Comparing(Playing):
    """One policy's episodes at a time are in memory. The slowest goes last, and so moves the progress bar."""

    def __init__(self, world: World, policies: Mapping[str, Policy | Hindsight], engine: str, keeps_rows: bool) -> None:
        super().__init__(world, policies.values(), engine)
        names = sorted(policies, key=lambda name: (name != REFERENCE, _slowness(policies[name])))
        self.policies = {name: policies[name] for name in names}
        self._keeps_rows = keeps_rows
        self.arms = {name: compared_arms(layers_of(policy), world.resolved) for name, policy in policies.items()}

    def __call__(self, numbers: range) -> Iterator[_Played]:
        reference_costs: dict[int, Numbers] = {}
        for name, policy in list(self.policies.items()):
            for outcome in attempt(self.world, policy, numbers, self.engine):
                if name == "mec" and not outcome.finished.all():
                    # Nobody need have asked for this baseline, so it must not cost them their comparison.
                    del self.policies[name]
                    yield _Played(name, outcome.number)
                    break
                outcome.check_ended(f"policy `{name}`")
                yield self._played(name, outcome, reference_costs)
                del outcome

    def _played(self, name: str, outcome: Outcome, reference_costs: dict[int, Numbers]) -> _Played:
        figures = fleet_figures(outcome, self.arms[name])
        row = None
        worst = None
        costs = outcome.cost
        if self._keeps_rows:
            alone = Totals(self.world.resolved)
            alone.merge(figures[0])
            row = {"episode": outcome.number, "policy": name} | flat(alone.summary())
        excess = costs - reference_costs.setdefault(outcome.number, costs)
        if excess.max(initial=0.0) > 0.0:
            task = self.world.task_id(record_at(Task, outcome.tasks, int(excess.argmax())))
            worst = {"episode": outcome.number, "task": task, "excess_cost": float(excess.max())}
        return _Played(name, outcome.number, figures, row, worst)


class Comparison:
    """Only one that `keeps_rows` has any."""

    def __init__(
        self,
        resolved: ResolvedScenario,
        policies: Mapping[str, Policy | Hindsight],
        episodes: int,
        seed: int,
        on_episode: Callable[[], object],
        *,
        engine: str,
        keeps_rows: bool,
        team: Team,
    ) -> None:
        refuse_no_arrivals(resolved)
        job = _Comparing(World(resolved, seed), policies, engine, keeps_rows)
        self._policies = dict(policies)
        self._resolved = resolved
        self._varies = episodes_vary(resolved, engine)
        self._sums = {name: np.zeros((episodes, len(SUMS))) for name in policies}
        self._totals = {name: FleetTotals(job.arms[name], resolved) for name in policies}
        self._rows: dict[str, list[Row]] = {name: [] for name in policies if keeps_rows}
        self._worst: dict[str, dict[str, Any]] = {}
        self._endless: list[str] = []
        self._engines = {name: engine_for(resolved, engine, policy) for name, policy in policies.items()}
        last = [name for name in job.policies if name != "mec"][-1]
        for played in team.play(job, episodes):
            self._take(played)
            if played.name == last:
                on_episode()
        if not self._sums[REFERENCE].any():
            raise no_task_error()

    def _take(self, played: _Played) -> None:
        name = played.name
        if played.figures is None:
            self._endless, _ = [name], self._policies.pop(name, None)
            return
        self._sums[name][played.number] = played.figures[0].sums.sum(axis=0)
        self._totals[name].merge(played.figures)
        if played.row:
            self._rows[name].append(played.row)
        if played.worst and played.worst["excess_cost"] > self._worst.get(name, {}).get("excess_cost", 0.0):
            self._worst[name] = played.worst

    def summary(self) -> dict[str, Any]:
        sums = {name: self._sums[name] for name in self._policies}
        policies = {name: self._totals[name].summary() for name in sums}
        paired = Paired(sums, SUMS, policies, self._varies)
        reference_cost = policies[REFERENCE]["mean_cost"]
        for name, summary in policies.items():
            summary |= _intervals(sums[name][:0] if name in paired.exact else sums[name], summary["place_kinds"])
            summary |= {
                "relative_cost": summary["mean_cost"] / reference_cost if reference_cost else None,
                "relative_cost_ci95": paired.cost_intervals(name).ratio,
                "extra_miss_rate_ci95": paired.extra_missed_interval(name),
                "verdict": paired.verdict(name),
                "engine": self._engines[name],
                "worst_task": self._worst.get(name),
            }
        backlogs = {name: self._totals[name].whole.backlog for name in policies}
        with_tasks = int(np.count_nonzero(paired.sums[REFERENCE]["finished"]))
        return {
            "reference": REFERENCE,
            "episodes_differ_in": self._varies,
            "policies": policies,
            "differences": list(itertools.starmap(paired.difference, itertools.combinations(policies, 2))),
            "findings": [
                *map(never_ends, self._endless),
                *(on_model(name) for name in policies if self._engines[name] != self._engines[REFERENCE]),
                *findings(self._resolved, self._policies, policies, backlogs, self._varies, with_tasks),
                *map(dominated, filter(paired.is_dominated, policies)),
            ],
        }

    def rows(self) -> Iterator[Row]:
        """One for each episode and policy."""
        return itertools.chain.from_iterable(zip(*(self._rows[name] for name in self._policies), strict=True))


def summary_with_intervals(totals: Totals, by_episode: list[Numbers]) -> dict[str, Any]:
    """Of one policy, with each episode's SUMS."""
    if not totals.finished:
        raise no_task_error()
    summary = totals.summary()
    return summary | _intervals(np.array(by_episode), summary["place_kinds"])


def _intervals(by_episode: Numbers, place_kinds: Collection[str]) -> dict[str, Any]:
    sums = dict(zip(SUMS, by_episode.T, strict=True))
    decisions = np.sum([sums[kind] for kind in KINDS_BY_NAME], axis=0)
    places = {kind: share_interval(sums[kind], decisions) for kind in KINDS_BY_NAME}
    absent = {kind: [0.0, 0.0] for kind, ci95 in places.items() if ci95 and kind not in place_kinds}
    means = {key: mean_interval(sums, MEANS[mean]) for key, mean in _INTERVALS.items()}
    return means | {"places_ci95": places | absent}


def _slowness(policy: Policy | Hindsight) -> tuple[bool, bool]:
    return isinstance(policy, Hindsight), not isinstance(policy, PlainPolicy)
