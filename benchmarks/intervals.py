"""How often `compare`'s 95% intervals hold the truth: `python benchmarks/intervals.py [SCENARIO …]`.

Each policy plays a large pool of episodes, whose figures are the truth. A trial draws a few of them, as a comparison
with that many episodes would. The percentile bootstrap is given the same trials.
"""

import argparse
from collections import defaultdict

import numpy as np

from offramp.episodes import World
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp.scenario.shipped import suite_files
from offramp.summary import Totals
from offramp.summary.intervals import mean_interval
from offramp.summary.sums import SUMS
from offramp_testbed.analysis.verdicts import PairedComparison
from offramp_testbed.play.engines import play

_FEW_RVS = {"slots": 3, "request_vehicles": {"count": 6}}
HARD = {
    "heavy tails": _FEW_RVS | {"tasks": {"cycles": {"lognormal": [1e8, 5e8]}}},
    "overload": {
        "slots": 5,
        "rsus": {"count": 1},
        "service_vehicles": {"count": 0},
        "tasks": {"arrivals": "poisson", "rate_hz": 0.8},
    },
}
RIVALS = ("coop", "dcom", "priced", "heft", "mec", "local")
ENDED, COST, MISSED = map(SUMS.index, ("ended", "cost", "missed"))


def pool_of(scenario, policy, episodes, seed):
    """Return each episode's sums."""
    totals = Totals()
    outcomes = play(World(load_scenario(scenario), seed), load_policy(policy), range(episodes))
    return np.array([totals.add(outcome) for outcome in outcomes])


def bootstrap_of_ratio(own, greedy, random):
    draws = random.integers(len(own), size=(500, len(own)))
    return np.percentile(own[draws].sum(axis=1) / greedy[draws].sum(axis=1), [2.5, 97.5]).tolist()


def coverage(own, greedy, episodes, trials):
    """Return, for each figure, the share of trials with an interval, and the share of those that held the truth."""
    random = np.random.default_rng(0)
    total = own.sum(axis=0)
    extra = total - greedy.sum(axis=0)
    ratio = total[COST] / greedy[:, COST].sum()
    held = defaultdict(list)
    for drawn in random.integers(len(own), size=(trials, episodes)):
        paired = PairedComparison({"own": own[drawn], "greedy": greedy[drawn]}, SUMS, {}, ["tasks"])
        costs = paired.cost_intervals("own")
        figures = {
            "ratio": (costs.ratio, ratio),
            "difference": (costs.difference, extra[COST] / total[ENDED]),
            "cost": (mean_interval(paired.sums["own"], "cost"), total[COST] / total[ENDED]),
            "missed": (mean_interval(paired.sums["own"], "missed"), total[MISSED] / total[ENDED]),
            "more missed": (paired.extra_missed_interval("own"), extra[MISSED] / total[ENDED]),
            "bootstrap": (bootstrap_of_ratio(own[drawn, COST], greedy[drawn, COST], random), ratio),
        }
        for name, (ci95, truth) in figures.items():
            held[name] += [ci95[0] <= truth <= ci95[1]] if ci95 else []
    return {name: (len(marks) / trials, np.mean(marks)) for name, marks in held.items()}


def main():
    scenarios = suite_files() | HARD
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(scenarios))
    parser.add_argument("--policies", nargs="+", default=RIVALS)
    parser.add_argument("--pool", type=int, default=600)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--episodes", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--seed", type=int, default=3, help="The intervals' rules were chosen on seeds 0 and 1.")
    options = parser.parse_args()
    print("The least over the policies: intervals that held the truth / trials that gave one, in %.")
    for name in options.scenarios:
        pools = {
            one: pool_of(scenarios[name], one, options.pool, options.seed) for one in ("greedy", *options.policies)
        }
        for episodes in options.episodes:
            results = [coverage(pools[one], pools["greedy"], episodes, options.trials) for one in options.policies]
            least = {figure: np.min([one[figure] for one in results], axis=0) for figure in results[0]}
            cells = (f"{figure} {100 * held:.1f}/{100 * given:.0f}" for figure, (given, held) in least.items())
            print(f"{name:12} {episodes:4}  {'  '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
