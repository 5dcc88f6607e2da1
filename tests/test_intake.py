"""Users' tasks are all on record, in order, with all of their time: the BS's run and an intake, on a virtual clock."""

import asyncio
import contextlib
import functools
import heapq
import itertools
import math

import grpc
import pytest

from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.episodes.submitted import WorldWithSubmissions
from offramp.errors import RunError
from offramp.model.nodes import node_count
from offramp.net.transport import Channels, Endpoint, listening
from offramp.policies import load_policy
from offramp.protocol.briefing import MOST_SUBMITTED_TASKS, ShardWorld, brief
from offramp.runs.journal import Journal
from offramp.runtime.clock import SharedClock
from offramp.runtime.process import in_background
from offramp.scenario import load_scenario
from offramp.wire.v1.base_station_pb2 import Filing, Filings, JoinRequest, JournalEntry, Receipt, Submission, TaskRecord
from offramp.wire.v1.base_station_pb2_grpc import BaseStationStub
from offramp.wire.v1.vehicle_pb2 import Done, Job
from offramp_bs.current_episode import MOST_OVERTIME_S
from offramp_bs.run import Plan, Run
from offramp_testbed.play.engines import play
from offramp_testbed.play.live_episode import LiveEpisode
from offramp_testbed.play.protocol_engine import VirtualTestbed
from offramp_vehicle.intake import Intake, IntakeEpisode, UserTask
from offramp_vehicle.job_service import JobService
from offramp_vehicle.record_stream import RecordStream
from support import listed, subtask, task

STEP_S = 0.001
SHARD = JoinRequest(kind="rv", shards=1, address="127.0.0.1:1", policy="local", policy_fingerprint="local")
RVS = [{"x_m": 50, "cpu_hz": 1e9}, {"x_m": 60, "cpu_hz": 1e9}]
NO_TASKS = listed(rvs=RVS, slots=1, slot_s=1) | {"tasks": {"arrivals": "none"}}


class Members(VirtualTestbed):
    """One episode's, with room for users' tasks. `take_record` gets what the RVs send to the BS."""

    def __init__(self, world, play, take_record):
        self._origin_s = play.origin_s
        self._take_record = take_record
        super().__init__(world, load_policy("local"), play.number)

    def shard_world(self, kind, shard=0, shards=1):
        briefing = brief(self.world, self.live.number, self.live.episode, kind, shard, shards)
        briefing.time_scale = 1
        briefing.origin_s = self._origin_s
        return ShardWorld(briefing, MOST_SUBMITTED_TASKS if kind == "rv" else 0)

    def new_members(self, kind, world):
        members = super().new_members(kind, world)
        if kind == "rv":
            self.for_intake = IntakeEpisode(world, members, {})
        return members

    def deliver(self, message):
        if isinstance(message, TaskRecord):
            self._take_record(message)
            return []
        return super().deliver(message)


class Serving:
    """A BS and one process of RVs, `one_way_s` apart. `answers` has each task's answer, and when it came."""

    def __init__(self, folder, scenario=NO_TASKS, one_way_s=0.0):
        self.run = Run(Plan(load_scenario(scenario), 0, None, 1.0), folder / "run")
        self.run.admit(SHARD, 0.0)
        self.world = World(self.run.plan.resolved, 0)
        self.unix_s = 0.0
        self.one_way_s = one_way_s
        self.members = None
        self.submitted_s = {}
        self.answers = {}
        self._events = []
        self._tickets = itertools.count()
        self.intake = Intake(0, self._file, lambda: self.unix_s, lambda name: self.members._arm(name))
        self._begin_episode()
        self.play_until(self.run.episode.origin_s)

    def _later(self, happening):
        heapq.heappush(self._events, (self.unix_s + self.one_way_s, next(self._tickets), happening))

    def _file(self, filing, on_receipt):
        filings = Filings(filings=[filing], return_s=self.one_way_s)

        def arrive():
            receipt = self.run.file(filings, self.unix_s)
            if on_receipt:
                self._later(lambda: on_receipt(None if receipt.rejected else receipt.answer_s))

        self._later(arrive)

    def _take_record(self, record):
        if not self.intake.take_record(record):
            self._file(Filing(task=record), None)

    def _begin_episode(self):
        self._later(functools.partial(self._brief, self.run.begin_episode(self.unix_s)))

    def _brief(self, play):
        self.members = Members(self.world, play, self._take_record)
        self.intake.begin_episode(self.members.for_intake)

    def play_until(self, until_s):
        while self.unix_s < until_s:
            self.unix_s += STEP_S
            if self.members:
                now_s = self.unix_s - self.members.for_intake.world.origin_s
                self.members.play(now_s, past_the_end=True).now_s = now_s
            while self._events and self._events[0][0] <= self.unix_s + 1e-9:
                heapq.heappop(self._events)[-1]()
            play = self.run.episode
            if play.has_users and not play.is_closing and play.should_close(self.unix_s):
                play.is_closing = True
                self._later(self.intake.close)
            if play.may_end:
                self.run.end_episode(play, self.unix_s)
                self._begin_episode()

    def submit(self, cycles=1e7, ago_s=0.0, **fields):
        name = f"job{len(self.submitted_s)}"
        self.submitted_s[name] = self.unix_s - ago_s

        def keep(answer):
            self.answers[name] = answer, self.unix_s

        subtasks = [{"id": "a", "cycles": cycles}]
        submission = Submission(sender="rv-0", task=name, deadline_s=0.06, subtasks=subtasks, **fields)
        self.intake.add(user_task := UserTask(submission, self.submitted_s[name], keep))
        return user_task

    def film(self, seconds, period_s=0.02, **fields):
        for _ in range(round(seconds / period_s)):
            self.submit(**fields)
            self.play_until(self.unix_s + period_s)

    def entries(self, kind):
        entries = Journal(self.run.folder.journal_file, JournalEntry).new_entries()
        return [getattr(entry, kind) for entry in entries if entry.HasField(kind)]

    def episode(self, number):
        live = LiveEpisode(self.world, number)
        for record in self.entries("task"):
            if record.episode == number:
                live.enter(record)
        return live


