"""A testbed's part of Redis: the snapshots' channel, the stream of events, and a serving fleet's list of servers."""

import asyncio
import contextlib
import logging
import math
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

from google.protobuf.message import DecodeError
from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.client import PubSub
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, NoPermissionError, RedisError, ResponseError

from offramp.errors import InputError
from offramp.net.transport import RETRY_S
from offramp.protocol.checks import BadMessage
from offramp.runtime.telemetry import Recurring
from offramp.wire.v1.base_station_pb2 import RunEvent, Snapshot
from offramp.wire.v1.serving_station_pb2 import ServerListing

ACL_RULES = "~offramp:* &offramp:* +ping +select +publish +subscribe +xadd +xlen +xread +xrevrange +set +exists +del"
"""Enough for the Redis user of every service."""

_TIMEOUT_S = 1.0
_EVENTS_KEPT = 200
_EVENT_WAIT_MS = 300
_EVENTS_READ = 10
_MAX_SNAPSHOT_BYTES = 32_000_000
_SLOWEST_BYTES_PER_S = 1_000_000

# The login is the shortest that leaves a sound address, so a password may hold / ? # @ as it is.
_URL = re.compile(
    r"(?P<scheme>rediss?://)(?:(?P<login>.*?)@)??(?P<server>(\[[^@]+\]|[^/?#@:]*)(:\d+)?(/[^@?]*)?(\?\w+=.*)?)",
    re.IGNORECASE,
)

log = logging.getLogger(__name__)


class Bus:
    """A client for one testbed's keys and channels.

    Calls raise RedisError at once when Redis is away. Callers go on, since the next message is whole. What Redis does
    not permit raises InputError, since trying again cannot mend it.
    """

    def __init__(self, url: str, testbed: str) -> None:
        self._redis = _client(url)
        self._snapshots = f"offramp:{testbed}:snapshots"
        self._servers = f"offramp:{testbed}:servers"
        self._events = f"offramp:{testbed}:events"
        self._last_id = b"0"
        self._watched = f"offramp:{testbed}:watched"
        self._garbage = Recurring()
        self._trouble = ""  # What last went wrong with the subscription, if nothing has gone right since.

    @property
    def why_no_snapshots(self) -> str:
        """The likely cause, for a subscriber that gets none."""
        return self._trouble or (
            f"none is published on the Redis channel {self._snapshots}; "
            "the BS must be running, with the same --redis and --testbed as the RSUs"
        )

    async def aclose(self) -> None:
        await self._redis.aclose()

    async def ping(self) -> None:
        await self._in_time(self._redis.ping())

    async def forget(self) -> None:
        """Leave nothing of this testbed behind in Redis, and close."""
        with contextlib.suppress(RedisError, InputError):
            await self._in_time(self._redis.delete(self._events, self._watched))
        await self.aclose()

    async def shut_down(self) -> None:
        with contextlib.suppress(RedisError, InputError):
            await self._in_time(self._redis.shutdown(nosave=True))

    async def publish(self, *snapshots: Snapshot) -> None:
        commands = self._redis.pipeline(transaction=False)
        size_bytes = 0
        for snapshot in snapshots:
            channel = f"{self._snapshots}:{snapshot.region}" if snapshot.regions else self._snapshots
            data = snapshot.SerializeToString()
            commands.publish(channel, data)
            size_bytes += len(data)
        await self._in_time(commands.execute(), _TIMEOUT_S + size_bytes / _SLOWEST_BYTES_PER_S)

    async def subscribe(self, take: Callable[[Snapshot], None], region: int = 0) -> None:
        """Pass on each snapshot for there until cancelled, and subscribe again whenever Redis has been away."""
        channels = self._snapshots, f"{self._snapshots}:{region}"
        await self._listen(channels, "snapshot", lambda data: take(Snapshot.FromString(data)))

    async def publish_listing(self, listing: ServerListing) -> None:
        data = listing.SerializeToString()
        await self._in_time(self._redis.publish(self._servers, data), _TIMEOUT_S + len(data) / _SLOWEST_BYTES_PER_S)

    async def subscribe_to_listings(self, take: Callable[[ServerListing], None]) -> None:
        """Do as `subscribe` does, with a serving BS's lists of servers."""
        await self._listen([self._servers], "servers'", lambda data: take(ServerListing.FromString(data)))

    async def _listen(self, channels: Sequence[str], name: str, take: Callable[[bytes], None]) -> None:
        while True:
            try:
                async with self._redis.pubsub() as subscription:
                    await self._in_time(subscription.subscribe(*channels))
                    while message := await self._next_message(subscription):
                        if message["type"] == "subscribe":
                            self._trouble = ""
                        elif message["type"] == "message":
                            self._pass_on(message["data"], name, take)
            except RedisError as error:
                self._trouble = f"Redis cannot be reached ({error})"
                await asyncio.sleep(RETRY_S)

    async def announce(self, event: RunEvent) -> None:
        await self._in_time(self._redis.xadd(self._events, {"event": event.SerializeToString()}, maxlen=_EVENTS_KEPT))

    async def has_events(self) -> bool:
        return bool(await self._in_time(self._redis.xlen(self._events)))

    async def note_watcher(self, for_s: float) -> None:
        await self._in_time(self._redis.set(self._watched, b"", px=math.ceil(for_s * 1000)))

    async def is_watched(self) -> bool:
        return bool(await self._in_time(self._redis.exists(self._watched)))

    async def latest_event(self) -> RunEvent | None:
        """Return the newest event, if there is one. `new_events` goes on from it."""
        newest_first = await self._in_time(self._redis.xrevrange(self._events, count=_EVENTS_READ))
        events = self._read(reversed(newest_first or []))
        return events[-1] if events else None

    async def current_event(self, is_wanted: Callable[[RunEvent], bool]) -> RunEvent:
        """Wait for an event of a run that is going on.

        The one that is there at first may be of an earlier run, so it counts only if it `is_wanted`.
        """
        first = None
        while True:
            with contextlib.suppress(RedisError):
                event = await self.latest_event()
                first = first or event
                if event and (event != first or is_wanted(event)):
                    return event
            await asyncio.sleep(RETRY_S)

    async def new_events(self) -> list[RunEvent]:
        """Return the events since the last that was read. If there are none, wait a moment for one."""
        streams = await self._in_time(
            self._redis.xread({self._events: self._last_id}, count=_EVENTS_READ, block=_EVENT_WAIT_MS)
        )
        return self._read(entry for _, entries in streams or () for entry in entries)

    def _read(self, entries: Iterable[tuple[bytes, dict[bytes, bytes]]]) -> list[RunEvent]:
        events = []
        for entry_id, fields in entries:
            self._last_id = entry_id
            with contextlib.suppress(DecodeError, KeyError):
                events.append(RunEvent.FromString(fields[b"event"]))
        return [event for event in events if event.run_folder]

    def _pass_on(self, data: bytes, name: str, take: Callable[[bytes], None]) -> None:
        try:
            if len(data) > _MAX_SNAPSHOT_BYTES:
                raise BadMessage(f"it has over {_MAX_SNAPSHOT_BYTES:,} bytes")
            take(data)
            self._trouble = ""
        except (DecodeError, BadMessage) as error:
            self._trouble = f"the last message on the {name} channel was refused, because {error}"
            if self._garbage.add():
                log.warning(
                    "ignored %d bad messages on the %s channel, the last because %s", self._garbage.count, name, error
                )

    async def _next_message(self, subscription: PubSub) -> Any:
        """Return the next message, or None if even a ping goes unanswered, as when a cable was cut."""
        with _explaining_refusals():  # Redis refuses a subscription by a message on it.
            if message := await subscription.get_message(timeout=_TIMEOUT_S):
                return message
            await self._in_time(subscription.ping())
            return await subscription.get_message(timeout=_TIMEOUT_S)

    async def _in_time(self, command: Awaitable[Any], timeout_s: float = _TIMEOUT_S) -> Any:
        """Return a command's reply, or raise RedisError if it takes too long."""
        try:
            with _explaining_refusals():
                async with asyncio.timeout(timeout_s):
                    return await command
        except TimeoutError:
            raise RedisError(f"no answer within {timeout_s:.0f} s") from None


