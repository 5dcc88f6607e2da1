"""Verdicts where tasks fail, and where a user's rule makes costs zero or negative."""

import numpy as np
import pytest

import offramp
from drawn import assert_fits_a_column, figures_of, lines_of, marked
from offramp.summary.intervals import mean_interval
from offramp_testbed.analysis.suite import summarise_suite
from offramp_testbed.analysis.sweep_verdicts import SeedResult, verdict_columns
from offramp_testbed.reporting.tables import arm_tables
from offramp_testbed.run_kinds.live import gap_in_words
from offramp_testbed.run_kinds.registry import RUN_KINDS
from support import as_text

SMALL = {"slots": 2, "request_vehicles": {"count": 4}}
FAILS_MORE = "cheaper, but fails more often"
# Only energy counts, and a task that is turned away spends none. `greedy` passes over a full computer.
CHEAP_TO_FAIL = {
    "slots": 2,
    "delay_weight": 0,
    "failure_penalty": 0,
    "service_vehicles": {"count": 0},
    "rsus": {"count": 1, "capacity": 1, "cpu_hz": 2e9},
    "tasks": {"deadline_s": 100},
}


def shifted(task):
    return task.default - 10


@pytest.fixture(scope="module")
def negative():
    return offramp.compare(SMALL, ["priced"], 20, rules={"task_cost": shifted})


def judged(own_costs, other_costs, own_failed=0, other_failed=0, trainings=0):
    """The verdict on episodes of 100 tasks each."""
    results = []
    for seed in range(trainings or 1):
        for name, costs, failed in (
            ("mine", own_costs + seed / 100, own_failed),
            ("greedy", other_costs, other_failed),
        ):
            zeros = np.zeros(len(costs))
            sums = np.column_stack([zeros + 100, costs, zeros + failed, zeros, zeros, zeros + 100 - failed])
            results.append(SeedResult((), name, seed, bool(trainings) and name == "mine", sums, ["tasks"]))
    return verdict_columns(results)[0]["overall_verdict"]


@pytest.mark.parametrize("trainings", [0, 3])
def test_a_cheaper_policy_is_not_better_if_it_surely_fails_more_often(trainings):
    rng = np.random.default_rng(0)
    costs = rng.uniform(50, 100, 40)
    failed = rng.integers(0, 30, 40)  # Episodes differ far more than the policies, so only a paired test can tell.
    one_more = np.arange(40) % 2
    assert judged(costs - 5, costs, failed + one_more, failed, trainings) == FAILS_MORE
    assert judged(costs - 5, costs, failed, failed + one_more, trainings) == "better"
    assert judged(costs + 5, costs, failed + one_more, failed, trainings) == "worse"


def test_a_failure_more_by_chance_takes_no_verdict_away():
    costs = np.linspace(50, 100, 40)
    assert judged(costs - 5, costs, np.arange(40) == 7) == "better"


def test_a_comparison_and_a_sweep_say_so(tmp_path):
    result = offramp.compare(CHEAP_TO_FAIL, ["mec"], 10)
    assert result["policies"]["mec"]["verdict"] == FAILS_MORE
    assert result["policies"]["mec"]["extra_failure_rate_ci95"][0] > 0
    assert ", but fails more often. " in RUN_KINDS["comparison"].narrative(result).finding

    varied = {"rsus.capacity": [1, 3]}
    swept = offramp.sweep(CHEAP_TO_FAIL, varied, ["mec", "greedy"], episodes=10, seeds=1, out=tmp_path, workers=1)
    rows = [row for row in swept["rows"] if row["policy"] == "mec"]
    assert rows[0]["overall_verdict"] == FAILS_MORE
    assert (
        rows[0]["overall_completion_rate"] == result["policies"]["mec"]["completion_rate"] < rows[1]["completion_rate"]
    )
    assert "completed" in RUN_KINDS["sweep"].tables(swept)[-1].headings
    figure = figures_of("sweep", swept)["sweep"]()
    assert lines_of(figure.axes[-1])["mec"][1] == [row["completion_rate"] for row in rows]
    assert_fits_a_column(figure)


def test_an_arm_that_is_cheaper_but_fails_more_often_is_named():
    result = offramp.simulate(CHEAP_TO_FAIL, "mec", share=0.5, others="local")
    [table] = arm_tables(result)
    assert "mec cost least, but its tasks failed more often" in table.note


@pytest.mark.parametrize("shift", [0, -75, -1000])
def test_a_verdict_does_not_depend_on_where_the_costs_zero_is(shift):
    costs = np.random.default_rng(0).uniform(50, 100, 40) + shift
    noise = np.random.default_rng(1).normal(0, 1, 40)
    verdicts = [judged(costs + noise - noise.mean() + more, costs) for more in (-2, 0, 2)]
    assert verdicts == ["better", "within noise", "worse"]
    low, high = mean_interval({"cost": costs, "ended": np.ones(40)}, "cost")
    assert low < costs.mean() < high


def test_a_cost_that_counts_rare_events_gets_a_verdict():
    assert judged((np.arange(40) == 7) * 1.0, np.linspace(5, 10, 40)) == "better"


def test_negative_costs_are_compared_by_their_differences(negative):
    plain = offramp.compare(SMALL, ["priced"], 20)
    for name, own in negative["policies"].items():
        assert (own["relative_cost"], own["relative_cost_ci95"]) == (None, None)
        assert own["cost_difference"] == pytest.approx(plain["policies"][name]["cost_difference"])
        assert own["cost_ci95"][0] < own["mean_cost"] < own["cost_ci95"][1] < 0
    local = negative["policies"]["local"]
    assert local["verdict"] == "worse"
    text = as_text(lambda: RUN_KINDS["comparison"].print(negative))
    assert "cost minus greedy's" in text
    assert f"{local['cost_difference']:+.4f}" in text
    assert "interval of the difference" in RUN_KINDS["comparison"].narrative(negative).finding
    costs = negative.plot(policies=["priced", "local"]).axes[0]
    assert marked(costs, "difference")[-1].get_xdata() == [local["cost_difference"]]


def test_a_suite_with_negative_costs_has_differences_and_no_geometric_mean(negative):
    suite = summarise_suite({"one": negative}) | {"suite_version": 2, "is_standard": False, "episodes": 20, "seed": 0}
    assert suite["policies"]["local"]["geometric_mean"] is None
    kind = RUN_KINDS["suite"]
    assert f"{negative['policies']['local']['cost_difference']:.3f}" in as_text(lambda: kind.print(suite))
    assert kind.tables(suite)[0].title.startswith("Cost minus greedy's")
    assert "they have no ratios" in kind.narrative(suite).finding
    assert figures_of("suite", suite)["suite"]().axes[0].get_xscale() == "linear"


def test_a_live_runs_gap_is_a_difference_unless_both_costs_are_positive():
    figures = {"lost": 0, "unfinished": 0, "failed": 0}
    summary = figures | {"mean_cost": -1.5, "gap": None, "simulated": figures | {"mean_cost": -2.0}}
    assert gap_in_words(summary) == "The live cost is +0.5000 a task from its simulated twin's."
