"""The cost of each cut as the link gets slower: the first k stages run on the RV, and the rest on an RSU.

python benchmarks/best_cut.py resnet [MORE …] [--plot docs/figures/best-cut.png]
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import offramp
from offramp.pipelines.pipeline import load_pipeline

BANDWIDTHS_HZ = np.geomspace(30e6, 0.1e6, 100).tolist()
COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#e69f00", "#d55e00", "#cc79a7")


def played(subtasks, local_stages, bandwidth_hz):
    """One RV that stands 100 m from an RSU, both with the default speeds, and no fading."""
    placed = [one | {"place": "local" if at < local_stages else "mec"} for at, one in enumerate(subtasks)]
    scenario = {
        "radio": {"fading": "none"},
        "rsus": [{"id": "rsu-0", "x_m": 100, "bandwidth_hz": bandwidth_hz, "downlink_hz": bandwidth_hz}],
        "request_vehicles": [{"id": "rv-0", "x_m": 0}],
        "service_vehicles": [],
        "tasks": [{"id": "t", "vehicle": "rv-0", "subtasks": placed}],
    }
    return offramp.simulate(scenario, "scripted")


def uplink_mbps(bandwidth_hz):
    return 1 / played([{"id": "megabit", "input_bytes": 125e3, "cycles": 0}], 0, bandwidth_hz)["mean_delay_s"]


def label(subtasks, local_stages):
    if local_stages == len(subtasks):
        return "all on the RV"
    here, there = {one["id"] for one in subtasks[:local_stages]}, subtasks[local_stages:]
    sent = sum(one["input_bytes"] + sum(one["after"].get(name, 0) for name in here) for one in there)
    return f"{f'{local_stages} on the RV' if local_stages else 'all on the RSU'}, sends {sent / 1e3:.0f} kB"


def show(pipeline, rates_mbps, axes):
    subtasks = pipeline.listed_subtasks()
    cuts = range(len(subtasks) + 1)
    costs = np.array([[played(subtasks, cut, hz)["mean_cost"] for hz in BANDWIDTHS_HZ] for cut in cuts])
    best, saving = costs.argmin(axis=0), 1 - costs.min(axis=0) / costs[[0, -1]].min(axis=0)
    print(f"{pipeline.name}: a cut saves at most {saving.max():.0%}, at {rates_mbps[saving.argmax()]:.1f} Mbit/s")
    for cut, colour in zip(cuts, itertools.cycle(COLOURS)):
        axes.plot(rates_mbps, costs[cut], color=colour, linewidth=1, label=label(subtasks, cut))
        axes.plot(rates_mbps, np.where(best == cut, costs[cut], np.nan), color=colour, linewidth=4)
        if (rates := rates_mbps[best == cut]).size:
            print(f"  from {rates.max():.1f} to {rates.min():.1f} Mbit/s: {label(subtasks, cut)}")
    axes.set(title=pipeline.name, xscale="log", xlabel="uplink, Mbit/s", ylim=(0, 2 * costs[-1, 0]))
    axes.set_xlim(rates_mbps.max(), rates_mbps.min())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2, fontsize="small")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipelines", nargs="+", type=Path)
    parser.add_argument("--plot")
    options = parser.parse_args()
    rates_mbps = np.array([uplink_mbps(hz) for hz in BANDWIDTHS_HZ])
    figure = Figure(figsize=(5 * len(options.pipelines), 4.2), layout="constrained")
    figure.supylabel("task cost; the best is bold", fontsize="medium")
    for folder, axes in zip(
        options.pipelines, figure.subplots(1, len(options.pipelines), squeeze=False)[0], strict=True
    ):
        show(load_pipeline(folder), rates_mbps, axes)
    if options.plot:
        figure.savefig(options.plot, dpi=110)


if __name__ == "__main__":
    main()