@contextlib.contextmanager
def _explaining_refusals() -> Iterator[None]:
    try:
        yield
    except AuthenticationError:
        raise InputError("Redis refuses the password; write it in --redis as redis://:PASSWORD@HOST:PORT") from None
    except NoPermissionError as error:
        raise InputError(
            f"Redis denies its user what a run needs ({_reply_in(error)}); allow it with `ACL SETUSER NAME {ACL_RULES}`"
        ) from None
    except ResponseError as error:
        raise RedisError(_reply_in(error)) from None


def _reply_in(error: ResponseError) -> str:
    """Return what Redis said, without the command's arguments. The client repeats those, and so may the server."""
    reply = str(error).rpartition("of pipeline caused error: ")[2]
    return reply.partition(", with args")[0]


def _client(url: str) -> Redis:
    """Return a client for `--redis`. No error message repeats the URL, which may hold a password."""
    url = url.strip()
    if parts := _URL.fullmatch(url):
        url = f"{parts['scheme']}{quote(parts['login'] or '', safe='%:')}@{parts['server']}"
    try:
        options: dict[str, Any] = dict(parse_url(url))
        if options.get("protocol") in (3, "3"):  # The default, but asking for it changes the replies' shapes.
            del options["protocol"]
        # The client's own timeouts can swallow a task's cancellation on Python 3.11, so `_in_time` has them.
        options |= {"socket_timeout": None, "retry": Retry(NoBackoff(), 0)}
        options |= {"decode_responses": False, "legacy_responses": True}
        pool = ConnectionPool(**options)
        pool.make_connection()  # Opens nothing, but tries the options.
    except ValueError:
        raise InputError(
            "--redis must be a URL such as redis://127.0.0.1:6379 or redis://:PASSWORD@HOST:PORT"
        ) from None
    except (TypeError, RedisError):
        raise InputError("--redis has an option after its `?` that the Redis client does not take") from None
    return Redis.from_pool(pool)
