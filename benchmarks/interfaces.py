"""Every feature through each interface that users call, on a small input and on one that is ten times as large.

    python benchmarks/interfaces.py                 # the whole table
    python benchmarks/interfaces.py gantt live      # the rows in whose "name, interface" one of these stands

Each figure is one run in a new process. A command's time includes its start. Python and the environments are timed
after their imports and a first small call. CPU time is that of all processes, and memory that of the largest.
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
OFFRAMP = [sys.executable, "-m", "offramp_testbed"]


class Case(NamedTuple):
    """`work` is a command's words or a Python expression, in which {n} is the size. `prepare` is not timed."""

    name: str
    interface: str
    small: int
    unit: str
    work: str
    prepare: Callable[[int], object] = lambda size: None


def offramp(words):
    subprocess.run([*OFFRAMP, *shlex.split(words)], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def write_run(episodes):
    if not Path(f"run-{episodes}").exists():
        offramp(f"simulate --policy greedy --episodes {episodes} --out run-{episodes}")


def write_listed_tasks(count):
    """About a megabyte for each 2,000."""
    chance = random.Random(count)

    def subtask(at):
        sizes = {"input_bytes": chance.uniform(1e4, 4e5), "cycles": chance.uniform(1e7, 1e8)}
        return {"id": f"s{at}", **sizes, "after": [f"s{chance.randrange(at)}"] if at else []}

    with Path("listed.json").open("w") as file:
        for at in range(count):
            task = {"id": f"t{at}", "vehicle": f"rv-{at % 20}", "release_s": at / 10}
            file.write(("," if at else '{"tasks": [') + json.dumps(task | {"subtasks": list(map(subtask, range(5)))}))
        file.write("]}")


def write_trace(vehicles):
    """Ten vehicles enter each second, and each stays for ten."""
    with Path("trace.csv").open("w") as file:
        file.write("time,id,x,y\n")
        for at in range(vehicles):
            file.writelines(f"{at // 10 + age},v{at},{20 * age + at % 10 * 80},{at % 3 * 4}\n" for age in range(10))


def write_long_trace(_):
    write_trace(10_000)


def write_graph(edges):
    chance, nodes = random.Random(edges), edges // 10
    pairs = set()
    while len(pairs) < edges:
        pairs.add(tuple(sorted(chance.sample(range(nodes), 2))))
    lines = [f"n{at} [cycles={chance.randrange(10**6, 10**7)}];" for at in range(nodes)]
    lines += [f"n{source} -> n{target} [data={chance.randrange(100, 9000)}];" for source, target in sorted(pairs)]
    Path("graph.dot").write_text("digraph {\n" + "\n".join(lines) + "\n}\n")


def write_rates(seconds):
    chance = random.Random(seconds)
    rows = (f"{at},{chance.uniform(2, 40):.2f}\n" for at in range(seconds))
    Path("rates.csv").write_text("time_s,rate_mbps\n" + "".join(rows))


def write_city(buildings):
    code = f"import buildings, pathlib; buildings.made_up_city(pathlib.Path({str(Path.cwd())!r}), {buildings})"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "benchmarks", check=True)


def write_model(layers):
    code = f"import models, onnx; onnx.save(models.small_model({layers}), {str(Path('model.onnx').resolve())!r})"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "tests", check=True)


def write_training(actors):
    offramp(
        f"train dqn --out fleet-{actors} --set request_vehicles.count={actors} --set training.per_vehicle=true "
        "--set training.updates=2 --set training.batch_size=8 --set training.validation_episodes=1"
    )


def cheapest(decision):
    return min(decision.places, key=lambda place: place.expected_cost)


