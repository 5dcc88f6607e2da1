"""The simulator's speed, beside its baselines. Times are CPU time, and include drawing the episodes.

python benchmarks/speed.py
"""

import functools
import json
import os
import subprocess
import sys
import time

import offramp
from interfaces import step
from offramp.env import vector_env
from offramp.episodes import World
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp.simulator import play
from offramp.summary import Totals

REPEATS = 3


def seconds_a_decision(policy, episodes, overrides=(), repeats=REPEATS):
    offramp.simulate(policy=policy, overrides=["slots=1"])
    times_s = []
    for _ in range(repeats):
        began_s = time.process_time()
        decisions = offramp.simulate(policy=policy, episodes=episodes, overrides=overrides, workers=1)["decisions"]
        times_s.append((time.process_time() - began_s) / decisions)
    return sorted(times_s)[len(times_s) // 2]


def seconds_a_step(scenario, steps):
    """Of 256 environments, with their resets and an agent that plays `greedy`."""
    step(vector_env(2), 4000)
    began_s = time.process_time()
    step(vector_env(256, scenario), steps)
    return (time.process_time() - began_s) / steps


def in_new_process(expression, **variables):
    code = f"import json, speed; print(json.dumps({expression}))"
    variables = os.environ | variables | {"PYTHONWARNINGS": "ignore"}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=sys.path[0], env=variables))


def inference_beside_whole(name, episodes):
    """Seconds a decision inside ONNX Runtime's calls, and in all, taken in the same run."""
    policy, bare_s, totals = load_policy(name), 0.0, Totals()
    offramp.simulate(policy=name, overrides=["slots=1"])

    bare_call = policy.bare_call

    def timed(call):
        nonlocal bare_s
        began_s = time.process_time()
        outputs = call()
        bare_s += time.process_time() - began_s
        return outputs

    policy.bare_call = lambda inputs: functools.partial(timed, bare_call(inputs))
    began_s = time.process_time()
    for outcome in play(World(load_scenario(), 0), policy, range(episodes)):
        totals.add(outcome)
    whole_s, decisions = time.process_time() - began_s, totals.summary()["decisions"]
    return bare_s / decisions, whole_s / decisions


def greedy_in_python(decision):
    return min(decision.places, key=lambda place: place.expected_cost)


def main():
    compiled_s = seconds_a_decision("greedy", 2000)
    plain_s = in_new_process("speed.seconds_a_decision('greedy', 1, repeats=1)", NUMBA_DISABLE_JIT="1")
    print(f"greedy: {1 / compiled_s:,.0f} decisions a CPU-second; the same code uncompiled, {1 / plain_s:,.0f}")
    print(f"greedy as a Python function: {1 / seconds_a_decision(greedy_in_python, 20):,.0f}")

    for scenario in (None, "family:basic"):
        step_s = seconds_a_step(scenario, 3_000_000)
        print(f"vector_env(256, {scenario}): {1 / step_s:,.0f} a CPU-second; {compiled_s / step_s:.2f} of greedy's")
    over_network_s = seconds_a_decision("greedy", 3, ["network.radio.delay_s=0.01"])
    print(f"greedy in the protocol engine, over a 10 ms link: {1 / over_network_s:,.0f} decisions a CPU-second")

    for name, episodes in (("dcom", 128), ("coop", 640)):
        bare_s, whole_s = inference_beside_whole(name, episodes)
        print(f"{name}: {whole_s * 1e6:.2f} µs a decision, bare {bare_s * 1e6:.2f} µs; {whole_s / bare_s - 1:+.0%}")

    for times in (1, 10, 100):
        counts = {"road.length_m": 1000, "rsus.count": 3, "request_vehicles.count": 20, "service_vehicles.count": 8}
        overrides = [f"{key}={count * times}" for key, count in counts.items()]
        print(f"{20 * times:,} RVs: {seconds_a_decision('greedy', 1000 // times, overrides) * 1e6:.2f} µs a decision")


if __name__ == "__main__":
    main()
