"""What every service is at heart: an object that takes a time and a message and returns what to send."""

from typing import Protocol

from offramp.protocol.messages import Message


class Member(Protocol):
    """An RV, an SV, an RSU, the cloud or the BS."""

    @property
    def due_s(self) -> float:
        """The scenario time at which it wants `wake` called; infinite if never."""

    def wake(self, now_s: float) -> list[Message]: ...

    def receive(self, now_s: float, message: Message) -> list[Message]: ...
