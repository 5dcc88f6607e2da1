"""What buildings cost: the time to load a map, and a decision's CPU time beside that in the same city with none.

python benchmarks/buildings.py                  # a made-up city of 10,000 buildings, and one of 100,000
python benchmarks/buildings.py my-city.yaml     # or scenarios of your own that have `map.buildings`
"""

import math
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import offramp
from offramp.episodes import World
from offramp.inputs.maps import read_map
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp.simulator import play

BLOCK_M = 100
HOUSES_A_SIDE = 4
VEHICLES_A_BLOCK = 1.5
SPEED_MPS = 10
SECONDS = 20
REPEATS = 3


def write_buildings(path, blocks, rng):
    """Each block has sixteen houses of eight corners, with gaps between them."""
    plot_m = (BLOCK_M - 20) / HOUSES_A_SIDE
    centres_m = (np.arange(blocks)[:, None] * BLOCK_M + 10 + (np.arange(HOUSES_A_SIDE) + 0.5) * plot_m).ravel()
    with path.open("w") as file:
        file.write("<additional>\n")
        for x_m in centres_m:
            for y_m in centres_m:
                angles = np.arange(8) * math.tau / 8 + rng.uniform(0, math.tau)
                radii_m = rng.uniform(0.25, 0.45, 8) * plot_m
                corners = zip(x_m + radii_m * np.cos(angles), y_m + radii_m * np.sin(angles), strict=True)
                file.write(f'<poly type="building" shape="{" ".join(f"{x:.2f},{y:.2f}" for x, y in corners)}"/>\n')
        file.write("</additional>\n")


def write_traffic(path, blocks, rng):
    """Each vehicle drives straight along one of the streets between the blocks."""
    with path.open("w") as file:
        file.write("id,time,x,y\n")
        for vehicle in range(int(min(VEHICLES_A_BLOCK * blocks**2, 9000))):
            street_m = BLOCK_M * rng.integers(blocks + 1) + rng.uniform(-4, 4)
            start_m = rng.uniform(0, blocks * BLOCK_M - SPEED_MPS * SECONDS)
            for time_s in range(SECONDS + 1):
                along_m = start_m + SPEED_MPS * time_s
                x_m, y_m = (along_m, street_m) if vehicle % 2 else (street_m, along_m)
                file.write(f"v{vehicle},{time_s},{x_m:.2f},{y_m:.2f}\n")


def made_up_city(folder, buildings):
    rng = np.random.default_rng(0)
    blocks = round(math.sqrt(buildings) / HOUSES_A_SIDE)
    write_buildings(folder / "city.poly.xml", blocks, rng)
    write_traffic(folder / "city.csv", blocks, rng)
    return {
        "map": {"buildings": folder / "city.poly.xml"},
        "mobility": {"trace": folder / "city.csv"},
        "radio": {"model": "3gpp-urban"},
        "rsus": {"count": blocks**2 // 9},
    }


def seconds_a_decision(resolved):
    world = World(resolved, 0)
    episodes = 1 + 200_000 // world.most_subtasks
    chooser = load_policy("greedy")
    began_s = time.process_time()
    decisions = sum(int(outcome.tasks["subtask_count"].sum()) for outcome in play(world, chooser, range(episodes)))
    return (time.process_time() - began_s) / decisions


def report(name, scenario):
    with_buildings = load_scenario(scenario)
    keys = with_buildings.scenario.map
    began_s = time.process_time()
    city_map = read_map(keys)
    assert len(city_map.wall_grid.walls)
    load_s = time.process_time() - began_s
    # The RSUs stay where they are.
    without = load_scenario(scenario)
    vars(without).update(rsu_sites_m=with_buildings.rsu_sites_m, city_map=None)
    turns = [[seconds_a_decision(one) for one in (without, with_buildings)] for _ in range(REPEATS)]
    plain_s, hidden_s = np.min(turns, axis=0)
    times = f"{1e6 * plain_s:.2f} | {1e6 * hidden_s:.2f} | {hidden_s / plain_s:.2f}"
    print(f"| {name} | {city_map.facts['buildings']:,} | {load_s:.1f} | {times} |", flush=True)


def main():
    offramp.simulate(policy="greedy", overrides=["slots=1"])
    print("| city | buildings | loading the map, s | `greedy`, µs a decision | with the buildings | ratio |")
    for path in sys.argv[1:]:
        report(path, path)
    for buildings in () if sys.argv[1:] else (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            report("made up", made_up_city(Path(folder), buildings))


if __name__ == "__main__":
    main()
