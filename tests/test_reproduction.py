import dataclasses
import html
import json
import re
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import offramp
from drawn import lines_of
from offramp.cell.files import load_cell
from offramp.episodes import World
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp.simulator import play
from offramp_testbed.analysis.papers.claims import COST, DELAY, ENERGY, claims, controls
from offramp_testbed.analysis.papers.measured import Measured
from offramp_testbed.analysis.papers.verdicts import check, judge
from offramp_testbed.analysis.seeds import estimate
from offramp_testbed.figures.papers import charts, draw_chart
from offramp_testbed.pages import reproduction as page
from offramp_testbed.play.cell import solve
from offramp_testbed.play.sweeps.jobs import summed_paper_figures
from offramp_testbed.play.sweeps.papers import BUDGETS, CELL_SWEEPS, UNTRAINED, studies, sweeps
from support import started


def test_an_interval_over_seeds_is_students():
    assert estimate([1.0, 2.0, 3.0]) == pytest.approx((2, 2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5), abs=1e-4)


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ([0.41, 0.40, 0.39], "holds"),
        ([0.11, 0.10, 0.09], "does not hold"),
        ([0.91, 0.90, 0.89], "does not hold"),
        ([0.6, 0.3, 0.4], "within noise"),
        ([0.9], "within noise"),
        ([], "not measured"),
    ],
)
def test_a_claim_is_judged_by_its_whole_interval(values, verdict):
    (claim,) = (one for one in claims() if one.text == "dcom's delay is 40% below ac's")
    assert judge(claim, values, untrained=[0.0] * len(values))["verdict"] == verdict


def test_claims_whose_jobs_all_failed_are_not_measured():
    measured = Measured(studies(BUDGETS["quick"]), SimpleNamespace(result=lambda job: None))
    assert {one["verdict"] for one in check(claims(), measured, [0])} == {"not measured"}


def test_a_cells_learner_that_learns_nothing_gets_no_claim_to_hold():
    # The replay never fills, so SPBDDPG makes no update.
    budget = dataclasses.replace(BUDGETS["default"], cell_training=("rounds=2", "steps=2"))
    of_cell = {study: cases for study, cases in studies(budget).items() if study in CELL_SWEEPS}
    results = {case.job.id: case.job.run({})[0] for cases in of_cell.values() for case in cases}
    measured = Measured(of_cell, SimpleNamespace(result=lambda job: results[job.id]))
    own = [one for one in (*claims(), *controls()) if one.text.startswith("spbddpg")]
    verdicts = [one["verdict"] for one in check(own, measured, range(3))]
    assert {"holds", "not measured"}.isdisjoint(verdicts)
    assert "true untrained too" in verdicts
    assert verdicts[-1] == "does not hold"


@pytest.mark.parametrize("learns", [True, False])
def test_the_roads_learner_gets_credit_only_for_what_its_untrained_network_lacks(learns):
    """Made-up results, in which dcom has the paper's lead over ac either way."""
    measured = Measured({}, None)
    first = 1.0 if learns else 0.6
    figures = {"dcom": 0.6, "ac": 1.0, UNTRAINED["dcom"]: first}
    measured.rows["rvs"] = measured.rows["ablations"] = [
        {"value": "", "policy": policy, "seed": seed} | dict.fromkeys((DELAY, ENERGY, COST), figure + seed / 1000)
        for policy, figure in figures.items()
        for seed in range(3)
    ]
    measured.points = {"rvs": [""], "ablations": [""]}
    measured.curves["ablations"] = [
        {"value": "", "policy": policy, "seed": seed, "updates": 100 * at, "mean_reward": reward}
        for policy, rewards in {"dcom": (0.5 if learns else 1.09, 1.09), "ac": (0.5, 1.0)}.items()
        for at, reward in enumerate(rewards)
        for seed in range(3)
    ]
    held = [one for one in check([*claims(), *controls()], measured, range(3)) if one["verdict"] == "holds"]
    assert [one["where"] for one in held] == (["Fig. 8", "Fig. 9", "Control"] if learns else [])
    measured.points["rvs"].append("a point whose jobs failed")
    assert {one["verdict"] for one in check(claims(), measured, range(3)) if one["where"] == "Fig. 9"} == {
        "not measured"
    }


