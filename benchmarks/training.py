"""Train, export and evaluate a learner as a user would, beside `greedy` and the untrained weights.

    python benchmarks/training.py --seeds 0 1 2
    python benchmarks/training.py --algorithm coop
    python benchmarks/training.py --seeds 0 --set training.replay_size=1000

Other options go to `offramp train`. Costs are multiples of greedy's, on the same 200 unseen episodes.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

EPISODES = 200


def offramp(*arguments):
    command = [sys.executable, "-m", "offramp_testbed", *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def mean_cost(policy):
    return offramp("simulate", "--policy", policy, "--episodes", EPISODES)["mean_cost"]


def train(folder, *options):
    before_s = children_cpu_s()
    summary = offramp("train", "--out", folder, *options)
    cpu_s = children_cpu_s() - before_s
    offramp("export", folder, "--out", folder / "actor.onnx")
    return mean_cost(folder / "actor.onnx"), cpu_s, summary


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--algorithm", default="dcom")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--untrained", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--keep", type=Path, help="keep the training folders here")
    arguments, options = parser.parse_known_args()
    greedy = mean_cost("greedy")
    print(f"greedy {greedy:.4f}, nearest {mean_cost('nearest') / greedy:.3f} ×, options {options}")
    with tempfile.TemporaryDirectory() as scratch:
        for seed in arguments.seeds:
            folder = (arguments.keep or Path(scratch)) / str(seed)
            cost, cpu_s, summary = train(folder, arguments.algorithm, "--seed", seed, *options)
            last = summary["validations"][-1]["relative_cost"]
            line = f"seed {seed}: {cost / greedy:.3f} × from update {summary['best']['updates']}, {cpu_s:.0f} CPU-s"
            line += f", last actor {last:.3f} × on validation"
            if arguments.untrained:
                untrained, *_ = train(
                    Path(scratch) / f"untrained-{seed}", arguments.algorithm, "--seed", seed, "--set=training.updates=0"
                )
                line += f", untrained {untrained / greedy:.3f} ×"
            print(line, flush=True)


if __name__ == "__main__":
    main()
