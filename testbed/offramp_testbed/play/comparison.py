"""Plays several policies on the same episodes. `analysis.comparison` works out how they differ."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from offramp.episodes import World
from offramp.episodes.variety import episodes_vary
from offramp.model.episode import Task
from offramp.model.tables import record_at
from offramp.policies import Policy
from offramp.results import Outcome, Row
from offramp.scenario import ResolvedScenario
from offramp.summary import EpisodeFigures, Totals, flat, no_task_error, refuse_no_arrivals
from offramp.summary.arms import FleetTotals, compared_arms, fleet_figures
from offramp.summary.intervals import Numbers
from offramp.summary.sums import SUMS
from offramp_testbed.play.engines import attempt, engine_for
from offramp_testbed.play.episode_job import EpisodeJob
from offramp_testbed.play.scheduler import EpisodeScheduler

REFERENCE = "greedy"
"""The policy that all others are measured by."""

# Nobody need have asked for this baseline, so it is left out if an episode never ends under it.
_DISPENSABLE = "mec"


@dataclass
class PolicyResults:
    """What one policy's episodes came to.

    `sums` has a row of SUMS for each episode. `worst_task` is the one on which it lost most to the reference.
    """

    policy: Policy
    engine: str
    sums: Numbers
    totals: FleetTotals
    rows: list[Row] = field(default_factory=list)
    worst_task: Row | None = None


@dataclass(frozen=True)
class ComparisonResults:
    """Each policy's results by its name. `varies` is what the episodes differ in, and `endless` who was left out."""

    resolved: ResolvedScenario
    varies: list[str]
    policies: dict[str, PolicyResults]
    endless: list[str]

    def episode_rows(self) -> Iterator[Row]:
        """Yield a row for each episode and policy, if they were kept."""
        by_episode = zip(*(results.rows for results in self.policies.values()), strict=True)
        return itertools.chain.from_iterable(by_episode)


def play_comparison(
    resolved: ResolvedScenario,
    policies: Mapping[str, Policy],
    episodes: int,
    seed: int,
    *,
    engine: str,
    scheduler: EpisodeScheduler,
    keeps_rows: bool,
    on_episode: Callable[[], object],
) -> ComparisonResults:
    """Play the episodes under each policy, of which one is the reference. `on_episode` is called as each ends."""
    refuse_no_arrivals(resolved)
    job = _ComparisonJob(World(resolved, seed), policies, engine, keeps_rows)
    results = {
        name: PolicyResults(
            policy=policy,
            engine=engine_for(resolved, engine, policy),
            sums=np.zeros((episodes, len(SUMS))),
            totals=FleetTotals(job.arms[name], resolved),
        )
        for name, policy in policies.items()
    }
    last_policy = [name for name in job.policies if name != _DISPENSABLE][-1]
    for episode in scheduler.play(job, episodes):
        if episode.figures is None:
            results.pop(episode.policy, None)
        elif episode.policy in results:
            _add_episode(results[episode.policy], episode)
        if episode.policy == last_policy:
            on_episode()
    if not results[REFERENCE].sums.any():
        raise no_task_error()
    endless = [name for name in policies if name not in results]
    return ComparisonResults(resolved, episodes_vary(resolved), results, endless)


class _PolicyEpisode(NamedTuple):
    """One episode under one policy. It has no `figures` if it never ends."""

    policy: str
    number: int
    figures: list[EpisodeFigures] | None = None
    row: Row | None = None
    worst_task: Row | None = None


def _add_episode(results: PolicyResults, episode: _PolicyEpisode) -> None:
    assert episode.figures
    results.sums[episode.number] = episode.figures[0].sums.sum(axis=0)
    results.totals.merge(episode.figures)
    if episode.row:
        results.rows.append(episode.row)
    most_excess = results.worst_task["excess_cost"] if results.worst_task else 0.0
    if episode.worst_task and episode.worst_task["excess_cost"] > most_excess:
        results.worst_task = episode.worst_task


class _ComparisonJob(EpisodeJob):
    """Plays a block under one policy at a time: the reference first, and the slowest last to move the progress bar."""

    def __init__(self, world: World, policies: Mapping[str, Policy], engine: str, keeps_rows: bool) -> None:
        super().__init__(world, policies.values(), engine)
        names = sorted(policies, key=lambda name: (name != REFERENCE, _slowness(policies[name])))
        self.policies = {name: policies[name] for name in names}
        self.arms = {name: compared_arms(policy.layers, world.resolved) for name, policy in policies.items()}
        self._keeps_rows = keeps_rows

    def __call__(self, numbers: range) -> Iterator[_PolicyEpisode]:
        reference_costs: dict[int, Numbers] = {}
        for name, policy in list(self.policies.items()):
            for outcome in attempt(self.world, policy, numbers, self.engine):
                if name == _DISPENSABLE and not outcome.ended.all():
                    del self.policies[name]
                    yield _PolicyEpisode(name, outcome.number)
                    break
                outcome.check_ended(f"policy `{name}`")
                costs = outcome.cost
                excess_costs = costs - reference_costs.setdefault(outcome.number, costs)
                figures = fleet_figures(outcome, self.arms[name])
                row = self._row(name, outcome.number, figures[0]) if self._keeps_rows else None
                yield _PolicyEpisode(name, outcome.number, figures, row, self._worst_task(outcome, excess_costs))
                del outcome  # Its memory is free before the next is played.

    def _row(self, policy: str, number: int, figures: EpisodeFigures) -> Row:
        totals = Totals(self.world.resolved)
        totals.merge(figures)
        return {"episode": number, "policy": policy} | flat(totals.summary())

    def _worst_task(self, outcome: Outcome, excess_costs: Numbers) -> Row | None:
        if excess_costs.max(initial=0.0) <= 0.0:
            return None
        task = record_at(Task, outcome.tasks, int(excess_costs.argmax()))
        return {"episode": outcome.number, "task": self.world.task_id(task), "excess_cost": float(excess_costs.max())}


def _slowness(policy: Policy) -> tuple[bool, bool]:
    return policy.needs_future, not policy.is_plain