def test_the_papers_delay_leaves_out_the_wait_for_an_earlier_task():
    """Computed locally, a task takes its cycles over its RV's speed, however long it waited."""
    resolved = load_scenario(None, ["request_vehicles.count=3", "request_vehicles.cpu_hz=2e8", "slots=4"])
    (outcome,) = play(World(resolved, 0), load_policy("local"), [0])
    delay_s = outcome.tasks["cycles"].sum() / 2e8
    assert summed_paper_figures(outcome) == pytest.approx((delay_s, (delay_s + outcome.energy_j.sum()) / 2))
    assert outcome.delay_s.sum() > 1.5 * delay_s


@pytest.mark.parametrize("name", ["default", "full"])
def test_every_learner_of_a_reproduction_gets_the_same_budget(name):
    cases = [case for sweep in sweeps(BUDGETS[name]).values() for case in sweep.cases()]
    cases = [case for case in cases if case.policy != UNTRAINED["dcom"]]
    trainings = [case.job.policy for case in cases if hasattr(case.job.policy, "settings")]
    assert len({(job.settings["updates"], job.settings["decisions_per_update"]) for job in trainings}) == 1
    assert len({job.algorithm for job in trainings}) == 7
    assert len({job.seed for job in trainings}) >= 3


def test_a_papers_figure_and_its_csv_have_its_studys_rows_in_the_axis_unit(tmp_path):
    measured = SimpleNamespace(rows=defaultdict(list), curves=defaultdict(list))
    measured.rows["bandwidth"] = [
        {"policy": "dcom", "seed": seed, "value": f"{mhz}e6", DELAY: 10 / mhz + seed, ENERGY: 20 / mhz + seed}
        for mhz in (10, 40)
        for seed in (0, 1)
    ]
    (chart,) = (chart for chart in charts(measured) if chart.number == "11")
    page.save_chart(chart, tmp_path)
    assert {axes.get_ylabel(): lines_of(axes)["dcom"] for axes in draw_chart(chart).axes} == {
        "Mean task delay from its start (s)": ([10, 40], [1.5, 0.75]),
        "Mean task energy (J)": ([10, 40], [2.5, 1]),
    }
    assert pd.read_csv(tmp_path / "figure-11.csv").groupby("value")[DELAY].mean().to_dict() == {10: 1.5, 40: 0.75}
    assert b"/MediaBox [ 0 0 504 " in (tmp_path / "figure-11.pdf").read_bytes()  # Two columns, in points.


def simulated(policy, **overrides):
    """What `simulate` gives on the quick budget's episodes."""
    return offramp.simulate({"slots": 2} | overrides, policy, BUDGETS["quick"].episodes, tasks=True)


def paper_delay_s(result):
    """The mean delay of eq. 23, from the tasks' rows: a task's clock starts when its RV has finished the one before."""
    tasks = result.frame("tasks").sort_values("release_s")
    finish_s = tasks.release_s + tasks.delay_s
    free_s = finish_s.groupby([tasks.episode, tasks.vehicle]).shift(fill_value=0.0)
    return (finish_s - np.maximum(tasks.release_s, free_s)).mean()


def figure_rows(folder, number):
    return pd.read_csv(folder / f"figure-{number}.csv").set_index(["policy", "value"]).sort_index()


def check_figures_against_simulate(folder):
    for number, value, overrides in (
        (9, 30, {"request_vehicles": {"count": 30}}),
        (10, 0.9, {"delay_weight": 0.9}),
        (11, 10, {"rsus": {"bandwidth_hz": 10e6}}),
        (12, 1, {"rsus": {"cpu_hz": 1e9}}),
        (14, "500-1000", {"tasks": {"input_bytes": [500e3, 1000e3]}}),
    ):
        rows = figure_rows(folder, number)
        for policy, source in {"greedy": "greedy", "dcom": folder / rows.actor["dcom", value]}.items():
            expected = simulated(source, **overrides)
            row = rows.loc[policy, value]
            assert row["mean_cost"] == pytest.approx(expected["mean_cost"]), (number, policy)
            assert row[ENERGY] == pytest.approx(expected["mean_energy_j"]), (number, policy)
            assert row[DELAY] == pytest.approx(paper_delay_s(expected)), (number, policy)


