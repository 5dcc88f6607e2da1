"""Messages at the sizes that scenarios allow, and Redis as its URLs are typed."""

import asyncio
import contextlib
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import redis
from google.protobuf.empty_pb2 import Empty
from hypothesis import given
from hypothesis import strategies as st
from redis.exceptions import RedisError

from offramp import InputError
from offramp.net import joining
from offramp.net.bus import Bus
from offramp.net.joining import ShardOptions
from offramp.net.links import MAX_WAITING, Downlinks, Uplinks
from offramp.net.transport import MAX_MESSAGE_BYTES, Channels, Endpoint, in_parts, listening
from offramp.runtime.process import in_background
from offramp.wire.v1.base_station_pb2 import (
    DESCRIPTOR,
    JoinRequest,
    PipelineNames,
    Pulse,
    RsuReport,
    RunEvent,
    Snapshot,
    TaskRecord,
    Time,
)
from offramp.wire.v1.base_station_pb2_grpc import BaseStationStub, add_BaseStationServicer_to_server
from offramp.wire.v1.offloading_pb2 import Execute, Frame, OffloadingRequest, SvStatus
from offramp.wire.v1.offloading_pb2_grpc import RsuStub, add_RsuServicer_to_server
from offramp_bs.health import HealthMonitor
from offramp_rsu.service import WiredShard
from offramp_testbed.launch import redis_server
from offramp_testbed.launch.children import free_port
from offramp_vehicle.sv_shard import SvShard
from support import listed, subtask, task
from virtual_clock import VirtualTestbed


def long_id(number):
    return f"{number:𝕧>200}"


def soon(job):
    return asyncio.run(asyncio.wait_for(job, 60))


def test_a_record_fits_a_message_and_keeps_the_promise_that_was_taken():
    svs = [{"id": long_id(at), "x_m": 60 + at} for at in range(30)]
    steps = [subtask(f"s{at}", 1000, 1e5) for at in range(200)]
    testbed = VirtualTestbed(listed(svs=svs, tasks=[task("t", "rv-0", *steps)]), "random").play()
    [record] = testbed.messages(TaskRecord)
    assert record.ByteSize() < MAX_MESSAGE_BYTES
    assert all(len(one.promises) > 1 and one.promises[0].server == one.server for one in record.subtasks)

    monitor = HealthMonitor(testbed.shard_world("rsu"), [JoinRequest(kind="rv", shards=1)], 0)
    for _ in range(10):
        monitor.take_heartbeat(0, Pulse(kind="rv", placements=[{"subtask": one} for one in record.subtasks]))
    assert 0 < RunEvent(placements=monitor.take_placements()).ByteSize() < 300_000


def test_a_large_report_is_split_and_loses_no_vehicle():
    vehicles = [{"sender": long_id(at)} for at in range(5001)]
    report = RsuReport(sender="rsu", service_vehicles=vehicles, request_vehicles=vehicles[:999])
    whole = RsuReport()
    for part in in_parts(report, "service_vehicles", "request_vehicles"):
        assert (part.sender, part.ByteSize() < MAX_MESSAGE_BYTES) == ("rsu", True)
        whole.MergeFrom(part)
    assert whole == report


def test_thousands_of_vehicles_that_speak_at_once_are_all_heard():
    names = [long_id(at) for at in range(3 * MAX_WAITING)]

    async def heard():
        statuses = asyncio.Queue()
        rsu = SimpleNamespace(Attach=Downlinks(statuses.put_nowait).Attach, HandOver=print, Carry=print, Deliver=print)
        async with (
            listening(Endpoint(), lambda server: add_RsuServicer_to_server(rsu, server) or []) as listener,
            contextlib.aclosing(Channels()) as channels,
        ):
            with contextlib.closing(Uplinks(channels, print)) as uplinks:
                uplinks.keep_open({listener.address: RsuStub}, names)
                for name in names:
                    uplinks.send(listener.address, SvStatus(sender=name))
                return [(await statuses.get()).sender for _ in names]

    assert soon(heard()) == names


