"""This tree's speed beside another's, in turns within one run.

The machine's speed drifts, so each row is measured in both trees in turn, and its ratio is the median of those pairs'.

git worktree add ../released 41f17a2 && python benchmarks/release.py ../released
"""

import argparse
import contextlib
import functools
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
import json, os, sys, time, offramp

def busy_s():
    return time.process_time() + sum(os.times()[2:4])

def steps():
    env, count = offramp.env.gym_env(), 0
    for seed in range(2):
        info, is_over = env.reset(seed=seed)[1], False
        while not is_over:
            *_, is_over, _, info = env.step(info["action_mask"].nonzero()[0][-1])
            count += 1
    return count

def vector_steps():
    env = offramp.env.vector_env(256)
    env.reset(seed=0)
    for _ in range(500):
        env.step(env.action_masks().argmax(axis=1))
    return 256 * 500

def decisions(policy, episodes, *overrides):
    return lambda: offramp.simulate(None, policy, episodes, overrides=overrides)["decisions"]

def in_suite(name):
    return lambda: offramp.simulate(f"suite:{name}", "greedy", 40)["decisions"]

def listed():
    return offramp.simulate("listed.json", "greedy")["decisions"]

large = "road.length_m=1e5", "rsus.count=300", "request_vehicles.count=2000", "service_vehicles.count=800"
rows = {
    "greedy": decisions("greedy", 200),
    "greedy, parallel": decisions("greedy", 200, "execution=parallel"),
    "greedy, 2,000 RVs": decisions("greedy", 2, *large),
    "greedy, pipeline": in_suite("pipeline"),
    "greedy, big graphs": in_suite("big-graphs"),
    "coop": decisions("coop", 16),
    "dcom, 12 episodes": decisions("dcom", 12),
    "dcom, 64 episodes": decisions("dcom", 64),
    "a Python function": decisions(lambda one: min(one.places, key=lambda place: place.expected_cost), 8),
    "Gymnasium": steps,
    "256 environments": vector_steps,
    "2 MB of listed tasks in JSON": listed,
}
print(json.dumps(list(rows)), flush=True)
for name in sys.stdin:
    began_s = busy_s()
    try:
        count = rows[name.strip()]()
    except (AttributeError, offramp.InputError):  # An earlier release lacks the feature.
        count = 0
    print(count / (busy_s() - began_s), flush=True)
"""


def variables_of(tree):
    return os.environ | {"PYTHONPATH": os.pathsep.join(str(tree / name) for name in PACKAGES)}


def simulator(trees):
    """For each row, yield a function for each tree that measures it once, in a process that stays open."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), contextlib.ExitStack() as stack:
        write_listed_tasks(4000)
        command = [sys.executable, "-P", "-c", SIMULATOR]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        children = [stack.enter_context(subprocess.Popen(command, env=variables_of(tree), **pipes)) for tree in trees]

        def rate(child, name):
            print(name, file=child.stdin, flush=True)
            return {f"{name}, decisions a CPU-second": float(child.stdout.readline())}

        names, _ = (json.loads(child.stdout.readline()) for child in children)
        for name in names:
            first_rates = [value for child in children for value in rate(child, name).values()]  # It may compile.
            if all(first_rates):
                yield [functools.partial(rate, child, name) for child in children]
            else:
                print(f"{name}: one of the trees cannot play it", flush=True)


def load_test(trees):
    def latencies(tree):
        command = [sys.executable, "-P", "-m", "offramp_testbed", "loadtest", "--seconds=2", "--json"]
        done = subprocess.run(command, env=variables_of(tree), capture_output=True, check=True)
        latency_ms = json.loads(done.stdout)["latency_ms"]
        return {f"load test {rank}, ms": latency_ms[rank] for rank in ("p50", "p99")}

    yield [functools.partial(latencies, tree) for tree in trees]


def compiling(trees):
    """Of all that a live run and a simulation need."""

    def seconds(tree):
        with tempfile.TemporaryDirectory() as cache:
            began_s = sum(os.times()[2:4])
            command = [sys.executable, "-P", "-m", "offramp_testbed.launch.precompile"]
            subprocess.run(
                command, env=variables_of(tree) | {"NUMBA_CACHE_DIR": cache}, capture_output=True, check=True
            )
            return {"compiling, CPU-seconds": sum(os.times()[2:4]) - began_s}

    yield [functools.partial(seconds, tree) for tree in trees]


def main():
    groups = {one.__name__: one for one in (simulator, load_test, compiling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--only", choices=groups)
    options = parser.parse_args()
    trees = Path(__file__).resolve().parent.parent, options.other.resolve()
    for group in [groups[options.only]] if options.only else groups.values():
        for here, there in group(trees):
            turns = [(here(), there()) for _ in range(options.turns)]
            for name in turns[0][0]:
                own, other = (statistics.median(turn[at][name] for turn in turns) for at in range(2))
                ratio = statistics.median(turn[0][name] / turn[1][name] for turn in turns)
                print(f"{name}: {own:,.2f} here, {other:,.2f} there; {ratio:.2f} ×", flush=True)


if __name__ == "__main__":
    main()
