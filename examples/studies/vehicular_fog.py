"""The study's own measure of vehicular-fog.yaml: python examples/studies/vehicular_fog.py

That is the mean delay of the tasks that are done by 60 s, with new walks in each episode.
"""

import statistics
import tempfile
from pathlib import Path

import grid_walks

import offramp

HERE = Path(__file__).parent
POLICIES = {"cloud": f"{HERE / 'policies.py'}:cloud", "RSU": "mec"}


def mean_delay_s(vehicles, policy, seed):
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "walks.csv")
        trace.write_text(grid_walks.trace(vehicles, seed))
        overrides = {"mobility.trace": str(trace)}
        result = offramp.simulate(HERE / "vehicular-fog.yaml", policy, seed=seed, overrides=overrides, tasks=True)
    tasks = result.frame("tasks")
    return tasks.delay_s[tasks.release_s + tasks.delay_s <= grid_walks.DURATION_S].mean()


def measure(vehicles, place, episodes=100):
    """Return the mean over episodes, and half the width of its 95% interval."""
    delays_s = [mean_delay_s(vehicles, POLICIES[place], seed) for seed in range(episodes)]
    return statistics.mean(delays_s), 1.96 * statistics.stdev(delays_s) / episodes**0.5


if __name__ == "__main__":
    for vehicles, place in [(5, "cloud"), (5, "RSU"), (10, "cloud"), (10, "RSU"), (20, "cloud")]:
        mean_s, half_s = measure(vehicles, place)
        print(f"{vehicles} vehicles, {place}: {mean_s:.3f} ± {half_s:.3f} s")
