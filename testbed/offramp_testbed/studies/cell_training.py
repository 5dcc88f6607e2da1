"""The run folder of `offramp cell train`. Importing this needs the extra `train`."""

from pathlib import Path
from typing import Any

from offramp.cell.files import CellFile
from offramp.files import claim_folder, write_csv, write_json
from offramp.runs.folder import RunFolder
from offramp_testbed.play.cell import standings
from offramp_testbed.studies.result import Result
from offramp_trainer import checkpoint, export
from offramp_trainer.cell.settings import CellSettings
from offramp_trainer.cell.training import CellTraining


def start_folder(out: Path, algorithm: str, cell: CellFile, seed: int, settings: CellSettings) -> None:
    """Claim the folder, and write the cell and run.json into it."""
    claim_folder(out)
    folder = RunFolder(out)
    write_json(folder.cell_file, cell.keys())
    folder.describe(None, mode="cell training", algorithm=algorithm, seed=seed, settings=settings.model_dump())


def save_training(out: Path, algorithm: str, training: CellTraining, solved: dict[str, Any]) -> dict[str, Any]:
    """Write its checkpoint, its curve, its best actor and the summary, which is returned."""
    checkpoint.save_checkpoint(out, training.checkpoint())
    write_csv(out / "training.csv", training.rounds)
    exported = export.export(training.checkpoint(), out / "actor.onnx")
    summary = standings(solved, {algorithm: training.best["energy_j"]})
    summary |= summary["schedulers"][algorithm] | {"best_round": training.best["round"], "out": str(out)}
    summary["max_abs_difference"] = exported["max_abs_difference"]
    write_json(RunFolder(out).summary_file, summary)
    Result("cell training", summary, out).write_figures(out)
    return summary
