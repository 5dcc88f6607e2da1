"""The model engine beside the protocol engine over a network: how far its mean cost is off, and how much faster it is.

    python benchmarks/engines.py [--episodes 5] [--trace drive.txt]...

Both play the same episodes. Speeds are CPU time for an episode, which for the model is taken over two whole batches.
"""

import argparse
import time
from pathlib import Path

import offramp

POLICIES = ("greedy", "coop")
TIMED_EPISODES = 128
CLOUD = "cloud={cpu_hz: 12e9, latency_s: 0.02, rate_bps: 80e6}"
DROP = "tasks.on_deadline=drop"


def each_way(delay_ms):
    return f"network.radio.delay_s={delay_ms / 1000}"


def settings(traces):
    """Each row's name, scenario and overrides."""
    for delay_ms in (0, 5, 10, 25, 50, 100):
        yield f"the paper's, {delay_ms} ms", None, [each_way(delay_ms)]
    for trace in traces:
        yield f"the paper's, {trace.name}", None, [f"network.radio.trace={trace}"]
    yield "lognormal, 15 ± 15 ms", None, ["network.radio.delay_s={lognormal: [0.015, 0.015]}"]
    yield "8 ms, 3% lost", None, [each_way(8), "network.radio.loss=0.03"]
    yield "25 ms, `ask_first`", None, [each_way(25), "network.ask_first=true"]
    yield "parallel, 50 ms", None, [each_way(50), "execution=parallel", "slots=6"]
    yield (
        "`pipeline` with a cloud, 5 ms, wired 20 ms",
        "suite:pipeline",
        [CLOUD, each_way(5), "network.wired.delay_s=0.02"],
    )
    for trace in traces[-1:]:
        yield f"`pipeline` with a cloud, {trace.name}", "suite:pipeline", [CLOUD, f"network.radio.trace={trace}"]
    yield "`deadlines` with drops, 5 ms", "suite:deadlines", [DROP, each_way(5)]


def cost_and_seconds(scenario, overrides, policy, engine, episodes):
    """The mean cost, and the CPU seconds for an episode."""
    began_s = time.process_time()
    summary = offramp.simulate(scenario, policy, episodes, overrides=overrides, engine=engine, workers=1)
    return summary["mean_cost"], (time.process_time() - began_s) / episodes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--episodes", type=int, default=5)
    parser.add_argument("--trace", type=Path, action="append", default=[], help="a log of round trips")
    options = parser.parse_args()
    for engine in ("protocol", "model"):  # Each loads its kernels.
        for policy in POLICIES:
            cost_and_seconds("suite:deadlines", [DROP, each_way(20), "slots=1"], policy, engine, 1)

    print(
        "| |", " | ".join(f"`{policy}` in `protocol` | `model` is off by | times as fast" for policy in POLICIES), "|"
    )
    for name, scenario, overrides in settings(options.trace):
        cells = []
        for policy in POLICIES:
            exact, slow_s = cost_and_seconds(scenario, overrides, policy, "protocol", options.episodes)
            cost, _ = cost_and_seconds(scenario, overrides, policy, "model", options.episodes)
            _, fast_s = cost_and_seconds(scenario, overrides, policy, "model", TIMED_EPISODES)
            cells += [f"{exact:.3f}", f"{cost / exact - 1:+.1%}", f"{slow_s / fast_s:.0f}"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