def step(env, steps):
    """The agent plays `greedy` from its observations, and its time counts too."""
    from offramp.model.observation.common import RELATIVE_COST

    inputs, count = env.reset(seed=0)[0], getattr(env, "num_envs", None)
    for _ in range(steps // (count or 1)):
        inputs, _, ended, _, _ = env.step(inputs["places"][..., RELATIVE_COST].argmax(axis=-1))
        if count is None and ended:
            inputs, _ = env.reset()


def step_in_turn(env, steps):
    while steps > 0:
        env.reset(seed=steps)
        for _ in env.agent_iter(steps):
            observation, _, ended, _, _ = env.last()
            env.step(None if ended else observation["action_mask"].nonzero()[0][-1])
            steps -= 1


GREEDY = "simulate --policy greedy --episodes {n}"
LONG, COMPARED = (
    "simulate suite:crowd --policy greedy --episodes {n}",
    "compare suite:battery --policy coop --episodes {n}",
)
STUDY = (
    f"simulate {ROOT}/examples/studies/edgecloudsim.yaml --rules {ROOT}/examples/studies/edgecloudsim_rules.py "
    "--policy greedy --set request_vehicles.count=400 --episodes {n}"
)
SWEEP = "sweep --vary rsus.count=2,4 --policy priced --episodes 20"
CELL = "--set devices.count={n} --set server_cycles={n}e9 --set bandwidth_hz={n}e6"
BRIEFLY = "--set training.updates={n} --set training.validation_episodes=2 --out {out}"
FEW_PROCESSES = "--rsu-processes 1 --rv-processes 1 --sv-processes 1"
ON_TRACE = "{{'mobility': {{'trace': 'trace.csv'}}, 'slots': {n} // 20, 'tasks': {{'subtasks': 2}}}}"
SAMPLED = (
    "{{'mobility': {{'trace': 'trace.csv', 'start_s': [10, 900]}}, 'slots': 5, 'request_vehicles': {{'count': 20}}}}"
)
IN_CITY = (
    "{{'map': {{'buildings': 'city.poly.xml'}}, 'mobility': {{'trace': 'city.csv'}}, "
    "'radio': {{'model': '3gpp-urban'}}}}"
)
AT_RATES = "{{'rsus': {{'uplink': {{'trace': 'rates.csv'}}}}, 'slots': {n} // 100}}"
OVER_10_MS = "simulate --policy greedy --set network.radio.delay_s=0.01 --episodes {n}"
FOUR_SCENARIOS = "[{{'delay_weight': at / 5}} for at in range(1, 5)]"
CASES = [
    Case("simulate", "command", 100, "episodes", GREEDY),
    Case("simulate --out", "command", 100, "episodes", GREEDY + " --out {out}"),
    Case("simulate --tasks --json", "command", 100, "episodes", GREEDY + " --tasks --json"),
    Case("long simulate, one core", "command", 1500, "episodes", LONG + " --workers 1"),
    Case("long simulate, all cores", "command", 1500, "episodes", LONG),
    Case("long compare, one core", "command", 300, "episodes", COMPARED + " --workers 1"),
    Case("long compare, all cores", "command", 300, "episodes", COMPARED),
    Case("compare --out", "command", 50, "episodes", "compare suite:light --policy heft --episodes {n} --out {out}"),
    Case("suite", "command", 1, "episodes", "suite --episodes {n}"),
    Case("sweep", "command", 3, "seeds", SWEEP + " --seeds {n} --out {out}"),
    Case("protocol engine, one core", "command", 2, "episodes", OVER_10_MS + " --workers 1"),
    Case("protocol engine, all cores", "command", 2, "episodes", OVER_10_MS),
    Case("model engine over a network", "command", 100, "episodes", OVER_10_MS + " --engine model"),
    Case("many SVs", "command", 800, "SVs", "simulate --policy greedy --episodes 10 --set service_vehicles.count={n}"),
    Case("a study with rules", "command", 2, "episodes", STUDY),
    Case("gantt of a folder", "command", 100, "episodes", "gantt run-{n} --episode 70 --slot 3 --force", write_run),
    Case("gantt of a scenario", "command", 30, "slots", "gantt --policy greedy --set slots={n} --slot 3 --force"),
    Case("report", "command", 100, "episodes", "report run-{n}", write_run),
    Case("inspect a trace", "command", 10_000, "vehicles", "inspect trace.csv", write_trace),
    Case("inspect a graph", "command", 2000, "edges", "inspect graph.dot", write_graph),
    Case("cell solve", "command", 10_000, "devices", f"cell solve {CELL} --json"),
    Case("cell train", "command", 1, "rounds", "cell train reinforce --set training.rounds={n} --out {out}"),
    Case("train dcom", "command", 5, "updates", "train dcom " + BRIEFLY),
    Case("train ppo", "command", 1, "updates", "train ppo " + BRIEFLY),
    Case("export", "command", 1, "actors", "export fleet-{n} --out {out}.onnx", write_training),
    Case("split", "command", 10, "layers", "split model.onnx --stages 4 --out {out}", write_model),
    Case("simulate with tasks", "Python", 20, "episodes", "simulate(None, 'greedy', {n}, tasks=True)"),
    Case("a function", "Python", 5, "episodes", "simulate(None, cheapest, {n})"),
    Case("dcom", "Python", 10, "episodes", "simulate(None, 'dcom', {n})"),
    Case("hindsight", "Python", 30, "replays", "simulate(None, 'hindsight', 2, replays={n})"),
    Case("compare", "Python", 10, "episodes", "compare('suite:priorities', ['coop', 'priced'], {n})"),
    Case("suite of one policy", "Python", 2, "episodes", "suite('priced', {n})"),
    Case("listed tasks in JSON", "Python", 2000, "tasks", "simulate('listed.json', 'greedy')", write_listed_tasks),
    Case("many SVs", "Python", 800, "SVs", "simulate({{'service_vehicles': {{'count': {n}}}}}, 'greedy')"),
    Case("a large trace", "Python", 10_000, "vehicles", f"simulate({ON_TRACE}, 'greedy')", write_trace),
    Case("sampled episodes", "Python", 100, "episodes", f"simulate({SAMPLED}, 'greedy', {{n}})", write_long_trace),
    Case("a map", "Python", 2000, "buildings", f"simulate({IN_CITY}, 'greedy')", write_city),
    Case("measured rates", "Python", 10_000, "rows", f"simulate({AT_RATES}, 'greedy', 5)", write_rates),
    Case("actions, tuned", "Python", 10, "episodes", "simulate('suite:actions', 'tuned', {n})"),
    Case("aec_env", "environment", 3000, "steps", "step_in_turn(aec_env(), {n})"),
    Case("gym_env", "environment", 3000, "steps", "step(gym_env(), {n})"),
    Case("SyncVectorEnv of 16 gym_env", "environment", 3000, "steps", "step(SyncVectorEnv([gym_env] * 16), {n})"),
    Case("vector_env(16)", "environment", 30_000, "steps", "step(vector_env(16), {n})"),
    Case("vector_env(256)", "environment", 60_000, "steps", "step(vector_env(256), {n})"),
    Case("the same, four scenarios", "environment", 60_000, "steps", f"step(vector_env(256, {FOUR_SCENARIOS}), {{n}})"),
    Case("the same, a family", "environment", 60_000, "steps", "step(vector_env(256, 'family:basic'), {n})"),
    Case("the same, others greedy", "environment", 5000, "steps", "step(vector_env(256, others='greedy'), {n})"),
    Case("up", "live", 4, "RVs", f"up --set request_vehicles.count={{n}} --set slots=1 {FEW_PROCESSES} --out {{out}}"),
    Case("loadtest", "live", 100, "a second", "loadtest --rate {n} --seconds 1"),
    Case("cell up", "live", 30, "devices", f"cell up {CELL} --slots 10 --out {{out}}"),
]  # fmt: skip
TIMED = """
import os, sys, time
sys.path.append({folder!r})
from interfaces import cheapest, step, step_in_turn
from offramp import compare, simulate, suite
if {is_environment}:
    from gymnasium.vector import SyncVectorEnv
    from offramp.env import aec_env, gym_env, vector_env
    step(vector_env(2), 2)
simulate({{"slots": 1}}, {first_policy!r}, replays=1)
began_s, busy_s = time.monotonic(), sum(os.times()[2:4]) + time.process_time()
{work}
print(sum(os.times()[2:4]) + time.process_time() - busy_s, time.monotonic() - began_s)
"""


def measure(case, size):
    """CPU seconds, wall seconds and megabytes. This process stays small, as a child's peak starts at its size."""
    case.prepare(size)
    work = case.work.format(n=size, out=f"out-{time.monotonic_ns()}")
    is_command, is_environment = case.interface in ("command", "live"), case.interface == "environment"
    first_policy = "hindsight" if "hindsight" in work else "coop"
    code = TIMED.format(
        folder=str(ROOT / "benchmarks"), is_environment=is_environment, first_policy=first_policy, work=work
    )
    command = [*OFFRAMP, *shlex.split(work)] if is_command else [sys.executable, "-c", code]
    with tempfile.TemporaryFile("w+") as errors, tempfile.TemporaryFile("w+") as output:
        began_s = time.monotonic()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL if is_command else output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        times_s = usage.ru_utime + usage.ru_stime, time.monotonic() - began_s
        errors.seek(0), output.seek(0)
        if status:
            sys.exit(f"{work} failed:\n{errors.read()}")
        return *(times_s if is_command else map(float, output.read().split())), usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*")
    words = [word.lower() for word in parser.parse_args().words] or [""]
    cases = [case for case in CASES if any(word in f"{case.name}, {case.interface}".lower() for word in words)]
    if not cases:
        parser.error(f"no row has such a word; they are: {'; '.join(case.name for case in CASES)}")
    print(
        "| what | through | small input | CPU s | ten times that, CPU s | growth | its wall s | MB, small and large |"
    )
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        subprocess.run([sys.executable, "-m", "offramp_testbed.launch.precompile"], check=True)
        for case in cases:
            (small_s, _, small_mb), (large_s, wall_s, large_mb) = (measure(case, case.small * n) for n in (1, 10))
            if small_mb > 1.1 * large_mb:  # It had code of its own to compile.
                small_s, _, small_mb = measure(case, case.small)
            wall = f"{wall_s:.1f}" if "core" in case.name else ""
            times = f"{small_s:.2f} | {large_s:.2f} | {large_s / small_s:.1f} | {wall}"
            size = f"{case.small:,} {case.unit.removesuffix('s') if case.small == 1 else case.unit}"
            print(f"| {case.name} | {case.interface} | {size} | {times} | {small_mb:.0f}, {large_mb:.0f} |", flush=True)


if __name__ == "__main__":
    main()
