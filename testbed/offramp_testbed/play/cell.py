"""Solves and trains the single cell, for `offramp cell solve`, `train` and `compare`."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from offramp.cell import solver
from offramp.cell.files import CellFile
from offramp.cell.problem import Cell, gap
from offramp_trainer.cell.settings import CELL_ALGORITHMS, CellSettings

if TYPE_CHECKING:
    from offramp_trainer.cell.training import CellTraining


def solve(cell: Cell) -> dict[str, Any]:
    """Return the optimum and the minimum offloading's energy, or why no schedule is feasible."""
    cause = cell.why_infeasible()
    if cause:
        return {"feasible": False, "server_cycles_needed": cell.cycles_needed, "cause": cause}
    best = solver.optimal(cell)
    return {
        "feasible": True,
        "optimal_energy_j": best.energy_j,
        "minimum_offloading_energy_j": solver.minimum(cell).energy_j,
        "server_cycles_used": best.server_cycles_used,
        "devices": best.devices(),
    }


def standings(solved: dict[str, Any], learnt_j: dict[str, float]) -> dict[str, Any]:
    """Return the learners' energies between those of the two exact schedulers.

    `way_closed` is the share of the way from minimum offloading to the optimum.
    """
    optimal_j = solved["optimal_energy_j"]
    minimum_j = solved["minimum_offloading_energy_j"]
    are_apart = minimum_j > optimal_j * (1 + 1e-9)
    schedulers = {}
    for name, energy_j in {"optimal": optimal_j, **learnt_j, "minimum": minimum_j}.items():
        way_closed = (minimum_j - energy_j) / (minimum_j - optimal_j) if are_apart else None
        schedulers[name] = {"energy_j": energy_j, "gap": gap(energy_j, optimal_j), "way_closed": way_closed}
    return {"feasible": True, "schedulers": schedulers}


def new_training(name: str, file: CellFile, seed: int, settings: CellSettings) -> "CellTraining":
    from offramp_trainer.cell.training import CellTraining  # noqa: PLC0415

    return CellTraining(name, file, seed, settings)


def learn(
    training: "CellTraining",
    on_round: Callable[[], object] = lambda: None,
    is_stopped: Callable[[], object] = lambda: False,
) -> None:
    """Play the training's rounds, until it has finished or is stopped."""
    while not training.finished:
        training.play_round()
        on_round()
        if is_stopped():
            return


def compare_learners(
    file: CellFile, seed: int, settings: CellSettings, on_round: Callable[[str], object] = lambda algorithm: None
) -> dict[str, Any]:
    """Train each learner on the cell, and return their standings and learning curves."""
    solved = solve(file.slot(seed))
    if not solved["feasible"]:
        return solved
    trainings = {}
    for name in CELL_ALGORITHMS:
        trainings[name] = new_training(name, file, seed, settings)
        learn(trainings[name], functools.partial(on_round, name))
    learnt_j = {name: training.best["energy_j"] for name, training in trainings.items()}
    untrained_j = trainings[CELL_ALGORITHMS[0]].untrained_energy_j  # A seed starts both from the same actor.
    untrained = standings(solved, {"untrained": untrained_j})["schedulers"]["untrained"]
    rounds = {name: training.rounds for name, training in trainings.items()}
    return standings(solved, learnt_j) | {"untrained": untrained, "rounds": rounds}
