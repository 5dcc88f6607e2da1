"""Plays several policies on the same episodes. `analysis.comparison` works out how they differ."""

from collections.abc import Callable, Iterable, Iterator, Sequence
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
from offramp_testbed.play.policies import Contenders, checkpoint_names, reference_of
from offramp_testbed.play.scheduler import EpisodeScheduler

# Nobody need have asked for this baseline, so it is left out if an episode never ends under it.
_DISPENSABLE = "mec"


@dataclass
class PolicyResults:
    """What the episodes of one policy came to, or of a method, which has one of its `checkpoints` for each seed.

    For each checkpoint, `sums` has a row of SUMS for each episode. `totals` is over all of them, and `rows` has a list
    for each episode. `worst_task` is the one on which it lost most to the reference.
    """

    checkpoints: Sequence[Policy]
    engine: str
    sums: Numbers
    totals: FleetTotals
    rows: list[list[Row]] = field(default_factory=list)
    worst_task: Row | None = None


@dataclass(frozen=True)
class ComparisonResults:
    """Each policy's results by its name. `varies` is what the episodes differ in, and `endless` who was left out."""

    resolved: ResolvedScenario
    reference: str
    varies: list[str]
    policies: dict[str, PolicyResults]
    endless: list[str]

    def episode_rows(self) -> Iterator[Row]:
        """Yield a row for each episode and policy, or checkpoint of a method, if they were kept."""
        for by_policy in zip(*(results.rows for results in self.policies.values()), strict=True):
            for rows in by_policy:
                yield from rows


def play_comparison(
    resolved: ResolvedScenario,
    contenders: Contenders,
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
    reference = reference_of([resolved])
    job = _ComparisonJob(World(resolved, seed), contenders, reference, engine, keeps_rows)
    results = {
        name: PolicyResults(
            checkpoints=checkpoints,
            engine=engine_for(resolved, engine, checkpoints[0]),
            sums=np.zeros((len(checkpoints), episodes, len(SUMS))),
            totals=FleetTotals(job.arms[name], resolved),
        )
        for name, checkpoints in contenders.items()
    }
    last_policy = [name for name in job.contenders if name != _DISPENSABLE][-1]
    for episode in scheduler.play(job, episodes):
        if episode.plays is None:
            results.pop(episode.policy, None)
        elif episode.policy in results:
            _add_episode(results[episode.policy], episode.number, episode.plays)
        if episode.policy == last_policy:
            on_episode()
    if not results[reference].sums.any():
        raise no_task_error()
    endless = [name for name in contenders if name not in results]
    return ComparisonResults(resolved, reference, episodes_vary(resolved), results, endless)


class _Play(NamedTuple):
    """One episode under one policy, or under one checkpoint of a method."""

    figures: list[EpisodeFigures]
    row: Row | None
    worst_task: Row | None


class _PolicyEpisode(NamedTuple):
    """One episode under each of a policy's checkpoints. It has no `plays` if it never ends."""

    policy: str
    number: int
    plays: list[_Play] | None


def _add_episode(results: PolicyResults, number: int, plays: Sequence[_Play]) -> None:
    for at, play in enumerate(plays):
        results.sums[at, number] = play.figures[0].sums.sum(axis=0)
        results.totals.merge(play.figures)
        most_excess = results.worst_task["excess_cost"] if results.worst_task else 0.0
        if play.worst_task and play.worst_task["excess_cost"] > most_excess:
            results.worst_task = play.worst_task
    rows = [play.row for play in plays if play.row]
    if rows:
        results.rows.append(rows)


class _ComparisonJob(EpisodeJob):
    """Plays a block under one policy at a time: the reference first, and the slowest last to move the progress bar."""

    def __init__(self, world: World, contenders: Contenders, reference: str, engine: str, keeps_rows: bool) -> None:
        super().__init__(world, (policy for own in contenders.values() for policy in own), engine)
        names = sorted(contenders, key=lambda name: (name != reference, _slowness(contenders[name][0])))
        self.contenders = {name: contenders[name] for name in names}
        self.arms = {name: compared_arms(own[0].layers, world.resolved) for name, own in contenders.items()}
        self._keeps_rows = keeps_rows
        self._has_methods = any(len(own) > 1 for own in contenders.values())

    def __call__(self, numbers: range) -> Iterator[_PolicyEpisode]:
        reference_costs: dict[int, Numbers] = {}
        for name, checkpoints in list(self.contenders.items()):
            labels = checkpoint_names(checkpoints) if len(checkpoints) > 1 else [""]
            named = zip(labels, checkpoints, strict=True)
            # An episode's plays are sent together, so that the order in which they add up is the same for any block.
            *earlier, last = (self._plays(name, label, policy, numbers, reference_costs) for label, policy in named)
            by_checkpoint: list[Iterable[_Play | None]] = [*map(list, earlier), last]
            for number, plays in zip(numbers, zip(*by_checkpoint, strict=True), strict=True):
                if None in plays:
                    del self.contenders[name]
                    yield _PolicyEpisode(name, number, None)
                    break
                yield _PolicyEpisode(name, number, list(filter(None, plays)))

    def _plays(
        self, name: str, checkpoint: str, policy: Policy, numbers: range, reference_costs: dict[int, Numbers]
    ) -> Iterator[_Play | None]:
        """Yield each episode's play, or None for one that never ends under the baseline that can be left out."""
        for outcome in attempt(self.world, policy, numbers, self.engine):
            if name == _DISPENSABLE and not outcome.ended.all():
                yield None
                return
            outcome.check_ended(f"policy `{checkpoint or name}`")
            costs = outcome.cost
            excess_costs = costs - reference_costs.setdefault(outcome.number, costs)
            figures = fleet_figures(outcome, self.arms[name])
            row = self._row(name, checkpoint, outcome.number, figures[0]) if self._keeps_rows else None
            yield _Play(figures, row, self._worst_task(checkpoint, outcome, excess_costs))
            del outcome  # Its memory is free before the next is played.

    def _row(self, policy: str, checkpoint: str, number: int, figures: EpisodeFigures) -> Row:
        totals = Totals(self.world.resolved)
        totals.merge(figures)
        names: Row = {"episode": number, "policy": policy}
        if self._has_methods:
            names["checkpoint"] = checkpoint
        return names | flat(totals.summary())

    def _worst_task(self, checkpoint: str, outcome: Outcome, excess_costs: Numbers) -> Row | None:
        if excess_costs.max(initial=0.0) <= 0.0:
            return None
        task = record_at(Task, outcome.tasks, int(excess_costs.argmax()))
        worst = {"episode": outcome.number, "task": self.world.task_id(task), "excess_cost": float(excess_costs.max())}
        return worst | {"checkpoint": checkpoint} if checkpoint else worst


def _slowness(policy: Policy) -> tuple[bool, bool]:
    """Return a key that sorts built-in rules first, and searches last."""
    return policy.needs_future, not policy.is_plain