def check_tables_against_simulate(folder, summary):
    local = simulated("local", delay_weight=0.3)
    row = pd.read_csv(folder / "table-5.csv").set_index(["policy", "delay_weight"]).loc["local", 0.3]
    assert row["cost"] == pytest.approx(0.3 * paper_delay_s(local) + 0.7 * local["mean_energy_j"])
    assert row["paper"] == 1.989
    assert len(summary["table_5"]) == 10 * 5

    costs = {row["policy"]: row["cost"] for row in summary["learners"]}
    assert list(costs.values()) == sorted(costs.values())
    assert costs["nearest"] == pytest.approx(simulated("nearest")["mean_cost"])


def check_cell_against_its_solver(folder):
    energies_j = figure_rows(folder, "cell-3a").energy_j
    solved = solve(load_cell(None, ["devices.count=10"]).slot(0))
    assert energies_j["optimal", 10] == pytest.approx(solved["optimal_energy_j"])
    assert energies_j["minimum", 10] == pytest.approx(solved["minimum_offloading_energy_j"])
    for learner in ("spbddpg", "reinforce"):
        assert (energies_j[learner] >= energies_j["optimal"] * (1 - 1e-9)).all()


def check_claims_against_figures(folder, summary):
    by_text = {claim["claim"]: claim for claim in summary["claims"]}
    delays_s = figure_rows(folder, 9)[DELAY]
    saving = by_text["dcom's delay is 40% below ac's"]
    assert saving["mean"] == pytest.approx((1 - delays_s["dcom"] / delays_s["ac"]).mean())
    assert saving["untrained"] == f"{(1 - delays_s[UNTRAINED['dcom']] / delays_s['ac']).mean():+.1%}"
    rise = by_text["dcom's delay rises from 10 to 30 RVs"]
    assert rise["mean"] == pytest.approx(delays_s["dcom", 30] / delays_s["dcom", 10] - 1)
    late = by_text["At 500-1000 KB, local's delay passes the longest deadline, 2 s"]
    assert late["mean"] == pytest.approx(paper_delay_s(simulated("local", tasks={"input_bytes": [500e3, 1000e3]})))

    # One seed gives no interval, so nothing may be said to hold or to fail.
    for claim in (*summary["claims"], *summary["controls"]):
        assert claim["seeds"] == 1, claim
        assert claim["verdict"] == "within noise", claim
    assert [bool(one["untrained"]) for one in summary["claims"]] == [bool(one.learner) for one in claims()]
    written = offramp.load(folder).frame("claims")
    assert written["mean"].tolist() == pytest.approx([claim["mean"] for claim in summary["claims"]])


def check_page(folder, summary):
    text = html.unescape((folder / "index.html").read_text())
    for claim in summary["claims"]:
        assert claim["claim"] in text
        assert claim["measured"] in text
    assert len(set(re.findall(r'base64,([^"]+)', text))) == 14
    assert len({path.read_bytes() for path in folder.glob("figure-*.pdf")}) == 14
    for number in range(6, 16):
        assert pd.read_csv(folder / f"figure-{number}.csv").mean_cost.notna().all()
    for name in ("2", "3a", "3b", "3c"):
        assert {"spbddpg", "reinforce"} <= set(pd.read_csv(folder / f"figure-cell-{name}.csv").policy)


@pytest.mark.timeout(500)
def test_a_quick_reproduction_says_what_simulate_and_the_solver_say(tmp_path):
    """It takes minutes, so one run serves all the checks."""
    with started("reproduce", "--quick", "--out", tmp_path, "--json") as reproduction:
        output, notes = reproduction.communicate()
    assert reproduction.returncode == 0, notes
    summary = json.loads(output)
    check_figures_against_simulate(tmp_path)
    check_tables_against_simulate(tmp_path, summary)
    check_cell_against_its_solver(tmp_path)
    check_claims_against_figures(tmp_path, summary)
    check_page(tmp_path, summary)
