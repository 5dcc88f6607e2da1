"""Policies over the best of greedy, in-time and tuned in the paper's scenario: as it is, with actions, and delayed."""

import argparse

import offramp

ACTIONS = {"actions": ["tx_power_w", "cpu_hz", "fraction"]}
PARALLEL = {"execution": "parallel"}
SCENARIOS = {
    "serial": {},
    "parallel": PARALLEL,
    "actions, serial": ACTIONS,
    "actions, parallel": ACTIONS | PARALLEL,
    **{f"{ms} ms": {"network": {"radio": {"delay_s": ms / 1000}}} for ms in (5, 10, 25, 50, 100, 200)},
}
RIVALS = ("greedy", "in-time", "tuned")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=["coop"])
    parser.add_argument("--episodes", type=int, default=200)
    options = parser.parse_args()
    for name, scenario in SCENARIOS.items():
        costs = {}
        for policy in (*RIVALS, *options.policies):
            costs[policy] = offramp.simulate(scenario, policy, options.episodes, engine="model")["mean_cost"]
        best = min(RIVALS, key=costs.get)
        ratios = ", ".join(f"{policy} {cost / costs[best]:.3f}" for policy, cost in costs.items())
        print(f"{name}: {best} costs {costs[best]:.4f}; {ratios}", flush=True)


if __name__ == "__main__":
    main()
