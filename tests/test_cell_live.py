"""The manager's modules, and the cell as real processes."""

import json
import math
import signal

import pandas as pd
import psutil
import pytest

from offramp.cell import solver
from offramp.cell.files import load_cell
from offramp.wire.checks import BadMessage
from offramp.wire.v1.cell_pb2 import DeviceRecord, ResourceRequest
from offramp_scm.accounts import Accounts
from offramp_scm.modules import Operation
from recovery import process_of, wait_until
from support import is_alive, run_json, started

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


def test_devices_compute_locally_while_the_manager_is_gone_and_a_late_one_waits(tmp_path):
    (tmp_path / "cell.json").write_text(json.dumps({"devices": [DEVICE | {"id": name} for name in "ab"]}))
    folder = tmp_path / "run"
    with started("cell", "up", tmp_path / "cell.json", "--forever", "--time-scale=2", "--out", folder, "--json") as up:
        wait_until(lambda: len(rows(folder)))
        process_of(up, "cell manager").kill()
        wait_until(lambda: (table := rows(folder)).fell_back.any() and not table.fell_back.tail(4).any())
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
    assert (up.returncode, any(map(is_alive, children))) == (0, False)
