import dataclasses
import json
import re
from collections import defaultdict
from types import SimpleNamespace

import pandas as pd
import pytest

from drawn import lines_of
from offramp.episodes import World
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp.simulator import play
from offramp_testbed.analysis.papers.claims import COST, DELAY, ENERGY, claims, controls
from offramp_testbed.analysis.papers.measured import Measured
from offramp_testbed.analysis.papers.verdicts import check, judge
from offramp_testbed.analysis.seeds import estimate
from offramp_testbed.figures.papers import charts
from offramp_testbed.pages import reproduction as page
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
    assert ("true untrained too" in verdicts, verdicts[-1]) == (True, "does not hold")


@pytest.mark.parametrize("learns", [True, False])
def test_the_roads_learner_gets_credit_only_for_what_its_untrained_network_lacks(learns):
    """Made-up results, in which dcom has the paper's lead over ac either way."""
    measured, first = Measured({}, None), 1.0 if learns else 0.6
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


def test_a_papers_figure_and_its_csv_have_its_studys_rows_in_the_axis_unit(tmp_path, monkeypatch):
    measured = SimpleNamespace(rows=defaultdict(list), curves=defaultdict(list))
    measured.rows["bandwidth"] = [
        {"policy": "dcom", "seed": seed, "value": f"{mhz}e6", DELAY: 10 / mhz + seed, ENERGY: 20 / mhz + seed}
        for mhz in (10, 40)
        for seed in (0, 1)
    ]
    drawn, draw = [], page.draw_curves
    monkeypatch.setattr(page, "draw_curves", lambda *given: drawn.append(draw(*given)) or drawn[0])
    page._draw(next(chart for chart in charts(measured) if chart.number == "11"), tmp_path)
    assert {axes.get_ylabel(): lines_of(axes)["dcom"] for axes in drawn[0].axes} == {
        "mean task delay from its start, s": ([10, 40], [1.5, 0.75]),
        "mean task energy, J": ([10, 40], [2.5, 1]),
    }
    assert pd.read_csv(tmp_path / "figure-11.csv").groupby("value")[DELAY].mean().to_dict() == {10: 1.5, 40: 0.75}
    assert b"/MediaBox [ 0 0 504 " in (tmp_path / "figure-11.pdf").read_bytes()  # Two columns, in points.


@pytest.mark.timeout(500)
def test_a_quick_reproduction_makes_the_page_and_every_figure(tmp_path):
    with started("reproduce", "--quick", "--out", tmp_path, "--json") as reproduction:
        output, notes = reproduction.communicate()
    assert reproduction.returncode == 0, notes
    pictures, summary = re.findall(r'base64,([^"]+)', (tmp_path / "index.html").read_text()), json.loads(output)
    assert len(set(pictures)) == len({path.read_bytes() for path in tmp_path.glob("figure-*.pdf")}) == 14
    for number in range(6, 16):
        assert pd.read_csv(tmp_path / f"figure-{number}.csv").mean_cost.notna().all()
    for name in ("2", "3a", "3b", "3c"):
        assert {"spbddpg", "reinforce"} <= set(pd.read_csv(tmp_path / f"figure-cell-{name}.csv").policy)
    assert {claim["seeds"] for claim in summary["claims"]} == {1}
    assert len(pd.read_csv(tmp_path / "table-5.csv")) == 10 * 5
    assert all(one["seeds"] == 1 for one in summary["controls"])
    assert [bool(one["untrained"]) for one in summary["claims"]] == [bool(one.learner) for one in claims()]
