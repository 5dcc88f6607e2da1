"""Users' files as pictures: a task graph with its ranks, and a link's measurements."""

import statistics
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, NullFormatter

from offramp.episodes import World
from offramp.inputs.links import LinkTrace
from offramp.inputs.rates import RateTrace
from offramp.model.observation import PLACES, Scales
from offramp.policies.policy import NetworkPolicy
from offramp.scenario import Scenario
from offramp.scenario.resolved import resolve
from offramp.scenario.streams import Stream
from offramp.scenario.workloads import Workload
from offramp.simulator.batch import Batch
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled

_MOST_LABELS = 120
_MOST_STRETCH = 8


@styled
def draw_link(link: LinkTrace, title: str, path: Path) -> None:
    """Save a picture of a link's round trips over time, with its outages."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots()
    times_s = np.append(link.times_s, link.length_s)
    round_trips_ms = 1000 * link.round_trips_s
    axes.plot(times_s.repeat(2)[1:-1], round_trips_ms.repeat(2), linewidth=0.8, label="round trip")
    for name, style in (("p50", "--"), ("p99", ":")):
        value_ms = link.facts["round_trip_ms"][name]
        axes.axhline(value_ms, color="k", linestyle=style, linewidth=0.8, label=f"{name}, {value_ms:,.5g} ms")
    spans_s = [(start_s, end_s - start_s) for start_s, end_s in link.outages_s]
    if spans_s:
        axes.broken_barh(spans_s, (0, 1), transform=axes.get_xaxis_transform(), color="#f2b8b5", label="outage")
    if np.nanmax(round_trips_ms) > _MOST_STRETCH * np.nanmin(round_trips_ms) > 0:
        axes.set_yscale("log")
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:,g}", minor_formatter=NullFormatter())
    else:
        axes.set_ylim(bottom=0)
    axes.set(xlabel="When it was sent (s)", ylabel="Round trip (ms)", xlim=(0, link.length_s))
    axes.set_title(f"{title}: {link.facts['samples']:,} round trips", loc="left")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path)


@styled
def draw_rates(trace: RateTrace, title: str, path: Path) -> None:
    """Save a picture of a link's measured rate over time."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots()
    times_s, rates_bps = trace.shown_steps()
    axes.plot(times_s.repeat(2)[1:-1], rates_bps.repeat(2) / 1e6, linewidth=0.8, label="rate")
    for name, style in (("mean", "--"), ("p5", ":")):
        rate_mbps = trace.facts["rate_bps"][name] / 1e6
        axes.axhline(rate_mbps, color="k", linestyle=style, linewidth=0.8, label=f"{name}, {rate_mbps:,.4g} Mbit/s")
    axes.set(xlabel="Time in the trace (s)", ylabel="Rate (Mbit/s)", xlim=(0, times_s[-1]))
    axes.set_ylim(bottom=0)
    axes.set_title(f"{title}: measured rates", loc="left")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path)


def _ranks_s(workload: Workload) -> list[float]:
    """Return each subtask's rank by Algorithm 1, as the simulator has it for one RV alone on the paper's road."""
    alone = Scenario.model_validate({"slots": 1, "request_vehicles": {"count": 1}})
    one_task = Stream(None, workload.keys.model_copy(update={"arrivals": "slotted"}), [workload])
    batch = Batch(World(resolve(alone, [one_task]), 0).without_network(), [0])
    batch.start(NetworkPolicy(PLACES, Scales()))
    order = batch.states.order[0]
    return [float(value) for value in -order["value"][order["index"].argsort()] / 1e9]


def _layout(workload: Workload) -> dict[str, tuple[float, float]]:
    """Return each node's position: a column for each depth, and as near its predecessors as the others allow."""
    columns = defaultdict(list)
    before = workload.graph.predecessors()
    places = dict[str, tuple[float, float]]()
    for name, depth in workload.graph.depths().items():
        columns[depth].append(name)
    for depth, names in sorted(columns.items()):
        names.sort(key=lambda name: statistics.fmean([places[one][1] for one in before[name]] or [0.0]))
        # The shift keeps an edge that skips a column from hiding behind the node in it.
        places |= {name: (depth, row - (len(names) - 1) / 2 + 0.3 * (depth % 2)) for row, name in enumerate(names)}
    return places


@styled
def draw_graph(workload: Workload, path: Path) -> None:
    """Save a picture of a task graph, with its subtasks coloured and numbered by rank."""
    places = _layout(workload)
    ranks_s = dict(zip(workload.cycles, _ranks_s(workload), strict=True))
    xs, ys = np.array([places[name] for name in ranks_s]).T
    size_in = np.clip([1.45 * (np.ptp(xs) + 1) + 1, 0.6 * (np.ptp(ys) + 1) + 1], (7, 3), (20, 14))
    figure = Figure(figsize=tuple(size_in), layout="constrained")
    axes = figure.subplots()
    lines = [(places[source], places[target]) for source, target in workload.graph.edges]
    axes.add_collection(LineCollection(lines, colors="#999999", linewidths=0.8, zorder=1))
    is_labelled = len(places) <= _MOST_LABELS
    dots = axes.scatter(xs, ys, s=230 if is_labelled else 14, c=list(ranks_s.values()), cmap="Wistia", zorder=2)
    for order_number, name in enumerate(sorted(ranks_s, key=lambda name: -ranks_s[name]) if is_labelled else (), 1):
        axes.annotate(str(order_number), places[name], ha="center", va="center_baseline", fontsize=8)
        short = name if len(name) <= 22 else f"…{name[-21:]}"
        axes.annotate(short, places[name], (0, -17), textcoords="offset points", ha="center", fontsize=7.5)
    figure.colorbar(dots, label="Rank (s)", shrink=0.8, aspect=35, pad=0.01)
    axes.set(xlim=(xs.min() - 0.5, xs.max() + 0.5), ylim=(ys.max() + 0.6, ys.min() - 0.5))
    axes.set_title(
        f"{workload.path.name}: work flows from left to right.\n"
        "Numbers give the order of ranks, for one RV on the paper's road.",
        loc="left",
        fontsize=8,
    )
    axes.set_axis_off()
    figure.savefig(path)