def test_requests_wait_together_for_an_earlier_ones_answer_and_other_messages_do_not(monkeypatch):
    monkeypatch.setattr("offramp.net.links.REQUEST_LINGER_S", 1000)

    async def frames():
        up, down, numbers = asyncio.Queue(), asyncio.Queue(), []
        call = SimpleNamespace(write=up.put, read=down.get, cancel=lambda: None)
        channels = SimpleNamespace(stub=lambda *_: SimpleNamespace(Attach=lambda **_: call))

        async def send(*messages):
            for message in messages:
                uplinks.send("rsu", message)
                for _ in range(5):  # Turns enough for the writer.
                    await asyncio.sleep(0)

        with contextlib.closing(Uplinks(channels, lambda _: None)) as uplinks:
            uplinks.keep_open({"rsu": RsuStub}, [])
            await up.get()
            await send(*(OffloadingRequest(number=number) for number in (1, 2, 3)))
            numbers.append([one.request.number for one in (await up.get()).envelopes])
            await down.put(Frame(envelopes=[{"outlook": {"number": 1}}]))
            numbers.append([one.request.number for one in (await up.get()).envelopes])
            await send(OffloadingRequest(number=4), Execute(number=5))
            numbers.append([one.request.number or one.execute.number for one in (await up.get()).envelopes])
            monkeypatch.undo()
            uplinks.keep_open({"rsu": RsuStub, "silent": RsuStub}, [])
            await up.get()
            for number in (6, 7):
                uplinks.send("silent", OffloadingRequest(number=number))
                numbers.append([one.request.number for one in (await up.get()).envelopes])
        return numbers

    assert soon(frames()) == [[1], [2, 3], [4, 5], [6], [7]]


def test_a_record_that_can_never_be_taken_is_not_sent_again():
    async def is_taken():
        station = SimpleNamespace(**dict.fromkeys(DESCRIPTOR.services_by_name["BaseStation"].methods_by_name, print))
        async with listening(Endpoint(), lambda server: add_BaseStationServicer_to_server(station, server) or []) as bs:
            shard = SvShard(ShardOptions(0, 1, bs.address, Endpoint()))
            async with contextlib.aclosing(shard.channels):
                return await shard.put_on_record(TaskRecord(task="x" * (MAX_MESSAGE_BYTES + 1)))

    assert soon(is_taken()) is False


def test_a_shard_follows_a_bs_whose_clock_drifts_and_is_not_misled_by_a_slow_answer(monkeypatch):
    monkeypatch.setattr(joining, "CLOCK_CHECK_S", 0.01)
    ahead_s, late_s, calls = [0.0], [0.0], asyncio.Queue()

    async def get_time(*_):
        await asyncio.sleep(late_s[0])
        calls.put_nowait(None)
        return Time(unix_s=time.monotonic() + ahead_s[0])

    async def join(*_):
        await asyncio.Event().wait()

    async def after_calls(count):
        while not calls.empty():
            calls.get_nowait()
        for _ in range(count):
            await calls.get()

    async def offsets_s():
        station = SimpleNamespace(**dict.fromkeys(DESCRIPTOR.services_by_name["BaseStation"].methods_by_name, print))
        station.GetTime, station.Join, station.GetPipelines = get_time, join, lambda *_: PipelineNames()
        async with listening(Endpoint(), lambda server: add_BaseStationServicer_to_server(station, server) or []) as bs:
            shard = SvShard(ShardOptions(0, 1, bs.address, Endpoint()))
            async with in_background(shard.run()):
                await after_calls(15)
                ahead_s[0] = 3.0
                await after_calls(20)
                drifted_s, late_s[0] = shard.clock.offset_s, 0.2
                await after_calls(3)
                return drifted_s, shard.clock.offset_s

    assert soon(offsets_s()) == pytest.approx((3.0, 3.0), abs=0.03)


def test_a_slow_bs_gets_only_the_latest_report_once_it_has_taken_the_one_before():
    taken, may_answer = asyncio.Queue(), asyncio.Event()

    async def report_all(reports, _):
        taken.put_nowait([report.backlog_s for report in reports.reports])
        await may_answer.wait()
        return Empty()

    async def join(*_):
        await asyncio.Event().wait()

    async def backlogs_s():
        station = SimpleNamespace(**dict.fromkeys(DESCRIPTOR.services_by_name["BaseStation"].methods_by_name, print))
        station.GetTime, station.GetPipelines = lambda *_: Time(), lambda *_: PipelineNames()
        station.Join, station.ReportAll = join, report_all
        async with listening(Endpoint(), lambda server: add_BaseStationServicer_to_server(station, server) or []) as bs:
            shard = WiredShard(ShardOptions(0, 1, bs.address, Endpoint()))
            async with in_background(shard.run()):
                shard.send(RsuReport(sender="cloud", backlog_s=1))
                first = await taken.get()
                for backlog_s in (2, 3, 4):
                    shard.send(RsuReport(sender="cloud", backlog_s=backlog_s))
                    await shard.bs.GetTime(Empty())  # A report could have gone meanwhile.
                may_answer.set()
                return first, await taken.get()

    assert soon(backlogs_s()) == ([1], [4])


