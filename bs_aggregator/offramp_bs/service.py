"""The BS's process: gRPC and Redis around the run and the aggregator."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import grpc
from google.protobuf.empty_pb2 import Empty
from redis.exceptions import RedisError

from offramp.errors import RunError
from offramp.net.bus import Bus
from offramp.net.finding import leave_address, leave_word_of_end
from offramp.net.joining import ABSENCE_S
from offramp.net.links import Downlinks
from offramp.net.transport import Context, Endpoint, Listener, listening, refusing_bad_messages
from offramp.policies import Policy
from offramp.protocol.briefing import GUEST, MOST_SUBMITTED_TASKS, ShardWorld
from offramp.protocol.messages import Addressed, Heartbeat, Message
from offramp.protocol.regions import SHORT_ROAD_RSUS, region_count
from offramp.runs.journal import JournalError
from offramp.runtime import telemetry
from offramp.runtime.driver import MemberDriver
from offramp.runtime.process import in_background
from offramp.runtime.registry import shard_name
from offramp.wire.v1.base_station_pb2 import (
    Filings,
    JoinRequest,
    Member,
    Orders,
    PipelineNames,
    RsuReport,
    RsuReports,
    RunEvent,
    Snapshot,
    Submission,
    TaskRecord,
)
from offramp.wire.v1.base_station_pb2_grpc import add_BaseStationServicer_to_server
from offramp.wire.v1.offloading_pb2 import Choice
from offramp_bs.aggregator import Aggregator, load_regions
from offramp_bs.current_episode import CurrentEpisode
from offramp_bs.health import HealthMonitor
from offramp_bs.joint_policy import JointPolicy
from offramp_bs.rollouts import RolloutService
from offramp_bs.run import Plan, Run
from offramp_bs.scheduler import Scheduler, SchedulingStation

_EVENT_PERIOD_S = 0.25
_CLOSING_POLL_S = 0.005

log = logging.getLogger(__name__)


async def crashed_run(bus: Bus, plan: Plan, parent: Path) -> Path | None:
    """Return the folder of this testbed's last run, if it is of the same plan and its BS ended without a word."""
    with contextlib.suppress(RedisError):
        event = await bus.latest_event()
        if event and event.phase in (RunEvent.PHASE_WAITING, RunEvent.PHASE_PLAYING):
            path = Path(event.run_folder)
            return path if path.parent == parent and plan.was_begun_in(path) else None
    return None


