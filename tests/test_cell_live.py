"""The manager's modules, and the cell as real processes."""

import asyncio
import contextlib
import json
import math
import resource
import shutil
import signal
import sys

import grpc
import pandas as pd
import psutil
import pytest

from offramp.cell import solver
from offramp.cell.files import load_cell
from offramp.cell.problem import DEVICE_FIELDS, local_energy_j, local_time_s
from offramp.errors import InputError, RunError
from offramp.net.joining import ShardOptions
from offramp.net.transport import Endpoint
from offramp.protocol.checks import BadMessage
from offramp.runs.folder import RunFolder
from offramp.runtime.process import in_background
from offramp.runtime.registry import ShardRegistry
from offramp.wire.v1.base_station_pb2 import JoinRequest
from offramp.wire.v1.cell_pb2 import DeviceRecord, DeviceRecords, ResourceRequest
from offramp.wire.v1.cell_pb2_grpc import CellStationStub
from offramp_scm.accounts import Accounts
from offramp_scm.devices import Devices
from offramp_scm.manager import Manager
from offramp_scm.modules import Operation, offloading
from offramp_scm.run import JOURNAL, KINDS, CellPlan, CellRun, complete_from_journal, crashed_runs
from offramp_scm.station import Station
from offramp_testbed.launch.cell import kill_when_silent
from offramp_testbed.launch.children import Child, free_port
from offramp_testbed.run_kinds.cell import LiveCellKind
from recovery import process_of, wait_until
from support import as_text, is_alive, run_json, started

DEVICE = {"input_bits": 2e5, "cycles_per_bit": 1000, "cpu_hz": 1e9, "energy_j_per_cycle": 1e-10, "channel_gain": 1e-6}


def request(sender="a", slot=3, **changes):
    return ResourceRequest(sender=sender, slot=slot, **DEVICE | changes)


def rows(folder):
    path = folder / "tasks.csv"
    return pd.read_csv(path) if path.exists() and path.stat().st_size else pd.DataFrame({"fell_back": [], "late": []})


def test_a_late_request_waits_for_the_next_slot_that_has_room_for_its_device():
    operation = Operation(["a", "b", "c"])
    assert [operation.gather(request(name), open_slot=3) for name in "ba"] == [3, 3]
    assert [one.sender for one in operation.close(3)] == ["a", "b"]
    assert [operation.gather(request("c"), open_slot=3) for _ in range(2)] == [4, 5]


@pytest.mark.parametrize(
    "bad", [request("z"), request(input_bits=math.nan), request(channel_gain=0), request(slot=10**9)]
)
def test_a_malformed_request_is_refused(bad):
    with pytest.raises(BadMessage):
        Operation(["a"]).gather(bad, open_slot=3)


def test_a_record_that_is_sent_again_counts_once():
    accounts, record = Accounts(load_cell(), ["a"]), DeviceRecord(request=request(), energy_j=2.0)
    assert [len(accounts.enter([record])) for _ in range(2)] == [1, 0]
    assert [accounts.summary(slots=3)[key] for key in ("finished", "lost", "energy_j")] == [1, 2, 2.0]


def test_a_batch_gets_one_slot_or_is_refused_whole():
    operation = Operation(["a", "b"])
    for bad in ([], [request("b"), request("b")], [request("b"), request("z")]):
        with pytest.raises(BadMessage):
            operation.gather(*bad, open_slot=3)
    assert operation.gather(request("a"), open_slot=3) == 3
    assert operation.gather(request("a"), request("b"), open_slot=3) == 4
    assert [one.sender for one in operation.close(3)] == ["a"]


PLAN = CellPlan(load_cell(None, ["devices.count=3", "devices.cpu_hz=1e10"]), seed=0, slots=4, time_scale=1.0)


def played(number):
    """The records of a slot of PLAN that went as the optimum has it. Each device could also finish alone in time."""
    cell = PLAN.file.slot(0, number)
    schedule = solver.optimal(cell)
    requests = [
        request(name, number, task=f"t{number}-{name}", **{field: getattr(cell, field)[at] for field in DEVICE_FIELDS})
        for at, name in enumerate(cell.ids)
    ]
    return [
        DeviceRecord(number=number, request=one, grant=grant, energy_j=energy_j)
        for one, grant, energy_j in zip(
            requests, offloading(requests, schedule, number, 0.0).values(), schedule.energies_j, strict=True
        )
    ]


def summary_of(records, slots=4, **options):
    accounts = Accounts(PLAN.file, PLAN.file.slot(0).ids)
    accounts.enter(records)
    return accounts.summary(slots, **options)


