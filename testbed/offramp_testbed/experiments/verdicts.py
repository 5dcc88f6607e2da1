"""A sweep's policies against greedy, paired on the episodes that both played at one point."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp_testbed.experiments.seeds import estimate
from offramp_testbed.studies.comparison.intervals import Numbers
from offramp_testbed.studies.comparison.paired import PAIRED_SUMS, REFERENCE, Paired, clear_verdict, holds_zero

_OF_A_SEED = ("cost_difference", "difference_low", "difference_high", "verdict")
_OF_ALL_SEEDS = tuple(f"overall_{column}" for column in _OF_A_SEED)

Judged = tuple[float | None, float | None, float | None, str | None]
_UNJUDGED: Judged = (None, None, None, None)


class Played(NamedTuple):
    """`sums` has a row of PAIRED_SUMS for each episode."""

    point: tuple[str, ...]
    policy: str
    seed: int
    is_trained: bool
    sums: Numbers
    varies: Sequence[str]


def verdict_columns(results: Sequence[Played]) -> list[dict[str, Any]]:
    """For each result: of its own seed, and of all its policy's seeds at that point. Empty where greedy is missing."""
    cells = defaultdict[tuple[tuple[str, ...], str], dict[int, Played]](dict)
    for one in results:
        cells[one.point, REFERENCE if one.policy.lower() == REFERENCE else one.policy][one.seed] = one
    found: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for (point, policy), own in cells.items():
        greedy = cells.get((point, REFERENCE), {}) if policy != REFERENCE else {}
        if pairs := [(one, greedy[seed]) for seed, one in own.items() if seed in greedy]:
            alone = [_over_episodes([pair]) for pair in pairs]
            # A learner is trained anew for each seed, so its episodes are no independent samples of it.
            judge = _over_trainings if pairs[0][0].is_trained else _over_episodes
            overall = judge(pairs) if len(pairs) > 1 else alone[0]
            found |= {one[:3]: judged + overall for (one, _), judged in zip(pairs, alone, strict=True)}
    return [dict(zip(_OF_A_SEED + _OF_ALL_SEEDS, found.get(one[:3], 2 * _UNJUDGED), strict=True)) for one in results]


def _means(sums: Numbers) -> Mapping[str, float]:
    finished, cost, missed = sums.sum(axis=0).tolist()
    return {"mean_cost": cost / finished, "deadline_miss_rate": missed / finished}


def _over_episodes(pairs: Sequence[tuple[Played, Played]]) -> Judged:
    own, greedy = (np.concatenate([one.sums for one in side]) for side in zip(*pairs, strict=True))
    means = {"own": _means(own), REFERENCE: _means(greedy)}
    paired = Paired({"own": own, REFERENCE: greedy}, PAIRED_SUMS, means, pairs[0][0].varies)
    pair = paired.difference("own")
    low, high = pair["ci95"] or (None, None)
    return pair["difference"], low, high, paired.verdict("own")


def _over_trainings(pairs: Sequence[tuple[Played, Played]]) -> Judged:
    means = [(_means(own.sums), _means(greedy.sums)) for own, greedy in pairs]
    cost, missed = (estimate([own[key] - greedy[key] for own, greedy in means]) for key in means[0][0])
    assert cost.low is not None and cost.high is not None and missed.low is not None
    if holds_zero([cost.low, cost.high]):
        return *cost, "identical" if cost.low == cost.high else "within noise"
    miss_rate = statistics.fmean(own["deadline_miss_rate"] for own, _ in means)
    return *cost, clear_verdict(cost.mean, miss_rate, missed.low, pairs[0][0].varies)
