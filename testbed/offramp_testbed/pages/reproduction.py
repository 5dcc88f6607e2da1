"""Writes a reproduction's page, with each figure also as PDF and its data as CSV."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from offramp.files import replace_file, write_csv
from offramp_testbed.analysis.papers.claims import COST, claims, controls
from offramp_testbed.analysis.papers.measured import Measured
from offramp_testbed.analysis.papers.verdicts import check
from offramp_testbed.analysis.seeds import over_seeds
from offramp_testbed.figures.curves import draw_curves
from offramp_testbed.figures.papers import OTHER_LEARNERS, POLICIES, Chart, charts
from offramp_testbed.play.sweeps.grid import Case
from offramp_testbed.play.sweeps.papers import CELL_SWEEPS, TABLE_WEIGHTS, Budget
from offramp_testbed.play.sweeps.store import Store

_SCHEDULERS = ("spbddpg", "reinforce", "optimal", "minimum", "untrained")

# The paper's Table V, by delay weight.
_PRINTED_COSTS = {
    "dcom": (0.141, 0.133, 0.130, 0.129, 0.133),
    "ac": (0.267, 0.258, 0.257, 0.255, 0.277),
    "dqn": (0.436, 0.428, 0.427, 0.416, 0.442),
    "local": (1.989, 1.989, 1.989, 1.989, 1.989),
    "alloff": (0.198, 0.186, 0.181, 0.169, 0.175),
}


def write_page(
    budget: Budget, studies: Mapping[str, Sequence[Case[Any]]], store: Store, failures: Sequence[object], out: Path
) -> dict[str, Any]:
    measured = Measured(studies, store)
    verdicts = check(claims(), measured, range(budget.seeds))
    table = _table_v(measured)
    at_default: list[dict[str, Any]] = [
        {"policy": policy, "cost": cost.mean, "low": cost.low, "high": cost.high}
        for (policy,), cost in over_seeds(measured.rows["ablations"], ["policy"], "mean_cost").items()
    ]
    for name, rows in (("claims", verdicts), ("table-5", table), ("learners", measured.rows["ablations"])):
        write_csv(out / f"{name}.csv", rows)
    figures = [(chart, _draw(chart, out)) for chart in charts(measured) if all(one.rows for one in chart.panels)]
    template = jinja2.Template(
        Path(__file__).with_name("parts").joinpath("reproduction.html").read_text(encoding="utf-8"), autoescape=True
    )
    content = {"claims": verdicts, "table_5": table, "learners": sorted(at_default, key=lambda row: row["cost"])}
    content["controls"] = check(controls(), measured, range(budget.seeds))
    page = template.render(budget=budget, figures=figures, failures=failures, weights=TABLE_WEIGHTS, **content)
    replace_file(out / "index.html", page.encode())
    return {"budget": budget.name, "page": str(out / "index.html"), **content}


def _table_v(measured: Measured) -> list[dict[str, Any]]:
    costs = over_seeds(measured.rows["weight"], ["policy", "value"], COST)
    return [
        {"policy": policy, "delay_weight": weight, "cost": cost.mean, "low": cost.low, "high": cost.high}
        | {"paper": _PRINTED_COSTS[policy][column] if policy in _PRINTED_COSTS else None}
        for policy in POLICIES
        for column, weight in enumerate(TABLE_WEIGHTS)
        if (cost := costs.get((policy, weight)))
    ]


def _draw(chart: Chart, out: Path) -> str:
    """The picture for the page, in base64."""
    known = (
        () if chart.study == "critic" else _SCHEDULERS if chart.study in CELL_SWEEPS else (*POLICIES, *OTHER_LEARNERS)
    )
    figure = draw_curves(chart.panels, known)
    figure.savefig(out / f"figure-{chart.number}.pdf")
    tables = {id(panel.rows): panel.rows for panel in chart.panels}
    write_csv(out / f"figure-{chart.number}.csv", (dict(row) for rows in tables.values() for row in rows))
    picture = io.BytesIO()
    figure.savefig(picture, dpi=150)
    return base64.b64encode(picture.getvalue()).decode()