class BaseStation(RolloutService):
    """Serves the BS's gRPC calls, plays the run's episodes, and publishes snapshots and events through Redis.

    `load_policy` is called only if the RVs' policy is a joint one, which the BS then runs.
    """

    ORDERS = Orders

    def __init__(self, run: Run, endpoint: Endpoint, bus: Bus, load_policy: Callable[[], Policy] | None = None) -> None:
        super().__init__(run)
        self._joint_policy = JointPolicy(run.plan.resolved, load_policy)
        self._downlinks = Downlinks(self._deliver)
        self.Attach = self._downlinks.Attach
        self._endpoint = endpoint
        self._bus = bus
        self._driver: MemberDriver | None = None
        self._monitor: HealthMonitor | None = None
        self._unpublished: dict[int, Snapshot] = {}  # The latest of each region.
        self._has_snapshots = asyncio.Event()
        self._redis_is_up: bool | None = None
        self._redis_had_events = run.has_begun
        self._is_watched = False
        self._seen_s: dict[str, float] = {}  # When each shard last had a Join call open.
        if len(run.plan.resolved.rsu_ids) > SHORT_ROAD_RSUS:
            load_regions()  # Before the clock starts.

    async def run(self, *, stays: bool = False) -> None:
        """Serve until the last episode is on record. If it `stays`, go on to dismiss each shard that comes later."""
        async with contextlib.aclosing(self._bus), listening(self._endpoint, self._register) as listener:
            try:
                leave_address(self._run.folder, listener.address, self._station)
                async with in_background(self._watch_shards_and_announce(listener)), in_background(self._broadcast()):
                    await self._until(self._can_begin)
                    while not self._run.is_over:
                        await self._play(self._run.episode or await self._begin_episode())
                    leave_word_of_end(self._run.folder)
                    await self._dismiss(self._run.registry)
            except (asyncio.CancelledError, RunError, OSError):
                await self._announce_end(RunEvent.PHASE_OVER if self._run.is_over else RunEvent.PHASE_STOPPED)
                raise
            await self._announce_end(RunEvent.PHASE_OVER)
            if stays:
                await asyncio.Event().wait()

    def _can_begin(self) -> bool:
        """Return whether every shard has joined, and Redis is up.

        An episode that is picked up goes on without Redis.
        """
        return not self._run.registry.missing() and bool(self._redis_is_up or self._run.episode)

    async def _begin_episode(self) -> CurrentEpisode:
        await self._let_policies_load()
        return self._run.begin_episode(self._clock.unix_s())

    async def _announce_end(self, phase: RunEvent.Phase.ValueType) -> None:
        with contextlib.suppress(RedisError, JournalError):
            await self._bus.announce(self._event(phase))

    def _register(self, server: grpc.aio.Server) -> list[str]:
        add_BaseStationServicer_to_server(self, server)  # type: ignore[arg-type]
        return ["BaseStation"]

    async def _play(self, episode: CurrentEpisode) -> None:
        """Run the aggregator until the episode's tasks are all settled, and then put its end on record."""
        world = ShardWorld(episode.own_briefing())
        shards = next(shard.shards for shard in self._run.registry if shard.kind == "rsu")
        aggregator = Aggregator(world, region_count(len(world.rsus), shards))
        scheduler = self._new_scheduler(episode)
        station = SchedulingStation(aggregator, scheduler) if scheduler else aggregator
        self._driver = MemberDriver(world, self._clock, {"bs": station}, self._send)
        self._monitor = HealthMonitor(world, self._run.registry, self._now_s())
        log.info("episode %d, with %d tasks", episode.number, len(episode.ledger))
        self._changes.signal()
        try:
            await self._until(lambda: episode.may_end or episode.has_users)
            if episode.has_users:
                await self._close_intakes(episode)
                await self._until(lambda: episode.may_end)
        finally:
            self._driver.close()
        self._run.end_episode(episode, self._clock.unix_s())

    def _new_scheduler(self, episode: CurrentEpisode) -> Scheduler | None:
        """Return what runs the RVs' policy, if that is a joint one."""
        shard = self._run.rv_shards()[0]
        if not shard.is_joint:
            return None
        policy = self._joint_policy.of(shard)
        world = ShardWorld(episode.briefing("rv", 0, 1), MOST_SUBMITTED_TASKS, self._run.plan.resolved.rules)
        return Scheduler(world, policy, host_s=world.result_lead_s)

    async def _close_intakes(self, episode: CurrentEpisode) -> None:
        """Wait until the episode should take no more of users' tasks, and tell the RV shards."""
        while not episode.should_close(self._clock.unix_s()):
            await self._until(lambda: False, max(episode.open_for_s(self._clock.unix_s()), _CLOSING_POLL_S))
        episode.is_closing = True
        self._changes.signal()

    def _now_s(self) -> float:
        return self._driver.clock.now_s() if self._driver else 0.0

    def _deliver(self, message: Addressed) -> None:
        if self._driver and self._run.episode:
            self._driver.deliver(message)

    def _send(self, message: Message) -> None:
        if isinstance(message, Choice):
            self._downlinks.send(message, parallel=False)
        else:
            assert isinstance(message, Snapshot)
            self._queue_snapshot(message)

    def _queue_snapshot(self, snapshot: Snapshot) -> None:
        if self._monitor:
            self._monitor.note_snapshot(self._now_s(), published=bool(self._redis_is_up))
        self._unpublished[snapshot.region] = snapshot
        self._has_snapshots.set()

    async def _broadcast(self) -> None:
        while True:
            await self._has_snapshots.wait()
            self._has_snapshots.clear()
            snapshots = self._unpublished
            self._unpublished = {}
            with contextlib.suppress(RedisError):  # `_announce` tells of it.
                await self._bus.publish(*snapshots.values())

    async def _watch_shards_and_announce(self, listener: Listener) -> None:
        while True:
            self._give_up_on_absentees()
            await self._announce(listener)
            await asyncio.sleep(_EVENT_PERIOD_S)

    def _give_up_on_absentees(self) -> None:
        """Write off the tasks of an RV process that has been away too long. They would hold the episode up for ever."""
        unix_s = self._clock.unix_s()
        for shard in self._run.registry:
            name = shard_name(shard)
            if name in self._streams or name not in self._seen_s:
                self._seen_s[name] = unix_s
            elif unix_s - self._seen_s[name] > ABSENCE_S:
                self._run.write_off(shard, unix_s)
                self._changes.signal()

    async def _announce(self, listener: Listener) -> None:
        """Publish the run's state as an event, and note whether Redis is up and whether anyone is watching."""
        was_up = self._redis_is_up
        event = self._event(RunEvent.PHASE_PLAYING if self._driver else RunEvent.PHASE_WAITING)
        try:
            if self._redis_had_events and not await self._bus.has_events():
                self._redis_had_events = False
                self._run.journal.append(restarted="redis")
            await self._bus.announce(event)
            if await self._bus.is_watched() != self._is_watched:
                self._is_watched = not self._is_watched
                self._changes.signal()
            self._redis_is_up = self._redis_had_events = True
        except RedisError as error:
            self._redis_is_up = False
            if was_up is not False:
                log.warning("cannot reach Redis, and will keep trying: %s", error)
        if self._redis_is_up != was_up:
            await listener.set_serving(self._redis_is_up)
            self._changes.signal()

    def _event(self, phase: RunEvent.Phase.ValueType) -> RunEvent:
        """Return the run's state as an event, and journal any change in a service's health."""
        run = self._run
        event = RunEvent(run_folder=str(run.folder.path), phase=phase, unix_s=self._clock.unix_s())
        event.waiting_for.extend(run.registry.missing())
        event.episode = max(run.next_episode - 1, 0)  # Also while the next waits for a rollout.
        if episode := run.episode:
            event.now_s = episode.now_s(event.unix_s)
            event.tasks = len(episode.ledger)
            event.settled = len(episode.ledger.settled)
            if monitor := self._monitor:
                event.services.extend(monitor.health(event.now_s, redis_is_up=self._redis_is_up is not False))
                event.placements.extend(monitor.take_placements())
                for change in monitor.changes(event.services):
                    run.journal.append(health=change)
        return event

    def _admit(self, request: JoinRequest) -> None:
        if request.kind == GUEST:
            self._run.check_rules(request)
        elif not self._run.is_over:
            if request.is_joint:
                self._joint_policy.of(request)
            self._run.admit(request, self._clock.unix_s())

    def _standing_orders(self, episode: CurrentEpisode, *, is_rv: bool) -> Orders:
        """Return what a shard is told with each briefing, and again whenever it changes."""
        return Orders(
            addresses=self._run.addresses(episode),
            is_watched=is_rv and self._is_watched,
            closes_intake=is_rv and episode.is_closing,
        )

    async def _give_orders(self, request: JoinRequest, context: Context) -> None:
        """Send a shard each episode's briefing and every change in its standing orders, until the run is over."""
        shard = JoinRequest(kind="rv", shards=1) if request.kind == GUEST else request
        name = shard_name(request)
        is_rv = request.kind == "rv"
        briefed_episode = None
        told = None
        rollouts_told = 0
        try:
            while not self._run.is_over:
                if request.kind != GUEST and self._run.registry.holder(request) != request:
                    await context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"another process has joined as {name}")
                changed = self._changes.next
                episode = self._run.episode
                if episode:
                    standing = self._standing_orders(episode, is_rv=is_rv)
                    if episode.number != briefed_episode:
                        briefing = episode.briefing(shard.kind, shard.shard, shard.shards)
                        orders = Orders(briefing=briefing, fleet=self._fleet() if is_rv else None)
                        orders.MergeFrom(standing)
                        await context.write(orders)
                    elif standing != told:
                        await context.write(standing)
                    briefed_episode = episode.number
                    told = standing
                elif is_rv and rollouts_told < len(self._run.rollouts):
                    rollouts_told = len(self._run.rollouts)
                    await context.write(Orders(fleet=self._fleet()))
                await changed.wait()
        finally:
            if self._monitor and request.kind != GUEST and self._streams.count(name) == 1:
                self._monitor.note_broken_stream(request)

    async def Report(self, report: RsuReport, context: Context) -> Empty:
        async with refusing_bad_messages(context):
            self._deliver(report)
        if self._monitor:
            self._monitor.take_report(self._now_s(), report)
        return Empty()

    async def ReportAll(self, reports: RsuReports, context: Context) -> Empty:
        for report in reports.reports:
            await self.Report(report, context)
        return Empty()

    async def GetPipelines(self, _: Empty, context: Context) -> PipelineNames:
        names = PipelineNames(has_actions=bool(self._run.plan.resolved.scenario.actions))
        for task_class, one in self._run.plan.resolved.pipelines.items():
            folder = str(one.folder.resolve())
            names.pipelines.add(name=one.name, task_class=task_class, fingerprint=one.fingerprint, folder=folder)
        return names

    async def Locate(self, member: Member, context: Context) -> Member:
        episode = self._run.episode
        if not episode:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "no episode is under way")
        address = self._run.address_of(episode, member.id)
        if not address:
            await context.abort(grpc.StatusCode.NOT_FOUND, f"`{member.id[:200]}` is no request vehicle of this run")
        return Member(id=member.id, address=address)

    async def Submit(self, submission: Submission, context: Context) -> Empty:
        async with refusing_bad_messages(context), self._writing(context):
            is_taken = self._run.submit(submission)
        self._changes.signal()
        if not is_taken:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, "that episode is over")
        return Empty()

    async def Beat(self, heartbeat: Heartbeat, context: Context) -> Empty:
        if self._monitor:
            self._monitor.take_heartbeat(self._now_s(), heartbeat)
        return Empty()

    async def Record(self, record: TaskRecord, context: Context) -> Empty:
        telemetry.note("received", record)
        async with refusing_bad_messages(context), self._writing(context):
            self._run.record(record)
        self._signal_if_episode_may_end()
        return Empty()

    async def File(self, stream: AsyncIterator[Filings], context: Context) -> None:
        async for filings in stream:
            for filing in filings.filings:
                if filing.HasField("task"):
                    telemetry.note("received", filing.task)
            had_users = self._run.episode and self._run.episode.has_users
            async with refusing_bad_messages(context), self._writing(context):
                receipt = self._run.file(filings, self._clock.unix_s())
            if self._run.episode and self._run.episode.has_users != had_users:
                self._changes.signal()
            self._signal_if_episode_may_end()
            await context.write(receipt)

    def _signal_if_episode_may_end(self) -> None:
        if self._run.episode and self._run.episode.may_end:
            self._changes.signal()
