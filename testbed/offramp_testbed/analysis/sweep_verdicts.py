"""A sweep's figures over all seeds, and its policies against the reference on the episodes that both played.

The episodes of a sweep's seeds are taken together. A method's checkpoints all play each of them.
"""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp.summary.intervals import Numbers
from offramp.summary.sums import MEANS
from offramp_testbed.analysis.samples import Samples
from offramp_testbed.analysis.seeds import POOLED, estimate
from offramp_testbed.analysis.verdicts import PairedComparison, Shortfall, clear_verdict, contains
from offramp_testbed.play.policies import GREEDY
from offramp_testbed.play.sweeps.jobs import KEPT_SUMS

_OF_A_SEED = ("cost_difference", "difference_low", "difference_high", "verdict")
_OF_ALL_SEEDS = tuple(f"overall_{column}" for column in _OF_A_SEED)
_POOLED_COLUMNS = tuple(f"{name}{end}" for name in POOLED.values() for end in ("", "_low", "_high"))


class _Judgement(NamedTuple):
    """A policy's mean cost less the reference's, with its interval and the verdict."""

    difference: float | None = None
    low: float | None = None
    high: float | None = None
    verdict: str | None = None


class SeedResult(NamedTuple):
    """One policy's episodes at one point, for one seed. `sums` has a row of KEPT_SUMS for each episode.

    A method has one for each `checkpoint`.
    """

    point: tuple[str, ...]
    policy: str
    seed: int
    is_trained: bool
    sums: Numbers
    varies: Sequence[str]
    checkpoint: str = ""


def _by_cell(results: Iterable[SeedResult]) -> dict[tuple[tuple[str, ...], str], list[SeedResult]]:
    """Return the results by their point and policy."""
    cells = defaultdict[tuple[tuple[str, ...], str], list[SeedResult]](list)
    for one in results:
        cells[one.point, one.policy].append(one)
    return cells


def _shared_seeds(results: Sequence[SeedResult]) -> list[int]:
    """Return the seeds that every checkpoint has played. That is all of them, unless a job has failed."""
    checkpoints = {one.checkpoint for one in results}
    return [seed for seed, count in Counter(one.seed for one in results).items() if count == len(checkpoints)]


def _stacked(results: Sequence[SeedResult], seeds: Sequence[int]) -> Numbers:
    """Return a table for each checkpoint, with the episodes of those seeds."""
    sums = {(one.checkpoint, one.seed): one.sums for one in results}
    checkpoints = dict.fromkeys(one.checkpoint for one in results)
    return np.array([np.concatenate([sums[checkpoint, seed] for seed in seeds]) for checkpoint in checkpoints])


def pooled_columns(results: Sequence[SeedResult]) -> list[dict[str, float | None]]:
    """Return, for each result, its policy's means over the episodes of all seeds at that point. A learner has none."""
    pooled = {cell: _pooled(own) for cell, own in _by_cell(results).items()}
    return [pooled[one.point, one.policy] for one in results]


def _pooled(results: Sequence[SeedResult]) -> dict[str, float | None]:
    columns: dict[str, float | None] = dict.fromkeys(_POOLED_COLUMNS)
    seeds = _shared_seeds(results)
    # A learner is trained anew for each seed, so its episodes are no independent samples of it.
    if results[0].is_trained or not seeds:
        return columns
    samples = Samples(_stacked(results, seeds), KEPT_SUMS, results[0].varies)
    for key, name in POOLED.items():
        columns[name] = samples.mean(MEANS[key])
        columns[f"{name}_low"], columns[f"{name}_high"] = samples.mean_interval(MEANS[key]) or (None, None)
    return columns


def verdict_columns(results: Sequence[SeedResult], reference: str = GREEDY) -> list[dict[str, Any]]:
    """Return, for each result, the verdicts on its own seed and on all seeds. They need the reference's results."""
    references = {(one.point, one.seed): one for one in results if one.policy.lower() == reference}
    rivals = [one for one in results if one.policy.lower() != reference and (one.point, one.seed) in references]
    overall = {}
    for cell, own in _by_cell(rivals).items():
        pairs = [(one, references[one.point, one.seed]) for one in own]
        overall[cell] = _over_trainings(pairs) if own[0].is_trained and len(own) > 1 else _over_episodes(pairs)

    rows = []
    for one in results:
        of_a_seed = of_all_seeds = _Judgement()
        if (one.point, one.policy) in overall and (one.point, one.seed) in references:
            of_a_seed = _over_episodes([(one, references[one.point, one.seed])])
            of_all_seeds = overall[one.point, one.policy]
        rows.append(dict(zip(_OF_A_SEED + _OF_ALL_SEEDS, (*of_a_seed, *of_all_seeds), strict=True)))
    return rows


def _means(sums: Numbers) -> Mapping[str, float]:
    total = dict(zip(KEPT_SUMS, sums.reshape(-1, len(KEPT_SUMS)).sum(axis=0).tolist(), strict=True))
    return {key: total[MEANS[key]] / total["ended"] for key in POOLED}


def _over_episodes(pairs: Sequence[tuple[SeedResult, SeedResult]]) -> _Judgement:
    """Judge a policy against the reference. The samples are the episodes of all the pairs, and any checkpoints."""
    own, references = zip(*pairs, strict=True)
    seeds = _shared_seeds(own)
    if not seeds:
        return _Judgement()
    sums = {"own": _stacked(own, seeds), "reference": _stacked(references, seeds)}
    means = {name: _means(episodes) for name, episodes in sums.items()}
    paired = PairedComparison(sums, KEPT_SUMS, means, own[0].varies, "reference")
    pair = paired.difference("own")
    low, high = pair["ci95"] or (None, None)
    return _Judgement(pair["difference"], low, high, paired.verdict("own"))


def _over_trainings(pairs: Sequence[tuple[SeedResult, SeedResult]]) -> _Judgement:
    """Judge a learner against the reference, with its trainings as the samples."""
    means = [(_means(own.sums), _means(reference.sums)) for own, reference in pairs]
    cost = estimate([own["mean_cost"] - other["mean_cost"] for own, other in means])
    missed = estimate([own["deadline_miss_rate"] - other["deadline_miss_rate"] for own, other in means])
    failed = estimate([other["completion_rate"] - own["completion_rate"] for own, other in means])
    assert cost.low is not None and cost.high is not None and missed.low is not None and failed.low is not None
    if contains([cost.low, cost.high], 0.0):
        return _Judgement(*cost, "identical" if cost.low == cost.high else "within noise")
    miss_rate = statistics.fmean(own["deadline_miss_rate"] for own, _ in means)
    shortfall = Shortfall(miss_rate, missed.low, failed.low)
    first_training, _ = pairs[0]
    return _Judgement(*cost, clear_verdict(cost.mean, shortfall, first_training.varies))
