"""Plays a process's members against the real clock."""

import asyncio
import math
from collections.abc import Callable

from offramp.protocol.briefing import ShardWorld
from offramp.protocol.checks import BadMessage
from offramp.protocol.messages import Addressed, Message
from offramp.runtime import telemetry
from offramp.runtime.clock import ScenarioClock, SharedClock
from offramp.runtime.faults import in_scenario
from offramp.runtime.member import Member


class MemberDriver:
    """Delivers one episode's messages to its members, and wakes each member when it is due.

    A member's failure goes to the event loop's exception handler, which ends the service.
    """

    def __init__(
        self, world: ShardWorld, clock: SharedClock, members: dict[str, Member], send: Callable[[Message], None]
    ) -> None:
        self.world = world
        self.members = in_scenario(world, members)
        self._send = send
        self.clock = ScenarioClock(clock, world.origin_s, world.time_scale)
        self._loop = asyncio.get_running_loop()
        self._timers: dict[str, tuple[float, asyncio.Handle]] = {}
        self._latest_s = dict.fromkeys(members, -math.inf)
        for name in members:
            self._arm(name)

    def close(self) -> None:
        for _, timer in self._timers.values():
            timer.cancel()

    def deliver(self, message: Addressed) -> None:
        self.deliver_to(message.receiver, message)

    def deliver_to(self, name: str, message: Message) -> None:
        """Give a member a message, and send its answers. A message of another episode is dropped."""
        if message.episode != self.world.episode:
            return
        if name not in self.members:
            raise BadMessage(f"`{name[:200]}` is not hosted here")
        telemetry.note("received", message)
        try:
            self._send_all(self.members[name].receive(self._now_s(name), message))
            # If that made it due, it wakes after the messages that came with this one, so RVs choose together.
            self._arm(name)
        except BadMessage:
            raise
        except Exception as error:
            self._loop.call_exception_handler({"message": f"{name} failed", "exception": error})

    def _send_all(self, messages: list[Message]) -> None:
        for message in messages:
            self._send(message)
            telemetry.note("sent", message)

    def _now_s(self, name: str) -> float:
        """Return the time for this member, which never goes back, even when the clock is corrected."""
        now_s = max(self._latest_s[name], self.clock.now_s())
        self._latest_s[name] = now_s
        return now_s

    def poke(self, name: str) -> None:
        """Set a member's timer anew, after something other than a message has made it due."""
        if name in self.members:
            self._arm(name)

    def _arm(self, name: str) -> None:
        """Make sure that a timer rings no later than the member is due."""
        due_s = self.members[name].due_s
        armed_s, timer = self._timers.get(name, (math.inf, None))
        # An earlier timer is left to fire and find nothing due, which is cheaper than moving it each time.
        if due_s < armed_s:
            if timer:
                timer.cancel()
            self._timers[name] = due_s, self._loop.call_later(self.clock.wait_s(due_s), self._ring, name)

    def _ring(self, name: str) -> None:
        """Wake a member for as long as it is due."""
        due_s, _ = self._timers.pop(name)
        # Timers are rounded to milliseconds. One that rings a little early counts as on time.
        self._latest_s[name] = max(self._now_s(name), due_s)
        member = self.members[name]
        while member.due_s <= self._latest_s[name]:
            self._send_all(member.wake(self._now_s(name)))
        self._arm(name)
