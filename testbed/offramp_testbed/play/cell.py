"""What `offramp cell solve`, `train` and `compare` work out."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from offramp.cell import solver
from offramp.cell.files import CellFile
from offramp.cell.problem import Cell, gap
from offramp.progress import progress_bar
from offramp_trainer.cell.settings import CELL_ALGORITHMS, CellSettings

if TYPE_CHECKING:
    from offramp_trainer.cell.training import CellTraining


def solve(cell: Cell) -> dict[str, Any]:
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
    """The learners between the two exact schedulers. `way_closed` is the share of the way from one to the other."""
    optimal_j = solved["optimal_energy_j"]
    minimum_j = solved["minimum_offloading_energy_j"]
    way_j = minimum_j - optimal_j if minimum_j > optimal_j * (1 + 1e-9) else None
    schedulers = {
        name: {"energy_j": joules, "gap": gap(joules, optimal_j), "way_closed": way_j and (minimum_j - joules) / way_j}
        for name, joules in {"optimal": optimal_j, **learnt_j, "minimum": minimum_j}.items()
    }
    return {"feasible": True, "schedulers": schedulers}


def new_training(name: str, file: CellFile, seed: int, settings: CellSettings) -> "CellTraining":
    from offramp_trainer.cell.training import CellTraining  # noqa: PLC0415

    return CellTraining(name, file, seed, settings)


def learn(
    training: "CellTraining", name: str, is_stopped: Callable[[], object] = lambda: False, *, shown: bool = True
) -> None:
    with progress_bar(shown=shown) as bar:
        row = bar.add_task(f"training {name}; rounds", total=training.settings.rounds)
        while not training.finished:
            training.play_round()
            bar.advance(row)
            if is_stopped():
                return


def compare(file: CellFile, seed: int, settings: CellSettings, *, shown: bool = True) -> dict[str, Any]:
    solved = solve(file.slot(seed))
    if not solved["feasible"]:
        return solved
    trainings = {}
    for name in CELL_ALGORITHMS:
        trainings[name] = new_training(name, file, seed, settings)
        learn(trainings[name], name, shown=shown)
    learnt_j = {name: training.best["energy_j"] for name, training in trainings.items()}
    # A seed starts both learners from the same actor.
    control = standings(solved, {"untrained": trainings[name].untrained_energy_j})["schedulers"]["untrained"]
    rounds = {name: training.rounds for name, training in trainings.items()}
    return standings(solved, learnt_j) | {"untrained": control, "rounds": rounds}
