"""What a wired server tells the BS once a broadcast period."""

import math

from offramp.model.broadcasts import RSU_LEAD, next_broadcast_s
from offramp.model.loads import reported_load
from offramp.model.resource import RESERVED
from offramp.runtime.server.member import Server
from offramp.runtime.server.timer_executor import TimerExecutor
from offramp.wire.v1.base_station_pb2 import RsuReport
from offramp_rsu.outlooks import Outlooks
from offramp_rsu.outputs import Outputs
from offramp_rsu.wires import Wires


class Reports:
    """Sends the server's report when it is due. The cloud has no `outlooks`, and so hears no vehicles."""

    def __init__(
        self, server: Server, executor: TimerExecutor, wires: Wires, outputs: Outputs, outlooks: Outlooks | None
    ) -> None:
        self._wires = wires
        self._server = server
        self._executor = executor
        self._outputs = outputs
        self._outlooks = outlooks
        self.due_s = -math.inf
        server.keep_time(self)

    def wake(self) -> None:
        server = self._server
        if server.now_s < self.due_s:
            return
        self.due_s = next_broadcast_s(server.now_s, server.world.constants.broadcast_s, RSU_LEAD)
        server.outbox.append(self._new_report())
        self._outputs.ask_owners()

    def _new_report(self) -> RsuReport:
        server = self._server
        load = self._executor.load()
        since_s = max(server.now_s, 0.0)  # A live run leads in before time 0.
        report = RsuReport(episode=server.world.episode, sender=server.name, receiver="bs")
        real = self._executor.real_backlog()
        report.backlog_s = max((real.free_s if real else load.empty_s) - since_s, 0.0)
        if server.world.shares_loads:
            jobs, free_s, held_shares, waiting_shares = reported_load(load, server.now_s)
            report.load.sender = server.name
            report.load.jobs = jobs
            report.load.free_s = free_s
            if jobs and load.discipline == RESERVED and not real:
                report.load.shares.held = held_shares
                report.load.shares.waiting = waiting_shares
            if real:
                report.load.jobs = max(jobs, real.jobs)
                report.load.free_s = max(report.load.free_s, real.free_s)
            report.load.wires.extend(self._wires.loads())
            if self._outlooks and server.world.constants.any_access:
                self._outlooks.tell_links(report.load)
        if self._outlooks:
            self._outlooks.report_heard(report)
        return report
