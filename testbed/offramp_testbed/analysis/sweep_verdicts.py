"""A sweep's figures over all seeds, and its policies against greedy on the episodes that both played at one point."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp.summary.intervals import Numbers, mean_interval
from offramp.summary.sums import MEANS
from offramp_testbed.analysis.seeds import POOLED, estimate
from offramp_testbed.analysis.verdicts import PairedComparison, Shortfall, clear_verdict, contains, is_exact
from offramp_testbed.play.comparison import REFERENCE
from offramp_testbed.play.sweeps.jobs import KEPT_SUMS

_OF_A_SEED = ("cost_difference", "difference_low", "difference_high", "verdict")
_OF_ALL_SEEDS = tuple(f"overall_{column}" for column in _OF_A_SEED)


class _Judgement(NamedTuple):
    """A policy's mean cost less greedy's, with its interval and the verdict."""

    difference: float
    low: float | None
    high: float | None
    verdict: str


class SeedResult(NamedTuple):
    """One policy's episodes at one point, for one seed. `sums` has a row of KEPT_SUMS for each episode."""

    point: tuple[str, ...]
    policy: str
    seed: int
    is_trained: bool
    sums: Numbers
    varies: Sequence[str]


def pooled_columns(results: Sequence[SeedResult]) -> list[dict[str, float | None]]:
    """Return, for each result, its policy's means over the episodes of all seeds at that point. A learner has none."""
    cells = defaultdict[tuple[tuple[str, ...], str], list[SeedResult]](list)
    for one in results:
        cells[one.point, one.policy].append(one)
    pooled = {cell: _pooled(seeds) for cell, seeds in cells.items()}
    return [pooled[one.point, one.policy] for one in results]


def _pooled(seeds: Sequence[SeedResult]) -> dict[str, float | None]:
    episodes = np.concatenate([one.sums for one in seeds])
    sums = dict(zip(KEPT_SUMS, episodes.T, strict=True))
    columns: dict[str, float | None] = {}
    for key, name in POOLED.items():
        mean = float(sums[MEANS[key]].sum() / sums["ended"].sum())
        ci95 = None if is_exact(episodes, seeds[0].varies) else mean_interval(sums, MEANS[key])
        columns[name] = mean
        columns[f"{name}_low"], columns[f"{name}_high"] = ci95 or (None, None)
    # A learner is trained anew for each seed, so its episodes are no independent samples of it.
    return dict.fromkeys(columns) if seeds[0].is_trained else columns


def verdict_columns(results: Sequence[SeedResult]) -> list[dict[str, Any]]:
    """Return, for each result, the verdicts on its own seed and on all seeds. They are None where greedy is missing."""
    cells = defaultdict[tuple[tuple[str, ...], str], dict[int, SeedResult]](dict)
    for one in results:
        policy = REFERENCE if one.policy.lower() == REFERENCE else one.policy
        cells[one.point, policy][one.seed] = one

    judged: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for (point, policy), by_seed in cells.items():
        greedy = cells.get((point, REFERENCE), {})
        pairs = [(one, greedy[seed]) for seed, one in by_seed.items() if seed in greedy]
        if policy == REFERENCE or not pairs:
            continue
        is_over_trainings = pairs[0][0].is_trained and len(pairs) > 1
        overall = _over_trainings(pairs) if is_over_trainings else _over_episodes(pairs)
        for one, reference in pairs:
            judged[point, policy, one.seed] = (*_over_episodes([(one, reference)]), *overall)

    columns = _OF_A_SEED + _OF_ALL_SEEDS
    unjudged = (None,) * len(columns)
    return [dict(zip(columns, judged.get((one.point, one.policy, one.seed), unjudged), strict=True)) for one in results]


def _means(sums: Numbers) -> Mapping[str, float]:
    total = dict(zip(KEPT_SUMS, sums.sum(axis=0).tolist(), strict=True))
    return {key: total[MEANS[key]] / total["ended"] for key in POOLED}


def _over_episodes(pairs: Sequence[tuple[SeedResult, SeedResult]]) -> _Judgement:
    """Judge a policy against greedy, with the episodes of all the pairs as the samples."""
    sums = {
        "own": np.concatenate([own.sums for own, _ in pairs]),
        REFERENCE: np.concatenate([greedy.sums for _, greedy in pairs]),
    }
    means = {name: _means(episodes) for name, episodes in sums.items()}
    paired = PairedComparison(sums, KEPT_SUMS, means, pairs[0][0].varies)
    pair = paired.difference("own")
    low, high = pair["ci95"] or (None, None)
    return _Judgement(pair["difference"], low, high, paired.verdict("own"))


def _over_trainings(pairs: Sequence[tuple[SeedResult, SeedResult]]) -> _Judgement:
    """Judge a learner against greedy, with its trainings as the samples."""
    means = [(_means(own.sums), _means(greedy.sums)) for own, greedy in pairs]
    cost = estimate([own["mean_cost"] - greedy["mean_cost"] for own, greedy in means])
    missed = estimate([own["deadline_miss_rate"] - greedy["deadline_miss_rate"] for own, greedy in means])
    failed = estimate([greedy["completion_rate"] - own["completion_rate"] for own, greedy in means])
    assert cost.low is not None and cost.high is not None and missed.low is not None and failed.low is not None
    if contains([cost.low, cost.high], 0.0):
        return _Judgement(*cost, "identical" if cost.low == cost.high else "within noise")
    miss_rate = statistics.fmean(own["deadline_miss_rate"] for own, _ in means)
    return _Judgement(*cost, clear_verdict(cost.mean, Shortfall(miss_rate, missed.low, failed.low), pairs[0][0].varies))
