"""A 95% interval holds the truth at least 93% of the time, and where it could not, there is no verdict."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from intervals import HARD, coverage, pool_of
from offramp.summary.intervals import interval, share_interval
from offramp.summary.sums import SUMS
from offramp_testbed.analysis.verdicts import PairedComparison
from support import listed, subtask, task


@pytest.mark.parametrize(
    ("scenario", "policy"), [("suite:light", "heft"), ("suite:pipeline", "mec"), (HARD["heavy tails"], "mec")]
)
def test_ten_episodes_are_enough_where_the_bootstrap_is_too_narrow(scenario, policy):
    own, greedy = (pool_of(scenario, name, 600, seed=2) for name in (policy, "greedy"))
    measured = coverage(own, greedy, episodes=10, trials=1000)
    assert measured.pop("bootstrap")[1] < 0.9
    for figure, (given_one, held) in measured.items():
        assert given_one >= 0.9, figure
        assert held >= 0.93, figure


def test_with_many_even_episodes_it_is_students_t():
    costs = np.random.default_rng(0).normal(5, 1, 10_000)
    half = 1.96 * costs.std() / 100
    low, high = interval(costs, np.ones(len(costs)))
    assert (costs.mean() - low, high - costs.mean()) == pytest.approx((half, half), rel=0.01)


def test_a_share_that_was_never_seen_may_still_be_above_zero():
    assert share_interval(np.zeros(10), np.full(10, 100.0)) == [0.0, pytest.approx(0.00369)]


@given(st.lists(st.tuples(st.integers(1, 100), st.integers(1, 100)), min_size=10, max_size=30))
def test_the_ratio_and_the_difference_tell_the_same(costs):
    own, greedy = (np.column_stack([np.ones(len(costs)), side]) for side in zip(*costs, strict=True))
    difference, ratio = PairedComparison({"own": own, "greedy": greedy}, SUMS[:2], {}, ["tasks"]).cost_intervals("own")
    assert (difference is None) == (ratio is None)
    if difference:
        assert ratio[0] <= own[:, 1].sum() / greedy[:, 1].sum() <= ratio[1]
        assert (difference[0] > 0) == (ratio[0] > 1)
        assert (difference[1] < 0) == (ratio[1] < 1)


def test_where_one_episode_dominates_there_is_no_verdict():
    def mostly_greedy(decision):
        return "local" if decision._episode == 3 else min(decision.places, key=lambda place: place.expected_cost)

    result = offramp.compare({"slots": 1}, {"mine": mostly_greedy}, 30)
    mine = result["policies"]["mine"]
    assert mine["verdict"] == "within noise"
    assert mine["relative_cost_ci95"] is None
    assert [one["policy"] for one in result["findings"] if one["kind"] == "dominated"] == ["mine"]
    assert result["policies"]["local"]["verdict"] == "worse"


@pytest.mark.parametrize(
    ("radio", "engine", "varies"),
    [
        ({"delay_s": [0.001, 0.02]}, "protocol", ["network"]),
        ({"loss": 0.3}, "protocol", ["network"]),
        ({"delay_s": 0.01}, "protocol", []),
        ({"delay_s": [0.001, 0.02]}, "model", ["network"]),
        ({"delay_s": 0.01}, "model", []),
    ],
)
def test_episodes_may_differ_in_their_network_alone(radio, engine, varies):
    chain = [subtask(f"s{at}") for at in range(6)]
    scenario = listed(tasks=[task("t", "rv-0", *chain, release_s=0.5)], network={"radio": radio})
    result = offramp.compare(scenario, ["mec"], 12, engine=engine)
    assert result["episodes_differ_in"] == varies
    assert (result["policies"]["mec"]["cost_ci95"] is not None) == bool(varies)


def test_one_huge_episode_takes_the_verdict_away_and_a_dominant_one_the_interval():
    def intervals(last_cost):
        greedy = np.column_stack([np.ones(20), np.linspace(1, 2, 20)])
        own = greedy * [1, 1.01]
        own[-1, 1] = last_cost
        return (
            PairedComparison({"own": own, "greedy": greedy}, SUMS[:2], {}, ["tasks"]).cost_intervals("own").difference
        )

    assert intervals(2.02)[0] > 0
    assert intervals(4)[0] < 0
    assert intervals(400) is None
