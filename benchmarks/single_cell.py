"""The exact solver beside cvxpy, and the learners on default cells. The tests use `with_cvxpy` too.

python benchmarks/single_cell.py solver
python benchmarks/single_cell.py learners [FILE ...]
"""

import math
import sys
import time

import cvxpy as cp
import numpy as np

from offramp.cell import solver
from offramp.cell.files import load_cell
from offramp_testbed.play import cell as results
from offramp_trainer.cell.settings import CELL_ALGORITHMS, CellSettings


def with_cvxpy(cell):
    """The optimum by a general solver, and the seconds that were that solver's own. Its variables are near 1."""
    count, unit_j = len(cell.ids), cell.noise_w / cell.channel_gain * cell.deadline_s
    share, air, cone = cp.Variable(count), cp.Variable(count, nonneg=True), cp.Variable(count)
    cycles = cell.input_bits * cell.cycles_per_bit
    nats = cp.multiply(share, cell.input_bits * math.log(2) / cell.bandwidth_hz / cell.deadline_s)
    energy_j = (1 - share) @ (cycles * cell.energy_j_per_cycle) + (cone - air) @ unit_j
    limits = [cp.ExpCone(nats, air, cone), cp.sum(air) <= 1, share @ (cycles / cell.server_cycles) <= 1, share <= 1]
    limits += [share >= 0, cp.multiply(1 - share, cycles / cell.cpu_hz / cell.deadline_s) <= 1]
    problem = cp.Problem(cp.Minimize(1e3 * energy_j), limits)
    problem.solve(solver=cp.CLARABEL)
    return problem.value / 1e3, problem.solver_stats.solve_time


def median_ms(work, repeats):
    work()
    times_s = []
    for _ in range(repeats):
        began_s = time.perf_counter()
        work()
        times_s.append(time.perf_counter() - began_s)
    return 1e3 * np.median(times_s)


def time_solver():
    for count in (30, 300, 3000):
        limits = {"server_cycles": 4e9 * count / 30, "bandwidth_hz": 10e6 * count / 30}
        for gains in (1e-6, [1e-7, 1e-5]):
            cell = load_cell(limits | {"devices": {"count": count, "channel_gain": gains}}).slot(0)
            own_ms = median_ms(lambda cell=cell: solver.optimal(cell).energy_j, 30)
            cvxpy_ms = median_ms(lambda cell=cell: with_cvxpy(cell), 7)
            print(
                f"{count} devices, gains {gains}: {own_ms:.2f} ms; cvxpy {cvxpy_ms:.1f} ms, "
                f"{1e3 * with_cvxpy(cell)[1]:.1f} of them in Clarabel; {own_ms / cvxpy_ms:.3f} ×"
            )


def train_learners(files):
    from offramp_trainer.cell.training import CellTraining

    defaults = [({"server_cycles": cycles}, seed) for cycles in (6e9, 4e9) for seed in range(3)]
    for source, seed in [(file, 0) for file in files] or defaults:
        file = load_cell(source)
        solved, line = results.solve(file.slot(seed)), f"{source}, seed {seed}:"
        for name in CELL_ALGORITHMS if solved["feasible"] else ():
            began_s = time.process_time()
            results.learn(training := CellTraining(name, file, seed, CellSettings()))
            found = results.standings(solved, {name: training.best["energy_j"]})["schedulers"][name]
            line += f" {name} closes {found['way_closed'] or math.nan:.4f}, gap {found['gap']:.3f},"
            line += f" {time.process_time() - began_s:.0f} CPU-s;"
        print(line, flush=True)


if __name__ == "__main__":
    time_solver() if sys.argv[1:2] == ["solver"] else train_learners(sys.argv[2:])
