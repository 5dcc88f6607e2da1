"""The member that holds a server's parts."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from offramp.protocol.briefing import ShardWorld
from offramp.protocol.checks import BadMessage
from offramp.protocol.messages import Message
from offramp.runtime.member import Member

Taken = TypeVar("Taken", bound=Message)
Part = TypeVar("Part")

_DUE_S: Callable[["Timed"], float] = operator.attrgetter("due_s")


class Timed(Protocol):
    """A part that acts by itself."""

    @property
    def due_s(self) -> float:
        """When it next wants `wake` called; infinite if never."""

    def wake(self) -> None:
        """Do what is due, if anything. It is called whenever the server wakes."""


class Server(Member):
    """Hands messages and wake-ups to its parts, which read `now_s` and put what they say into `outbox`."""

    def __init__(self, world: ShardWorld, name: str) -> None:
        self.world = world
        self.name = name
        self.now_s = -math.inf
        self.outbox: list[Message] = []
        self._parts: dict[type, Any] = {}
        self._timed: list[Timed] = []
        self._checks = defaultdict[type, list[Callable[[Any], None]]](list)
        self._handlers: dict[type, list[Callable[[Any], None]]] = {}

    def add(self, part: Part) -> Part:
        """Keep a part, and return it."""
        self._parts[type(part)] = part
        return part

    def part(self, kind: type[Part]) -> Part:
        """Return its part of that class."""
        found: Part = self._parts[kind]
        return found

    def keep_time(self, part: Timed) -> None:
        """Wake that part from now on, after those that came before it."""
        self._timed.append(part)

    def on(self, kind: type[Taken], handle: Callable[[Taken], None], check: Callable[[Taken], None] | None) -> None:
        """Have messages of that type handled, once all their checks have passed. A check raises BadMessage."""
        self._handlers.setdefault(kind, []).append(handle)
        if check:
            self._checks[kind].append(check)

    @property
    def due_s(self) -> float:
        return min(map(_DUE_S, self._timed))

    def wake(self, now_s: float) -> list[Message]:
        self.now_s = now_s
        for part in self._timed:
            part.wake()
        return self._take_outbox()

    def receive(self, now_s: float, message: Message) -> list[Message]:
        self.now_s = now_s
        handlers = self._handlers.get(type(message))
        if not handlers:
            raise BadMessage(f"{self.name} takes no {type(message).__name__}")
        for check in self._checks[type(message)]:
            check(message)
        for handle in handlers:
            handle(message)
        return self._take_outbox()

    def _take_outbox(self) -> list[Message]:
        messages = self.outbox
        self.outbox = []
        return messages
