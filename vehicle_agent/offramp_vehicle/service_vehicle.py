"""One SV, without any I/O: a server that has the last word on its lease, and says where it is."""

import math

from offramp.model.channel import Channel
from offramp.model.episode import NOBODY
from offramp.model.lease import Lease, budget_covers, budget_left_j, held_by_another, take_lease
from offramp.model.mobility import in_range, period_at
from offramp.model.resource import Computer
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.checks import BadMessage, check_execute
from offramp.protocol.messages import Message, answer, motion_message, motion_of, refusal
from offramp.runtime.member import SV_LEAD, next_broadcast_s
from offramp.runtime.server import Order, Server, effective_s
from offramp.wire.v1.offloading_pb2 import Execute, Refused, Result, SvStatus, Timing, Uploaded


class ServiceVehicle(Server):
    """Each RV has a link of its own to it. `_claims` has the number of the Execute that each has announced."""

    def __init__(self, world: ShardWorld, name: str) -> None:
        self._name, self._row = name, world.sv_rows[name]
        self._vehicle, self._lease, self._claims = world.vehicles[self._row], Lease(), dict[int, int]()
        super().__init__(world, Computer(self._vehicle.cpu_hz, self._vehicle.cores, self._vehicle.discipline))
        self._report_s = -math.inf

    def _mind_restart(self) -> None:
        """One that starts within a slot may have been leased in it, and spent its budget."""
        if self._report_s == -math.inf and self._now_s > 0:
            self._lease.slot = period_at(self._now_s, self._world.constants.slot_s)

    def _report(self) -> None:
        world = self._world
        self._mind_restart()
        self._report_s = next_broadcast_s(self._now_s, world.constants.broadcast_s, SV_LEAD)
        if (here := world.where(self._row, self._now_s)).on_road:
            self._said.append(self._status(world.rsu_ids[world.nearest_rsu(here)]))

    def _take(self, message: Message) -> None:
        if not isinstance(message, Execute):
            raise BadMessage(f"an SV takes no {type(message).__name__}")
        check_execute(self._world, message, self._now_s)
        if not self._is_fresh(message):
            return
        self._mind_restart()
        self._catch_up(effective_s(message))
        rv = self._world.rv_rows[message.sender]
        was_claimed = self._claims.pop(rv, None) == message.number
        if not was_claimed and (reason := self._reason_to_refuse(rv, message)):
            self._said.append(refusal(message, reason, status=self._status()))
            return
        if message.is_claim:
            self._claims[rv] = message.number
        elif order := self._admit(message):
            self._upload(order, message, self._channels.setdefault(rv, Channel()))
        else:
            return
        if not was_claimed:
            constants, decided_s = self._world.constants, effective_s(message)
            take_lease(constants, self._lease, rv, decided_s, self._vehicle.cpu_hz, message.cycles)

    def _uploaded(self, order: Order, at_s: float) -> None:
        del self._channels[order.rv]
        self._join(order, at_s)

    def _queued(self, order: Order, timing: Timing) -> Uploaded:
        return answer(order.request, Uploaded, timing=timing, status=self._status())

    def _send_back(self, order: Order, result: Result) -> None:
        result.motion.CopyFrom(motion_message(self._world.where(self._row, result.back_s), result.back_s))
        self._said.append(result)

    def _reason_to_refuse(self, rv: int, execute: Execute) -> Refused.Reason.ValueType | None:
        constants, decided_s = self._world.constants, effective_s(execute)
        if not in_range(constants, motion_of(execute.motion), self._world.where(self._row, execute.motion.at_s)):
            return Refused.REASON_OUT_OF_RANGE
        if held_by_another(constants, self._lease, rv, decided_s):
            return Refused.REASON_LEASED
        left_j = budget_left_j(constants, self._lease, self._vehicle.energy_budget_j, decided_s)
        is_covered = budget_covers(constants, left_j, self._vehicle.cpu_hz, execute.cycles)
        return None if is_covered else Refused.REASON_OUT_OF_ENERGY

    def _status(self, receiver: str = "") -> SvStatus:
        world, lease, now_s = self._world, self._lease, self._now_s
        return SvStatus(
            episode=world.episode,
            sender=self._name,
            receiver=receiver,
            motion=motion_message(world.where(self._row, now_s), now_s),
            cpu_hz=self._vehicle.cpu_hz,
            energy_budget_j=self._vehicle.energy_budget_j,
            free_s=self._computer.empty_s,
            jobs=self._computer.jobs,
            holder="" if lease.holder == NOBODY else world.vehicle_ids[lease.holder],
            lease_slot=lease.slot,
            spent_j=lease.spent_j,
        )