@pytest.mark.parametrize("one_way_s", [0.0, 0.01, 0.4])
def test_a_camera_has_all_its_time_counted_and_its_order_kept_across_episodes(tmp_path, one_way_s):
    serving = Serving(tmp_path, one_way_s=one_way_s)
    serving.film(3.5)
    serving.play_until(serving.unix_s + 8)
    assert list(serving.answers) == list(serving.submitted_s)
    episodes = {done.episode for done, _ in serving.answers.values()}
    assert len(episodes) > 1
    on_record = {}
    for live in map(serving.episode, episodes):
        outcome = live.outcome()
        on_record |= {name: (outcome.delay_s[row], outcome.missed[row]) for name, row in live.task_rows.items()}
    for name, (done, answered_s) in serving.answers.items():
        assert done.delay_s == pytest.approx(answered_s - serving.submitted_s[name], abs=2 * STEP_S)
        assert done.missed == (done.delay_s > 0.06)
        assert on_record[name] == (pytest.approx(done.delay_s), done.missed)
    assert any(done.missed for done, _ in serving.answers.values())


def test_a_camera_waits_a_tenth_of_a_second_between_episodes(tmp_path, monkeypatch):
    monkeypatch.setattr("offramp_bs.run.time.monotonic", lambda: 0.0)  # Briefing takes no time.
    serving = Serving(tmp_path)
    serving.film(3.5)
    assert serving.run.episode.number == 3
    assert 0.08 < max(done.delay_s for done, _ in serving.answers.values()) < 0.12


@pytest.mark.parametrize("engine", ["model", "protocol"])
def test_the_twin_waits_for_an_episode_as_the_live_tasks_did(tmp_path, engine):
    serving = Serving(tmp_path)
    serving.film(3)
    live = serving.episode(1)
    outcome = live.outcome()
    twin = next(play(live.world, load_policy("local"), [1], engine))
    assert outcome.tasks["release_s"].min() < -0.05
    assert twin.delay_s == pytest.approx(outcome.delay_s, abs=3 * STEP_S)


def test_a_camera_goes_on_while_the_episodes_own_tasks_finish(tmp_path):
    serving = Serving(tmp_path, listed(rvs=RVS, slots=1, tasks=[task("long", "rv-1", subtask(cycles=3e9))]))
    serving.film(2.5)
    assert len(serving.answers) == len(serving.submitted_s)
    assert not any(done.missed for done, _ in serving.answers.values())


def test_urgent_tasks_cannot_keep_an_episode_from_ending(tmp_path):
    serving = Serving(tmp_path, listed(rvs=RVS, slots=1, tasks=[task("patient", release_s=0.5)]))
    serving.film(MOST_OVERTIME_S + 4, period_s=0.2, cycles=2.2e8, priority=1)
    assert serving.run.episode.number == 1


def test_time_on_the_way_to_the_vehicle_counts(tmp_path):
    serving = Serving(tmp_path)
    serving.submit(ago_s=0.3)
    serving.play_until(serving.unix_s + 0.1)
    assert serving.answers["job0"][0].delay_s == pytest.approx(0.31, abs=3 * STEP_S)


def test_no_task_is_answered_before_it_is_on_record(tmp_path):
    serving = Serving(tmp_path, one_way_s=0.1)
    for _ in range(60):
        serving.film(0.02)
        assert serving.answers.keys() <= {record.task for record in serving.entries("task")}
    assert len(serving.answers) > 30


