"""Vehicles that turn at random in a city of five by five blocks. `python grid_walks.py` prints grid-walks.csv."""

import random

BLOCK_M = 200
CITY_M = 1000
DURATION_S = 60


def walk(draw):
    """Yield the time and position of each crossing that a vehicle passes."""
    x_m = draw.randrange(BLOCK_M, CITY_M, BLOCK_M)
    y_m = draw.randrange(BLOCK_M, CITY_M, BLOCK_M)
    block_s = BLOCK_M // draw.choice([10, 20, 25, 40])
    for time_s in range(0, DURATION_S + block_s, block_s):
        yield time_s, x_m, y_m
        ways = [(x_m + BLOCK_M, y_m), (x_m - BLOCK_M, y_m), (x_m, y_m + BLOCK_M), (x_m, y_m - BLOCK_M)]
        x_m, y_m = draw.choice([way for way in ways if min(way) >= 0 and max(way) <= CITY_M])


def trace(vehicles, seed):
    draw = random.Random(seed)
    rows = [f"car-{car},{time_s},{x_m},{y_m}" for car in range(vehicles) for time_s, x_m, y_m in walk(draw)]
    return "\n".join(["id,time_s,x_m,y_m", *rows])


if __name__ == "__main__":
    print(trace(vehicles=5, seed=0))