@pytest.fixture
def records():
    return [record for number in range(4) for record in played(number)]


def test_the_gap_counts_what_a_fallback_really_took(records):
    optimal_j = sum(one.energy_j for one in records)
    assert summary_of(records)["gap"] == pytest.approx(0, abs=1e-9)
    alone = records[4]
    alone.ClearField("grant")
    alone.fell_back, alone.energy_j = True, local_energy_j(alone.request, 0)
    alone.delay_s = local_time_s(alone.request, 0)
    summary = summary_of(records)
    assert 1 < summary["gap"] == pytest.approx(summary["energy_j"] / optimal_j - 1)
    assert summary["clock"]["kept_up"]
    alone.delay_s = 0.2
    assert "fell back and missed" in summary_of(records)["why_no_gap"]


def test_a_lost_task_has_missed_its_deadline_and_leaves_no_gap(records):
    summary = summary_of(records[:4] + records[5:])
    assert [summary[key] for key in ("lost", "missed", "deadline_miss_rate", "gap")] == [1, 1, 1 / 12, None]
    assert "lost" in summary["why_no_gap"]


def test_a_stopped_run_has_lost_the_tasks_of_a_silent_device_and_not_those_on_their_way(records):
    summary = summary_of(records[:-1], None, is_over=False)
    assert (summary["lost"], summary["compared"]["slots"], summary["gap"]) == (0, 3, pytest.approx(0, abs=1e-9))
    later = [
        DeviceRecord(number=number, request=request(name, number))
        for number in range(4, 100)
        for name in ("ue-0", "ue-1")
    ]
    summary = summary_of(records + later, None, is_over=False)
    assert (70 < summary["lost"] == summary["missed"] <= 96, summary["gap"]) == (True, None)


@pytest.mark.parametrize("fault", ["late", "slow grant", "timed out"])
def test_a_machine_that_does_not_keep_up_names_a_time_scale_that_leaves_time(records, fault):
    last = records[-1]
    last.grant.slot += fault == "late"
    last.scheduling_latency_ms, last.timed_out = 150 * (fault == "slow grant"), fault == "timed out"
    summary = summary_of(records) | {"scheduler": "optimal", "slots": 4, "restarts": 0, "complete": True}
    time_scale = summary["clock"]["suggested_time_scale"]
    assert (time_scale * PLAN.file.deadline_s / 2 > 0.15, summary["gap"] is None) == (True, fault == "late")
    assert f"--time-scale {time_scale}." in as_text(lambda: LiveCellKind().print(summary))


def shard(kind, incarnation, **more):
    return JoinRequest(kind=kind, shards=1, incarnation=incarnation, address="127.0.0.1:1", **more)


@pytest.fixture
def crashed(tmp_path, records):
    """A folder as a station leaves it when it is killed in mid-write. It is a copy, so nobody holds its lock."""
    (first := tmp_path / "first").mkdir()
    registry, run = ShardRegistry(KINDS), CellRun(PLAN, first)
    registry.admit(shard("manager", 1, policy="optimal"))
    registry.admit(shard("devices", 2))
    run.begin(registry, origin_s=5.0)
    run.record(DeviceRecords(records=records[:6]))
    folder = shutil.copytree(first, tmp_path / "runs/crashed")
    (folder / "tasks.csv").write_bytes((first / "tasks.csv").read_bytes()[:-300])
    (folder / JOURNAL).write_bytes((first / JOURNAL).read_bytes() + b'{"records":{"rec')
    return folder


def summary_on_record(folder):
    complete_from_journal(folder.path)
    return folder.summary()


def test_a_killed_run_has_a_summary_from_its_journal(crashed, records):
    summary = summary_on_record(RunFolder(crashed))
    assert [summary[key] for key in ("scheduler", "finished", "lost", "complete")] == ["optimal", 6, 0, False]
    assert summary["energy_j"] == pytest.approx(sum(one.energy_j for one in records[:6]))
    assert (len(rows(crashed)), crashed_runs(PLAN, crashed.parent)[2]) == (6, crashed)


