"""The shipped policies in the paper's scenario when the uplink is as slow as measured ones, and what a trace costs.

    python benchmarks/rates.py 'trace: drive.up' '{trace: drive.csv, rate_unit_bps: 1e6}' 'rate_bps: 11e6'

Each argument is the keys of `rsus.uplink`, as YAML. Each is played on one shared channel, and with one for each RV.
"""

import argparse
import time

import offramp
from offramp.episodes import World
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp.simulator import play

POLICIES = ("coop", "dcom", "priced", "heft", "in-time", "mec", "local")
TIMED_EPISODES = 200


def overrides_of(keys, channels):
    mapping = keys if keys.startswith("{") else f"{{{keys}}}"
    return [f"rsus.uplink={mapping}", f"rsus.uplink.channels={channels}"]


def seconds_to_play(resolved):
    """The least CPU time of three turns."""
    times_s = []
    for _ in range(3):
        began_s = time.process_time()
        list(play(World(resolved, 0), load_policy("greedy"), range(TIMED_EPISODES)))
        times_s.append(time.process_time() - began_s)
    return min(times_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("uplinks", nargs="+")
    parser.add_argument("--episodes", type=int, default=100)
    options = parser.parse_args()
    print(f"| uplink | channels | `greedy` costs | {' | '.join(f'`{name}`' for name in POLICIES)} |")
    for keys in options.uplinks:
        for channels in (1, "unlimited"):
            overrides = overrides_of(keys, channels)
            greedy, *costs = (
                offramp.simulate(None, name, options.episodes, overrides=overrides, workers=1)["mean_cost"]
                for name in ("greedy", *POLICIES)
            )
            ratios = " | ".join(f"{cost / greedy:.3f}" for cost in costs)
            print(f"| {keys} | {channels} | {greedy:.3f} | {ratios} |", flush=True)
    for keys in options.uplinks:
        traced = load_scenario(None, overrides_of(keys, 1))
        if traced.rates:
            mean_bps = traced.rates.traces[0].facts["rate_bps"]["mean"]
            stated = load_scenario(None, [f"rsus.uplink.rate_bps={mean_bps}"])
            print(
                f"{keys}: {seconds_to_play(traced) / seconds_to_play(stated):.2f} times the CPU time of a stated rate"
            )


if __name__ == "__main__":
    main()
