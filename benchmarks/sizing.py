"""A live run on a long road: how near it lands to its twin, and how many members of each kind would fill a core.

    python benchmarks/sizing.py --rvs 1000 --time-scale 30

The road has the paper's density, and each RV makes about four decisions a scenario second. CPU time is counted from
the episode's time 0 to the start of its last slot. Other arguments go to `offramp up`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from fidelity import service_name
from long_road import long_road
from offramp.scenario import load_scenario
from recovery import scenario_time_s


def cpu_s_by_kind(launcher):
    used_s = Counter()
    for child in psutil.Process(launcher.pid).children():
        used_s[service_name(child) or "redis"] += sum(child.cpu_times()[:2])
    return used_s


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rvs", type=int, default=1000)
    parser.add_argument("--slots", type=int, default=2)
    parser.add_argument("--time-scale", type=float, default=30)
    arguments, options = parser.parse_known_args()
    scenario, scale = long_road(arguments.rvs * 3 // 20) | {"slots": arguments.slots}, arguments.time_scale
    counted_s = (arguments.slots - 1) * load_scenario().scenario.slot_s
    with tempfile.TemporaryDirectory() as scratch:
        path, folder = Path(scratch, "road.json"), Path(scratch, "run")
        path.write_text(json.dumps(scenario))
        command = [sys.executable, "-m", "offramp_testbed", "up", path, "--json", f"--time-scale={scale}", *options]
        with subprocess.Popen([*command, "--out", folder], stdout=subprocess.PIPE) as launcher:
            time.sleep(max(-scenario_time_s(folder), 0))
            before_s = cpu_s_by_kind(launcher)
            time.sleep(counted_s * scale)
            used_s = cpu_s_by_kind(launcher) - before_s
            live = json.load(launcher.stdout)
    latency_ms = live["decision_latency_ms"]
    print(
        f"{live['finished']} of {live['released']} tasks, {live['fallbacks']} fallbacks; live over twin "
        f"{live['gap']:+.1%}; p50 {latency_ms['p50']:.1f} ms, p99 {latency_ms['p99']:.1f} ms; {live['clock']}"
    )
    rvs, svs, rsus = (scenario[key]["count"] for key in ("request_vehicles", "service_vehicles", "rsus"))
    members = {"request": (rvs, "RVs"), "service": (svs, "SVs"), "rsu": (rsus, "RSUs")}
    for kind, cpu_s in sorted(used_s.items()):
        (count, what), cores = members.get(kind, (rvs, "RVs")), cpu_s / counted_s
        print(f"{kind:8} {cores:.2f} cores in real time; a core is full at {count / cores:.0f} {what}")


if __name__ == "__main__":
    main()
