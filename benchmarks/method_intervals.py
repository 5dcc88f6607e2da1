"""How often the 95% interval of a method holds the truth: `python benchmarks/method_intervals.py`.

Each learner is trained briefly with many seeds, and each of those actors plays a pool of episodes. The figures of all
that are the truth. A trial draws a few actors and a few episodes, as a comparison would. An interval over the episodes
alone, and Student's t over the seeds alone, are given the same trials. The last method is the first, with some
of its seeds replaced by `mec`, as if those trainings had collapsed.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from intervals import COST, ENDED, MISSED, pool_of
from offramp.policies.fleet import write_models
from offramp.scenario import load_scenario
from offramp.summary.sums import SUMS
from offramp_testbed.analysis.seeds import estimate
from offramp_testbed.analysis.verdicts import PairedComparison
from offramp_trainer.settings import training_settings

SCENARIO = {"slots": 2}
COLLAPSED_SHARE = 0.1
_PPO = ("decisions_per_update=4096", "validation_episodes=8")
TRAININGS = {
    "ppo, 30 updates": ("ppo", ("updates=30", *_PPO)),
    "ppo, 5 updates": ("ppo", ("updates=5", *_PPO)),
    "dcom, 40 updates": ("dcom", ("updates=40", "validate_every=20", "validation_episodes=8")),
}


def trained_actor(algorithm, overrides, seed, folder):
    """Return the ONNX file of that training, which is done only if the folder lacks it."""
    from offramp_trainer.export import checked_models
    from offramp_trainer.training import Training

    path = folder / f"{algorithm}-{overrides[0]}-{seed}.onnx"
    if not path.exists():
        settings = training_settings(algorithm, "default", overrides)
        training = Training(algorithm, load_scenario(SCENARIO), seed, settings)
        while not training.finished:
            training.step()
        write_models(checked_models(training.exportable())[0], path)
    return path


def coverage(own, greedy, seeds, episodes, trials):
    """Return the share of trials in which each figure's interval held the truth. `own` has each seed's pool."""
    random = np.random.default_rng(0)
    total = own.mean(axis=0).sum(axis=0)
    extra = total - greedy.sum(axis=0)
    ratio = total[COST] / greedy[:, COST].sum()
    held = defaultdict(list)
    for _ in range(trials):
        drawn = random.integers(len(greedy), size=episodes)
        method = own[np.ix_(random.integers(len(own), size=seeds), drawn)]
        sums = {"method": method, "mean": method.mean(axis=0), "greedy": greedy[drawn]}
        paired = PairedComparison(sums, SUMS, {}, ["tasks"])
        costs = paired.cost_intervals("method")
        ratios = method[..., COST].sum(axis=1) / greedy[drawn, COST].sum()
        figures = {
            "ratio": (costs.ratio, ratio),
            "difference": (costs.difference, extra[COST] / total[ENDED]),
            "cost": (paired.samples["method"].mean_interval("cost"), total[COST] / total[ENDED]),
            "more missed": (paired.extra_missed_interval("method"), extra[MISSED] / total[ENDED]),
            "episodes alone": (paired.cost_intervals("mean").ratio, ratio),
            "seeds alone": (estimate(ratios.tolist())[1:], ratio),
        }
        for name, (ci95, truth) in figures.items():
            held[name].append(bool(ci95) and ci95[0] <= truth <= ci95[1])
    return {name: np.mean(marks) for name, marks in held.items()}


def pools(options, folder):
    """Yield each method's name, and the pool of each of its seeds."""
    methods = []
    for name, (algorithm, overrides) in TRAININGS.items():
        actors = [trained_actor(algorithm, overrides, seed, folder) for seed in range(options.actors)]
        methods.append(np.array([pool_of(SCENARIO, actor, options.pool, options.seed) for actor in actors]))
        yield name, methods[-1]
    collapsing = methods[0].copy()
    collapsing[: round(COLLAPSED_SHARE * options.actors)] = pool_of(SCENARIO, "mec", options.pool, options.seed)
    yield f"{COLLAPSED_SHARE:.0%} collapsed", collapsing


def measure(options, folder):
    greedy = pool_of(SCENARIO, "greedy", options.pool, options.seed)
    print("Trials whose interval held the truth, in %. One that gave no interval counts as a miss.")
    for name, own in pools(options, folder):
        ratios = np.sort(own[..., COST].sum(axis=1) / greedy[:, COST].sum())
        print(f"{name}. Its seeds' costs over greedy's: {' '.join(f'{ratio:.3f}' for ratio in ratios)}")
        for seeds in options.seeds:
            for episodes in options.episodes:
                held = coverage(own, greedy, seeds, episodes, options.trials)
                cells = (f"{figure} {100 * share:.1f}" for figure, share in held.items())
                print(f"{seeds:3} seeds {episodes:4} episodes  {'  '.join(cells)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actors", type=int, default=30, help="How many seeds of each learner make its truth.")
    parser.add_argument("--keep", type=Path, help="A folder in which the actors are kept for the next run.")
    parser.add_argument("--pool", type=int, default=400)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[2, 3, 5])
    parser.add_argument("--episodes", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--seed", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        measure(options, folder)


if __name__ == "__main__":
    main()
