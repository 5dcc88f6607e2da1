"""The papers' figures: which of a reproduction's results each shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from offramp_testbed.analysis.papers.claims import CELL_ENERGY, COST, DELAY, ENERGY
from offramp_testbed.analysis.papers.measured import Measured
from offramp_testbed.analysis.papers.summary import POLICIES
from offramp_testbed.figures.curves import Panel, draw_curves
from offramp_testbed.figures.saving import Figure
from offramp_testbed.play.sweeps.jobs import Keys
from offramp_testbed.play.sweeps.papers import CELL_SWEEPS, ON_COST, PAPER_SETTINGS, SIZES

OTHER_LEARNERS = ("ac-jmpa", "ac-iacn", "dcom-no-v2v")

_SCHEDULERS = ("spbddpg", "reinforce", "optimal", "minimum", "untrained")

_SIZES_KB = dict(zip(SIZES, ("10-100", "100-500", "500-1000", "1000-1500"), strict=True))
_AXES = {
    "rvs": ("Request vehicles", 1.0),
    "weight": ("Delay weight", 1.0),
    "bandwidth": ("RSU bandwidth (MHz)", 1e6),
    "capacity": ("RSU CPU speed (GHz)", 1e9),
    "size": ("Subtask input (KB)", 1.0),
    "devices": ("Devices", 1.0),
    "deadline": ("Deadline (ms)", 1e-3),
    "server": ("Server cycles a slot (billions)", 1e9),
}


@dataclass(frozen=True)
class Chart:
    number: str
    title: str
    study: str
    panels: Sequence[Panel]


def charts(measured: Measured) -> Iterator[Chart]:
    """Yield each figure of both papers."""

    def over_rates(study: str, other: str) -> Panel:
        rows = [row | {"policy": f"rate {row['value']}", "varied": study} for row in measured.curves[study]]
        return Panel(rows, "updates", "mean_reward", f"the {study}'s rate, with the {other}'s at 0.01")

    def learning(*policies: str) -> list[Panel]:
        rows = [row for row in measured.curves["ablations"] if row["policy"] in policies]
        return [Panel(rows, "updates", column) for column in ("mean_reward", "mean_cost")]

    def along(number: str, title: str, study: str, *columns: str) -> Chart:
        x_label, unit = _AXES[study]
        rows: list[Keys] = [
            row | {"value": _SIZES_KB.get(row["value"]) or f"{float(row['value']) / unit:g}"}
            for row in measured.rows[study]
        ]
        return Chart(number, title, study, [Panel(rows, "value", column, x_label=x_label) for column in columns])

    papers = (row for row in measured.curves["ablations"] if row["policy"] == PAPER_SETTINGS)
    seeds = [row | {"policy": f"seed {row['seed']}", "varied": "seed"} for row in papers]
    each_seed = Panel(seeds, "updates", "mean_reward", "all of the paper's settings, for each seed")
    yield Chart(
        "6", "Learning rates", "critic", [over_rates("critic", "actor"), over_rates("actor", "critic"), each_seed]
    )
    yield Chart("7", "With and without V2V", "ablations", learning("dcom", "dcom-no-v2v"))
    yield Chart("8", "The ablations", "ablations", learning("dcom", "ac", "ac-jmpa", "ac-iacn", ON_COST))
    yield along("9", "Delay against the number of RVs", "rvs", DELAY, COST)
    yield along("10", "Delay and energy against the delay weight", "weight", DELAY, ENERGY)
    yield along("11", "Delay and energy against bandwidth", "bandwidth", DELAY, ENERGY)
    yield along("12", "Delay against MEC capacity", "capacity", DELAY)
    yield along("13", "Energy against MEC capacity", "capacity", ENERGY)
    yield along("14", "Delay against data size", "size", DELAY)
    yield along("15", "Energy against data size", "size", ENERGY)
    rounds = [row for row in measured.curves["devices"] if row["value"] == "30"]
    panel = Panel(rounds, "updates", "mean_reward", x_label="Round", y_label="Reward, ln(minimum's energy / its own)")
    yield Chart("cell-2", "Convergence", "devices", [panel])
    yield along("cell-3a", "Energy against the number of devices", "devices", CELL_ENERGY)
    yield along("cell-3b", "Energy against the deadline", "deadline", CELL_ENERGY)
    yield along("cell-3c", "Energy against the server's capacity", "server", CELL_ENERGY)


def draw_chart(chart: Chart) -> Figure:
    """Draw a chart. A policy has the same colour and marker in all of its paper's figures."""
    if chart.study == "critic":
        return draw_curves(chart.panels)
    if chart.study in CELL_SWEEPS:
        return draw_curves(chart.panels, _SCHEDULERS)
    return draw_curves(chart.panels, (*POLICIES, *OTHER_LEARNERS))
