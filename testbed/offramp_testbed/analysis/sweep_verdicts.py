"""A sweep's figures over all seeds, and its policies against greedy on the episodes that both played at one point."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp.summary.intervals import Numbers, mean_interval
from offramp.summary.sums import MEANS
from offramp_testbed.analysis.seeds import POOLED, estimate
from offramp_testbed.analysis.verdicts import REFERENCE, Paired, clear_verdict, holds, is_exact

KEPT_SUMS = ("finished", "cost", "missed", "delay_s", "energy_j")
"""What a job keeps of each episode."""

_OF_A_SEED = ("cost_difference", "difference_low", "difference_high", "verdict")
_OF_ALL_SEEDS = tuple(f"overall_{column}" for column in _OF_A_SEED)

Judged = tuple[float | None, float | None, float | None, str | None]
_UNJUDGED: Judged = (None, None, None, None)


class Played(NamedTuple):
    """`sums` has a row of KEPT_SUMS for each episode."""

    point: tuple[str, ...]
    policy: str
    seed: int
    is_trained: bool
    sums: Numbers
    varies: Sequence[str]


def pooled_columns(results: Sequence[Played]) -> list[dict[str, float | None]]:
    """Return, for each result, its policy's means over the episodes of all seeds at that point. A learner has none."""
    cells = defaultdict[tuple[tuple[str, ...], str], list[Played]](list)
    for one in results:
        cells[one.point, one.policy].append(one)
    pooled = {cell: _pooled(seeds) for cell, seeds in cells.items()}
    return [pooled[one.point, one.policy] for one in results]


def _pooled(seeds: Sequence[Played]) -> dict[str, float | None]:
    episodes = np.concatenate([one.sums for one in seeds])
    sums = dict(zip(KEPT_SUMS, episodes.T, strict=True))
    columns: dict[str, float | None] = {}
    for key, name in POOLED.items():
        mean = float(sums[MEANS[key]].sum() / sums["finished"].sum())
        ci95 = None if is_exact(episodes, seeds[0].varies) else mean_interval(sums, MEANS[key])
        columns[name] = mean
        columns[f"{name}_low"], columns[f"{name}_high"] = ci95 or (None, None)
    # A learner is trained anew for each seed, so its episodes are no independent samples of it.
    return dict.fromkeys(columns) if seeds[0].is_trained else columns


def verdict_columns(results: Sequence[Played]) -> list[dict[str, Any]]:
    """For each result: of its own seed, and of all its policy's seeds at that point. Empty where greedy is missing."""
    cells = defaultdict[tuple[tuple[str, ...], str], dict[int, Played]](dict)
    for one in results:
        cells[one.point, REFERENCE if one.policy.lower() == REFERENCE else one.policy][one.seed] = one
    found: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for (point, policy), own in cells.items():
        greedy = cells.get((point, REFERENCE), {}) if policy != REFERENCE else {}
        pairs = [(one, greedy[seed]) for seed, one in own.items() if seed in greedy]
        if pairs:
            alone = [_over_episodes([pair]) for pair in pairs]
            judge = _over_trainings if pairs[0][0].is_trained else _over_episodes
            overall = judge(pairs) if len(pairs) > 1 else alone[0]
            found |= {one[:3]: judged + overall for (one, _), judged in zip(pairs, alone, strict=True)}
    return [dict(zip(_OF_A_SEED + _OF_ALL_SEEDS, found.get(one[:3], 2 * _UNJUDGED), strict=True)) for one in results]


def _means(sums: Numbers) -> Mapping[str, float]:
    finished, cost, missed, *_ = sums.sum(axis=0).tolist()
    return {"mean_cost": cost / finished, "deadline_miss_rate": missed / finished}


def _over_episodes(pairs: Sequence[tuple[Played, Played]]) -> Judged:
    own, greedy = (np.concatenate([one.sums for one in side]) for side in zip(*pairs, strict=True))
    means = {"own": _means(own), REFERENCE: _means(greedy)}
    paired = Paired({"own": own, REFERENCE: greedy}, KEPT_SUMS, means, pairs[0][0].varies)
    pair = paired.difference("own")
    low, high = pair["ci95"] or (None, None)
    return pair["difference"], low, high, paired.verdict("own")


def _over_trainings(pairs: Sequence[tuple[Played, Played]]) -> Judged:
    means = [(_means(own.sums), _means(greedy.sums)) for own, greedy in pairs]
    cost, missed = (estimate([own[key] - greedy[key] for own, greedy in means]) for key in means[0][0])
    assert cost.low is not None and cost.high is not None and missed.low is not None
    if holds([cost.low, cost.high], 0.0):
        return *cost, "identical" if cost.low == cost.high else "within noise"
    miss_rate = statistics.fmean(own["deadline_miss_rate"] for own, _ in means)
    return *cost, clear_verdict(cost.mean, miss_rate, missed.low, pairs[0][0].varies)
