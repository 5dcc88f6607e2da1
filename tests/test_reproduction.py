import json

import pandas as pd
import pytest

from offramp_testbed.experiments.paper.claims import Claim, judge
from offramp_testbed.experiments.paper.plan import BUDGETS, sweeps
from offramp_testbed.experiments.seeds import estimate
from support import started


def test_an_interval_over_seeds_is_students():
    assert estimate([1.0, 2.0, 3.0]) == pytest.approx((2, 2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5), abs=1e-4)


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ([0.41, 0.40, 0.39], "holds"),
        ([0.11, 0.10, 0.09], "does not hold"),
        ([0.6, 0.3, 0.4], "within noise"),
        ([0.9], "within noise"),
        ([], "not measured"),
    ],
)
def test_a_claim_is_judged_by_its_whole_interval(values, verdict):
    assert judge(Claim("Fig. 9", "40% less", None, "a reason", least=0.32), values)["verdict"] == verdict


@pytest.mark.parametrize("name", ["default", "full"])
def test_every_learner_of_a_reproduction_gets_the_same_budget(name):
    cases = [case for sweep in sweeps(BUDGETS[name]).values() for case in sweep.cases()]
    trainings = [case.job.policy for case in cases if hasattr(case.job.policy, "settings")]
    assert len({(job.settings["updates"], job.settings["decisions_per_update"]) for job in trainings}) == 1
    assert len({job.algorithm for job in trainings}) == 7
    assert len({job.seed for job in trainings}) >= 3


@pytest.mark.timeout(500)
def test_a_quick_reproduction_makes_the_page_and_every_figure(tmp_path):
    with started("reproduce", "--quick", "--out", tmp_path, "--json") as reproduction:
        output, notes = reproduction.communicate()
    assert reproduction.returncode == 0, notes
    page, summary = (tmp_path / "index.html").read_text(), json.loads(output)
    assert page.count("data:image/png") == 14
    for number in range(6, 16):
        assert (tmp_path / f"figure-{number}.pdf").read_bytes().startswith(b"%PDF")
        assert pd.read_csv(tmp_path / f"figure-{number}.csv").mean_cost.notna().all()
    for name in ("2", "3a", "3b", "3c"):
        assert {"spbddpg", "reinforce"} <= set(pd.read_csv(tmp_path / f"figure-cell-{name}.csv").policy)
    assert {claim["seeds"] for claim in summary["claims"]} == {1}
    assert len(pd.read_csv(tmp_path / "table-5.csv")) == 9 * 5