def test_a_run_that_is_picked_up_has_each_task_once_and_counts_its_restarts(crashed, records):
    complete_from_journal(crashed)
    (run := CellRun(PLAN, crashed)).pick_up()
    assert summary_on_record(run.folder) is None
    with pytest.raises(InputError, match="another station"):
        CellRun(PLAN, crashed).pick_up()
    with pytest.raises(InputError, match="is not the `optimal`"):
        run.admit(shard("manager", 3, policy="minimum", policy_fingerprint="other"))
    with pytest.raises(BadMessage, match="numbered from 0 to 3"):
        run.record(DeviceRecords(records=played(4)))
    run.admit(shard("manager", 1, policy="optimal"))
    run.admit(shard("devices", 3))
    assert [run.orders(shard("devices", incarnation)).midway for incarnation in (2, 3)] == [False, True]
    run.record(DeviceRecords(records=played(3), origin_s=4.0))
    run.record(DeviceRecords(records=records[3:], origin_s=5.0, last=True))
    summary = summary_on_record(RunFolder(shutil.copytree(crashed, crashed.with_name("copy"))))
    assert summary | {"out": str(crashed)} == run.summary(is_over=True) | {"from_journal": True}
    assert (summary["restarts"], summary["gap"]) == (2, pytest.approx(0, abs=1e-9))
    assert list(rows(crashed).task) == [one.request.task for one in records]


def test_only_a_run_of_the_same_plan_that_ended_without_a_word_counts_as_crashed(crashed):
    (damaged := crashed.with_name("damaged")).mkdir()
    (damaged / JOURNAL).write_text("{}\n")
    assert crashed_runs(PLAN, crashed.parent) == {1: crashed, 2: crashed}
    assert not crashed_runs(CellPlan(PLAN.file, 1, 4, 1.0), crashed.parent)
    (crashed / "summary.json").write_text("{}")
    assert not crashed_runs(PLAN, crashed.parent)


@contextlib.asynccontextmanager
async def in_this_process(plan, out, runs, *, devices=True):
    """The station's task and its address, with a manager and devices beside it."""
    address = f"127.0.0.1:{free_port()}"
    options = ShardOptions(0, 1, address, Endpoint())
    services = [Station(plan, Endpoint(address), out, runs), Manager(options, "optimal"), *[Devices(options)] * devices]
    tasks = [asyncio.create_task(service.run()) for service in services]
    try:
        async with asyncio.timeout(60):
            yield tasks[0], address
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def test_the_most_devices_that_a_live_cell_may_have_all_get_their_grants(tmp_path):
    cell = load_cell(None, ["devices.count=5000", "devices.input_bits=[300, 1500]"])

    async def play():
        async with in_this_process(CellPlan(cell, 0, 1, 20.0), tmp_path, tmp_path) as (station, _):
            await station

    asyncio.run(play())
    summary = RunFolder(tmp_path).summary()
    assert [summary[key] for key in ("finished", "fallbacks", "late")] == [5000, 0, 0]
    assert summary["energy_j"] == pytest.approx(solver.optimal(cell.slot(0)).energy_j)


def test_a_device_with_single_calls_plays_a_new_run_beside_a_crashed_one(crashed):
    async def play():
        async with (
            in_this_process(PLAN, None, crashed.parent, devices=False) as (station, address),
            grpc.aio.insecure_channel(address) as channel,
        ):
            stub = CellStationStub(channel)
            async for orders in stub.Join(shard("devices", 7), wait_for_ready=True):
                if orders.cell:
                    grant = await stub.Request(asked := request("ue-0", 0))
                    await stub.Upload(grant)
                    with pytest.raises(grpc.aio.AioRpcError, match="no such grant"):
                        await stub.Upload(grant)
                    await stub.Record(DeviceRecords(records=[DeviceRecord(request=asked, grant=grant)], last=True))
            await station

    asyncio.run(play())
    [new] = set(crashed.parent.iterdir()) - {crashed}
    assert (list(rows(new).offloaded_bits), RunFolder(new).summary()["restarts"]) == ([pytest.approx(2e5)], 0)


def test_a_station_that_cannot_write_ends_with_the_path_and_keeps_what_is_on_record(tmp_path):
    async def play():
        async with in_this_process(
            CellPlan(load_cell(None, ["devices.count=100"]), 0, None, 1.0), tmp_path / "run", tmp_path
        ) as (station, _):
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
            await station

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(RunError, match=f"cannot write {tmp_path}"):
            asyncio.run(play())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    copy = RunFolder(shutil.copytree(tmp_path / "run", tmp_path / "copy"))
    assert copy.summary() is None
    assert 0 < summary_on_record(copy)["finished"] == len(rows(copy.path))


def test_a_station_that_does_not_answer_is_killed(tmp_path):
    station = Child("station", [sys.executable, "-c", "import time; time.sleep(60)"], tmp_path)

    async def watch():
        async with in_background(kill_when_silent(station, f"127.0.0.1:{free_port()}", probe_s=0.001)):
            return await asyncio.to_thread(station.process.wait)

    assert asyncio.run(watch()) == -signal.SIGKILL


