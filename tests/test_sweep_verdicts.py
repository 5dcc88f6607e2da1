"""A sweep's verdicts are paired, and are those that a comparison gives."""

import numpy as np
import pytest
from scipy import stats

import offramp
from offramp_testbed.analysis.sweep_verdicts import SeedResult, verdict_columns
from offramp_testbed.play.sweeps.grid import Sweep
from test_sweeps import swept

SMALL = {"slots": 1, "request_vehicles": {"count": 3}}


def test_a_row_has_the_difference_and_verdict_of_a_comparison_on_its_episodes(tmp_path):
    _, rows, _ = swept(Sweep({"delay_weight": ["0.5"]}, ["local", "greedy"], [], (0, 1), 10, SMALL).cases(), tmp_path)
    compared = offramp.compare(SMALL, ["local"], 10, seed=1)
    pair = next(one for one in compared["differences"] if (one["policy"], one["against"]) == ("local", "greedy"))
    assert [rows[1][key] for key in ("cost_difference", "difference_low", "difference_high")] == pytest.approx(
        [pair["difference"], *pair["ci95"]]
    )
    assert [row["verdict"] for row in rows] == ["worse", compared["policies"]["local"]["verdict"], None, None]
    assert rows[0]["overall_cost_difference"] == pytest.approx(np.mean([row["cost_difference"] for row in rows[:2]]))


def judged(gaps, *, is_trained, reference="greedy"):
    """Episodes differ far more than the policies do, so only a paired interval can tell those apart."""
    results = []
    for seed, gap in enumerate(gaps):
        costs = np.random.default_rng(seed).uniform(10, 100, 20)
        for name, own in (("mine", costs + gap), (reference, costs)):
            sums = np.column_stack([np.ones(20), own, np.zeros((20, 3)), np.ones(20)])
            results.append(SeedResult(("1",), name, seed, is_trained and name == "mine", sums, ["tasks"]))
    return verdict_columns(results)[0]


def test_a_fixed_policys_seeds_are_more_episodes_and_a_learners_are_the_samples():
    gaps = [-0.1, -0.2, -0.9]
    assert judged(gaps, is_trained=False)["overall_verdict"] == "better"
    learner = judged(gaps, is_trained=True)
    assert learner["verdict"] == "better"
    assert learner["overall_verdict"] == "within noise"
    expected = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert (learner["overall_difference_low"], learner["overall_difference_high"]) == pytest.approx(tuple(expected))
    assert judged([0.5, 0.51, 0.52], is_trained=True)["overall_verdict"] == "worse"
    assert set(judged(gaps, is_trained=False, reference="mec").values()) == {None}
