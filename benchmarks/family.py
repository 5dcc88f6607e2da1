"""Policies over the best of greedy, in-time and tuned, on scenarios of the families that no training has met."""

import argparse
import statistics

import numpy as np

import offramp
from offramp.episodes import World
from offramp.scenario import load_scenario
from offramp.scenario.families import FAMILIES

SUBTASKS, MOST_EPISODES = 20_000, 200


def scenarios(family, seed, subtasks, largest):
    """With the episodes to play, and the best rival's summary. Those that overload greedy are left out."""
    random = np.random.default_rng(seed)
    while True:
        keys = family(random)
        if (size := World(load_scenario(keys), 0).most_subtasks) > largest:
            continue
        episodes = min(max(subtasks // size, 1), MOST_EPISODES)
        try:
            greedy = offramp.simulate(keys, "greedy", episodes, engine="model")
        except offramp.InputError:  # No task was released.
            continue
        if not greedy["overloaded"] and greedy["mean_delay_s"] < keys["slot_s"]:
            names = ["in-time", "tuned"] if "actions" in keys else ["in-time"]
            rivals = [offramp.simulate(keys, name, episodes, engine="model") for name in names]
            yield keys, episodes, min(greedy, *rivals, key=lambda summary: summary["mean_cost"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=["coop", "priced", "heft", "dcom"])
    parser.add_argument("--families", nargs="+", default=list(FAMILIES))
    parser.add_argument("--scenarios", type=int, default=300)
    parser.add_argument("--subtasks", type=int, default=SUBTASKS, help="about so many are played of each")
    parser.add_argument("--largest", type=float, default=np.inf, help="the most subtasks in an episode")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for family in options.families:
        drawn = scenarios(FAMILIES[family], options.seed, options.subtasks, options.largest)
        drawn = [next(drawn) for _ in range(options.scenarios)]
        for name in options.policies:
            pairs = [(offramp.simulate(keys, name, episodes, engine="model"), rival) for keys, episodes, rival in drawn]
            ratios = [own["mean_cost"] / rival["mean_cost"] for own, rival in pairs]
            misses = np.array([[one["deadline_miss_rate"] for one in pair] for pair in pairs])
            print(
                f"{family}, {name}: geometric mean {statistics.geometric_mean(ratios):.3f}, best {min(ratios):.2f}, "
                f"worst {max(ratios):.3f}, {sum(ratio > 1.02 for ratio in ratios)} of {len(ratios)} above 1.02, "
                f"{sum(ratio > 1.05 for ratio in ratios)} above 1.05; "
                f"misses {misses[:, 0].mean():.1%} against {misses[:, 1].mean():.1%}, "
                f"and over 2 points more in {np.sum(misses[:, 0] > misses[:, 1] + 0.02)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
