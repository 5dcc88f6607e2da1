"""A verdict on a method: its training seeds are pooled, and its intervals cover both seeds and episodes."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import offramp
from drawn import assert_fits_a_column, figures_of, marked
from intervals import pool_of
from method_intervals import coverage
from offramp.summary.sums import SUMS
from offramp_testbed.analysis.suite import summarise_suite
from offramp_testbed.analysis.sweep_verdicts import SeedResult, pooled_columns, verdict_columns
from offramp_testbed.analysis.verdicts import PairedComparison
from offramp_testbed.cli.labelled import parse_policies
from offramp_testbed.run_kinds.registry import RUN_KINDS
from support import ROOT, as_text, listed, run, subtask, task

SMALL = {"slots": 2, "request_vehicles": {"count": 6}}
SEEDS = ["nearest", "mec", "random"]


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    policies = {"Mine": SEEDS} | {name: name for name in SEEDS}
    return offramp.compare(SMALL, policies, 20, out=tmp_path_factory.mktemp("method") / "run")


def test_a_methods_figures_are_the_means_of_its_seeds(compared):
    method = compared["policies"]["Mine"]
    alone = [compared["policies"][name] for name in SEEDS]
    costs = [own["mean_cost"] for own in alone]
    assert [seed["checkpoint"] for seed in method["seeds"]] == SEEDS
    for key in ("mean_cost", "mean_delay_s", "deadline_miss_rate", "relative_cost", "cost_difference"):
        assert [seed[key] for seed in method["seeds"]] == pytest.approx([own[key] for own in alone])
        assert method[key] == pytest.approx(np.mean([own[key] for own in alone]))
    assert method["seed_cost_std"] == pytest.approx(np.std(costs, ddof=1))
    assert method["ended"] == sum(own["ended"] for own in alone)
    assert method["worst_task"]["excess_cost"] == max(own["worst_task"]["excess_cost"] for own in alone)
    assert "seeds" not in alone[0]


def test_every_interval_covers_that_over_the_seeds_alone(compared):
    method = compared["policies"]["Mine"]
    for key, interval in (("mean_cost", "cost_ci95"), ("relative_cost", "relative_cost_ci95")):
        over_seeds = stats.ttest_1samp([seed[key] for seed in method["seeds"]], 0).confidence_interval()
        assert method[interval][0] <= max(over_seeds.low, 0)
        assert method[interval][1] > over_seeds.high
    local_shares = [compared["policies"][name]["places"]["local"] for name in SEEDS]
    assert method["places_ci95"]["local"][1] > max(local_shares)


def judged(gaps, episodes=40):
    """A method whose seeds cost so much more than greedy in each episode."""
    greedy = np.column_stack([np.ones(episodes), np.linspace(50, 100, episodes), np.zeros(episodes), np.ones(episodes)])
    sums = {"method": np.array([greedy + np.array([0, gap, 0, 0]) for gap in gaps]), "greedy": greedy}
    means = {
        name: {"mean_cost": own[..., 1].mean(), "deadline_miss_rate": 0, "completion_rate": 1}
        for name, own in sums.items()
    }
    return PairedComparison(sums, ("ended", "cost", "missed", "completed"), means, ["tasks"])


def test_a_lucky_seed_does_not_make_a_method_better_however_many_episodes_it_plays():
    assert judged([-9.0], 5000).verdict("method") == "better"
    assert judged([-9.0, -0.2, -0.1], 5000).verdict("method") == "within noise"
    assert judged([-9.0, -9.2, -9.1]).verdict("method") == "better"
    assert judged([9.0, 9.2, 9.1]).verdict("method") == "worse"
    assert judged([-9.0, -9.2, -9.1], episodes=9).verdict("method") == "within noise"


@given(st.lists(st.floats(-40, 40), min_size=2, max_size=6))
def test_the_ratio_and_the_difference_tell_the_same(gaps):
    difference, ratio = judged(gaps).cost_intervals("method")
    if difference:
        assert difference[0] - 1e-9 <= np.mean(gaps) <= difference[1] + 1e-9
        assert (difference[0] > 0, difference[1] < 0) == (ratio[0] > 1, ratio[1] < 1)


@pytest.mark.parametrize("seeds", [2, 3])
def test_the_interval_holds_the_truth_where_one_over_episodes_alone_does_not(seeds):
    greedy, nearest = (pool_of(SMALL, name, 200, seed=2) for name in ("greedy", "nearest"))
    own = np.array([nearest] * 50)
    own[..., SUMS.index("cost")] *= np.random.default_rng(0).lognormal(0, 0.2, (50, 1))
    held = coverage(own, greedy, seeds, episodes=10, trials=400)
    assert held["episodes alone"] < 0.85
    assert min(held["ratio"], held["difference"], held["cost"], held["more missed"]) >= 0.93


def test_where_episodes_are_all_alike_the_interval_is_over_the_seeds():
    scenario = listed(tasks=[task("t", "rv-0", subtask("s"))])
    result = offramp.compare(scenario, {"Mine": ["local", "mec"]}, 3)
    method = result["policies"]["Mine"]
    assert result["episodes_differ_in"] == []
    assert result["policies"]["local"]["cost_ci95"] is None
    assert method["cost_difference_ci95"][0] < 0 < method["cost_difference_ci95"][1]
    assert method["verdict"] == "within noise"


def test_one_policy_twice_is_not_two_seeds_and_one_seed_is_no_method():
    result = offramp.compare(SMALL, {"Twice": ["greedy"] * 3, "Once": ["nearest"]}, 10)
    assert result["policies"]["Twice"]["verdict"] == "identical"
    assert [one["policy"] for one in result["findings"] if one["kind"] == "same_seeds"] == ["Twice"]
    assert result["policies"]["Once"] == offramp.compare(SMALL, ["nearest"], 10)["policies"]["nearest"]


def test_functions_of_one_name_are_told_apart_also_in_a_mixed_fleet():
    seeds = [lambda decision, place=place: place for place in ("local", "mec")]
    method = offramp.compare(SMALL, {"Mine": seeds}, 2, share=0.5, others="greedy")["policies"]["Mine"]
    assert [seed["checkpoint"] for seed in method["seeds"]] == ["<lambda> #1", "<lambda> #2"]
    assert set(method["policies"]) == {"Mine", "greedy"}


def test_the_size_of_a_block_changes_no_digit(compared, monkeypatch):
    monkeypatch.setattr("offramp_testbed.play.episode_job.batches", lambda *_: iter([range(3)]))
    assert offramp.compare(SMALL, {"Mine": SEEDS}, 20)["policies"]["Mine"] == compared["policies"]["Mine"]


@pytest.mark.parametrize(
    ("policies", "cause"),
    [
        ({"Mine": []}, "method `Mine` has no checkpoint"),
        ({"Mine": ["hindsight", "mec"]}, "cannot be a seed of method `Mine`"),
        ({"greedy": ["greedy", "mec"]}, "`greedy` is a baseline"),
        ({"Mine": ["mec", 3]}, "not 3"),
        ([["mec", "local"]], "needs a name"),
        ({"Mine": ["mec"] * 201}, "200 seeds in all"),
    ],
)
def test_a_wrong_method_is_refused(policies, cause):
    with pytest.raises(offramp.InputError, match=cause):
        offramp.compare(SMALL, policies, 1)


def test_tables_frames_and_the_figure_of_a_saved_run_show_the_seeds(compared):
    loaded = offramp.load(compared.folder)
    assert loaded == compared
    ratios = [seed["relative_cost"] for seed in loaded["policies"]["Mine"]["seeds"]]
    assert f"{min(ratios):.3f} to {max(ratios):.3f}" in loaded.latex(columns=["range of seeds"])
    assert "Mine is a mean over 3 training seeds" in loaded.latex(caption="Costs")
    assert all(f"{ratio:.3f}" in RUN_KINDS["comparison"].tables(loaded)[-1].rows[at] for at, ratio in enumerate(ratios))
    assert list(loaded.frame("seeds")["relative_cost"]) == ratios
    assert loaded.frame().set_index("policy")["seed_count"].dropna().to_dict() == {"Mine": 3}
    episodes = loaded.frame("episodes").query("policy == 'Mine'")
    assert episodes["checkpoint"].value_counts().to_dict() == dict.fromkeys(SEEDS, 20)
    assert json.loads((loaded.folder / "run.json").read_text())["policy_fingerprints"]["Mine"] == SEEDS
    figure = loaded.plot()
    (seeds,) = marked(figure.axes[0], "seeds")
    assert list(seeds.get_xdata()) == pytest.approx([ratio - 1 for ratio in ratios])
    assert_fits_a_column(figure)


def test_a_suite_has_each_seeds_geometric_mean(compared):
    facts = {"suite_version": 2, "is_standard": False, "episodes": 20, "seed": 0}
    suite = offramp.Result("suite", summarise_suite({"one": compared, "other": compared}) | facts)
    ratios = [compared["policies"][name]["relative_cost"] for name in SEEDS]
    assert [seed["geometric_mean"] for seed in suite["policies"]["Mine"]["seeds"]] == pytest.approx(ratios)
    assert f"{min(ratios):.3f} to {max(ratios):.3f}" in as_text(lambda: RUN_KINDS["suite"].print(suite))
    assert len(suite.frame("seeds")) == 6
    assert suite.frame()["seed_count"].count() == 2
    figure = suite.plot()
    assert len(marked(figure.axes[0], "seeds")) == 2
    assert_fits_a_column(figure)


def test_a_sweep_judges_a_method_as_a_comparison_does(compared, tmp_path):
    policies = {"Mine": SEEDS, "greedy": "greedy"}
    swept = offramp.sweep(SMALL, {"delay_weight": [0.5, 0.9]}, policies, 20, seeds=1, out=tmp_path, workers=1)
    method = compared["policies"]["Mine"]
    rows = swept["rows"][:3]
    assert [row["checkpoint"] for row in rows] == SEEDS
    assert [row["verdict"] for row in rows] == [compared["policies"][name]["verdict"] for name in SEEDS]
    assert rows[0]["overall_verdict"] == method["verdict"]
    assert [rows[0][f"overall_difference_{end}"] for end in ("low", "high")] == pytest.approx(
        method["cost_difference_ci95"]
    )
    assert [rows[0][f"overall_cost_{end}"] for end in ("low", "high")] == pytest.approx(method["cost_ci95"])
    costs = [seed["mean_cost"] for seed in method["seeds"]]
    assert f"{min(costs):.4f} to {max(costs):.4f}" in offramp.load(tmp_path).latex()
    figure = figures_of("sweep", swept)["sweep"]()
    assert list(marked(figure.axes[0], "seeds Mine")[0].get_ydata()) == pytest.approx(costs)
    assert_fits_a_column(figure)


def test_a_sweep_pools_only_the_episodes_that_every_checkpoint_has_played():
    def result(policy, checkpoint, seed, cost):
        sums = np.tile([1.0, cost, 0, 0, 0, 1], (10, 1))
        return SeedResult((), policy, seed, False, sums, ["tasks"], checkpoint)

    results = [result("Mine", "a", 0, 1), result("Mine", "a", 1, 100), result("Mine", "b", 0, 3)]
    results += [result("greedy", "", 0, 5), result("greedy", "", 1, 50)]
    assert pooled_columns(results)[0]["overall_cost"] == 2
    assert verdict_columns(results)[0]["overall_cost_difference"] == -3
    assert verdict_columns(results[1:])[0]["overall_verdict"] is None


def test_the_commands_option_takes_lists_patterns_and_repeats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lr=1").mkdir()
    for name in ("b.onnx", "a.onnx", "lr=1/a.onnx", "lr=1/mine.py", "x,y.onnx"):
        (tmp_path / name).touch()
    unlabelled = ["coop", "lr=1/a.onnx", "lr=1/mine.py:choose"]
    assert parse_policies(unlabelled) == unlabelled
    for texts in (["PPO=a.onnx, b.onnx"], ["PPO=?.onnx"], ["PPO=a.onnx", "PPO=b.onnx"]):
        assert parse_policies([*texts, "coop", "coop"]) == {"PPO": ["a.onnx", "b.onnx"], "coop": ["coop"]}
    assert parse_policies(["A=x,y.onnx", "B=lr=1/a.onnx"]) == {"A": ["x,y.onnx"], "B": ["lr=1/a.onnx"]}
    for text, cause in (("PPO=", "lacks a policy"), ("PPO=a.onnx,", "lacks a policy"), ("PPO=c*", "no file matches")):
        with pytest.raises(offramp.InputError, match=cause):
            parse_policies([text])


def test_the_command_pools_files_and_names_the_checkpoint_of_the_worst_task(tmp_path):
    for seed, shipped in enumerate(("coop", "dcom")):
        shutil.copy(ROOT / f"core/offramp/policies/{shipped}.onnx", tmp_path / f"seed-{seed}.onnx")
    result = run("compare", "--policy=Net=seed-*.onnx", "--set=slots=1", "--episodes=10", "--out=run", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    method = offramp.load(tmp_path / "run")["policies"]["Net"]
    assert all(f"{seed['relative_cost']:.3f}" in result.stdout for seed in method["seeds"])
    assert f"gantt --policy {method['worst_task']['checkpoint']} --policy greedy" in result.stdout
    assert set(pd.read_csv(tmp_path / "run/episodes.csv")["checkpoint"].dropna()) == {"seed-0.onnx", "seed-1.onnx"}
