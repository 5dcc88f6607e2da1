"""What a rule of the user's own adds to a decision of `greedy`, plain and compiled. Times are CPU time, taken in turns.

python benchmarks/rules.py
"""

import math
import statistics
import time

import offramp
from offramp.model import jit

TURNS = 31
EPISODES = 40


def same_rules():
    """Each works the built-in answer out, so that every run makes the same decisions."""
    return {
        "task_cost": lambda task: 0.5 * task.delay_s + 0.5 * task.energy_j,
        "link_rate_bps": lambda link: link.bandwidth_hz * math.log2(1 + link.tx_power_w * link.snr_per_w),
        "run_s": lambda job: job.cycles / job.cpu_hz,
        "compute_energy_j": lambda job: 1e-27 * job.cpu_hz**2 * job.cycles,
        "queue_key": lambda job: job.joined_s,
        "admits": lambda job: job.jobs < 1000,
    }


def played(rules, episodes=EPISODES):
    """Return the CPU time, and the number of decisions."""
    overrides = {"rsus.discipline": "custom"} if "queue_key" in rules else {}
    began_s = time.process_time()
    summary = offramp.simulate(None, "greedy", episodes, overrides=overrides, rules=rules, workers=1)
    return time.process_time() - began_s, summary["decisions"]


def calls_a_decision(names):
    calls = []
    _, decisions = played(dict.fromkeys(names, lambda facts: calls.append(None) or facts.default), 1)
    return len(calls) / decisions


def beside_no_rule(rules):
    """Return the median of the time over that with no rule just before, and of the decisions a CPU-second."""
    turns = [(played({})[0], *played(rules)) for _ in range(TURNS)]
    ratio = statistics.median(own_s / plain_s for plain_s, own_s, _ in turns)
    return ratio, statistics.median(decisions / own_s for _, own_s, decisions in turns)


if __name__ == "__main__":
    played({})
    kernels_loaded = []
    load_kernel = jit._compile
    jit._compile = lambda function: kernels_loaded.append(function) or load_kernel(function)
    plain = same_rules()
    compiled = {name: offramp.compiled(rule) for name, rule in same_rules().items()}
    print("no rule: {:.2f} × itself, {:,.0f} decisions a CPU-second".format(*beside_no_rule({})))
    for names in [*([name] for name in plain), list(plain)]:
        chosen = {name: compiled[name] for name in names}
        compiling_s = played(chosen, 1)[0] - played(chosen, 1)[0]
        compiled_ratio, _ = beside_no_rule(chosen)
        plain_ratio, plain_rate = beside_no_rule({name: plain[name] for name in names})
        print(
            f"{names[0] if len(names) == 1 else 'all six'}: {calls_a_decision(names):.1f} calls a decision; "
            f"compiled in {max(compiling_s, 0):.2f} s, {compiled_ratio:.2f} × no rule; "
            f"plain {plain_ratio:.1f} ×, {plain_rate:,.0f} decisions a CPU-second"
        )
    by_size = {"link_rate_bps": offramp.compiled(lambda link: link.default if link.size_bytes < 1e15 else 1.0)}
    played(by_size, 1)
    print(f"a compiled link_rate_bps that reads size_bytes: {beside_no_rule(by_size)[0]:.2f} × no rule")
    print(f"kernels that were compiled or loaded again: {len(kernels_loaded)}")
