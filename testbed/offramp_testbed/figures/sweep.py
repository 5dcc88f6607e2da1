"""A sweep's figure."""

from collections.abc import Sequence
from pathlib import Path

from offramp_testbed.figures.curves import Panel, Row, draw_curves
from offramp_testbed.figures.saving import Figure


def draw_sweep(rows: Sequence[Row], keys: Sequence[str], caveats: Sequence[str], path: Path) -> None:
    sweep_figure(rows, keys, caveats).savefig(path)


def sweep_figure(rows: Sequence[Row], keys: Sequence[str], caveats: Sequence[str]) -> Figure:
    """The first key runs along the axis. Each value of the others gets its own line."""
    lines = [{**row, "policy": ", ".join([row["policy"], *(f"{key}={row[key]}" for key in keys[1:])])} for row in rows]
    columns = [one for one in ("mean_cost", "mean_delay_s", "delay_p99_s", "mean_energy_j") if one in rows[0]]
    figure = draw_curves([Panel(lines, keys[0], y, rings_overloaded=True) for y in columns])
    seeds = len({row["seed"] for row in rows})
    means = f"Means over {seeds} seeds, with 95% intervals" + (" where the seeds differ" if caveats else "")
    if title := "\n".join([means] * (seeds > 1) + list(caveats)):
        figure.suptitle(title, x=0.01, ha="left")
    return figure
