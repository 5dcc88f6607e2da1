"""A testbed's part of Redis: the snapshots' channel, and the stream of events."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from google.protobuf.message import DecodeError
from redis.asyncio import Redis
from redis.asyncio.client import PubSub
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, RedisError

from offramp.errors import InputError
from offramp.wire.checks import BadMessage
from offramp.wire.transport import RETRY_S
from offramp.wire.v1.base_station_pb2 import RunEvent, Snapshot

_TIMEOUT_S = 1.0
_EVENTS_KEPT = 200
_EVENT_WAIT_MS = 300
_EVENTS_READ = 10
_MAX_SNAPSHOT_BYTES = 32_000_000

log = logging.getLogger(__name__)


class Bus:
    """Calls raise RedisError at once when Redis is away. Callers go on, since the next message is whole."""

    def __init__(self, url: str, testbed: str) -> None:
        try:
            # The client's own timeouts can swallow a task's cancellation on Python 3.11, so `_in_time` has them.
            self._redis: Redis = Redis.from_url(url, socket_timeout=None, retry=Retry(NoBackoff(), 0))
        except ValueError:
            raise InputError("--redis must be a URL such as redis://127.0.0.1:6379") from None
        self._snapshots = f"offramp:{testbed}:snapshots"
        self._events, self._last_id = f"offramp:{testbed}:events", b"0"
        self._garbage = 0

    async def aclose(self) -> None:
        await self._redis.aclose()

    async def ping(self) -> None:
        await _in_time(self._redis.ping())

    async def forget(self) -> None:
        """Leave nothing of this testbed behind in Redis, and close."""
        with contextlib.suppress(RedisError, InputError):
            await _in_time(self._redis.delete(self._events))
        await self.aclose()

    async def shut_down(self) -> None:
        with contextlib.suppress(RedisError):
            await _in_time(self._redis.shutdown(nosave=True))

    async def publish(self, snapshot: Snapshot) -> None:
        await _in_time(self._redis.publish(self._snapshots, snapshot.SerializeToString()))

    async def subscribe(self, take: Callable[[Snapshot], None]) -> None:
        """Pass on each snapshot until cancelled, and subscribe again whenever Redis has been away."""
        while True:
            try:
                async with self._redis.pubsub() as subscription:
                    await _in_time(subscription.subscribe(self._snapshots))
                    while message := await _next_message(subscription):
                        if message["type"] == "message":
                            self._pass_on(message["data"], take)
            except RedisError as error:
                log.debug("no snapshots: %s", error)
                await asyncio.sleep(RETRY_S)

    async def announce(self, event: RunEvent) -> None:
        await _in_time(self._redis.xadd(self._events, {"event": event.SerializeToString()}, maxlen=_EVENTS_KEPT))

    async def latest_event(self) -> RunEvent | None:
        """`new_events` goes on from it."""
        entries = await _in_time(self._redis.xrevrange(self._events, count=_EVENTS_READ))
        return next(reversed(self._read(reversed(entries or []))), None)

    async def new_events(self) -> list[RunEvent]:
        """Those since the last that was read. If there are none, it waits a moment for one."""
        streams = await _in_time(self._redis.xread({self._events: self._last_id}, block=_EVENT_WAIT_MS))
        return self._read(entry for _, entries in streams or () for entry in entries)

    def _read(self, entries: Iterable[tuple[bytes, dict[bytes, bytes]]]) -> list[RunEvent]:
        events = []
        for entry_id, fields in entries:
            self._last_id = entry_id
            with contextlib.suppress(DecodeError, KeyError):
                events.append(RunEvent.FromString(fields[b"event"]))
        return [event for event in events if event.run_folder]

    def _pass_on(self, data: bytes, take: Callable[[Snapshot], None]) -> None:
        try:
            if len(data) > _MAX_SNAPSHOT_BYTES:
                raise BadMessage(f"it has over {_MAX_SNAPSHOT_BYTES:,} bytes")
            take(Snapshot.FromString(data))
        except (DecodeError, BadMessage) as error:
            self._garbage += 1
            if self._garbage.bit_count() == 1:  # Ever more rarely, so that a flood cannot fill the log.
                log.warning(
                    "ignored %d bad messages on the snapshot channel, the last because %s", self._garbage, error
                )


async def _next_message(subscription: PubSub) -> Any:
    """None if even a ping goes unanswered, as on a connection whose cable was cut."""
    if message := await subscription.get_message(timeout=_TIMEOUT_S):
        return message
    await _in_time(subscription.ping())
    return await subscription.get_message(timeout=_TIMEOUT_S)


async def _in_time(command: Awaitable[Any]) -> Any:
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            return await command
    except AuthenticationError:
        raise InputError("Redis refuses the password; write it in --redis as redis://:PASSWORD@HOST:PORT") from None
    except TimeoutError:
        raise RedisError(f"no answer within {_TIMEOUT_S:g} s") from None
