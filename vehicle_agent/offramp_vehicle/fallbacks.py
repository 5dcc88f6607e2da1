"""The subtasks that an RV must run itself, because a server has not answered in time or has lost their inputs."""

from collections.abc import Iterable

from offramp.model.inputs import stays_away
from offramp.model.legs import Leg
from offramp.model.work import DONE, RvState, is_ready
from offramp_vehicle import kernels
from offramp_vehicle.decider import Decider
from offramp_vehicle.dispatcher import Request


class Fallbacks:
    """An RV's fallbacks. `rows` has the subtasks that have not been started yet."""

    def __init__(self, decider: Decider, rv_state: RvState) -> None:
        self._world = decider.world
        self._work = decider.work
        self._rv_state = rv_state
        self.rows = set[int]()

    def ready(self) -> list[int]:
        return sorted(row for row in self.rows if is_ready(self._world.tables, self._work, row))

    def give_up(self, request: Request) -> None:
        """Have a withdrawn subtask run on the RV. If it was to run there anyway, its far inputs are out of reach."""
        self.rows.add(request.row)
        if not request.route.uploads:
            self._redo(request.route.far_wires)

    def replace_outputs(self, request: Request, holder: str) -> None:
        """Have a withdrawn subtask run on the RV, after those whose outputs that server has lost."""
        self.rows.add(request.row)
        self._redo(wire for wire in request.route.far_wires if self._world.node_ids[wire.source] == holder)

    def forget(self, task: int) -> None:
        """Drop those of a task that has failed."""
        tasks = self._work.progress["task"]
        self.rows = {row for row in self.rows if tasks[row] != task}

    def _redo(self, far_wires: Iterable[Leg]) -> None:
        """Have the sources of those far inputs run again on the RV itself, so that no server can lose them twice."""
        for wire in far_wires:
            source = self._work.progress[wire.origin]
            if source.state == DONE and stays_away(source.kind, source.fraction):
                kernels.redo(self._world.tables, self._work, self._rv_state, wire.origin)
                self.rows.add(wire.origin)
