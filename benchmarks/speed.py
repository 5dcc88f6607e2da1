"""The simulator's speed and memory, each beside its baseline. Times are CPU time, and include drawing the episodes.

python benchmarks/speed.py
"""

import json
import os
import subprocess
import sys
import time

import offramp
from offramp.episodes import World
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp.simulator import episodes_at_once
from offramp.simulator.batch import Batch

REPEATS = 3


def seconds_a_decision(policy, episodes, overrides=(), repeats=REPEATS):
    offramp.simulate(policy=policy, overrides=["slots=1"])
    times_s = []
    for _ in range(repeats):
        began_s = time.process_time()
        decisions = offramp.simulate(policy=policy, episodes=episodes, overrides=overrides)["decisions"]
        times_s.append((time.process_time() - began_s) / decisions)
    return sorted(times_s)[len(times_s) // 2]


def in_new_process(expression, **variables):
    code = f"import json, resource, offramp, speed; print(json.dumps({expression}))"
    variables = os.environ | variables | {"PYTHONWARNINGS": "ignore"}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=sys.path[0], env=variables))


def bare_seconds_a_decision(name):
    """ONNX Runtime alone, on batches of real observations as large as the simulator's."""
    policy, world = load_policy(name), World(load_scenario(), 0)
    batch, calls = Batch(world, range(episodes_at_once(world))), []
    batch.start(policy.layout, policy.scales)
    for _ in range(200):
        calls.append(policy.bare_call({name: rows.copy() for name, rows in batch.inputs().items()}))
        batch.act(policy.choose(batch.inputs()))
    times_s = []
    for _ in range(2 * REPEATS + 1):
        began_s = time.process_time()
        for call in calls:
            call()
        times_s.append((time.process_time() - began_s) / len(calls) / len(batch.playing))
    return sorted(times_s)[REPEATS]


def greedy_in_python(decision):
    return min(decision.places, key=lambda place: place.expected_cost)


def main():
    compiled_s = seconds_a_decision("greedy", 2000)
    plain_s = in_new_process("speed.seconds_a_decision('greedy', 1, repeats=1)", NUMBA_DISABLE_JIT="1")
    print(f"greedy: {1 / compiled_s:,.0f} decisions a CPU-second; the same code uncompiled, {1 / plain_s:,.0f}")
    print(f"greedy as a Python function: {1 / seconds_a_decision(greedy_in_python, 20):,.0f}")

    for name, episodes in (("dcom", 128), ("coop", 640)):
        whole_s, bare_s = seconds_a_decision(name, episodes), bare_seconds_a_decision(name)
        print(f"{name}: {whole_s * 1e6:.2f} µs a decision, bare {bare_s * 1e6:.2f} µs; {whole_s / bare_s - 1:+.0%}")

    for times in (1, 10, 100):
        counts = {"road.length_m": 1000, "rsus.count": 3, "request_vehicles.count": 20, "service_vehicles.count": 8}
        overrides = [f"{key}={count * times}" for key, count in counts.items()]
        print(f"{20 * times:,} RVs: {seconds_a_decision('greedy', 1000 // times, overrides) * 1e6:.2f} µs a decision")

    for episodes in (200, 2000, 20_000):
        peak = f"offramp.simulate(None, 'greedy', {episodes}) and resource.getrusage(resource.RUSAGE_SELF).ru_maxrss"
        print(f"{episodes:,} episodes: at most {in_new_process(peak) * 1024 / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