def test_a_task_is_on_record_as_lost_if_its_vehicle_dies_at_once(tmp_path):
    serving = Serving(tmp_path)
    serving.film(0.02)
    serving.submit(cycles=1e12)
    serving.play_until(serving.unix_s + STEP_S)
    serving.run.write_off(SHARD, serving.unix_s)
    assert [list(one.tasks) for one in serving.entries("lost")] == [["job1"]]


@pytest.mark.parametrize("cycles", [1e8, 1e12])
def test_a_task_that_the_bs_has_given_up_gets_an_error_and_no_result(tmp_path, cycles):
    serving = Serving(tmp_path)
    serving.submit(cycles)
    serving.play_until(serving.unix_s + 0.01)
    serving.run.write_off(SHARD, serving.unix_s)
    serving.play_until(serving.unix_s + 2)
    assert isinstance(serving.answers["job0"][0], RunError)
    assert not serving.entries("task")


def test_a_waiting_task_whose_caller_has_left_is_not_run(tmp_path):
    serving = Serving(tmp_path, one_way_s=0.1)
    serving.intake.withdraw(serving.submit())
    serving.submit()
    serving.play_until(serving.unix_s + 1)
    assert [record.task for record in serving.entries("task")] == ["job1"]


def test_jobs_that_overtake_each_other_are_taken_in_their_callers_order():
    taken = []

    class Answering:
        def add(self, user_task):
            taken.append(user_task.submission.priority)
            user_task.answer(Done())

    async def call(numbers):
        service = JobService(Answering(), SharedClock(), dict)
        turns = [{"caller": 7, "number": number, "after": number - 1} for number in numbers]
        jobs = [Job(subtasks=[{"id": "a"}], priority=turn["number"], turn=turn) for turn in turns]
        await asyncio.gather(*(service.Run(job, None) for job in jobs))

    asyncio.run(call([3, 1, 4, 2]))
    assert taken == [1, 2, 3, 4]


@contextlib.asynccontextmanager
async def stream_to(file):
    """A record stream, over real gRPC, to a BS whose `File` is that function."""

    def register(server):
        method = grpc.stream_stream_rpc_method_handler(file, Filings.FromString, Receipt.SerializeToString)
        handler = grpc.method_handlers_generic_handler("offramp.wire.v1.BaseStation", {"File": method})
        server.add_generic_rpc_handlers([handler])
        return []

    async with listening(Endpoint(), register) as listener, contextlib.aclosing(Channels()) as channels:
        async with asyncio.timeout(60):
            yield RecordStream(lambda: channels.stub(BaseStationStub, listener.address))


def test_records_wait_for_no_receipt_and_are_sent_again_in_order_after_a_break():
    names = [f"{number:0200}" for number in range(3000)]
    streams = []

    async def file(stream, context):
        streams.append(came := [])
        messages = 0
        async for filings in stream:
            came += [filing.task.task for filing in filings.filings]
            messages += 1
            if len(came) == len(names) and len(streams) == 1:
                await context.abort(grpc.StatusCode.UNAVAILABLE)
            if len(came) == len(names):
                for _ in range(messages):
                    await context.write(Receipt(answer_s=1))

    async def send():
        receipts = asyncio.Queue()
        async with stream_to(file) as records, in_background(records.keep_open()):
            for name in names:
                records.put(Filing(task={"task": name}), receipts.put_nowait)
            return [await receipts.get() for _ in names]

    assert asyncio.run(send()) == [1] * len(names)
    assert streams == [names, names]


@pytest.mark.parametrize("size_bytes", [10, 5_000_000])
def test_a_record_that_the_bs_will_never_take_ends_the_process(size_bytes):
    async def file(stream, context):
        async for _ in stream:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "no such task")

    async def send():
        async with stream_to(file) as records:
            records.put(Filing(task={"task": "x" * size_bytes}))
            await records.keep_open()

    with pytest.raises(RunError, match="cannot be put on record"):
        asyncio.run(send())


def test_a_submitted_task_keeps_its_attributes_and_whether_it_drops(tmp_path):
    serving = Serving(tmp_path, NO_TASKS | {"tasks": {"arrivals": "none", "attributes": {"size": 0, "value": 0}}})
    serving.submit(drops=True, attributes={"value": 7})
    serving.play_until(serving.unix_s + 0.1)
    on_record = WorldWithSubmissions(serving.world, 0)
    on_record.add(serving.entries("submitted")[-1])
    at_the_rv = serving.members.for_intake.world.tables
    for episode in (at_the_rv, episode_at(on_record.draw([0]), 0)):
        (row,) = episode.tasks["drops"].nonzero()[0]
        size, value = episode.attributes[node_count(episode) + row]
        assert (math.isnan(size), value) == (True, 7)
