"""Finds the scheduler that `--scheduler` names."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from offramp.cell import solver
from offramp.cell.actions import STATE_SIZE, State, settle
from offramp.cell.problem import Cell, Numbers, Schedule
from offramp.errors import InputError
from offramp.onnx_models.sessions import open_session
from offramp.policies.onnx import POLICY_FORMAT, read_model, stored_metadata

INPUT = "state"

Scheduler = Callable[[Cell], Schedule]


class OnnxScheduler:
    """An exported actor.

    Its action has a column for each device that it was trained with, and a slot may have fewer.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        model = read_model(path)
        try:
            self._session = open_session(model)
            self.metadata = stored_metadata(self._session, str(path))
            devices = self.metadata["observation"]["devices"]
            self._columns = {name: column for column, name in enumerate(devices)}
            is_valid = self._act(np.zeros(STATE_SIZE, np.float32)).shape == (2, len(self._columns))
        except Exception:  # ONNX Runtime's errors share no narrower base.
            is_valid = False
        if not is_valid:
            raise InputError(f"{path}: not a cell's actor of format 1 to {POLICY_FORMAT}; see `offramp cell train`")

    def _act(self, state: State) -> Numbers:
        actions = self._session.run(None, {INPUT: state[None]})[0]
        return np.asarray(actions[0], np.float64)

    def __call__(self, cell: Cell) -> Schedule:
        for name in cell.ids:
            if name not in self._columns:
                raise InputError(f"{self._path} was trained without device `{name}`; train it on this cell")
        columns = [self._columns[name] for name in cell.ids]
        return settle(solver.minimum(cell), lambda state: self._act(state)[:, columns])


def load_scheduler(name: str) -> Scheduler:
    """Return the scheduler that is built in under this name, or that this ONNX file holds."""
    exact = {"optimal": solver.optimal, "minimum": solver.minimum}
    if name.lower().endswith(".onnx"):
        return OnnxScheduler(Path(name))
    if name.lower() not in exact:
        raise InputError(
            f"unknown scheduler `{name}`; give optimal, minimum, or the .onnx file of `offramp cell train`"
        )
    return exact[name.lower()]