def test_a_service_that_is_stopped_while_its_server_starts_logs_no_error(caplog):
    async def serve():
        async with listening(Endpoint(), lambda _: []):
            await asyncio.Event().wait()

    async def stop_early():
        async with in_background(serve()):
            await asyncio.sleep(0)

    soon(stop_early())
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []


def test_a_server_that_stops_leaves_no_task_of_a_call_for_the_loop_to_cancel():
    async def tasks_left():
        has_joined = asyncio.Event()

        async def join(*_):
            has_joined.set()
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.1)

        station = SimpleNamespace(**dict.fromkeys(DESCRIPTOR.services_by_name["BaseStation"].methods_by_name, print))
        station.Join = join
        before = asyncio.all_tasks()
        async with (
            listening(Endpoint(), lambda server: add_BaseStationServicer_to_server(station, server) or []) as bs,
            contextlib.aclosing(Channels()) as channels,
        ):
            call = channels.stub(BaseStationStub, bs.address).Join(JoinRequest())
            await has_joined.wait()
            call.cancel()
        return asyncio.all_tasks() - before

    assert soon(tasks_left()) == set()


async def go_round(url, snapshot):
    """The snapshot and an event, as they come back."""
    snapshots = asyncio.Queue()
    async with contextlib.aclosing(Bus(url, "test")) as bus, in_background(bus.subscribe(snapshots.put_nowait)):
        while snapshots.empty():
            with contextlib.suppress(RedisError):
                await bus.publish(Snapshot())
            await asyncio.sleep(0.05)
        await bus.publish(snapshot)
        while (heard := await snapshots.get()) == Snapshot():
            pass
        await bus.announce(RunEvent(run_folder="here"))
        return heard, (await bus.new_events())[-1].run_folder, (await bus.latest_event()).run_folder


def test_the_stand_in_for_redis_carries_the_snapshot_of_20_000_vehicles():
    port = free_port()
    snapshot = Snapshot(service_vehicles=[{"sender": f"sv-{at:<200}", "motion": {"at_s": at}} for at in range(20_000)])
    with subprocess.Popen([sys.executable, "-m", redis_server.__name__, str(port)]) as server:
        try:
            assert soon(go_round(f"redis://127.0.0.1:{port}", snapshot)) == (snapshot, "here", "here")
        finally:
            server.kill()


@pytest.mark.skipif(not shutil.which("redis-server"), reason="it needs a server that asks for a password")
def test_redis_urls_work_as_they_are_typed(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        client.config_set("requirepass", "12/a+b?c#d@e")
    for password, rest in (
        ("12/a+b?c#d@e", "?protocol=3"),
        ("12/a+b?c#d@e", "/1?protocol=2&decode_responses=true&socket_timeout=0.1"),
        ("12%2Fa+b%3Fc%23d%40e", "/0?client_name=a@b"),
    ):
        url = redis_url.replace("//", f"//:{password}@") + rest
        assert soon(go_round(url, Snapshot(number=1))) == (Snapshot(number=1), "here", "here")


@given(st.sampled_from(["", "me"]), st.text("ab1/?#@:[]+", min_size=1), st.sampled_from(["hub", "[::1]"]))
def test_any_password_is_read_as_one(user, password, host):
    options = Bus(f"redis://{user}:{password}@{host}:7/2", "")._redis.get_connection_kwargs()
    assert [options[key] for key in ("password", "host", "port", "db")] == [password, host.strip("[]"), 7, 2]


@pytest.mark.parametrize("url", [":ses/ame@hub", "redis://:ses/ame@hub:port", "redis://:ses/ame@hub?colour=1"])
def test_a_url_that_cannot_work_is_refused_without_its_password(url):
    with pytest.raises(InputError, match="--redis") as refusal:
        Bus(url, "")
    assert "ses" not in str(refusal.value)
