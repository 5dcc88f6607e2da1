"""A scenario's `faults`: times in which a member is silent."""

from offramp.protocol.briefing import ShardWorld
from offramp.protocol.messages import Message
from offramp.runtime.delays import with_delays
from offramp.runtime.member import Member
from offramp.wire.v1.base_station_pb2 import TaskRecord


class _Silenced:
    """A member that in some windows hears nothing and is not heard, but works on. Task records still reach the BS."""

    def __init__(self, member: Member, windows_s: list[tuple[float, float]]) -> None:
        self._member = member
        self._windows_s = windows_s

    @property
    def due_s(self) -> float:
        return self._member.due_s

    def wake(self, now_s: float) -> list[Message]:
        messages = self._member.wake(now_s)
        return [sent for sent in messages if isinstance(sent, TaskRecord)] if self._is_silent(now_s) else messages

    def receive(self, now_s: float, message: Message) -> list[Message]:
        return [] if self._is_silent(now_s) else self._member.receive(now_s, message)

    def _is_silent(self, now_s: float) -> bool:
        return any(from_s <= now_s < until_s for from_s, until_s in self._windows_s)


def in_scenario(world: ShardWorld, members: dict[str, Member]) -> dict[str, Member]:
    """Return the members under the scenario's faults and network.

    A message is missed if it arrives in a silence, whenever it was sent.
    """
    windows_s: dict[str, list[tuple[float, float]]] = {}
    for fault in world.faults:
        windows_s.setdefault(fault.member, []).append((fault.from_s, fault.until_s))
    silenced: dict[str, Member] = {
        name: _Silenced(members[name], windows_s[name]) for name in members if name in windows_s
    }
    return with_delays(world, members | silenced)
