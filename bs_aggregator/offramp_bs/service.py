"""The BS's process: gRPC and Redis around the run and the aggregator."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable

import grpc
from google.protobuf.empty_pb2 import Empty
from redis.exceptions import RedisError

from offramp.errors import InputError
from offramp.wire.bus import Bus
from offramp.wire.clock import ScenarioClock, SharedClock
from offramp.wire.process import in_background
from offramp.wire.scene import Scene
from offramp.wire.stage import Stage
from offramp.wire.transport import Context, Endpoint, Listener, listening, refusing_bad_messages
from offramp.wire.v1.base_station_pb2 import JoinRequest, Orders, RsuReport, RunEvent, Snapshot, TaskRecord, Time
from offramp.wire.v1.base_station_pb2_grpc import add_BaseStationServicer_to_server
from offramp_bs.aggregator import Aggregator
from offramp_bs.run import Run

_EVENT_PERIOD_S = 0.25

log = logging.getLogger(__name__)


class BaseStation:
    def __init__(self, run: Run, endpoint: Endpoint, bus: Bus) -> None:
        self._run, self._endpoint, self._bus = run, endpoint, bus
        self._clock = SharedClock()
        self._stage: Stage | None = None
        self._changed = asyncio.Event()
        self._unpublished: asyncio.Queue[Snapshot] = asyncio.Queue(1)
        self._redis_is_up: bool | None = None

    async def run(self) -> None:
        """Until the last episode is on record."""
        async with contextlib.aclosing(self._bus), listening(self._endpoint, self._register) as listener:
            try:
                async with in_background(self._announce(listener)), in_background(self._broadcast()):
                    await self._until(lambda: bool(self._redis_is_up) and not self._run.roll.missing())
                    while not self._run.is_over:
                        await self._play_episode()
            finally:
                self._signal_change()
                with contextlib.suppress(RedisError):
                    await self._bus.announce(self._event(RunEvent.PHASE_OVER))

    def _register(self, server: grpc.aio.Server) -> None:
        add_BaseStationServicer_to_server(self, server)  # type: ignore[arg-type]

    async def _play_episode(self) -> None:
        play = self._run.begin_episode(self._clock.unix_s())
        clock = ScenarioClock(self._clock, play.origin_s, self._run.plan.time_scale)
        self._stage = Stage(play.number, clock, {"bs": Aggregator(Scene(play.own_briefing))}, self._queue_snapshot)
        log.info("episode %d, with %d tasks", play.number, len(play.ledger))
        self._signal_change()
        try:
            await self._until(lambda: play.ledger.complete)
        finally:
            self._stage.close()
            self._run.end_episode(clock.now_s())

    def _signal_change(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._changed.wait()

    def _queue_snapshot(self, snapshot: Snapshot) -> None:
        if self._unpublished.full():
            self._unpublished.get_nowait()
        self._unpublished.put_nowait(snapshot)

    async def _broadcast(self) -> None:
        while True:
            with contextlib.suppress(RedisError):  # `_announce` tells of it.
                await self._bus.publish(await self._unpublished.get())

    async def _announce(self, listener: Listener) -> None:
        while True:
            was_up = self._redis_is_up
            try:
                await self._bus.announce(self._event(RunEvent.PHASE_PLAYING if self._stage else RunEvent.PHASE_WAITING))
                self._redis_is_up = True
            except RedisError as error:
                self._redis_is_up = False
                if was_up is not False:
                    log.warning("cannot reach Redis, and will keep trying: %s", error)
            if self._redis_is_up != was_up:
                await listener.set_serving(self._redis_is_up)
                self._signal_change()
            await asyncio.sleep(_EVENT_PERIOD_S)

    def _event(self, phase: RunEvent.Phase.ValueType) -> RunEvent:
        run = self._run
        event = RunEvent(run_folder=str(run.folder.path), phase=phase, unix_s=self._clock.unix_s())
        event.waiting_for.extend(run.roll.missing())
        if run.play and self._stage:
            event.episode, event.now_s = run.play.number, self._stage.clock.now_s()
            event.tasks, event.finished = len(run.play.ledger), len(run.play.ledger.recorded)
        return event

    async def GetTime(self, _: Empty, context: Context) -> Time:
        return Time(unix_s=self._clock.unix_s())

    async def Join(self, request: JoinRequest, context: Context) -> AsyncIterator[Orders]:
        try:
            self._run.admit(request)
        except InputError as error:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
        log.info("%s %d/%d joined from %s", request.kind, request.shard, request.shards, request.address)
        self._signal_change()
        yield Orders()
        told: tuple[object, object] = (None, None)
        while not self._run.is_over:
            changed, briefing, addresses = self._changed, self._run.briefing(request), self._run.addresses()
            if briefing and (briefing.episode, addresses) != told:
                yield Orders(addresses=addresses, briefing=None if briefing.episode == told[0] else briefing)
                told = briefing.episode, addresses
            await changed.wait()
        yield Orders(dismissed=True)

    async def Report(self, report: RsuReport, context: Context) -> Empty:
        async with refusing_bad_messages(context):
            if self._stage and self._run.play:
                self._stage.deliver(report)
        return Empty()

    async def Record(self, record: TaskRecord, context: Context) -> Empty:
        async with refusing_bad_messages(context):
            self._run.record(record)
        if self._run.play and self._run.play.ledger.complete:
            self._signal_change()
        return Empty()
