"""How far live runs land from their simulated twins, and each service's memory meanwhile.

    python benchmarks/fidelity.py --seeds 0 1 2 3 4
    python benchmarks/fidelity.py examples/highway.yaml
    python benchmarks/fidelity.py --minutes 10

Other arguments go to `offramp up`. With --minutes, the run is `--forever` and is stopped after that long.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict

import psutil

SAMPLE_S = 2.0


def service_name(process):
    words = process.cmdline()
    return " ".join(word for word in words if word in ("bs", "rsu", "request", "service"))


def run(options, minutes):
    """The summary, and the resident megabytes of the largest process of each kind over time."""
    memory_mb, began_s = defaultdict(list), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "offramp_testbed", "up", "--json", "--out", folder, *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as launcher:
            while launcher.poll() is None:
                with contextlib.suppress(psutil.Error):
                    sizes = sorted(
                        (child.memory_info().rss / 1e6, service_name(child))
                        for child in psutil.Process(launcher.pid).children()
                    )
                    for name, size_mb in {name: size_mb for size_mb, name in sizes if name}.items():
                        memory_mb[name].append(size_mb)
                if minutes and time.monotonic() - began_s > 60 * minutes:
                    launcher.terminate()
                    break
                time.sleep(SAMPLE_S)
            return json.load(launcher.stdout), memory_mb


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--minutes", type=float)
    arguments, options = parser.parse_known_args()
    summaries = []
    for seed in arguments.seeds:
        forever = ["--forever"] if arguments.minutes else []
        live, memory_mb = run([*options, *forever, f"--seed={seed}"], arguments.minutes)
        summaries.append(live)
        twin, latency_ms = live["simulated"]["mean_cost"], live["decision_latency_ms"]
        print(
            f"seed {seed}: live {live['mean_cost']:.4f}, twin {twin:.4f}, {live['mean_cost'] / twin - 1:+.1%}; "
            f"{live['finished']} of {live['released']} tasks, {live['fallbacks']} fallbacks, "
            f"SV share {live['places']['sv']:.0%}; p50 {latency_ms['p50']:.1f} ms, p99 {latency_ms['p99']:.1f} ms",
            flush=True,
        )
    live_cost = statistics.mean(summary["mean_cost"] for summary in summaries)
    twin_cost = statistics.mean(summary["simulated"]["mean_cost"] for summary in summaries)
    print(f"mean: {live_cost / twin_cost - 1:+.1%}")
    for name, sizes_mb in sorted(memory_mb.items()):
        tenths = (sizes_mb[min(tenth * len(sizes_mb) // 10, len(sizes_mb) - 1)] for tenth in range(1, 11))
        print(f"{name}: at most {max(sizes_mb):.0f} MB; by tenths of the run, {' '.join(f'{mb:.1f}' for mb in tenths)}")


if __name__ == "__main__":
    main()
