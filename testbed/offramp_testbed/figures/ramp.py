"""A load test's figure: latency against rate."""

from typing import Any

from offramp_testbed.figures.layout import add_legend, column, legend_handles
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled, use_log_scale


@styled
def ramp_figure(curves: dict[str, list[dict[str, Any]]], limit_ms: float) -> Figure:
    """Draw p50 and p99 against the rate for both targets. A rate that was tried twice shows its last try."""
    figure, [axes] = column([2.0], 0.4)
    for (name, steps), (colour, marker) in zip(curves.items(), (("#0072b2", "o"), ("#7f7f7f", "x")), strict=True):
        last_tries = dict(sorted({step["rate"]: step["latency_ms"] for step in steps}.items()))
        for rank, style in (("p99", "-"), ("p50", "--")):
            latencies_ms = [latency_ms[rank] for latency_ms in last_tries.values()]
            axes.plot(list(last_tries), latencies_ms, style, color=colour, marker=marker, label=f"{name} {rank}")
    axes.axhline(limit_ms, color="black", linestyle=":", label=f"limit on p99, {limit_ms:g} ms")
    axes.set(xlabel="Decisions per second", ylabel="Decision latency (ms)", xlim=(0, None))
    axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter("{x:,g}")
    use_log_scale(axes, "y")
    axes.grid(alpha=0.3)
    *lines, limit = legend_handles([axes])
    add_legend(figure, [*lines[:2], limit, *lines[2:]])  # A column for each target.
    return figure
