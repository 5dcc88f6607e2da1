"""A scenario's `network`: a member stamps what it sends, and holds what it gets until the link has it there.

The host's own latency passes within that time. Where the real journey is the longer, it counts instead.
"""

import contextlib
import heapq
import itertools
import math

from offramp.protocol.briefing import ShardWorld
from offramp.protocol.checks import BadMessage, check_known, check_numbers
from offramp.protocol.messages import Addressed, Message
from offramp.protocol.network import Network
from offramp.runtime.member import Member
from offramp.wire.v1.base_station_pb2 import Snapshot, TaskRecord
from offramp.wire.v1.offloading_pb2 import Execute

MAX_HELD = 100_000
"""A member drops what would be more."""
_EARLIEST_S = -1e9


class _Delayed:
    """A member that gets each message only once its link has delivered it."""

    def __init__(self, world: ShardWorld, network: Network, name: str, member: Member) -> None:
        self._world = world
        self._network = network
        self._name = name
        self._member = member
        self._held: list[tuple[float, int, Addressed | Snapshot]] = []
        self._tickets = itertools.count()
        self._latest_s: dict[str, float] = {}

    @property
    def due_s(self) -> float:
        return min(self._member.due_s, self._held[0][0] if self._held else math.inf)

    def wake(self, now_s: float) -> list[Message]:
        if not self._held or self._held[0][0] > now_s:
            return _stamped(self._member.wake(now_s), now_s)
        _, _, message = heapq.heappop(self._held)
        with contextlib.suppress(BadMessage):  # Its sender's call has long returned.
            return _stamped(self._member.receive(now_s, message), now_s)
        return []

    def receive(self, now_s: float, message: Message) -> list[Message]:
        if isinstance(message, TaskRecord) or not message.HasField("passage"):  # Such as a load test's.
            return _stamped(self._member.receive(now_s, message), now_s)
        sender = _last_sender(message)
        sent_s = message.passage.sent_s
        check_known(sender, self._world.member_ids, "member")
        check_numbers(message.passage, "sent_s", least=_EARLIEST_S, most=now_s + self._world.patience_s)
        delay_s = self._network.one_way_s(sender, self._name, sent_s)
        # A link is a stream, so no message overtakes another.
        arrives_s = max(sent_s + delay_s, self._latest_s.get(sender, now_s), now_s)
        self._latest_s[sender] = arrives_s
        message.passage.delay_s = arrives_s - sent_s
        if len(self._held) < MAX_HELD:
            heapq.heappush(self._held, (arrives_s, next(self._tickets), message))
        return []


def _last_sender(message: Addressed | Snapshot) -> str:
    """Return the member at the other end of the link that a message has come over."""
    if isinstance(message, Snapshot):
        return "bs"
    if isinstance(message, Execute) and message.sent_by:
        return message.sent_by
    return message.sender


def _stamped(messages: list[Message], now_s: float) -> list[Message]:
    """Write the time of sending into each message that travels over a link, and return the messages."""
    for message in messages:
        if not isinstance(message, TaskRecord):
            message.passage.sent_s = now_s
    return messages


def with_delays(world: ShardWorld, members: dict[str, Member]) -> dict[str, Member]:
    """Return the members behind the scenario's network, if it has one."""
    if not world.network:
        return members
    return {name: _Delayed(world, world.network, name, member) for name, member in members.items()}
