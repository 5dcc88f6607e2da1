"""This tree's speed beside another's, in turns within one run.

git worktree add ../released 41f17a2 && python benchmarks/release.py ../released
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from interfaces import write_listed_tasks

PACKAGES = ("core", "rsu_service", "bs_aggregator", "vehicle_agent", "cell_manager", "trainer", "testbed")
SIMULATOR = """
import json, os, time, offramp

def busy_s():
    return time.process_time() + sum(os.times()[2:4])

def steps():
    env, count = offramp.env.gym_env(), 0
    for seed in range(4):
        info, is_over = env.reset(seed=seed)[1], False
        while not is_over:
            *_, is_over, _, info = env.step(info["action_mask"].nonzero()[0][-1])
            count += 1
    return count

def vector_steps():
    env = offramp.env.vector_env(256)
    env.reset(seed=0)
    for _ in range(1000):
        env.step(env.action_masks().argmax(axis=1))
    return 256 * 1000

def decisions(policy, episodes, *overrides):
    return lambda: offramp.simulate(None, policy, episodes, overrides=overrides)["decisions"]

def in_suite(name):
    return lambda: offramp.simulate(f"suite:{name}", "greedy", 100)["decisions"]

def listed():
    return offramp.simulate("listed.json", "greedy")["decisions"]

large = "road.length_m=1e5", "rsus.count=300", "request_vehicles.count=2000", "service_vehicles.count=800"
rates = {}
for name, count in {
    "greedy": decisions("greedy", 600),
    "greedy, parallel": decisions("greedy", 600, "execution=parallel"),
    "greedy, 2,000 RVs": decisions("greedy", 4, *large),
    "greedy, pipeline": in_suite("pipeline"),
    "greedy, big graphs": in_suite("big-graphs"),
    "coop": decisions("coop", 32),
    "dcom, 12 episodes": decisions("dcom", 12),
    "dcom, 64 episodes": decisions("dcom", 64),
    "a Python function": decisions(lambda one: min(one.places, key=lambda place: place.expected_cost), 8),
    "Gymnasium": steps,
    "256 environments": vector_steps,
    "2 MB of listed tasks in JSON": listed,
}.items():
    count()
    began_s = busy_s()
    rates[f"{name}, decisions a CPU-second"] = count() / (busy_s() - began_s)
print(json.dumps(rates))
"""


def variables_of(tree):
    return os.environ | {"PYTHONPATH": os.pathsep.join(str(tree / name) for name in PACKAGES)}


def output_of(tree, *arguments):
    done = subprocess.run([sys.executable, "-P", *arguments], env=variables_of(tree), capture_output=True, check=True)
    return json.loads(done.stdout)


def simulator(tree):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_listed_tasks(4000)
        return output_of(tree, "-c", SIMULATOR)


def load_test(tree):
    latency_ms = output_of(tree, "-m", "offramp_testbed", "loadtest", "--seconds=4", "--json")["latency_ms"]
    return {f"load test {rank}, ms": latency_ms[rank] for rank in ("p50", "p99")}


def compiling(tree):
    """Of all that a live run and a simulation need."""
    with tempfile.TemporaryDirectory() as cache:
        began_s = sum(os.times()[2:4])
        variables = variables_of(tree) | {"NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-P", "-m", "offramp_testbed.launch.precompile"]
        subprocess.run(command, env=variables, capture_output=True, check=True)
        return {"compiling, CPU-seconds": sum(os.times()[2:4]) - began_s}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--only", choices=["simulator", "load_test", "compiling"])
    options = parser.parse_args()
    trees = Path(__file__).resolve().parent.parent, options.other.resolve()
    for measure in (one for one in (simulator, load_test, compiling) if options.only in (None, one.__name__)):
        turns = [list(map(measure, trees)) for _ in range(options.turns)]
        for name in turns[0][0]:
            own, other = (statistics.median(turn[at][name] for turn in turns) for at in range(2))
            print(f"{name}: {own:,.2f} here, {other:,.2f} there; {own / other:.2f} ×")


if __name__ == "__main__":
    main()
