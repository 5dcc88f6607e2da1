"""How cost grows with the radio's one-way delay in the paper's setting, and how fast the protocol engine is.

python benchmarks/network.py [--episodes 50] [--plot docs/figures/network.png]
"""

import argparse
import time

from matplotlib.figure import Figure

import offramp

DELAYS_MS = (0, 5, 10, 25, 50, 100, 200, 500)
POLICIES = {"greedy": "#0072b2", "coop": "#e69f00"}


def cost(policy, episodes, delay_ms, ask_first):
    network = {"radio": {"delay_s": delay_ms / 1000}, "ask_first": ask_first}
    return offramp.simulate({"network": network}, policy, episodes, engine="model")["mean_cost"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--plot")
    options = parser.parse_args()
    for policy in (*POLICIES, "dcom"):
        offramp.simulate(None, policy, engine="protocol", overrides=["slots=1"])
        began_s = time.process_time()
        offramp.simulate(None, policy, 3, engine="protocol")
        print(f"{policy}: {3 * 20 / (time.process_time() - began_s):.0f} times real time")

    figure, local = Figure(figsize=(6, 3.6), layout="constrained"), offramp.simulate(None, "local", options.episodes)
    axes = figure.subplots(subplot_kw={"xlabel": "one-way delay, ms", "ylabel": "mean task cost", "ylim": (0, 1.5)})
    axes.axhline(local["mean_cost"], color="grey", linestyle=":", label="local")
    print(f"one-way ms: {DELAYS_MS}; local costs {local['mean_cost']:.3f}")
    for policy, colour in POLICIES.items():
        for ask_first in (False, True):
            costs = [
                cost(policy, options.episodes, delay_ms, ask_first)
                for delay_ms in DELAYS_MS[: 6 if ask_first else None]
            ]
            label = policy + ", asking first" * ask_first
            print(f"{label}: {' | '.join(f'{one:.3f}' for one in costs)}", flush=True)
            axes.plot(
                DELAYS_MS[: len(costs)], costs, "s--" if ask_first else "o-", color=colour, label=label, markersize=4
            )
    axes.set_xscale("symlog", linthresh=10)
    axes.set_xticks(DELAYS_MS, map(str, DELAYS_MS))
    axes.set_xlim(0, DELAYS_MS[-1])
    axes.legend(frameon=False, loc="upper left", fontsize="small")
    if options.plot:
        figure.savefig(options.plot, dpi=110)


if __name__ == "__main__":
    main()
