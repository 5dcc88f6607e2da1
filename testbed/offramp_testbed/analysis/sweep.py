"""A sweep's summary: a tidy table of its jobs' results, and what a reader of that must know."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from offramp.defaults import MODEL
from offramp.episodes.variety import sameness
from offramp.policies import HINDSIGHT
from offramp.summary import flat
from offramp.summary.sums import MEANS
from offramp_testbed.analysis.seeds import NOTHING
from offramp_testbed.analysis.sweep_verdicts import SeedResult, pooled_columns, verdict_columns
from offramp_testbed.play.policies import GREEDY
from offramp_testbed.play.sweeps.grid import Case
from offramp_testbed.play.sweeps.jobs import Keys, PlayJob, TrainJob
from offramp_testbed.play.sweeps.store import Store

_COMPARED_KEYS = {*MEANS, "places", "ended", "failures", "decisions", "classes"}


def summarise_sweep(
    varied: dict[str, list[str]], cases: Sequence[Case[PlayJob]], store: Store, failures: list[Keys], reference: str
) -> dict[str, Any]:
    """Return what `offramp sweep --json` prints."""
    rows = tidy_rows(cases, store, reference)
    return {
        "varied": varied,
        "reference": reference,
        "rows": rows,
        "caveats": caveats(rows),
        "keys_without_effect": keys_without_effect(cases, store),
        "failures": failures,
    }


def tidy_rows(cases: Sequence[Case[PlayJob]], store: Store, reference: str = GREEDY) -> list[Keys]:
    """Return a row for each case that has its result, as in sweep.csv."""
    rows = []
    seed_results = []
    has_methods = any(case.checkpoint for case in cases)
    for case in cases:
        result = store.result(case.job)
        if not result:
            continue
        rows.append(_row(case, result, store, has_methods))
        seed_results.append(
            SeedResult(
                point=tuple(case.point.values()),
                policy=case.policy,
                seed=case.job.seed,
                is_trained=isinstance(case.job.policy, TrainJob),
                sums=np.array(result["by_episode"]),
                varies=result["episodes_differ_in"],
                checkpoint=case.checkpoint,
            )
        )
    blank = dict.fromkeys(key for row in rows for key in row)  # The classes may be what is varied.
    parts = zip(rows, verdict_columns(seed_results, reference), pooled_columns(seed_results), strict=True)
    return [blank | row | verdicts | pooled for row, verdicts, pooled in parts]


def _row(case: Case[PlayJob], result: Keys, store: Store, has_methods: bool) -> Keys:
    varies = result["episodes_differ_in"]
    ci95 = result["cost_ci95"]
    if ci95 and not varies and math.isclose(*ci95):  # One episode that is repeated is no sample.
        ci95 = None
    training = case.job.policy if isinstance(case.job.policy, TrainJob) else None
    trained = store.result(training) if training else None
    best = (trained or {}).get("best") or {}

    row = {**case.point, "policy": case.policy, "seed": case.job.seed}
    if has_methods:
        row["checkpoint"] = case.checkpoint
    row |= flat({key: result[key] for key in (*MEANS, "places", "ended", "finished", "failed", "failures")})
    row["cost_low"], row["cost_high"] = ci95 or (None, None)
    row["validation_cost"] = best.get("mean_cost")
    row["validation_updates"] = best.get("updates")
    row["actor"] = f"actors/{training.id}.onnx" if training else None
    row["episodes_differ_in"] = " ".join(varies) or NOTHING
    row["held_out"] = "tasks" in varies if trained else None
    row |= flat({key: result[key] for key in ("overloaded", "places", "delay_percentiles_s", "actions", "classes")})
    row["engine"] = result["engine"]
    # Released sweeps leave it empty under the model, so it stays so unless a script has fallen back.
    row["fallbacks"] = result.get("fallbacks") or (None if result["engine"] == MODEL else 0)
    return row


def keys_without_effect(cases: Sequence[Case[PlayJob]], store: Store) -> list[str]:
    """Return the varied keys whose values all gave the same results, for each policy, seed and value of the others."""
    played = []
    for case in cases:
        result = store.result(case.job)
        if result:
            played.append((case, json.dumps({key: result[key] for key in _COMPARED_KEYS}, sort_keys=True)))
    idle_keys = []
    for key in cases[0].point:
        along_key = defaultdict(list)
        for case, figures in played:
            other_values = (value for other, value in case.point.items() if other != key)
            along_key[case.policy, case.checkpoint, case.job.seed, *other_values].append(figures)
        compared = [figures for figures in along_key.values() if len(figures) > 1]
        if compared and all(len(set(figures)) == 1 for figures in compared):
            idle_keys.append(key)
    return idle_keys


def caveats(rows: Sequence[Keys]) -> list[str]:
    """Return sentences on what the intervals and the learners' figures cannot speak of."""
    sentences = []
    for row in rows:
        how = sameness([what for what in row["episodes_differ_in"].split() if what != NOTHING])
        if how:
            sentences.append(f"{how.capitalize()}. No interval speaks of other tasks.")
        if row["held_out"] is False:
            sentences.append("The learners are validated and played on the tasks that they were trained on.")
        if row["policy"].lower() == HINDSIGHT and any(other["engine"] != row["engine"] for other in rows):
            sentences.append("`hindsight` runs on the model engine, with no network and no faults.")
    return list(dict.fromkeys(sentences))
