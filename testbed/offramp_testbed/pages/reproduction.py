"""Writes a reproduction's page, with each figure also as PDF and its data as CSV."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from offramp.files import replace_file, write_csv
from offramp_testbed.analysis.papers.measured import Measured
from offramp_testbed.figures.papers import Chart, charts, draw_chart
from offramp_testbed.play.sweeps.papers import TABLE_WEIGHTS, Budget

_TEMPLATE = Path(__file__).with_name("parts") / "reproduction.html"


def write_reproduction_page(budget: Budget, measured: Measured, results: Mapping[str, Any], out: Path) -> None:
    """Write index.html into the folder. A figure is left out if a panel of it has no results."""
    drawable = [chart for chart in charts(measured) if all(panel.rows for panel in chart.panels)]
    figures = [(chart, save_chart(chart, out)) for chart in drawable]
    template = jinja2.Template(_TEMPLATE.read_text(encoding="utf-8"), autoescape=True)
    page = template.render(budget=budget, figures=figures, weights=TABLE_WEIGHTS, **results)
    replace_file(out / "index.html", page.encode())


def save_chart(chart: Chart, out: Path) -> str:
    """Write the chart's PDF and CSV, and return its picture for the page, in base64."""
    figure = draw_chart(chart)
    figure.savefig(out / f"figure-{chart.number}.pdf")
    tables = {id(panel.rows): panel.rows for panel in chart.panels}  # Panels may share their rows.
    write_csv(out / f"figure-{chart.number}.csv", (dict(row) for rows in tables.values() for row in rows))
    picture = io.BytesIO()
    figure.savefig(picture, dpi=150)
    return base64.b64encode(picture.getvalue()).decode()
