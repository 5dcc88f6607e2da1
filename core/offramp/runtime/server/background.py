"""The jobs that a server's computer gets besides the tasks. They are those of the model, by their numbers."""

from offramp.errors import InputError
from offramp.model.background import MOST_BACKGROUND_AT_ONCE, PILE_UP, background_gap_s, background_job
from offramp.model.jit import as_compiled
from offramp.runtime.server.agenda import Agenda
from offramp.runtime.server.member import Server
from offramp.runtime.server.timer_executor import TimedRun, TimerExecutor

_PRECEDENCE = 0


def add_background(server: Server, agenda: Agenda, executor: TimerExecutor) -> None:
    """Give a server that part, if its computer has a background."""
    backgrounds = server.world.tables.background
    node = server.world.directory.nodes[server.name]
    if len(backgrounds) and backgrounds[node].rate_hz:
        server.add(Background(server, agenda, executor, node))


class Background:
    """A server that has been started again has lost the jobs that came before."""

    def __init__(self, server: Server, agenda: Agenda, executor: TimerExecutor, node: int) -> None:
        self._server = server
        self._agenda = agenda
        self._executor = executor
        self._node = node
        self._number = 0
        self._arrives_s = self._gap_s()
        agenda.call_at(0.0, _PRECEDENCE, self._begin)

    def _begin(self) -> None:
        while self._arrives_s < self._server.now_s - self._server.world.patience_s:
            self._go_to_next()
        self._agenda.call_at(self._arrives_s, _PRECEDENCE, self._admit)

    def _admit(self) -> None:
        """Offer the computer the job that arrives. If it is rejected, it vanishes."""
        load = self._executor.load()
        if load.jobs >= MOST_BACKGROUND_AT_ONCE:
            raise InputError(PILE_UP)
        with as_compiled():
            what = background_job(self._server.world.tables, self._node, self._number, load.cpu_hz, self._arrives_s)
        self._executor.submit(TimedRun(what, _PRECEDENCE), lambda _: None)
        self._go_to_next()
        self._agenda.call_at(self._arrives_s, _PRECEDENCE, self._admit)

    def _go_to_next(self) -> None:
        self._number += 1
        self._arrives_s += self._gap_s()

    def _gap_s(self) -> float:
        with as_compiled():
            return float(background_gap_s(self._server.world.tables, self._node, self._number))
