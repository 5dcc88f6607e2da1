"""What every service is at heart: an object that takes a time and a message and returns what to send."""

import math
from typing import Protocol

from offramp.protocol.messages import Message

SILENT_PERIODS = 5
"""A server that has not been heard of for this many broadcast periods is forgotten."""

# Each hop leads the next, so that an SV's status is in every RSU's hands by the broadcast instant.
SV_LEAD = 3
RSU_LEAD = 2
BS_LEAD = 1
_HOP_S = 0.01


class Member(Protocol):
    @property
    def due_s(self) -> float:
        """The scenario time at which it wants `wake` called; infinite if never."""

    def wake(self, now_s: float) -> list[Message]: ...

    def receive(self, now_s: float, message: Message) -> list[Message]: ...


def next_broadcast_s(now_s: float, broadcast_s: float, lead: int) -> float:
    lead_s = lead * min(_HOP_S, broadcast_s / 10)
    return (math.floor((now_s + lead_s) / broadcast_s + 1e-6) + 1) * broadcast_s - lead_s
