"""The outputs that a wired server keeps for later subtasks, from their computing until their task ends."""

from offramp.protocol.checks import check_fetch
from offramp.protocol.messages import refusal
from offramp.runtime.server.member import Server
from offramp.wire.v1.offloading_pb2 import Cancel, Execute, Fetch, Free, Holding, Refused
from offramp_rsu.gatherings import Gatherings, Piece
from offramp_rsu.wires import Wires

_PATIENCES_TO_ASK = 4


class Outputs:
    """Serves Fetches and Frees. `kept` has the subtasks whose outputs are here, by vehicle and task."""

    def __init__(self, server: Server, gatherings: Gatherings, wires: Wires) -> None:
        self._server = server
        self._gatherings = gatherings
        self._wires = wires
        self.kept: dict[tuple[str, str], set[str]] = {}
        self._held_before = set[tuple[str, str]]()
        self._ask_s = 0.0
        server.on(Fetch, self._fetch, lambda fetch: check_fetch(server.world, fetch, server.now_s))
        server.on(Free, self.free, None)

    def keep(self, execute: Execute) -> None:
        self.kept.setdefault((execute.sender, execute.task), set()).add(execute.subtask)

    def ask_owners(self) -> None:
        """Now and then, ask RVs about what was here at the last look too. A Free may be lost, or an RV restarted."""
        server = self._server
        if server.now_s < self._ask_s:
            return
        held = self.kept.keys() | self._gatherings.stalled_tasks()
        for vehicle, task in sorted(held & self._held_before):
            server.outbox.append(Holding(episode=server.world.episode, sender=server.name, receiver=vehicle, task=task))
        self._held_before = held
        self._ask_s = server.now_s + _PATIENCES_TO_ASK * server.world.patience_s

    def _fetch(self, fetch: Fetch) -> None:
        if fetch.subtask not in self.kept.get((fetch.sender, fetch.task), ()):
            self._server.outbox.append(refusal(fetch, Refused.REASON_OUTPUT_LOST))
            return
        piece = Piece(fetch.sender, fetch.task, fetch.number, fetch.subtask, fetch.at_s + fetch.passage.delay_s)
        self._wires.send(fetch, piece, fetch.destination, fetch.size_bytes)

    def free(self, free: Free | Cancel) -> None:
        """Drop a task's outputs, and whatever of it the RV gave up on."""
        self.kept.pop((free.sender, free.task), None)
        self._gatherings.drop_stalled(free.sender, free.task)