@pytest.mark.skipif(not hasattr(signal, "SIGRTMIN"), reason="this system has no real-time signals")
def test_a_process_that_a_nameless_signal_kills_is_reported(tmp_path):
    station = Child("station", [sys.executable, "-c", "import time; time.sleep(60)"], tmp_path)
    station.process.send_signal(signal.SIGRTMIN + 1)
    station.process.wait()
    assert str(station.failure("cannot go on")) == f"station cannot go on (killed by signal {signal.SIGRTMIN + 1})"


def test_a_station_without_a_folder_picks_up_its_own_run_after_a_crash(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    command = ["cell", "station", "--set=devices.count=2", f"--runs={tmp_path}", f"--listen={address}"]

    def tasks():
        return sum(len(rows(folder)) for folder in tmp_path.iterdir())

    async def play():
        options = ShardOptions(0, 1, address, Endpoint())
        others = [asyncio.create_task(one.run()) for one in (Manager(options, "optimal"), Devices(options))]
        with started(*command):
            await asyncio.to_thread(wait_until, tasks)
        before = tasks()
        with started(*command) as station:
            await asyncio.to_thread(wait_until, lambda: tasks() > before)
            station.terminate()
            assert "1 restart" in (await asyncio.to_thread(station.communicate))[0]
        for other in others:
            other.cancel()
        await asyncio.wait(others)

    asyncio.run(play())
    [folder] = tmp_path.iterdir()
    summary, table = RunFolder(folder).summary(), rows(folder)
    assert (summary["lost"], summary["finished"], table.task.is_unique) == (0, len(table), True)


def test_live_slots_take_the_solvers_energy_and_infeasible_ones_are_answered_with_the_cause(tmp_path):
    keys = ["devices.count=4", "server_cycles=4e8"]
    options = [f"--set={key}" for key in keys]
    summary = run_json("cell", "up", *options, "--slots=8", "--time-scale=15", "--log-format=json", "--out", tmp_path)
    cells, table = [load_cell(None, keys).slot(0, number) for number in range(8)], rows(tmp_path)
    assert 0 < summary["infeasible_slots"] == sum(bool(cell.why_infeasible()) for cell in cells) < 8
    assert (summary["finished"], summary["late"], summary["gap"]) == (32, 0, pytest.approx(0, abs=1e-9))
    assert 0 < summary["scheduling_latency_ms"]["p50"] <= summary["scheduling_latency_ms"]["p99"]
    for cell, (_, slot) in zip(cells, table.groupby("slot"), strict=True):
        if cause := cell.why_infeasible():
            assert (set(slot.cause), slot.fell_back.all(), slot.missed.any()) == ({cause}, True, True)
        else:
            assert (slot.energy_j.sum(), slot.missed.any()) == (pytest.approx(solver.optimal(cell).energy_j), False)
    for service in ("station", "manager", "devices-0"):
        lines = map(json.loads, (tmp_path / f"logs/{service}.log").read_text().splitlines())
        assert "t1-ue-0" in {line.get("task") for line in lines}
    assert "infeasible slots" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_devices_compute_locally_while_the_manager_or_the_station_is_gone_and_a_late_one_waits(tmp_path):
    (tmp_path / "cell.json").write_text(json.dumps({"devices": [DEVICE | {"id": name} for name in "ab"]}))
    folder = tmp_path / "run"
    with started("cell", "up", tmp_path / "cell.json", "--forever", "--time-scale=2", "--out", folder, "--json") as up:
        wait_until(lambda: len(rows(folder)))
        for victim in ("cell manager", "cell station"):
            before = len(rows(folder))
            process_of(up, victim).kill()
            wait_until(lambda at=before: (new := rows(folder).fell_back[at:]).any() and not new.tail(4).any())
        devices, late = process_of(up, "--shard=0/2"), rows(folder).late.sum()
        devices.suspend()
        wait_until(lambda: set(rows(folder).device.tail(4)) == {"b"})
        devices.resume()
        wait_until(lambda: rows(folder).late.sum() > late)
        children = psutil.Process(up.pid).children()
        up.send_signal(signal.SIGINT)
        summary = json.loads(up.communicate()[0])
    table = rows(folder)
    alone = table[table.fell_back & (table.offloaded_bits == 0)]
    assert (len(alone) > 0, alone.missed.all(), list(alone.energy_j)) == (
        True,
        True,
        [pytest.approx(0.02)] * len(alone),
    )
    assert (summary["fallbacks"], summary["lost"], table.task.is_unique) == (table.fell_back.sum(), 0, True)
    assert (summary["restarts"], summary["gap"], summary["clock"]["kept_up"]) == (2, None, False)
    assert (up.returncode, any(map(is_alive, children))) == (0, False)
