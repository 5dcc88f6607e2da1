"""One SV, without any I/O: a server that has the last word on its lease, and says where it is."""

import math

from offramp.model.broadcasts import SV_LEAD, next_broadcast_s
from offramp.model.episode import NOBODY, UNLIMITED
from offramp.model.lease import Lease, budget_covers, budget_left_j, held_by_another, take_lease
from offramp.model.mobility import in_range, period_at
from offramp.model.resource import Resource
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.checks import check_execute
from offramp.protocol.messages import motion_message, motion_of, refusal
from offramp.runtime.server.agenda import Agenda
from offramp.runtime.server.background import add_background
from offramp.runtime.server.cancels import Cancels
from offramp.runtime.server.computing import Computing
from offramp.runtime.server.member import Server
from offramp.runtime.server.orders import MAX_JOBS, Order, OrderBook, effective_s
from offramp.runtime.server.reminders import Reminders
from offramp.runtime.server.timer_executor import TimerExecutor
from offramp.runtime.server.uploads import Uploads
from offramp.wire.v1.offloading_pb2 import Cancel, Execute, Refused, Result, SvStatus


def new_svs(world: ShardWorld) -> dict[str, Server]:
    """Return a process's SVs, by their ids."""
    return {name: _new_sv(world, name) for name in world.members}


def _new_sv(world: ShardWorld, name: str) -> Server:
    row = world.sv_rows[name]
    vehicle = world.vehicles[row]
    server = Server(world, name)

    def send_back(_: Order, result: Result) -> None:
        """Send a result with where the SV is when the computing ends. The RV times the last leg from that."""
        result.motion.CopyFrom(motion_message(world.where(row, result.back_s), result.back_s))
        server.outbox.append(result)

    computer = Resource(
        units=vehicle.cores, discipline=vehicle.discipline, cpu_hz=vehicle.cpu_hz, capacity=vehicle.capacity
    )
    agenda = server.add(Agenda(server, computer))
    executor = server.add(TimerExecutor(server, agenda))
    orders = server.add(OrderBook(server))
    leasing = server.add(Leasing(server, executor))
    reminders = server.add(Reminders(server, orders, executor, leasing.status))
    uploads = server.add(Uploads(server, agenda, agenda.add_link(Resource(units=UNLIMITED)), orders, reminders))
    computing = server.add(Computing(server, agenda, executor, orders, reminders, send_back))
    executes = server.add(SvExecutes(server, agenda, orders, leasing, uploads, computing))
    server.add(Cancels(server, agenda, orders, executes.drop_claims))
    add_background(server, agenda, executor)
    server.keep_time(leasing)
    return server


class Leasing:
    """An SV's lease, and the status in which it tells of that once a broadcast period."""

    def __init__(self, server: Server, executor: TimerExecutor) -> None:
        self._server = server
        self._executor = executor
        self._row = server.world.sv_rows[server.name]
        self._vehicle = server.world.vehicles[self._row]
        self.lease = Lease()
        self.due_s = -math.inf

    def wake(self) -> None:
        server = self._server
        world = server.world
        if server.now_s < self.due_s:
            return
        self.lease_if_restarted()
        self.due_s = next_broadcast_s(server.now_s, world.constants.broadcast_s, SV_LEAD)
        here = world.where(self._row, server.now_s)
        if here.on_road:
            server.outbox.append(self.status(world.rsu_ids[world.nearest_rsu(here)]))

    def lease_if_restarted(self) -> None:
        """If it starts in mid-episode, count as leased for that slot. Before the restart it may have been."""
        if self.due_s == -math.inf and self._server.now_s > 0:
            self.lease.slot = period_at(self._server.now_s, self._server.world.constants.slot_s)

    def reason_to_refuse(self, rv: int, execute: Execute, cpu_hz: float) -> Refused.Reason.ValueType | None:
        """Return why that RV may not have its subtask run here at that speed, or None if it may."""
        world = self._server.world
        constants = world.constants
        decided_s = effective_s(execute)
        if not in_range(constants, motion_of(execute.motion), world.where(self._row, execute.motion.at_s)):
            return Refused.REASON_OUT_OF_RANGE
        if held_by_another(constants, self.lease, rv, decided_s):
            return Refused.REASON_LEASED
        left_j = budget_left_j(constants, self.lease, self._vehicle.energy_budget_j, decided_s)
        if not budget_covers(constants, left_j, world.computation(execute, cpu_hz)):
            return Refused.REASON_OUT_OF_ENERGY
        return None

    def status(self, receiver: str = "") -> SvStatus:
        server = self._server
        world = server.world
        status = SvStatus(
            episode=world.episode,
            sender=server.name,
            receiver=receiver,
            motion=motion_message(world.where(self._row, server.now_s), server.now_s),
            cpu_hz=self._vehicle.cpu_hz,
            energy_budget_j=self._vehicle.energy_budget_j,
            holder="" if self.lease.holder == NOBODY else world.vehicle_ids[self.lease.holder],
            lease_slot=self.lease.slot,
            spent_j=self.lease.spent_j,
        )
        self._executor.tell_jobs(status)
        return status


