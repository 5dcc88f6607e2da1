"""Each kind of run, by the `mode` in its run.json."""

from offramp.runs.folder import RunFolder
from offramp_testbed.run_kinds.base import RunKind
from offramp_testbed.run_kinds.cell import CellTrainingKind, LiveCellKind
from offramp_testbed.run_kinds.comparison import ComparisonKind
from offramp_testbed.run_kinds.live import LiveKind
from offramp_testbed.run_kinds.load_test import LoadTestKind
from offramp_testbed.run_kinds.reproduction import ReproductionKind
from offramp_testbed.run_kinds.serving import ServingKind
from offramp_testbed.run_kinds.simulation import SimulationKind
from offramp_testbed.run_kinds.suite import SuiteKind
from offramp_testbed.run_kinds.sweep import SweepKind
from offramp_testbed.run_kinds.training import TrainingKind

RUN_KINDS: dict[str, RunKind] = {
    kind.mode: kind
    for kind in (
        SimulationKind(),
        LiveKind(),
        ComparisonKind(),
        SuiteKind(),
        SweepKind(),
        TrainingKind(),
        ReproductionKind(),
        LoadTestKind(),
        LiveCellKind(),
        CellTrainingKind(),
        ServingKind(),
    )
}


def kind_of_run(folder: RunFolder) -> RunKind:
    """Return the kind of the run in that folder. Raise InputError if its run.json names none."""
    try:
        return RUN_KINDS[folder.manifest()["mode"]]
    except (KeyError, TypeError):
        raise folder.damaged() from None
