"""Deciding in the BS against deciding on the vehicle, as the radio slows. It takes about two CPU-minutes.

python benchmarks/central.py [--episodes 10] [--set KEY=VALUE] [--plot docs/figures/central.png]

It plays two slots of the paper's setting in the protocol engine. All tasks of a slot are released together, so that
the BS has decisions to join, and its wires take no time. Both favour the BS.
"""

import argparse
import time

from matplotlib.figure import Figure

import offramp

DELAYS_MS = (0, 2, 5, 10, 25, 100)
CENTRAL = "best-response"
PANELS = {
    "the place only": ([], "greedy"),
    "with power, speed and fraction": (["tx_power_w", "cpu_hz", "fraction"], "tuned"),
}
"""Each one's actions, and its plain policy on the vehicle."""
STYLES = {
    CENTRAL: {"color": "#009e73", "marker": "s", "label": f"{CENTRAL}, in the BS"},
    "coop": {"color": "#e69f00", "marker": "o", "label": "coop, on the vehicle"},
    "greedy": {"color": "#0072b2", "marker": "^", "label": "greedy, on the vehicle"},
    "tuned": {"color": "#0072b2", "marker": "^", "label": "tuned, on the vehicle"},
}


def episode_costs(policy, actions, delay_ms, options):
    scenario = {
        "slots": 2,
        "actions": actions,
        "tasks": {"release_jitter_s": 0},
        "network": {"radio": {"delay_s": delay_ms / 1000}},
    }
    result = offramp.simulate(
        scenario, policy, options.episodes, overrides=options.set, engine="protocol", tasks=True, workers=1
    )
    return result.frame("tasks").groupby("episode").cost.mean()


def ratio_text(costs, baseline):
    """The ratio of the means, with 1.96 standard errors over the paired episodes."""
    ratio = costs.mean() / baseline.mean()
    error = (costs - ratio * baseline).sem() / baseline.mean()
    return f"{ratio:.2f} ± {1.96 * error:.2f}"


def print_row(label, cells):
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def measure(title, axes, options):
    actions, plain = PANELS[title]
    print_row(f"{title}; one-way delay, ms", map(str, DELAYS_MS))
    costs = {}
    for policy in (CENTRAL, "coop", plain):
        costs[policy] = [episode_costs(policy, actions, delay_ms, options) for delay_ms in DELAYS_MS]
        means = [one.mean() for one in costs[policy]]
        print_row(f"`{policy}`", (f"{mean:.3f}" for mean in means))
        axes.plot(DELAYS_MS, means, markersize=4, **STYLES[policy])
    print_row(f"`{CENTRAL}` over `coop`", map(ratio_text, costs[CENTRAL], costs["coop"]))
    axes.set_xscale("symlog", linthresh=5)
    axes.set_yscale("log")
    axes.set_xticks(DELAYS_MS, map(str, DELAYS_MS))
    axes.set_yticks([0.2, 0.3, 0.5, 1, 2, 3], ["0.2", "0.3", "0.5", "1", "2", "3"])
    axes.minorticks_off()
    axes.set(title=title, xlabel="the radio's one-way delay, ms", xlim=(-0.3, 1.15 * DELAYS_MS[-1]))
    axes.legend(frameon=False, loc="upper left", fontsize="small")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--episodes", type=int, default=10)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--plot")
    options = parser.parse_args()
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    panels = figure.subplots(1, len(PANELS), sharey=True)
    panels[0].set_ylabel("mean task cost")
    for title, axes in zip(PANELS, panels, strict=True):
        measure(title, axes, options)
    print(f"{time.process_time():.0f} CPU-seconds")
    if options.plot:
        figure.savefig(options.plot, dpi=110)


if __name__ == "__main__":
    main()