class SvExecutes:
    """Takes an Execute through its legs at an SV: a V2V transfer, and then the computing or the next radio leg."""

    def __init__(
        self,
        server: Server,
        agenda: Agenda,
        orders: OrderBook,
        leasing: Leasing,
        uploads: Uploads,
        computing: Computing,
    ) -> None:
        self._server = server
        self._agenda = agenda
        self._orders = orders
        self._leasing = leasing
        self._uploads = uploads
        self._computing = computing
        self.claims: dict[tuple[str, int], str] = {}  # The task of each announced Execute, by its RV and number.
        server.on(Execute, self._take, lambda execute: check_execute(server.world, execute, server.now_s))

    def drop_claims(self, cancel: Cancel) -> None:
        """Expect no more uploads of a task that has failed. Its lease and budget stay taken."""
        failed = cancel.sender, cancel.task
        self.claims = {key: task for key, task in self.claims.items() if (key[0], task) != failed}

    def _take(self, execute: Execute) -> None:
        if not self._orders.is_fresh(execute):
            return
        self._leasing.lease_if_restarted()
        self._agenda.catch_up(effective_s(execute))
        if execute.HasField("onward"):
            self._relay(execute)
        else:
            self._serve(execute)

    def _serve(self, execute: Execute) -> None:
        """Take the lease, unless a claim has, and compute the subtask once it has been uploaded."""
        world = self._server.world
        rv = world.rv_rows[execute.sender]
        cpu_hz = self._computing.speed_hz(execute)
        was_claimed = self.claims.pop((execute.sender, execute.number), None) is not None
        reason = None if was_claimed else self._leasing.reason_to_refuse(rv, execute, cpu_hz)
        if reason:
            self._server.outbox.append(refusal(execute, reason, status=self._leasing.status()))
            return
        if execute.is_claim:
            self.claims[execute.sender, execute.number] = execute.task
            if len(self.claims) > MAX_JOBS:  # An RV that gives an upload up does not say so.
                del self.claims[next(iter(self.claims))]
        else:
            order = self._orders.admit(execute)
            if not order:
                return
            self._uploads.start(order, execute, lambda at_s: self._computing.start(order, execute, at_s))
        if not was_claimed:
            what = world.computation(execute, cpu_hz)
            take_lease(world.constants, self._leasing.lease, rv, effective_s(execute), what)

    def _relay(self, execute: Execute) -> None:
        """Receive an upload, and then have its next receiver time the next radio leg. That takes no lease."""
        server = self._server
        order = self._orders.admit(execute)
        if not order:
            return

        def send_on(at_s: float) -> None:
            self._orders.close(order)
            onward = execute.onward
            onward.sent_by = server.name
            onward.hops.extend(order.hops)
            onward.motion.at_s = at_s
            onward.expires_s = server.now_s + max(execute.expires_s - execute.motion.at_s, 0.0)
            server.outbox.append(onward)

        self._uploads.start(order, execute, send_on)
